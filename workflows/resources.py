"""How many cores and how much memory the work may take."""

import os

ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    ],
    "1",
)
"""These libraries split sums between threads, so the number of threads would change the last digits."""

_GRANTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "PBS_NUM_PPN", "NCPUS", "LSB_DJOB_NUMPROC")


def usable_cpus() -> int:
    """Count the CPUs within this process's affinity, its container's quota, and its scheduler's grant."""
    from joblib import cpu_count

    granted = [int(value) for name in _GRANTS if (value := os.environ.get(name, "")).isdecimal() and int(value)]
    return min([cpu_count(), *granted])


def _slurm_number(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def subjects_at_once(jobs: int, subjects: int, memory_per_subject_gb: float) -> int:
    """Choose how many subjects run at once: one for each core, as far as the memory allows."""
    import psutil

    granted_mb = _slurm_number("MEM_PER_NODE") or _slurm_number("MEM_PER_CPU") * _slurm_number("CPUS_ON_NODE")
    fitting = int((granted_mb / 1024 or psutil.virtual_memory().total / 2**30) / memory_per_subject_gb)
    return max(min(jobs, subjects, fitting), 1)
