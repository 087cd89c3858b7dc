import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume
from adpipe.workflows.isolation import Isolator
from adpipe.workflows.local import PRELOAD


@pytest.mark.parametrize(
    ("call", "minutes", "reason"),
    [
        ((signal.raise_signal, signal.SIGSEGV), 5, "crashed"),
        ((os._exit, 3), 5, "exit status 3"),
        ((signal.raise_signal, signal.SIGKILL), 5, "memory"),
        ((bytearray, 2**60), 5, "Memory ran out"),
        ((time.sleep, 600), 0.002, "time limit"),
        ((int, "x"), 5, "unexpected error .ValueError"),
        ((load_volume, Path("absent.nii")), 5, "^absent.nii does not exist"),
    ],
)
def test_each_way_to_die_has_its_reason(call, minutes, reason):
    with closing(Isolator(PRELOAD, minutes)) as isolator, pytest.raises(ScanError, match=reason):
        isolator.call(*call, name="dying")


def test_a_keepers_death_fails_one_call_alone():
    with closing(Isolator(PRELOAD, 5)) as isolator:
        with pytest.raises(ScanError, match="killed"):
            isolator.call(exec, "import os, time; os.kill(os.getppid(), 9); time.sleep(600)", name="orphan")
        isolator.call(int, "1", name="next")


@pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
@pytest.mark.parametrize(
    ("before", "forks"),
    [
        ("", True),
        ("import numpy", False),
        ("threading.Thread(target=time.sleep, args=[600], daemon=True).start()", False),
    ],
)
def test_only_a_command_with_a_process_and_a_thread_to_itself_is_forked(before, forks):
    script = f"""
import sys, threading, time
from adpipe.workflows import isolation, startup
{before}
startup.claim_process()
sys.mark = True
isolator = isolation.Isolator([], 5)
isolator.fork_keepers(1)
isolator.call(exec, "import sys; assert hasattr(sys, 'mark') == {forks}", name="marked")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_temporary_files_are_removed_even_those_of_a_killed_command():
    name = f"tidy{os.getpid()}"
    tempfile.mkdtemp(prefix=f"adpipe-{name}-")
    Isolator(PRELOAD, 5).call(tempfile.mkstemp, "", f"adpipe-{name}", name=name)
    assert not list(Path(tempfile.gettempdir()).glob(f"adpipe-{name}*"))


def test_scratch_files_go_to_a_tmpdir_too_long_for_a_socket(tmp_path):
    folder = tmp_path / ("pbs.1234[1].server" + "x" * 120)
    folder.mkdir()
    inside = f"import tempfile; assert tempfile.gettempdir().startswith({str(folder)!r})"
    script = f"from adpipe.workflows.isolation import Isolator; Isolator([], 5).call(exec, {inside!r}, name='long')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(folder)}, check=True)
