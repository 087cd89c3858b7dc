"""Corrected statistics."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from adpipe.config.section import Section

REGIONS = "regions"
"""Stands for every regional table in ``stats.measures``."""


class StatsConfig(Section):
    """Where the groups differ. The covariates are those of features.confounds; the smoothing is features.maps's."""

    measures: tuple[Annotated[str, StringConstraints(to_lower=True)], ...] = ()
    """What to test: maps by name, such as gm or logjacobian; regions; and shape. Empty tests all that the study has."""

    interaction: str | None = None
    """A column of subjects.tsv, such as age or sex. Whether the effect depends on it is then tested too."""

    correction: Literal["tfce", "peak"] = "tfce"
    """The family-wise p that forms the clusters and figures: by threshold-free cluster enhancement, or by peak. The
    maps of both are written."""

    alpha: float = Field(default=0.05, gt=0, le=0.5)
    """A corrected p under this is a finding."""

    permutations: int = Field(default=1000, ge=20, le=1_000_000)
    """For each map and for the surfaces. A p of 0.05 is then known to within 0.014; 5000 bring that to 0.006."""

    region_permutations: int = Field(default=10_000, ge=20, le=1_000_000)
    """For each regional table. The false discovery rate among 100 regions needs p values well under 0.05 / 100."""

    min_mean_share: float = Field(default=0.1, ge=0, lt=1)
    """A voxel of a tissue map is tested if its mean over everybody is above this share of the highest mean."""

    def asks_for(self, measure: str) -> bool:
        return not self.measures or measure in self.measures
