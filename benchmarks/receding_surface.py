"""Whole-brain loss on a phantom that no smooth deformation made.

    python benchmarks/receding_surface.py T1W

The head's brain is redrawn with crisp tissues, eight samples to a voxel. In the follow-up its pial and white surfaces
have receded along their normals, so sulci too narrow to see only darken. The true loss is counted from the samples.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from adpipe.config.imaging import LongitudinalConfig, SegmentationConfig
from adpipe.geometry.files import load_volume
from adpipe.geometry.sampling import sample, smooth
from adpipe.geometry.volume import Volume, box_grid
from adpipe.imaging.anatomy import analyse_scan
from adpipe.imaging.comparison import compare_visits
from adpipe.imaging.spline import SLOPES, VALUE, sample_spline
from adpipe.imaging.visits import Visit, open_visit

GRID = box_grid(np.array([-90, -126, -85]), np.array([90, 96, 100]), 1)
PIAL_MM, WHITE_MM = 0.09, 0.03
FLUID, GREY, WHITE, NOISE = 0.22, 0.62, 1.0, 0.03


def inside_surface(tissue: Volume, level: float, points_mm: np.ndarray, receded_mm: float) -> np.ndarray:
    """The share of each half-millimetre sample that lies within a level set, moved inwards."""
    values = sample_spline(tissue, points_mm)
    depth_mm = (values[:, VALUE] - level) / (np.linalg.norm(values[:, SLOPES], axis=1) + 0.02)
    return np.clip(0.5 + (depth_mm - receded_mm) / 0.5, 0, 1)


def phantom(head: Visit, years: int, rng: np.random.Generator) -> tuple[Volume, float]:
    """A scan in a pose of its own, with shading and noise, and its brain's volume."""
    pose = head.to_scan @ from_matvec(Rotation.from_rotvec(rng.normal(0, 0.04, 3)).as_matrix(), rng.normal(0, 2, 3))
    points_mm = GRID.moved(pose).points_mm()
    brain, white = (head.tissues.with_data(part) for part in (head.tissues.data.sum(-1), head.tissues.data[..., 1]))
    near = np.minimum(sample(smooth(brain, 1.5), points_mm, fill=0) / 0.15, 1)
    drawn = near > 0.2
    tissue = wm = np.zeros(drawn.sum())
    for offset_mm in np.array(list(product((-0.25, 0.25), repeat=3))) @ pose[:3, :3].T:
        pial = inside_surface(brain, 0.7, points_mm[drawn] + offset_mm, years * PIAL_MM)
        tissue = tissue + pial / 8
        wm = wm + np.minimum(pial, inside_surface(white, 0.5, points_mm[drawn] + offset_mm, years * WHITE_MM)) / 8
    image = sample(head.image, points_mm) * np.exp(sample(head.log_gain, points_mm))
    image[drawn] += near[drawn] * (FLUID + (GREY - FLUID) * tissue + (WHITE - GREY) * wm - image[drawn])
    image *= np.exp(np.sin(GRID.points_mm() / 60 + rng.uniform(0, 6, 3)) @ rng.normal(0, 0.04, 3))
    real, imaginary = rng.normal(0, NOISE, (2, *GRID.shape))
    return Volume(np.hypot(image + real, imaginary).astype("f4"), GRID), tissue.sum()


def main(t1w: Path) -> None:
    config, rng = SegmentationConfig(), np.random.default_rng(0)
    head = open_visit(load_volume(t1w), bias_cutoff_mm=config.bias_cutoff_mm)
    (before, size_before), (after, size_after) = (phantom(head, years, rng) for years in (0, 1))
    true_pct = 100 * np.log(size_after / size_before)
    structures = analyse_scan(before, None, config).structures
    visits = [open_visit(scan, bias_cutoff_mm=config.bias_cutoff_mm) for scan in (before, after)]
    for method in ("ants", "gauss-newton"):
        growth = compare_visits(visits, [None, None], structures, LongitudinalConfig(method=method)).growth
        read_pct = np.diff(growth.brain_pct())[0]
        print(f"{method}: read {read_pct:.2f}% of a true {true_pct:.2f}%, or {read_pct / true_pct:.2f} of it")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
