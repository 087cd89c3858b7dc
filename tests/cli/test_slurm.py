"""--slurm against a real one-node SLURM, which lives in a network namespace of its own."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from adpipe.study.files import read_table
from adpipe.study.layout import StudyFolder

SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=short Nodes=localhost State=UP
"""


def wait_until(condition):
    deadline = time.monotonic() + 900
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@pytest.fixture
def cluster():
    """Runs a command on the cluster's login node, and returns what it printed."""
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip"])):
        pytest.skip("needs the packages slurmctld, slurmd, slurm-client, munge and iproute2")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("needs root, and the right to make a network namespace")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # A socket's path must be short.
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(128))

        def start(*words):
            process = stack.enter_context(subprocess.Popen(words, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        def run(*words, check=True):
            done = subprocess.run([*inside, *map(str, words)], env=env, capture_output=True, text=True)
            assert not (check and done.returncode), done.stdout + done.stderr
            return done.stdout

        network = f"ip link set lo up && ip address add 127.0.0.2/8 dev lo && touch {folder}/up && exec sleep 3600"
        inside = ["nsenter", f"--target={start('unshare', '--net', 'sh', '-c', network).pid}", "--net"]
        wait_until((folder / "up").exists)
        munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        start(*inside, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge)
        wait_until((folder / "munge.socket").exists)
        start(*inside, "slurmctld", "-D")
        start(*inside, "slurmd", "-D", "-N", "localhost")
        wait_until(lambda: "idle" in run("sinfo", "--noheader", check=False))
        stack.callback(run, "scancel", "--partition=short")
        yield run


def test_a_cancelled_task_submitted_again_gives_the_local_numbers(
    cluster, adpipe, inputs, study, quick, results, tmp_path
):
    def submit(command, *words):
        options = ["--slurm", "--set", "slurm.partition=short", "--set", "slurm.subjects_per_task=6", *quick, *words]
        places = [study.root] if command == "shape" else [inputs.manifest, study.root]
        printed = cluster(sys.executable, "-m", "adpipe", command, *places, *options)
        return printed, re.findall(r"Submitted job (\d+)", printed)

    inputs.maps(12)
    inputs.labels()
    _, (array, group) = submit("preprocess", "--set", "slurm.options=--hold")
    cluster("scancel", f"{array}_1")
    cluster("scontrol", "release", f"{array},{group}")
    wait_until(lambda: not cluster("squeue", "--noheader"))
    assert list(read_table(study.subjects_file)["status"]) == 6 * ["ok", "failed"]
    assert "cancelled" in read_table(study.subjects_file)["reason"][1]

    printed, _ = submit("run")
    assert "subjects, an array of 1" in printed
    assert "shapes, an array of 2" in printed
    wait_until(lambda: not cluster("squeue", "--noheader"))
    adpipe("run", inputs.manifest, tmp_path / "local", "--jobs", 1, *quick)
    assert {"AD-vs-CN/metrics.tsv", "AD-vs-CN/shape_metrics.tsv"} <= results(study).keys()
    assert results(study) == results(StudyFolder(tmp_path / "local"))

    printed, _ = submit("shape", "--set", "shape.method=pairwise")
    assert "pairs, an array of 2" in printed
    wait_until(lambda: not cluster("squeue", "--noheader"))
    adpipe("shape", tmp_path / "local", "--jobs", 1, *quick, "--set", "shape.method=pairwise")
    assert "AD-vs-CN/shape_distances_amygdala_left.tsv" in results(study)
    assert results(study) == results(StudyFolder(tmp_path / "local"))


def test_shape_with_nothing_to_fit_is_refused_before_it_is_queued(adpipe, inputs, study, queue):
    inputs.maps(8)
    adpipe("preprocess", inputs.manifest, study.root)
    assert "has a segmentation" in adpipe("shape", study.root, "--slurm", status=2)
    assert queue() == []


def test_the_arrays_leave_no_pair_to_the_group_job(adpipe, inputs, study, quick, queue, monkeypatch):
    from adpipe.analyses import shape_pairs

    def only_in_arrays(inventory, config, fits, *, jobs, sources):
        before = {path: path.stat().st_mtime_ns for path in study.state_dir.glob("shape/**/*.*")}
        rows = original(inventory, config, fits, jobs=jobs, sources=sources)
        after = {path: path.stat().st_mtime_ns for path in study.state_dir.glob("shape/**/*.*")}
        assert (after != before) == (len(sources) < len(fits))
        return rows

    original = shape_pairs.match_pairs
    inputs.maps(8)
    inputs.labels()
    adpipe("preprocess", inputs.manifest, study.root)
    monkeypatch.setattr(shape_pairs, "match_pairs", only_in_arrays)
    adpipe("shape", study.root, "--slurm", *quick, "--set=shape.method=pairwise", "--set=slurm.subjects_per_task=4")
    assert queue() == ["shapes", "pairs", "group"]
    assert (study.task_dir("AD-vs-CN") / "shape_metrics.tsv").exists()


@pytest.mark.parametrize(
    ("sbatch", "message"), [(None, "not on the PATH"), ("echo 'invalid partition' >&2; exit 1", "invalid partition")]
)
def test_a_failed_submission_says_why(adpipe, inputs, study, tmp_path, monkeypatch, sbatch, message):
    inputs.maps(1)
    if sbatch:
        (tmp_path / "sbatch").write_text(f"#!/bin/sh\n{sbatch}\n")
        (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert message in adpipe("preprocess", inputs.manifest, study.root, "--slurm", status=2)
