"""Calls in processes of their own, so that a crash, a hang or an out-of-memory kill ends one call alone."""

import faulthandler
import logging
import multiprocessing
import multiprocessing.util
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

from adpipe.errors import AdpipeError, ScanError, describe
from adpipe.workflows import startup

log = logging.getLogger(__name__)

_OUTPUT = "output.txt"
_MAX_SOCKET_FOLDER_BYTES = 70  # A socket's path holds 103 bytes on macOS and 107 on Linux; multiprocessing adds 32.


def _end_with_parent(scratch: Path) -> None:
    """A process whose keeper was killed is no longer under the subject's lock, so it must stop writing at once."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _child(call: bytes, scratch: Path, reply: Connection, calls: Connection) -> None:
    calls.close()  # Or the command would not notice the keeper's death.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True).start()
    with (scratch / _OUTPUT).open("wb") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    faulthandler.enable(2)
    tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
    try:
        function, arguments = pickle.loads(call)
        function(*arguments)
    except Exception as error:
        reply.send(describe(error)[:4000])  # Within a pipe's buffer: the keeper reads only after the end.
        if not isinstance(error, AdpipeError):
            traceback.print_exc()


def _keep(preload: Sequence[str], calls: Connection, inherited: Sequence[Connection]) -> None:
    """Fork a process for each call that arrives, until the command sends None or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for connection in inherited:  # The command's ends, which must close with it.
        connection.close()
    multiprocessing.current_process().daemon = False  # A daemon may start no process.
    startup.prepare_for_scans(preload)
    context = multiprocessing.get_context("fork")
    with suppress(EOFError, ConnectionError):
        for call, scratch, limit_seconds in iter(calls.recv, None):
            replies, reply = context.Pipe(duplex=False)
            process = context.Process(target=_child, args=(call, scratch, reply, calls))
            with replies, reply:
                process.start()
                ready = wait([process.sentinel, calls], limit_seconds)
                if process.sentinel not in ready:
                    process.kill()
                process.join()
                if calls in ready:
                    shutil.rmtree(scratch, ignore_errors=True)
                    return
                calls.send((process.exitcode if ready else None, replies.recv() if replies.poll() else ""))


def _death(exit_code: int) -> str:
    if exit_code == -getattr(signal, "SIGKILL", 9):
        return "Its process was killed, most likely for lack of memory. Run again with fewer --jobs, or more memory."
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    return f"Its process crashed ({cause}). The log file has the details."


def _start_method() -> str:
    """Choose a fork server, and give its socket a short path where TMPDIR is too long for one."""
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
    """Forks each call from a keeper that has already imported ``preload``. Threads may call it side by side.

    A keeper serves one call at a time and has one thread, so no call inherits a lock that another thread held. Keepers
    come from a fork server, which imports everything anew, unless `fork_keepers` has provided them.
    """

    def __init__(self, preload: Sequence[str], time_limit_minutes: float) -> None:
        self._preload, self._time_limit_minutes = list(preload), time_limit_minutes
        self._keepers: dict[Connection, BaseProcess] = {}
        self._idle: list[Connection] = []
        self._closed = False
        self._mutex = threading.Lock()

    def fork_keepers(self, count: int) -> None:
        """Save a second round of imports by forking keepers from this process, where that is safe."""
        if startup.can_fork():
            startup.import_for_good(*self._preload)
            self._idle += [self._start_keeper("fork") for _ in range(count)]

    def call(self, function: Callable[..., None], *arguments: Any, name: str) -> None:
        """Raise `ScanError` unless the call returns. Its temporary files go, as do those of a killed ``name``."""
        prefix = f"adpipe-{name}-"
        for abandoned in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as scratch:
            exit_code, reason = self._run(pickle.dumps((function, arguments)), Path(scratch))
            output = Path(scratch, _OUTPUT)
            if output.exists() and (text := output.read_text(errors="replace").strip()):
                log.debug("A subject's process wrote:\n%s", text[-20_000:])
        if reason:
            raise ScanError(reason)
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
            for calls in self._keepers:
                with suppress(OSError):
                    calls.send(None)
            for keeper in self._keepers.values():
                keeper.join()

    def _start_keeper(self, method: str) -> Connection:
        context: Any = multiprocessing.get_context(method)
        context.set_forkserver_preload(self._preload)
        ours, theirs = context.Pipe()
        inherited = [ours, *self._keepers] if method == "fork" else []
        keeper = context.Process(target=_keep, args=(self._preload, theirs, inherited), daemon=True)
        # A new process would import the user's script and so run it again, unless that had a __main__ guard.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            with theirs:
                keeper.start()
        finally:
            sys.modules["__main__"] = script
        self._keepers[ours] = keeper
        return ours

    def _run(self, call: bytes, scratch: Path) -> tuple[int | None, str]:
        """Give the exit code, or None after the time limit, and the error that the call raised."""
        with self._mutex:
            if self._closed:
                raise KeyboardInterrupt
            calls = self._idle.pop() if self._idle else self._start_keeper(_start_method())
            with suppress(OSError):  # A dead keeper shows below.
                calls.send((call, scratch, 60 * self._time_limit_minutes))
        try:
            exit_code, reason = calls.recv()
            self._idle.append(calls)
        except (EOFError, OSError):
            with self._mutex:
                self._keepers[calls].join()
                exit_code, reason = self._keepers[calls].exitcode or 1, ""
        if self._closed or exit_code == -signal.SIGINT:
            raise KeyboardInterrupt
        return exit_code, reason
