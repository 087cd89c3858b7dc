"""The bundled ICBM152 2009 symmetric template, its tissue priors and the CerebrA atlas."""

import csv
from enum import IntEnum
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from adpipe.geometry.volume import Grid, Volume, contiguous

DATA = Path(__file__).parent / "data"

SPACE = "MNI152NLin2009aSym"
MAP_GRID = Grid((79, 95, 79), np.array([[-2.0, 0, 0, 78], [0, 2, 0, -112], [0, 0, 2, -70], [0, 0, 0, 1]]))
"""The paper's 2 mm grid. Its first axis runs from right to left."""

STRUCTURES = {
    "hippocampus_left": 17,
    "hippocampus_right": 53,
    "amygdala_left": 18,
    "amygdala_right": 54,
    "ventricle_left": 4,
    "ventricle_right": 43,
}
"""FreeSurfer's ids."""

ATLAS_IDS = {17: 99, 53: 48, 18: 70, 54: 19, 4: 92, 43: 41}
"""FreeSurfer's id to CerebrA's."""


class Tissue(IntEnum):
    """The channels of the priors."""

    GM = 0
    NUCLEI = 1  # Thalamus, putamen and pallidum: grey matter, but brighter.
    WM = 2
    DEEP_WM = 3  # Far from the cortex, where age leaves dark patches that are still not grey matter.
    CSF = 4
    BONE = 5
    SOFT = 6
    AIR = 7


def structure_volumes_ml(labels: Volume) -> dict[str, float]:
    """By column name, from a segmentation in FreeSurfer's ids."""
    counts = {name: np.count_nonzero(labels.data == label) for name, label in STRUCTURES.items()}
    return {f"{name}_ml": float(count * labels.grid.voxel_ml) for name, count in counts.items()}


def _load_bytes(name: str) -> tuple[Volume, np.float32]:
    """Read a bundled image as it is stored, with the value of one step."""
    image = nib.Nifti1Image.from_bytes(igzip.decompress((DATA / name).read_bytes()))
    stored, step = image.dataobj.get_unscaled(), image.dataobj.slope  # type: ignore[attr-defined]
    return Volume(contiguous(stored), Grid(image.shape[:3], image.affine)), np.float32(step)


def _load_values(name: str) -> Volume:
    stored, step = _load_bytes(name)
    return stored.with_data(stored.data * step)


@cache
def load_priors() -> Volume:
    """The probability of each `Tissue`, at 1.5 mm."""
    return _load_values("priors.nii.gz")


@cache
def load_alignment_target() -> Volume:
    """At 4 mm: the blurred brain, the blurred rest of the head, and the millimetres outside the brain."""
    return _load_values("alignment.nii.gz")


@cache
def load_ventricle_distance() -> Volume:
    """At 3 mm: millimetres from the lateral ventricles, without their temporal horns."""
    return _load_values("ventricle_distance.nii.gz")


@cache
def load_temporal_lobes() -> Volume:
    """Four channels at 1 mm: brightness from fluid's 0 to white matter's 2, the probabilities of hippocampus and of
    amygdala, and where an enlarged temporal horn may lie.
    """
    return _load_values("temporal.nii.gz")


HEAD_LEVELS = (60, 152, 200)
"""Fluid, grey and white matter in `load_head`."""


@cache
def load_head() -> Volume:
    """The whole-head T1, an average of 152 people."""
    return _load_values("head.nii.gz")


@cache
def load_brain_mask() -> Volume:
    """The brain and the fluid around it, as booleans."""
    mask = _load_bytes("brain_mask.nii.gz")[0]
    return mask.with_data(mask.data > 0)


@cache
def load_atlas() -> Volume:
    """CerebrA's labels; `region_names` names them."""
    return _load_bytes("atlas.nii.gz")[0]


@cache
def load_parcels() -> Volume:
    """The atlas's grey-matter labels, grown by 4 mm to take in cortex that a warp leaves just outside them."""
    return _load_bytes("parcels.nii.gz")[0]


@cache
def region_names() -> dict[int, str]:
    with (DATA / "regions.tsv").open(encoding="utf-8") as file:
        return {int(row["index"]): row["name"] for row in csv.DictReader(file, delimiter="\t")}
