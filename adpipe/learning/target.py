"""What is predicted, and for whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adpipe.learning.scores import OutOfFold
from adpipe.learning.splits import Split, repeated_splits


@dataclass(frozen=True, eq=False)
class Target:
    """An outcome of two classes. Validation asks it for splits, shuffles, scores and labels, and for nothing else."""

    positive: str
    negative: str
    subjects: list[str]
    y: np.ndarray
    """(subjects,) booleans, true for the positive class."""

    @property
    def counts(self) -> dict[str, int]:
        """The size of each class, the positive one first."""
        return {self.positive: int(self.y.sum()), self.negative: int((~self.y).sum())}

    def labels(self, y: np.ndarray) -> np.ndarray:
        """Name the class of each true or predicted value."""
        return np.array([self.negative, self.positive], object)[y.astype(int)]

    def splits(self, *, folds: int, repeats: int, seed: int) -> list[Split]:
        """Draw stratified splits, with no more folds than leave a subject of each class in every test fold."""
        return repeated_splits(self.y, folds=min(folds, *self.counts.values()), repeats=repeats, seed=seed)

    def shuffled(self, blocks: np.ndarray, rng: np.random.Generator) -> "Target":
        """Permute the outcome among the subjects of each block, such as a site."""
        y = np.empty_like(self.y)
        y[np.argsort(blocks, kind="stable")] = self.y[np.lexsort((rng.random(len(blocks)), blocks))]
        return replace(self, y=y)

    def score(self, splits: Sequence[Split], scores: Sequence[np.ndarray]) -> OutOfFold:
        """Gather the scores of each split's test subjects, for metrics and intervals."""
        return OutOfFold.gather(self.y, splits, scores)
