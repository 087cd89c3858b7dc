"""Walking through a large memory-mapped matrix without keeping all of it in the process's memory."""

import mmap
from collections.abc import Iterator
from math import ceil
from pathlib import Path

import numpy as np

HELD_BYTES = 300_000_000  # A few hundred subjects' maps stay mapped, since mapping them again at each pass costs time.
_PARTS_A_HOLDING = 5  # Each worker holds a part of its own, and up to two copies of one.


def release(values: np.ndarray) -> None:
    """Let go of the pages of a large, read-only memory map. They come back from the file when they are next read."""
    owner = values
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner.base, mmap.mmap) and not owner.flags.writeable and owner.nbytes > HELD_BYTES:
        owner.base.madvise(mmap.MADV_DONTNEED)


def _parts(values: np.ndarray) -> int:
    return 1 if values.nbytes <= HELD_BYTES else ceil(_PARTS_A_HOLDING * values.nbytes / HELD_BYTES)


def row_blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a matrix by runs of rows that are small enough to hold, and `release` each once it has been used."""
    for block in np.array_split(np.asarray(values), min(_parts(values), max(len(values), 1))):
        yield block
        release(values)


def column_blocks(values: np.ndarray, multiple: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first column and the values of runs of columns, each but the last a ``multiple`` of that many.

    A large matrix's are copied by `row_blocks`, since the system maps far more of a row than is read.
    """
    if _parts(values) == 1:
        yield 0, np.asarray(values)
        return
    step = multiple * ceil(values.shape[1] / _parts(values) / multiple)
    for start in range(0, values.shape[1], step):
        yield start, np.concatenate([block[:, start : start + step].copy() for block in row_blocks(values)])


def columns_of(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Copy some columns of a matrix, by its `row_blocks`."""
    return np.concatenate([block.take(columns, axis=1) for block in row_blocks(values)])


def rows_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each row of a matrix, by its `row_blocks`."""
    for block in row_blocks(values):
        yield from block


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
