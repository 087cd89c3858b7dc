import pytest

from adpipe.config.execution import SlurmConfig
from adpipe.workflows.slurm import sbatch


@pytest.mark.parametrize(
    ("settings", "array", "group"),
    [
        ({}, ["--mem=4096M"], ["--mem=8192M"]),
        ({"options": ["--mem-per-cpu=3G"]}, ["--mem-per-cpu=3G"], ["--mem-per-cpu=3G"]),
        ({"options": ["--mem-bind=local"]}, ["--mem=4096M", "--mem-bind=local"], ["--mem=8192M", "--mem-bind=local"]),
        ({"memory_gb": None}, [], ["--mem=8192M"]),
    ],
)
def test_memory_is_asked_for_in_one_way(tmp_path, monkeypatch, settings, array, group):
    (tmp_path / "sbatch").write_text('#!/bin/sh\necho "$@" > "$0.options"\necho 7\n')
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for tasks, expected in (3, array), (None, group):
        sbatch(["true"], SlurmConfig(**settings), name="x", logs=tmp_path, after=None, tasks=tasks)
        sent = (tmp_path / "sbatch.options").read_text().split()
        assert [option for option in sent if option.startswith("--mem")] == expected
