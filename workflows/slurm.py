"""Handing jobs to SLURM. Only sbatch is ever called: nothing waits on the login node, or asks squeue or sacct."""

import math
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from adpipe.config.execution import SlurmConfig
from adpipe.errors import InputError

_MEMORY_OPTIONS = {"--mem", "--mem-per-cpu", "--mem-per-gpu"}  # sbatch takes only one of these.


def array_size(subjects: int, config: SlurmConfig) -> int:
    return max(min(math.ceil(subjects / config.subjects_per_task), config.max_tasks), 1)


def _resources(config: SlurmConfig, tasks: int | None, logs: Path) -> list[str]:
    if "\\" in str(logs):
        raise InputError(f"SLURM cannot write to {logs}, whose path holds a backslash. Rename the folder.")
    output = f"--output={str(logs).replace('%', '%%')}/%x"
    if tasks is None:
        cpus, memory_gb, minutes = config.group_cpus, config.group_memory_gb, config.group_time_minutes
        options = [f"{output}-%j.out"]
    else:
        cpus, memory_gb, minutes = config.cpus, config.memory_gb, config.time_minutes
        throttle = f"%{config.max_running}" if config.max_running else ""
        options = [f"{output}-%A_%a.out", f"--array=0-{tasks - 1}{throttle}"]
    options += ["--ntasks=1", f"--cpus-per-task={cpus}", f"--time={minutes}"]
    if memory_gb and not any(option.partition("=")[0] in _MEMORY_OPTIONS for option in config.options):
        options.append(f"--mem={math.ceil(1024 * memory_gb)}M")
    options += [f"--{name}={value}" for name in ("partition", "account") if (value := getattr(config, name))]
    return [*options, *config.options]


def sbatch(
    command: Sequence[str],
    config: SlurmConfig,
    *,
    name: str,
    logs: Path,
    after: str | None,
    tasks: int | None,
) -> str:
    """Queue ``command``, as an array of so many ``tasks`` if any, and return the job's id.

    It starts once the job ``after`` has ended in any way, so that one lost task does not hold up the rest.
    """
    options = ["--parsable", f"--job-name={name}", f"--chdir={logs}", *_resources(config, tasks, logs)]
    if after:
        options.append(f"--dependency=afterany:{after}")
    script = f"#!/bin/sh\nexec {shlex.join(command)}\n"
    try:
        answer = subprocess.run(["sbatch", *options], input=script, capture_output=True, text=True, errors="replace")
    except FileNotFoundError as error:
        raise InputError("--slurm needs sbatch, which is not on the PATH. Submit from a login node.") from error
    # Some sites print a banner first, and --parsable adds the cluster's name after a semicolon.
    ids = [word for line in answer.stdout.splitlines() if (word := line.partition(";")[0].strip()).isdecimal()]
    if answer.returncode or not ids:
        queued = f" Job {after} is still queued; submit again once it has ended." if after else ""
        said = " ".join((answer.stderr or answer.stdout).split())
        raise InputError(f"sbatch refused {name} ({said}). Check the slurm settings in `adpipe config`.{queued}")
    return ids[-1]
