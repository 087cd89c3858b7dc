"""Registration of two visits by ANTs' SyN, set for motion well under a voxel."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from adpipe.geometry.displacement import Displacement
from adpipe.geometry.files import load_displacement, save_volume
from adpipe.geometry.sampling import downsample, gradient, resample, smooth
from adpipe.geometry.volume import Volume
from adpipe.imaging.appearance import BRIGHTEST
from adpipe.imaging.series import Series

SPACING_MM, BLUR_MM = 2.5, 0.9
"""What the patterns leave to SyN is smooth. At 2 mm it takes twice as long, and follows more of the noise."""
REACH, LEAST_REACH_MM = 5.3, 0.4
"""How far SyN may travel: a multiple of the rough motion, which is blurred and so reads several times too low."""
FLOW_MM2 = 19
"""The variance of the blur of each update. ANTs takes it in squared voxels."""
STRIDE_MM, MOST_ITERATIONS = 0.08, 10


def _largest_motion_mm(first: Volume, second: Volume, usable: np.ndarray) -> float:
    """A rough size of the motion, from how far the edges in each neighbourhood have shifted."""
    slopes = gradient(first.with_data((first.data + second.data) / 2))
    shift = smooth(first.with_data(slopes * (second.data - first.data)[..., None]), 3).data
    strength = smooth(first.with_data((slopes**2).sum(-1)), 3).data
    motion_mm = np.linalg.norm(shift, axis=-1) / (strength + 0.3 * strength[usable].mean())
    return float(np.percentile(motion_mm[usable], 99.9))


@contextmanager
def _in_scratch_folder() -> Iterator[None]:
    """Work in a temporary folder, so that ANTs gets bare file names.

    It splits its arguments at brackets and commas, and PBS puts those in TMPDIR: ``pbs.1234[1].server``.
    """
    before = os.open(".", os.O_RDONLY)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        try:
            yield
        finally:
            os.chdir(before)
            os.close(before)


def register_syn(series: Series, images: np.ndarray) -> list[np.ndarray]:
    """The velocity from the halfway space to each of two visits, given their (2, n) values in the region."""
    # Several threads, or no seed, would make the result differ from run to run.
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = os.environ["ANTS_RANDOM_SEED"] = "1"
    import ants

    # Outside the region both get the same picture, so that its border is no edge.
    outside = series.grid.points_mm()[~series.region]
    around = np.mean([visit.at(outside)[:, 0] for visit in series.visits], 0)
    volumes = [series.volume(image) for image in images]
    for volume in volumes:
        volume.data[~series.region] = around
    first, second = (downsample(volume, SPACING_MM, BLUR_MM) for volume in volumes)
    for image in (first, second):  # ANTs rescales each image by its own extremes, which would undo the matched gain.
        np.clip(image.data, 0, BRIGHTEST, out=image.data)
        image.data[0, 0, :2] = 0, BRIGHTEST
    region = resample(Volume(series.region, series.grid), first.grid, nearest=True)
    # SyN scales every update to its step, so it ends up trembling by that much: take steps just long enough to arrive.
    reach_mm = max(REACH * _largest_motion_mm(first, second, region.data), LEAST_REACH_MM)
    iterations = min(round(reach_mm / STRIDE_MM), MOST_ITERATIONS)
    with _in_scratch_folder():
        fixed, moving, mask = (
            ants.image_read(str(save_volume(volume, Path(f"{n}.nii"))))
            for n, volume in enumerate((first, second, region))
        )
        fit = ants.registration(
            fixed,
            moving,
            "SyNOnly",
            initial_transform="Identity",
            outprefix="fit",
            mask=mask,
            syn_metric="meansquares",
            grad_step=reach_mm / (2 * iterations * SPACING_MM),
            flow_sigma=FLOW_MM2 / SPACING_MM**2,
            reg_iterations=(iterations,),
        )
        forth, back = (load_displacement(Path(path)) for path in (fit["fwdtransforms"][0], fit["invtransforms"][-1]))
    half = Displacement((forth.data - back.data) / 4, forth.grid).on(series.grid).data
    return [-half, half]
