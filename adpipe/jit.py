"""The one way numba kernels are compiled: on first use, then cached beside the source or in the user's cache."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.config import reload_config

Decorator = Callable[[Callable[..., Any]], Any]

_OPTIONS: dict[str, Any] = {"cache": True, "fastmath": True, "error_model": "numpy", "nogil": True}


def _private_temporary_folder() -> str:
    """The same from run to run, unless another user could write there: a cache is code."""
    folder = Path(tempfile.gettempdir(), f"adpipe-numba-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else tempfile.mkdtemp()


try:
    njit(cache=True)(_private_temporary_folder)  # Compiles nothing, but looks for a place to cache.
except RuntimeError:  # Both the install and the home are read-only, as in many containers.
    os.environ["NUMBA_CACHE_DIR"] = _private_temporary_folder()
    reload_config()

kernel: Decorator = njit(**_OPTIONS)
"""One thread. Inputs must be finite: fastmath drops NaN handling."""

inline_kernel: Decorator = njit(inline="always", **_OPTIONS)
