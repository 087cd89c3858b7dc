"""Simulated cohorts of maps, for the benchmarks and tests of classification. None of it is Alzheimer's disease."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import confounds_of
from adpipe.analyses.patch_folds import score_folds
from adpipe.atlases.atlas import cerebra
from adpipe.atlases.template import MAP_GRID
from adpipe.config import Config
from adpipe.features.maps import analysis_mask
from adpipe.features.sets import FeatureSet, Measurements
from adpipe.geometry.files import save_volume
from adpipe.geometry.sampling import sample
from adpipe.geometry.volume import Grid, Volume
from adpipe.learning.outcomes import is_number
from adpipe.learning.scores import metric_names
from adpipe.learning.target import Target
from adpipe.learning.validation import cross_validate

LEFT_HIPPOCAMPUS_MM = (-26, -20, -16)
RIGHT_VENTRICLE_MM = (16, -10, 22)
NOISE_SD = 0.03

Effect = tuple[np.ndarray, Sequence[Sequence[float]], float]
"""Each subject's amount in noise SDs, and the centres and sigma in mm of the Gaussian blobs that it scales."""


def simulate(count: int, effects: Sequence[Effect], points_mm: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Each subject's values at the points: 0.5, plus noise at scales of 6, 12 and 30 mm, plus the effects."""
    rng = np.random.default_rng(seed)
    shapes = [
        sum(np.exp(-((points_mm - centre) ** 2).sum(axis=-1) / (2 * sigma**2)) for centre in centres)
        for _, centres, sigma in effects
    ]
    fine, middle, coarse = (MAP_GRID.with_spacing(spacing) for spacing in (6, 12, 30))
    for subject in range(count):
        noise = 1.5 * rng.standard_normal(fine.shape, "f4")
        for grid, size in ((middle, 0.8), (coarse, 0.4)):
            noise += size * sample(Volume(rng.standard_normal(grid.shape, "f4"), grid), fine.points_mm())
        values = sample(Volume(noise, fine), points_mm)
        for (amounts, _, _), shape in zip(effects, shapes, strict=True):
            values += amounts[subject] * shape
        yield 0.5 + np.float32(NOISE_SD) * values


def simulate_rows(count: int, effects: Sequence[Effect] = (), seed: int = 0) -> np.ndarray:
    return np.array(list(simulate(count, effects, MAP_GRID.points_mm()[analysis_mask()], seed)))


def measurements(maps: dict[str, np.ndarray], **covariates: Sequence) -> Measurements:
    """Slabs of voxels stand in for the regions."""
    table = pd.DataFrame(covariates, index=range(len(maps["gm"])))
    sets = {}
    for name, rows in maps.items():
        regions = FeatureSet(np.add.reduceat(rows, range(0, rows.shape[1], 3000), axis=1), cerebra())
        space = "vertices" if name == "shape" else "voxels"
        sets[name] = FeatureSet(rows, space, confounds_of(name, Config()), regions)
    return Measurements(table, sets)


def balanced_accuracies(
    data: Measurements, y: np.ndarray, config: Config, metric: str = ""
) -> dict[tuple[str, ...], float]:
    """Nested, by feature set and classifier. For a number, r; or any other ``metric``."""
    target = Target(list(map(str, range(len(y)))), y, () if is_number(y) else tuple(map(str, np.unique(y))))
    runs = [(target, target.splits(folds=3, repeats=config.validation.repeats, seed=config.seed))]
    [run] = cross_validate(partial(score_folds, data=data, config=config), runs, jobs=1, label="Validation")
    place = metric_names(y).index(metric or ("r" if is_number(y) else "balanced_accuracy"))
    return {key: float(result.means()[place]) for key, result in run.results.items()}


def write_manifest(
    folder: Path, table: pd.DataFrame, effects: dict[str, Sequence[Effect]], grid: Grid = MAP_GRID, seed: int = 0
) -> Path:
    """``table`` with a column of files for each map in ``effects``."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, (name, planted) in enumerate(effects.items()):
        table = table.assign(**{name: [f"{row}_{name}.nii.gz" for row in range(len(table))]})
        for file, values in zip(
            table[name], simulate(len(table), planted, grid.points_mm(), 2 * seed + index), strict=True
        ):
            save_volume(Volume(values, grid), folder / file, byte_step=1 / 255)
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
