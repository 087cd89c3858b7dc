import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from adpipe.errors import ScanError
from adpipe.study.layout import StudyFolder
from adpipe.workflows.isolation import Isolator
from adpipe.workflows.local import PRELOAD


@pytest.mark.parametrize(("fault", "moments"), [("kill", (0, 2, 4, 10, 16, 25, 30, 40, 48)), ("full disk", (1, 8, 20))])
def test_a_rerun_after_a_fault_gives_undisturbed_results(adpipe, inputs, standins, results, tmp_path, fault, moments):
    """The fault strikes while old results are being replaced, when a mixture of old and new is possible."""
    baseline, _ = inputs.scan("A"), inputs.scan("A", days=365)
    adpipe("preprocess", inputs.manifest, tmp_path / "old")
    baseline["t1w"] = inputs.scan("B")["t1w"]
    inputs.rows.pop()
    inputs.save()
    adpipe("preprocess", inputs.manifest, tmp_path / "undisturbed")
    for moment in moments:
        study = StudyFolder(shutil.copytree(tmp_path / "old", tmp_path / f"struck {moment}"))
        with pytest.raises(ScanError, match="killed" if fault == "kill" else "exit status 2"):
            Isolator(PRELOAD, 5).call(standins.preprocess_until, fault, moment, inputs.manifest, study.root, name="x")
        adpipe("preprocess", inputs.manifest, study.root)
        assert results(study) == results(StudyFolder(tmp_path / "undisturbed"))
        assert not list(study.root.rglob(".partial-*"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_command_leaves_no_process_and_no_scratch(inputs, study, standins, tmp_path_factory, how):
    inputs.scan("A", order=standins.HANG)
    temporary, hanging = tmp_path_factory.mktemp("t"), inputs.folder / "hanging"
    env = os.environ | {"TMPDIR": str(temporary), "HANGING": str(hanging)}
    with subprocess.Popen(
        [sys.executable, standins.__file__, "preprocess", inputs.manifest, study.root], env=env
    ) as run:
        while not hanging.exists():
            assert run.poll() is None
            time.sleep(0.1)
        family = psutil.Process(run.pid).children(recursive=True)
        assert list(temporary.glob("adpipe-*"))
        run.send_signal(how)
    _, alive = psutil.wait_procs(family, timeout=3)
    while [process for process in alive if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]:
        time.sleep(0.1)
    assert not list(temporary.glob("adpipe-*"))


def test_too_little_memory_to_import_the_libraries_gets_a_message(tmp_path):
    script = """
import errno, sys
from adpipe.cli import main

def refuse(event, arguments):
    if event == "import" and arguments[0].startswith(("numpy", "multiprocessing")):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

sys.addaudithook(refuse)
main(["preprocess", "manifest.csv", "study", "--jobs", "1"])
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2 and run.stderr.startswith("Error: Memory ran out.")
