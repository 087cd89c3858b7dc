"""Starting quickly: the libraries take a second to import, so a command imports them once for all its processes."""

import ctypes
import gc
import logging
import sys
import threading
from collections.abc import Sequence
from importlib import import_module

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.

_is_own_process = False


def claim_process() -> None:
    """Note that this process runs the command line alone. One that has NumPy already is somebody's program."""
    global _is_own_process
    _is_own_process = "numpy" not in sys.modules


def import_for_good(*modules: str) -> None:
    """Import modules, out of the garbage collector's sight unless the process is somebody's program.

    Its passes over the new objects take a third of the time, and would later copy their pages into each fork.
    """
    if _is_own_process:
        gc.disable()
    try:
        for module in modules:
            import_module(module)
    finally:
        if _is_own_process:
            gc.freeze()
            gc.enable()


def can_fork() -> bool:
    """Tell whether a fork of this process is sound. No thread survives one, nor do macOS's system libraries."""
    return _is_own_process and sys.platform == "linux" and threading.active_count() == 1


def prepare_for_scans(preload: Sequence[str]) -> None:
    """Set up a new process so that its forks work on scans alike, whatever it was itself forked from."""
    import_for_good(*preload)
    logging.getLogger("adpipe").handlers.clear()
    logging.captureWarnings(False)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        # Freed arrays are then reused, not handed back to the system and zeroed again page by page.
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
    gc.freeze()
