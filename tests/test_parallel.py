import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from adpipe.parallel import batches, parallel_map


def test_workers_follow_the_caller_to_another_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (folder := tmp_path.resolve() / name).mkdir()
        monkeypatch.chdir(folder)
        assert list(parallel_map(Path.resolve, [Path()] * 2, jobs=2, label="Folders")) == [folder] * 2


def test_batches_keep_the_order_and_the_limit_and_share_out_evenly():
    found = batches(range(301), 30, 4)
    assert [item for batch in found for item in batch] == list(range(301))
    assert len(found) == 12
    assert set(map(len, found)) == {25, 26}
    assert batches([1, 2], 30, 8) == [[1], [2]]
    assert batches([1, 2], 0, 1) == [[1], [2]]


def test_threads_keep_the_order_and_stop_at_an_error():
    assert list(parallel_map(lambda n: -n, range(50), jobs=3, label="Threads", threads=True)) == list(range(0, -50, -1))
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda n: 1 / n, range(50), jobs=3, label="Threads", threads=True))


def test_workers_end_when_their_command_is_killed():
    script = """
from adpipe.parallel import parallel_map
list(parallel_map(exec, 2 * ["import time; print(flush=True); time.sleep(20)"], jobs=2, label="Sleeping"))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as command:
        assert command.stdout.read(2)
        family = psutil.Process(command.pid).children()
        command.kill()
        try:
            command.communicate(timeout=15)  # Its output ends once nobody holds it open.
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
