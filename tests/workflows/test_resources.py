import pytest

from adpipe.workflows.resources import share_out, usable_cpus


@pytest.mark.parametrize("name", ["SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC"])
def test_a_job_keeps_to_the_cpus_it_was_granted(monkeypatch, name):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv(name, "3")
    assert usable_cpus() == 3


@pytest.mark.parametrize(
    ("subjects", "memory_gb", "expected"), [(100, 64, (8, 1)), (2, 64, (2, 4)), (100, 8, (4, 2)), (100, 1, (1, 8))]
)
def test_cores_that_no_subject_can_take_become_threads(monkeypatch, subjects, memory_gb, expected):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(1024 * memory_gb))
    assert share_out(8, subjects, memory_per_subject_gb=2) == expected


def test_memory_granted_for_each_cpu_limits_the_subjects_at_once(monkeypatch):
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "512")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    assert share_out(8, 100, memory_per_subject_gb=2) == (2, 4)
