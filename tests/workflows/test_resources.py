import pytest

from adpipe.workflows.resources import subjects_at_once, usable_cpus


@pytest.mark.parametrize("name", ["SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC"])
def test_a_job_keeps_to_the_cpus_it_was_granted(monkeypatch, name):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv(name, "3")
    assert usable_cpus() == 3


@pytest.mark.parametrize(("subjects", "memory_gb", "expected"), [(100, 64, 8), (2, 64, 2), (100, 8, 4), (100, 1, 1)])
def test_the_cores_the_subjects_or_the_memory_limit_the_subjects_at_once(monkeypatch, subjects, memory_gb, expected):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(1024 * memory_gb))
    assert subjects_at_once(8, subjects, memory_per_subject_gb=2) == expected


def test_memory_granted_for_each_cpu_limits_the_subjects_at_once(monkeypatch):
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "512")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    assert subjects_at_once(8, 100, memory_per_subject_gb=2) == 2
