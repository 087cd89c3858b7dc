"""Calls in processes of their own, so that a crash, a hang or an out-of-memory kill ends one call alone."""

import faulthandler
import logging
import multiprocessing
import multiprocessing.util
import os
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

from adpipe.errors import AdpipeError, ScanError

log = logging.getLogger(__name__)

_OUTPUT = "output.txt"
# Read by glibc when the server starts. Freed arrays are then reused, not handed back and zeroed again page by page.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
_MAX_SOCKET_FOLDER_BYTES = 70  # A socket's path holds 103 bytes on macOS and 107 on Linux; multiprocessing adds 32.


def describe(error: BaseException) -> str:
    """Word an error as one line that a user can act on."""
    if isinstance(error, AdpipeError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "Memory ran out. Run again with fewer --jobs, or with more memory."
    elif isinstance(error, OSError):
        text = f"The system refused a file operation ({error}). Check free space and permissions, then run again."
    else:
        text = f"An unexpected error ({type(error).__name__}: {str(error)[:500]}). The log file has the details."
    return " ".join(text.split())


def _end_with_parent(scratch: Path) -> None:
    """A killed command has given up its locks, so its processes must stop writing at once."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _child(function: Callable[..., None], arguments: tuple, scratch: Path, reply: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True).start()
    with (scratch / _OUTPUT).open("wb") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    faulthandler.enable(2)
    tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
    try:
        function(*arguments)
    except Exception as error:
        reply.send(describe(error)[:4000])  # Within a pipe's buffer: the parent reads only after the end.
        if not isinstance(error, AdpipeError):
            traceback.print_exc()


def _death(exit_code: int) -> str:
    if exit_code == -getattr(signal, "SIGKILL", 9):
        return "Its process was killed, most likely for lack of memory. Run again with fewer --jobs, or more memory."
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    return f"Its process crashed ({cause}). The log file has the details."


def _start_method() -> str:
    """Choose a fork server, and give its socket a short path where TMPDIR is too long for one."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return "spawn"
    usual = tempfile.gettempdir()
    for folder in (usual, "/tmp", "/var/tmp"):
        if len(os.fsencode(folder)) <= _MAX_SOCKET_FOLDER_BYTES and os.access(folder, os.W_OK):
            tempfile.tempdir = folder
            try:
                multiprocessing.util.get_temp_dir()  # Made once, and kept for every later socket.
            finally:
                tempfile.tempdir = usual
            return "forkserver"
    return "spawn"  # Slower to start, but it needs no socket.


class Isolator:
    """Forks each call from one server that has already imported ``preload``. Threads may call it side by side."""

    def __init__(self, preload: Sequence[str], time_limit_minutes: float) -> None:
        self._context: Any = multiprocessing.get_context(_start_method())
        self._context.set_forkserver_preload(list(preload))
        self._time_limit_minutes = time_limit_minutes
        self._running: set[BaseProcess] = set()
        self._closed = False
        self._mutex = threading.Lock()  # multiprocessing reads every child's exit status whenever it starts one.

    def call(self, function: Callable[..., None], *arguments: Any, name: str) -> None:
        """Raise `ScanError` unless the call returns. Its temporary files go, as do those of a killed ``name``."""
        prefix = f"adpipe-{name}-"
        for abandoned in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        replies, reply = self._context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as scratch, replies, reply:
            process = self._context.Process(target=_child, args=(function, arguments, Path(scratch), reply))
            exit_code = self._run(process)
            output = Path(scratch, _OUTPUT)
            if output.exists() and (text := output.read_text(errors="replace").strip()):
                log.debug("A subject's process wrote:\n%s", text[-20_000:])
            if replies.poll():
                raise ScanError(replies.recv())
        if exit_code is None:
            raise ScanError(
                f"It was stopped at the time limit of {self._time_limit_minutes:g} minutes. "
                "Look at the scan, or raise execution.time_limit_minutes."
            )
        if exit_code:
            raise ScanError(_death(exit_code))

    def close(self) -> None:
        """Stop the calls in progress, which then raise `KeyboardInterrupt`, as do later ones."""
        with self._mutex:
            self._closed = True
            for process in self._running:
                process.kill()

    def _run(self, process: BaseProcess) -> int | None:
        """The exit code, or None after the time limit."""
        with self._mutex:
            if self._closed:
                raise KeyboardInterrupt
            os.environ.update(_KEEP_FREED_MEMORY)
            # A new process would import the user's script and so run it again, unless that had a __main__ guard.
            script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                process.start()
            finally:
                sys.modules["__main__"] = script
            self._running.add(process)
        in_time = wait([process.sentinel], 60 * self._time_limit_minutes)
        with self._mutex:
            if not in_time:
                process.kill()
            process.join()
            self._running.remove(process)
        if self._closed or process.exitcode == -signal.SIGINT:
            raise KeyboardInterrupt
        return process.exitcode if in_time else None
