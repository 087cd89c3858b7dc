"""The matrix of distances between subjects, kept in the store a row at a time.

Each length is filed under the two surfaces that it joins. So a killed run loses only the rows in progress, a new or
changed subject costs one row and one column, and shards never write the same file.
"""

import hashlib
from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adpipe.analyses.surface_statistics import Fits
from adpipe.config.shape import MatchingConfig
from adpipe.datasets.records import file_label
from adpipe.parallel import parallel_map
from adpipe.shape.pairwise import distances_from
from adpipe.shape.templates import template_source
from adpipe.study.digests import digest
from adpipe.study.store import Result, Store
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import SHAPE


class _Row(NamedTuple):
    """The lengths from one subject to everybody, for one structure. ``keys`` identify everybody's surfaces."""

    store: Store
    subject: str
    structure: str
    own: int
    keys: np.ndarray
    vertices: np.ndarray

    @property
    def name(self) -> str:
        return f"sub-{file_label(self.subject)}/pairs-{self.structure}"

    @property
    def path(self) -> Path:
        return self.store.study.state_dir.joinpath("shape", "pairs", self.structure, f"{file_label(self.subject)}.npz")

    def known(self) -> dict[int, float]:
        if not self.store.is_current(self.name, str(self.keys[self.own])):
            return {int(self.keys[self.own]): 0.0}
        with np.load(self.path) as saved:
            return dict(zip(saved["targets"].tolist(), saved["lengths_mm"].tolist(), strict=True))


def _complete(config: MatchingConfig, row: _Row) -> None:
    known = row.known()
    columns = [column for column, key in enumerate(row.keys.tolist()) if key not in known]
    template = template_source(row.structure, config)
    lengths_mm = distances_from(np.array(row.vertices[row.own]), np.array(row.vertices[columns]), template)
    known.update(zip(row.keys[columns].tolist(), lengths_mm, strict=True))
    with row.store.replacing(row.name, Result(key=str(row.keys[row.own]))) as draft:
        np.savez(draft(row.path), targets=list(known), lengths_mm=list(known.values()))


def match_pairs(
    inventory: Inventory, config: MatchingConfig, fits: Fits, *, jobs: int, sources: Container[str]
) -> list[_Row]:
    """Compute what is missing among the subjects of ``fits``, in the rows of ``sources``, and return those rows."""
    rows, settings = [], digest(SHAPE.version, config).encode()
    for name in next(iter(fits.values())):
        vertices = np.array([fit[name].vertices for fit in fits.values()])
        keys = np.array([int(hashlib.sha256(settings + each.tobytes()).hexdigest()[:15], 16) for each in vertices])
        rows += [_Row(inventory.store, id, name, own, keys, vertices) for own, id in enumerate(fits) if id in sources]
    stale = [row for row in rows if set(row.keys.tolist()) - row.known().keys()]
    list(parallel_map(partial(_complete, config), stale, jobs=jobs, label="Pairwise distances, by row"))
    return rows


def one_way_lengths(inventory: Inventory, config: MatchingConfig, fits: Fits, *, jobs: int) -> np.ndarray:
    """Give (structures, from, to) geodesic lengths in millimetres, with NaN where a match did not converge."""
    rows = match_pairs(inventory, config, fits, jobs=jobs, sources=fits)
    lengths_mm = [list(map(row.known().__getitem__, row.keys.tolist())) for row in rows]
    return np.reshape(lengths_mm, (-1, len(fits), len(fits)))
