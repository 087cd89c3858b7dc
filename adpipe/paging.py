"""Walking through a large memory-mapped matrix without keeping all of it in the process's memory."""

import mmap
from collections.abc import Iterator
from pathlib import Path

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


def columns_of(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Copy some columns of a matrix, by the `spans` of its rows."""
    return np.concatenate([np.asarray(values[span]).take(columns, axis=1) for span in spans(values, 0)])


def rows_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each row of a matrix, by its `spans`."""
    for span in spans(values, 0):
        yield from values[span]


class Blocks:
    """Arrays that are read again and again, by any thread. Given a ``folder``, those past `HELD_BYTES` wait there."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._bytes, self._blocks = folder, 0, list[np.ndarray | Path]()

    def append(self, block: np.ndarray) -> None:
        self._bytes += block.nbytes
        if self._folder and self._bytes > HELD_BYTES:
            np.save(path := self._folder / f"block-{len(self._blocks)}.npy", block)
            self._blocks.append(path)
        else:
            self._blocks.append(block)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (np.asarray(np.load(each, "r")) if isinstance(each, Path) else each for each in self._blocks)
