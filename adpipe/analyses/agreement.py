"""The regions that a cube covers, and how many training folds agree on each region."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from types import MappingProxyType

import numpy as np
import pandas as pd

from adpipe.atlases.atlas import cerebra
from adpipe.atlases.template import HEAD_LEVELS, MAP_GRID, load_brain_mask, load_head
from adpipe.features.patches import patch_box
from adpipe.geometry.sampling import resample
from adpipe.workflows.steps import FEATURES

Choice = tuple[tuple[tuple[int, ...], int] | str, float]
"""A selected cube's centre and width in voxels, or a regional measure's name; and its share of the weight."""

_FILLS_CUBE = 0.1  # A smaller part hardly moves the cube's mean.
_INSIDE_CUBE = 0.5  # A hippocampus is 4% of the widest cube, which would otherwise never be named for it.
_SIDES = ("left", "right")
_STRUCTURES = {"hippocampus": "hippocampus", "amygdala": "amygdala", "ventricle": "lateral ventricle"}
_WHOLES = {"brain": "whole brain", "gm": "whole brain", "wm": "whole brain", "thickness": "whole cortex"}
_WHOLES |= {"signature_thickness": "signature cortex"}


@cache
def _anatomy() -> tuple[np.ndarray, list[str], np.ndarray]:
    """Give CerebrA's labels with the cerebral white matter, which it leaves out; and each label's name and size."""
    atlas = cerebra()
    head, brain = (resample(each, MAP_GRID, nearest=True).data for each in (load_head(), load_brain_mask()))
    is_white = (atlas.labels == 0) & (brain > 0) & (head > np.mean(HEAD_LEVELS[1:]))
    names = [atlas.names.get(label, "") for label in range(max(atlas.names) + 1)]
    labels = np.where(is_white, len(names) + (MAP_GRID.points_mm()[..., 0] > 0), atlas.labels).astype("u1")
    names += [f"{side} cerebral white matter" for side in _SIDES]
    return labels, names, np.bincount(labels.ravel(), minlength=len(names))


@lru_cache(maxsize=10_000)  # Feature sets share their cubes, and so does everybody to whom a model is applied.
def covered_regions(centre: tuple[int, ...], width: int) -> Mapping[str, float]:
    """Find the regions that fill a tenth of the brain in a cube or lie half inside it, the most of it first.

    Each comes with its fit, from 0 to 1: its share of the cube times the cube's share of it.
    """
    labels, names, sizes = _anatomy()
    inside = np.bincount(labels[patch_box(np.array(centre), width)].ravel(), minlength=len(names))
    inside[0] = 0
    if not (total := inside.sum()):
        return MappingProxyType({f"near {cerebra().regions_at(np.array([centre]))[0]}": 0.0})
    is_covered = (inside >= min(_FILLS_CUBE * total, inside.max())) | (inside > _INSIDE_CUBE * sizes)
    found = sorted(np.flatnonzero(is_covered).tolist(), key=lambda label: -inside[label])
    return MappingProxyType({names[label]: float(inside[label] ** 2 / (total * sizes[label])) for label in found})


def measured_regions(measure: str) -> dict[str, float]:
    """Name the regions of a regional measure, such as ``hippocampus_left_ml``, each with its share of the measure."""
    stem = re.sub("(_change_pct_per_year|_ml|_mm)$", "", measure)
    kind, _, side = stem.partition("_")
    if kind not in _STRUCTURES or side not in ("", *_SIDES):
        return {_WHOLES.get(stem, measure): 1.0}
    sides = [side] if side else _SIDES
    return {f"{each} {_STRUCTURES[kind]}": 1 / len(sides) for each in sides}


def agreement_table(folds: Sequence[Mapping[tuple[str, str], Sequence[Choice]]]) -> pd.DataFrame:
    """Make selection_frequency.tsv from each training fold's choices, by feature set and map.

    Wide cubes leave many regions tied, so the order among those is by ``focus``: the mean weight that a fold put on
    the region, with each cube counting by its fit.
    """
    counts, focus = Counter[tuple[str, str, str]](), defaultdict[tuple[str, str, str], float](float)
    for fold in folds:
        for key, choices in fold.items():
            found = []
            for place, weight in choices:
                fits = measured_regions(place) if isinstance(place, str) else covered_regions(*place)
                for region, fit in fits.items():
                    if region.endswith("white matter") and not FEATURES[key[1]].is_change:
                        continue  # A map of grey matter has nothing there, however much of the cube it fills.
                    found.append(row := (*key, region))
                    focus[row] += weight * fit
            counts.update(dict.fromkeys(found, 1))
    rows = [(*row, count / len(folds), focus[row] / len(folds)) for row, count in counts.items()]
    table = pd.DataFrame(rows, columns=["features", "map", "region", "frequency", "focus"])
    return table.sort_values(["frequency", "focus"], ascending=False, kind="stable")
