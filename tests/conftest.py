import csv
import os
import re
import shlex
from pathlib import Path

from adpipe.workflows.resources import ONE_THREAD

os.environ.update(ONE_THREAD)  # Before NumPy loads, as in the command line, whose digits some tests compare.

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

from adpipe.atlases.template import ATLAS_IDS, MAP_GRID, load_atlas
from adpipe.cli import main
from adpipe.geometry.files import save_volume
from adpipe.geometry.volume import Grid, Volume, bounding_box

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real scans and scoring tools beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder


class Inputs:
    """A folder of small made-up scans or maps, and their manifest."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.manifest, self.rows, self.draws = folder, folder / "manifest.csv", [], 0

    def image(self, name, grid, order=None, loss=0):
        self.draws += 1
        values = np.random.default_rng(self.draws).random(grid.shape, "f4")
        values[20:30, 40:50, 20:30] *= 1 - loss
        if order:
            values[0, 0, 0] = order
        return save_volume(Volume(values, grid), self.folder / name, byte_step=None if order else 1 / 255).name

    def scan(self, subject, days=0, order=None, **columns):
        name = self.image(f"{len(self.rows)}.nii.gz", Grid((6, 7, 8), np.eye(4)), order)
        return self.add(subject=subject, t1w=name, days=days, **columns)

    def maps(self, count):
        for index in range(count):
            name = self.image(f"gm{index}.nii", MAP_GRID, loss=0.5 * (index % 2))
            self.add(subject=f"{index:03}", diagnosis=["CN", "AD"][index % 2], gm=name)

    def labels(self):
        """Give every row the template's structures, each at its own size."""
        atlas = load_atlas()
        labels = sum(ours * (atlas.data == theirs) for ours, theirs in ATLAS_IDS.items() if ours not in (4, 43))
        labels = atlas.with_data(labels.astype("u1")).cropped(bounding_box(labels > 0, 6))
        for index, row in enumerate(self.rows):
            scaling = np.diag([*np.random.default_rng(index).uniform(0.93, 1.07, 3), 1])
            labels.data[0, 0, 0] = 100 + index  # Or they would all count as one scan.
            row["labels"] = save_volume(labels.moved(scaling), self.folder / f"aseg{index}.nii.gz").name
        self.save()

    def add(self, **row):
        self.rows.append(row)
        self.save()
        return row

    def save(self):
        with self.manifest.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list({name: None for row in self.rows for name in row}))
            writer.writeheader()
            writer.writerows(self.rows)


@pytest.fixture
def inputs(tmp_path):
    return Inputs(tmp_path / "my inputs")


@pytest.fixture(scope="session")
def adpipe():
    """Run a command in this process, check its exit status, and return what it printed."""

    def run(*words, status=0):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, prog_name="adpipe")
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def analyses(adpipe):
    """What `adpipe status` says of some analyses of a study's first task."""

    def states(study, *names):
        lines = [line.split() for line in adpipe("status", study).splitlines()]
        start = next(index for index, words in enumerate(lines) if words[:1] == ["task"])
        return [lines[start + 1][lines[start].index(name)] for name in names]

    return states


@pytest.fixture
def quick():
    """Options that make an analysis take a second."""
    settings = "validation.repeats=1 features.patches.widths=11 shape.repeats=1 shape.structures=amygdala_left"
    settings += " stats.permutations=20 stats.region_permutations=20 stats.min_mean_share=0.99"
    return [f"--set={setting}" for setting in settings.split()]


@pytest.fixture
def standins(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "cli")
    import standins

    monkeypatch.setattr("adpipe.workflows.local._run_subject", standins.run_subject)
    return standins


@pytest.fixture
def queue(adpipe, tmp_path, monkeypatch):
    """Puts a stand-in sbatch on the PATH. Calling it runs the queued jobs in this process, and returns their parts."""
    folder = tmp_path / "scheduler"
    folder.mkdir()
    (folder / "sbatch").write_text(f'#!/bin/sh\necho "$* $(tail -n 1)" >> {shlex.quote(str(folder))}/queued\necho 1\n')
    (folder / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def run():
        (queued := folder / "queued").touch()
        jobs = re.findall(r"(?:--array=0-(\d+).*)? exec .* -m adpipe (.*)", queued.read_text(encoding="utf-8"))
        queued.unlink()
        for last, command in jobs:
            for index in range(int(last or 0) + 1):
                monkeypatch.setenv("SLURM_ARRAY_TASK_ID", str(index))
                adpipe(*shlex.split(command), "--jobs", 1)
        return [command.split()[-1] for _, command in jobs]

    return run
