"""The regions of the parcellation: FreeSurfer's ids, and where the bundled atlas puts each."""

from functools import cache

import numpy as np

from adpipe.atlases.template import STRUCTURES, load_atlas, load_parcels, region_names
from adpipe.geometry.volume import Volume

_GYRI = {
    "caudal anterior cingulate": 2, "caudal middle frontal": 3, "cuneus": 5, "entorhinal": 6, "fusiform": 7,
    "inferior parietal": 8, "inferior temporal": 9, "isthmus cingulate": 10, "lateral occipital": 11,
    "lateral orbitofrontal": 12, "lingual": 13, "medial orbitofrontal": 14, "middle temporal": 15,
    "parahippocampal": 16, "paracentral": 17, "pars opercularis": 18, "pars orbitalis": 19, "pars triangularis": 20,
    "pericalcarine": 21, "postcentral": 22, "posterior cingulate": 23, "precentral": 24, "precuneus": 25,
    "rostral anterior cingulate": 26, "rostral middle frontal": 27, "superior frontal": 28, "superior parietal": 29,
    "superior temporal": 30, "supramarginal": 31, "transverse temporal": 34, "insula": 35,
}  # fmt: skip
_NUCLEI = {
    "thalamus": (10, 49), "caudate": (11, 50), "putamen": (12, 51), "pallidum": (13, 52), "hippocampus": (17, 53),
    "amygdala": (18, 54), "accumbens area": (26, 58), "ventral diencephalon": (28, 60), "basal forebrain": (865, 866),
    "cerebellum gray matter": (8, 47),
}  # fmt: skip


def _sided(ids: dict[str, tuple[int, int]]) -> dict[str, int]:
    return {f"{side} {name}": pair[at] for at, side in enumerate(("left", "right")) for name, pair in ids.items()}


CORTEX = _sided({name: (1000 + index, 2000 + index) for name, index in _GYRI.items()})
"""The 62 regions of the Desikan-Killiany-Tourville protocol (Klein and Tourville 2012)."""
GREY = CORTEX | _sided(_NUCLEI)
"""The columns of regional_volumes.tsv."""
FLUID = _sided({"lateral ventricle": (4, 43), "inferior lateral ventricle": (5, 44)})
FLUID |= {"third ventricle": 14, "fourth ventricle": 15}
WHITE = _sided({"cerebral white matter": (2, 41), "cerebellum white matter": (7, 46)})
WHITE |= {"brainstem": 16, "optic chiasm": 85}
REGIONS = GREY | FLUID | WHITE
"""Every label of ``seg-regions_dseg``, by name."""

SIGNATURE = [
    name for name in CORTEX if name.endswith(("entorhinal", "fusiform", "inferior temporal", "middle temporal"))
]
"""The cortex that Alzheimer's disease thins first."""


def is_cortex(labels: np.ndarray) -> np.ndarray:
    """Say which of some FreeSurfer ids are regions of the cerebral cortex."""
    return labels > 1000


def _in_freesurfer_ids(labels: Volume) -> Volume:
    ids = np.zeros(256, "i2")
    for index, name in region_names().items():
        side, _, part = name.partition(" ")
        name = f"{side} cerebellum gray matter" if part.startswith("vermal") else name  # FreeSurfer has no vermis.
        ids[index] = REGIONS.get(name) or REGIONS[part]
    return labels.with_data(ids[labels.data])


@cache
def template_regions() -> Volume:
    """Load CerebrA in FreeSurfer's ids. It leaves the cerebral white matter at zero."""
    return _in_freesurfer_ids(load_atlas())


@cache
def template_grey_regions() -> Volume:
    """Load CerebrA's grey regions in FreeSurfer's ids, grown by 4 mm."""
    return _in_freesurfer_ids(load_parcels())


def label_volumes_ml(labels: Volume) -> dict[str, float]:
    """Measure each of `REGIONS` in a segmentation with FreeSurfer's ids, by counting its voxels."""
    ids = labels.data[labels.data > 0]
    size = max(REGIONS.values()) + 1
    counts = np.bincount(ids[ids < size].astype(int), minlength=size)
    return {name: float(counts[label] * labels.grid.voxel_ml) for name, label in REGIONS.items()}


def volume_columns(volumes_ml: dict[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """Share out the volumes of some `REGIONS` as columns of subjects.tsv, and of regional_volumes.tsv."""
    by_id = {REGIONS[name]: ml for name, ml in volumes_ml.items()}
    structures = {f"{name}_ml": by_id[label] for name, label in STRUCTURES.items() if label in by_id}
    return structures, {name: volumes_ml[name] for name in GREY if name in volumes_ml}
