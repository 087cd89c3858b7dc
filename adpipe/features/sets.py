"""What is known of the subjects without their outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from adpipe.atlases.atlas import Atlas
from adpipe.features.design import usable
from adpipe.paging import column_blocks

_GRAM_VOXELS = 4096  # A block of this many, for thousands of subjects, still fits in tens of megabytes.


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """One measurement of each subject, in one space."""

    values: np.ndarray
    """(subjects, places). A map's rows are memory-mapped, and shared by all workers."""
    space: Literal["voxels", "vertices", "regions"] | Atlas
    """The voxels of `analysis_mask`, the momenta on the template surfaces, or regions: an atlas's, or `names`."""
    confounds: tuple[str, ...] = ()
    """The covariates to remove from it, the most important first."""
    regions: "FeatureSet | None" = None
    """A map's sums over an atlas's regions."""
    names: tuple[str, ...] = ()
    """Of the columns of a table of regions."""
    joins: tuple[str, ...] = ()
    """For regions, the features with whose patches they compete."""

    @property
    def region_names(self) -> list[str]:
        return list(self.space.names.values() if isinstance(self.space, Atlas) else self.names)

    @cached_property
    def gram(self) -> np.ndarray:
        """Inner products in float64. Each depends on its two subjects alone, so one matrix serves every fold."""
        gram = np.zeros((len(self.values), len(self.values)))
        for _, columns in column_blocks(self.values, _GRAM_VOXELS):
            for start in range(0, columns.shape[1], _GRAM_VOXELS):
                block = np.asarray(columns[:, start : start + _GRAM_VOXELS], float)
                gram += block @ block.T
        return gram


@dataclass(frozen=True, eq=False)
class Measurements:
    """The covariates and the feature sets of the same subjects, in the same order."""

    covariates: pd.DataFrame
    sets: dict[str, FeatureSet]
    hippocampus: np.ndarray | None = None
    """(subjects,) sizes, for the clinician's baseline."""

    def sources(self, feature: str) -> list[str]:
        """List a feature, and then the sets of regions that join it."""
        return [feature, *(name for name, each in self.sets.items() if feature in each.joins)]

    @cached_property
    def varying(self) -> list[str]:
        """The covariates that differ between any two subjects. No fold can use another."""
        return usable(self.covariates, list(self.covariates))

    @property
    def maps(self) -> dict[str, FeatureSet]:
        return {name: each for name, each in self.sets.items() if each.space == "voxels"}

    @property
    def regions(self) -> dict[str, np.ndarray]:
        """Each map's (subjects, regions) sums."""
        return {name: each.regions.values for name, each in self.sets.items() if each.regions}
