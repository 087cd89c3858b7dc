"""Walking through a large memory-mapped matrix without keeping all of it in the process's memory."""

import mmap
from collections.abc import Iterator

import numpy as np

HELD_BYTES = 300_000_000  # A few hundred subjects' maps stay mapped, since mapping them again at each pass costs time.


def release(values: np.ndarray) -> None:
    """Let go of the pages of a large, read-only memory map. They come back from the file when they are next read."""
    owner = values
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner.base, mmap.mmap) and not owner.flags.writeable and owner.nbytes > HELD_BYTES:
        owner.base.madvise(mmap.MADV_DONTNEED)


def spans(values: np.ndarray, axis: int, multiple: int = 1) -> Iterator[slice]:
    """Cut an axis of a matrix into slices that are small enough to hold, and `release` each once it has been used."""
    length = values.shape[axis]
    step = multiple * max(HELD_BYTES * length // max(values.nbytes, 1) // multiple, 1)
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
        release(values)


def rows_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each row of a matrix, by its `spans`."""
    for span in spans(values, 0):
        yield from values[span]
