"""The matrix of distances between subjects, kept a row at a time.

Each length is filed under the two surfaces that it joins. So a killed run loses only the rows in progress, a new or
changed subject costs one row and one column, and shards never write the same file.
"""

import hashlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from adpipe.config.shape import MatchingConfig
from adpipe.datasets.records import file_label
from adpipe.shape.pairwise import distances_from
from adpipe.shape.templates import Fit, template_source
from adpipe.stages.progress import parallel_map
from adpipe.stages.shape_fits import ALGORITHM_VERSION
from adpipe.study.files import atomic
from adpipe.study.freshness import digest
from adpipe.study.layout import Study


@dataclass(frozen=True, eq=False)
class _Row:
    """The lengths from subject ``index`` to everybody, for one structure."""

    path: Path
    structure: str
    index: int
    keys: np.ndarray
    vertices: np.ndarray

    def known(self) -> dict[int, float]:
        own = int(self.keys[self.index])
        if self.path.exists():
            with np.load(self.path) as saved:
                if saved["source"] == own:
                    return dict(zip(saved["targets"].tolist(), saved["lengths_mm"].tolist(), strict=True))
        return {own: 0.0}

    def missing(self, known: Mapping[int, float]) -> list[int]:
        return [column for column, key in enumerate(self.keys.tolist()) if key not in known]


def _rows(study: Study, config: MatchingConfig, structure: str, fits: Mapping[str, Mapping[str, Fit]]) -> list[_Row]:
    vertices = np.array([fit[structure].vertices for fit in fits.values()])
    settings = digest(ALGORITHM_VERSION, config).encode()
    keys = np.array([int(hashlib.sha256(settings + surface.tobytes()).hexdigest()[:15], 16) for surface in vertices])
    folder = study.state_dir.joinpath("shape", "pairs", structure)
    return [_Row(folder / f"{file_label(subject)}.npz", structure, i, keys, vertices) for i, subject in enumerate(fits)]


def _complete(config: MatchingConfig, row: _Row) -> None:
    known = row.known()
    columns = row.missing(known)
    template = template_source(row.structure, config)
    lengths_mm = distances_from(np.array(row.vertices[row.index]), np.array(row.vertices[columns]), template)
    known.update(zip(row.keys[columns].tolist(), lengths_mm, strict=True))
    with atomic(row.path) as target:
        np.savez(target, source=row.keys[row.index], targets=list(known), lengths_mm=list(known.values()))


def match_pairs(
    study: Study,
    config: MatchingConfig,
    structures: Sequence[str],
    fits: Mapping[str, Mapping[str, Fit]],
    *,
    jobs: int,
    sources: Container[str] | None = None,
) -> None:
    """Compute what is missing among the subjects of ``fits``, in all rows or in those of ``sources``."""
    rows = [pair for name in structures for pair in zip(fits, _rows(study, config, name, fits), strict=True)]
    stale = [row for subject, row in rows if (sources is None or subject in sources) and row.missing(row.known())]
    list(parallel_map(partial(_complete, config), stale, jobs=jobs, label="Pairwise distances, by row"))


def one_way_lengths(
    study: Study, config: MatchingConfig, structure: str, fits: Mapping[str, Mapping[str, Fit]]
) -> np.ndarray:
    """What `match_pairs` found, from each row's subject to each column's. NaN where a match did not converge."""
    rows = _rows(study, config, structure, fits)
    return np.array([list(map(row.known().__getitem__, row.keys.tolist())) for row in rows])
