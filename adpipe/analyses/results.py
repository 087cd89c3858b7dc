"""The typed summary of each analysis: what was done, to whom, and what a reader should be warned of."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel

from adpipe import __version__
from adpipe.datasets.tasks import DIAGNOSIS, Task
from adpipe.study.files import write_json
from adpipe.study.store import Draft

S = TypeVar("S", bound="Summary")

COVARIATES, HIPPOCAMPUS = BASELINES = ("covariates", "hippocampus")
"""The ``features`` of the rows that every classification is read beside."""
LEADING = 30
"""Of weighted features, only this many of the heaviest are shown and counted as selected in a fold."""


class Summary(BaseModel):
    """A JSON file beside an analysis's tables."""

    file: ClassVar[str]

    @classmethod
    def read(cls: type[S], folder: Path) -> S:
        return cls.model_validate_json((folder / cls.file).read_bytes())

    def write(self, folder: Path, draft: Draft) -> None:
        write_json(self.model_dump(), draft(folder / self.file))


class Removed(BaseModel):
    """The confounds that were removed from one feature, and why each of the others was not."""

    removed: list[str] = []
    harmonised_sites: list[str] = []
    left_in: dict[str, str] = {}


class FoldConfounds(BaseModel):
    """How many of the training ``folds`` removed each covariate, or harmonised ``site``, in each feature."""

    folds: int
    removed: dict[str, dict[str, int]]

    @classmethod
    def count(cls, folds: Sequence[Mapping[str, Sequence[str]]], features: Sequence[str]) -> "FoldConfounds":
        removed = {each: dict(Counter(name for fold in folds for name in fold[each])) for each in features}
        return cls(folds=len(folds), removed=removed)


class Classification(Summary):
    file = "classification.json"
    adpipe_version: str = __version__
    task: Task
    simulated: bool
    headline: dict[str, str]
    """The cells that pick the leading row of metrics.tsv."""
    subjects: dict[str, str | float]
    left_out: dict[str, str]
    covariates_alone: list[str]
    hippocampus_from: list[str] = []
    """The columns of the clinician's baseline; empty where it is the grey matter inside the atlas's hippocampi."""
    confounds: dict[str, Removed]
    """Of the final model, which is fitted to everybody."""
    fold_confounds: FoldConfounds | None = None
    """Of nested validation. Version 0.1.0 did not record it."""
    warnings: list[str]
    settings: dict[str, Any]
    files: list[str]


class FittedDesign(BaseModel):
    """The linear model of one measure, as it was fitted."""

    counts: dict[str, int]
    """Each group's size. Empty for a number."""
    subjects: int
    covariates: list[str]
    sites: int
    interaction: str | None
    terms: dict[str, list[str]]
    """The columns of each test: ``main``, and perhaps ``interaction``."""
    freedom: int
    smallest_p: float
    uneven: list[str] = []
    """Small groups that varied more, and columns that the variance followed. A permutation test then flipped signs."""
    left_out: dict[str, str]


class Tested(BaseModel):
    """One family of tests: a map's voxels, a table's regions, or the vertices of all the surfaces."""

    name: str
    kind: Literal["map", "regions", "surfaces"]
    places: int
    design: FittedDesign


class Statistics(Summary):
    """What `stats` did for one task."""

    file = "stats.json"
    adpipe_version: str = __version__
    task: Task
    tested: list[Tested]
    settings: dict[str, Any]
    warnings: list[str]
    files: list[str]


class Trajectories(Summary):
    """The groups' change over time, in one task."""

    file = "trajectories.json"
    adpipe_version: str = __version__
    task: Task
    design: FittedDesign
    visits: int
    settings: dict[str, Any]
    warnings: list[str]
    files: list[str]
    """The rates, the trial sizes, and the points."""


class ShapeComparison(Summary):
    file = "shape_summary.json"
    positive: str
    negative: str
    counts: dict[str, int]
    left_out: dict[str, str]
    structures: list[str]
    folds: int
    protocols: list[str]
    seed: int
    settings: dict[str, Any]
    paper_source: str
    confounds: Removed = Removed()
    """What any training fold removed."""
    fold_confounds: FoldConfounds | None = None
    map_test: FittedDesign | Literal["refused", "welch"] = "welch"
    """The design of the surface map. Version 0.1.0 used Welch's t, without covariates."""
    unmatched: list[str] = []
    """Those left out because their pairwise matches did not converge."""
    warnings: list[str]
    files: list[str]


class Calibration(BaseModel):
    """A saved classifier's nested metrics, and for two groups the out-of-fold probabilities of each."""

    validation: dict[str, float]
    positive_probabilities: list[float]
    negative_probabilities: list[float]


class AppliedModel(Summary):
    file = "prediction.json"
    adpipe_version: str
    positive: str
    negative: str
    between: tuple[str, ...] = ()
    column: str = DIAGNOSIS
    simulated: bool
    settings: dict[str, dict[str, Any]]
    classifiers: dict[str, Calibration]
    prevalence: tuple[float, ...] = ()
    """The share of each group that the probabilities assume; empty for equal shares."""

    @property
    def groups(self) -> tuple[str, ...]:
        return Task("", self.positive, self.negative, self.between).groups
