"""Build adpipe/atlases/data/temporal.nii.gz from the bundled template and atlas. Run it after build_template.py.

CerebrA's hippocampus has holes, leaves out the alveus, and runs on into the parahippocampal cortex. Its amygdala runs
up into the basal forebrain, and stops short of the optic tract. Morphology brings
both to the borders that manual protocols draw.
"""

import numpy as np
from scipy import ndimage

from adpipe.atlases.template import DATA, HEAD_LEVELS, load_atlas, load_head, region_names
from adpipe.geometry.files import save_volume
from adpipe.geometry.sampling import resample, sample, smooth
from adpipe.geometry.volume import Volume, box_grid

GRID = box_grid(np.array([-50, -56, -44]), np.array([50, 14, 18]), 1)
POINTS_MM = GRID.points_mm()
X, Y, Z = np.moveaxis(POINTS_MM, -1, 0)


def region(name):
    ids = [index for index, full in region_names().items() if full.split(" ", 1)[1] == name]
    return np.isin(resample(load_atlas(), GRID, nearest=True).data, ids)


def blurred(values, sigma_mm):
    return smooth(Volume(values, GRID), sigma_mm).data


def shifted(values, *, outward_mm=0, forward_mm=0, up_mm=0):
    shifts_mm = np.stack(np.broadcast_arrays(outward_mm * np.sign(X), forward_mm, up_mm), -1)
    return sample(Volume(values, GRID), POINTS_MM - shifts_mm)


def ramp(values, low, high):
    return np.clip((values - low) / (high - low), 0, 1)


def hippocampus_prior():
    body = blurred(region("hippocampus"), 1) > 0.4
    thickness = blurred(body, 2)
    medial_lip = ramp(abs(X), 26, 23) * ramp(Y, -18, -22) * ramp(Y, -38, -34) * ramp(thickness, 0.58, 0.42)
    front_lip = ramp(Y, -12, -8) * ramp(thickness, 0.39, 0.23)
    trimmed = blurred(body, 0.6) * (1 - medial_lip - front_lip)
    trimmed = np.minimum(trimmed, shifted(trimmed, up_mm=0.75 * ramp(abs(X), 27, 22)))  # Off the entorhinal cortex.
    alveus = shifted(trimmed, up_mm=2 * ramp(Y, -32, -26))  # Further back it has become the fornix.
    return blurred(np.maximum(trimmed, alveus * (1 - blurred(region("amygdala"), 0.6))), 1)


def amygdala_prior():
    rounded = ramp(blurred(region("amygdala"), 2.5), 0.23, 0.57)
    behind_cortex = np.minimum(rounded, shifted(rounded, forward_mm=-0.75))
    medial_nuclei = shifted(rounded, outward_mm=-1.5, forward_mm=-1.5, up_mm=1.5) * ramp(Z, -20, -16)
    return np.maximum(behind_cortex, medial_nuclei)


def horn_reach(ladder):
    """Where an enlarged temporal horn may lie: in and just around the horn and hippocampus, but not in the cistern."""
    hippocampus, horn = region("hippocampus"), region("inferior lateral ventricle")
    cistern = (ladder < 0.6) & (ndimage.distance_transform_edt(~horn) > 2.5) & ~hippocampus & (abs(X) < 24) & (Y < -8)
    outside_mm = ndimage.distance_transform_edt(~(hippocampus | horn))
    return ramp(outside_mm, 4, 2) * ramp(ndimage.distance_transform_edt(~cistern), 0, 3)


def channels():
    ladder = np.interp(resample(load_head(), GRID).data, HEAD_LEVELS, [0, 1, 2])
    return Volume(np.stack([ladder, hippocampus_prior(), amygdala_prior(), horn_reach(ladder)], -1).astype("f4"), GRID)


if __name__ == "__main__":
    save_volume(channels(), DATA / "temporal.nii.gz", byte_step=1 / 125)
