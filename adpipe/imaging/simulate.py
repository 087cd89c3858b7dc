"""Made-up heads: the template, deformed, shrunk in known places, and scanned with shading and noise."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from adpipe.atlases.template import ATLAS_IDS, HEAD_LEVELS, STRUCTURES, load_atlas, load_head
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import downsample, gradient, resample, sample, smooth
from adpipe.geometry.volume import Grid, Volume, box_grid, move
from adpipe.imaging.solver import CosineBasis

SCAN_GRID = box_grid(np.array([-92, -128, -82]), np.array([92, 96, 102]), 2)


@dataclass(frozen=True)
class Atrophy:
    """Changes in log volume: negative is loss."""

    medial_temporal: float = 0.0
    ventricles: float = 0.0


@cache
def _swelling(*structures: str) -> np.ndarray:
    """A velocity whose divergence is 1 in the structures: the gradient of the solution of Poisson's equation."""
    atlas = load_atlas()
    ids = [ATLAS_IDS[label] for name, label in STRUCTURES.items() if name.startswith(structures)]
    source = resample(downsample(atlas.with_data(np.isin(atlas.data, ids)), 2, 1.5), SCAN_GRID).data
    basis = CosineBasis(SCAN_GRID, 2)
    coefficients = basis.analyse(np.minimum(2 * source, 1)[..., None])
    coefficients[0, 0, 0] = 0
    return gradient(Volume(basis.synthesise(-coefficients / np.maximum(basis.laplacian, 1e-9))[..., 0], SCAN_GRID))


@cache
def _blurred_head() -> Volume:
    return smooth(load_head(), 0.5)


def _random_field(rng: np.random.Generator, grid: Grid, cutoff_mm: float, channels: int) -> np.ndarray:
    """Smooth, with unit standard deviation."""
    basis = CosineBasis(grid, cutoff_mm)
    field = basis.synthesise(rng.standard_normal((*basis.laplacian.shape[:3], channels), "f4"))
    return field / field.std()


def true_template_mm(*, person: int, visit: int, atrophy: Atrophy) -> np.ndarray:
    """The template point that each voxel of a simulated scan shows. ``person`` seeds anatomy, ``visit`` the pose."""
    anatomy, scanner = np.random.default_rng(person), np.random.default_rng([person, visit + 1])
    size = np.diag([*1 / anatomy.normal(0.92, 0.025, 3), 1])
    quirks = Displacement(0.8 * _random_field(anatomy, SCAN_GRID, 15, 3), SCAN_GRID)
    growth = atrophy.medial_temporal * _swelling("hippocampus", "amygdala") + atrophy.ventricles * _swelling(
        "ventricle"
    )
    pose = from_matvec(Rotation.from_rotvec(scanner.normal(0, 0.04, 3)).as_matrix(), scanner.normal(0, 2, 3))
    return Displacement(-growth, SCAN_GRID).exponential()(quirks(move(size @ pose, SCAN_GRID.points_mm())))


def simulate_scan(*, person: int, visit: int, atrophy: Atrophy) -> Volume:
    """A 2 mm T1, with its own shading and noise."""
    template_mm = true_template_mm(person=person, visit=visit, atrophy=atrophy)
    scanner = np.random.default_rng([person, visit + 1, 1])
    shading = np.exp(0.05 * _random_field(scanner, SCAN_GRID, 70, 1)[..., 0])
    real, imaginary = scanner.normal(0, 0.015 * HEAD_LEVELS[2], (2, *SCAN_GRID.shape))
    signal = sample(_blurred_head(), template_mm, fill=0) * shading
    return Volume((4 * np.hypot(signal + real, imaginary)).astype("i2"), SCAN_GRID)
