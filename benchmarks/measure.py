"""Run a command, and measure it with all the processes it starts."""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

ADPIPE = (sys.executable, "-m", "adpipe")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float
    output: str
    cpu_seconds: float


def _memory_gb(process):
    """Proportional set size, so that pages shared by forked workers count once."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total / 1e9


def _children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(*words, one_core=False):
    """On Linux. The wall time needs an idle machine."""
    pinned = ["taskset", "--cpu-list", str(psutil.Process().cpu_affinity()[0])] if one_core else []
    with tempfile.TemporaryFile("w+") as log:
        start, cpu_start, peak_gb = time.perf_counter(), _children_cpu_seconds(), 0.0
        process = psutil.Popen([*pinned, *map(str, words)], stdout=log, stderr=subprocess.STDOUT)
        while process.is_running():
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.25)
                break
            peak_gb = max(peak_gb, _memory_gb(process))
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(f"{' '.join(map(str, words))} ended with status {status}:\n{output}")
    return Cost(seconds, peak_gb, output, _children_cpu_seconds() - cpu_start)
