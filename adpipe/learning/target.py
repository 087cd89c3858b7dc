"""What is predicted, and for whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adpipe.learning.outcomes import strata
from adpipe.learning.scores import OutOfFold
from adpipe.learning.splits import Split, family_splits, repeated_splits

_BAND_FOLDS = 4  # A number is stratified in bands of this many subjects a fold: even folds, which still vary.


@dataclass(frozen=True, eq=False)
class Target:
    """Two groups, several, or a number. Validation asks it only for splits, shuffles, scores and labels."""

    subjects: list[str]
    y: np.ndarray
    """(subjects,): for two groups booleans, true for the first; for more, indices into ``groups``; else floats."""
    groups: tuple[str, ...] = ()
    """Empty for a number."""
    families: np.ndarray | None = None
    """(subjects,) integers, equal for relatives and for one person under two ids. None if there are no such people."""

    @classmethod
    def of(cls, outcomes: pd.Series, groups: Sequence[str]) -> "Target":
        """From each subject's group, or number."""
        if not groups:
            return cls(list(outcomes.index), outcomes.to_numpy(float))
        codes = np.array([groups.index(label) for label in outcomes], int)
        return cls(list(outcomes.index), codes == 0 if len(groups) == 2 else codes, tuple(groups))

    @property
    def counts(self) -> dict[str, int]:
        """The size of each group, in the task's order."""
        return {group: int((self.labels(self.y) == group).sum()) for group in self.groups}

    def sizes(self) -> dict[str, int]:
        """Give the cells of a table of metrics that count the subjects."""
        sides = (
            dict(zip(("positives", "negatives"), self.counts.values(), strict=True)) if len(self.groups) == 2 else {}
        )
        return sides | {"subjects": len(self.y)}

    def labels(self, y: np.ndarray) -> np.ndarray:
        """Name the group of each true or predicted value. A number stands for itself."""
        if not self.groups:
            return y
        return np.array(self.groups, object)[(~y).astype(int) if y.dtype == bool else y]

    def splits(self, *, folds: int, repeats: int, seed: int) -> list[Split]:
        """Draw stratified splits that keep families whole, with no more folds than the smallest group can fill."""
        folds = min([folds, len(self.y), *self.counts.values()])
        bands = strata(self.y, _BAND_FOLDS * folds)
        if self.families is None:
            return repeated_splits(bands, folds=folds, repeats=repeats, seed=seed)
        return family_splits(bands, self.families, folds=folds, repeats=repeats, seed=seed)

    def can_train_on(self, rows: np.ndarray) -> bool:
        """Say whether these rows hold two subjects of each group, or four with a number that varies."""
        if not self.groups:
            return len(rows) >= 4 and bool(np.ptp(self.y[rows]))
        return bool(np.bincount(self.y[rows], minlength=len(self.groups)).min() >= 2)

    def shuffled(self, blocks: np.ndarray, rng: np.random.Generator) -> "Target":
        """Permute the outcome within each block, such as a site. A family swaps whole, with one in the same blocks."""
        family = np.arange(len(blocks)) if self.families is None else np.unique(self.families, return_inverse=True)[1]
        members = np.zeros((family.max() + 1, np.ptp(blocks).astype(int) + 1), int)
        np.add.at(members, (family, (blocks - blocks.min()).astype(int)), 1)
        alike, y = np.unique(members, axis=0, return_inverse=True)[1].ravel()[family], np.empty_like(self.y)
        y[np.lexsort((blocks, family, alike))] = self.y[np.lexsort((blocks, rng.random(len(members))[family], alike))]
        return replace(self, y=y)

    def score(self, splits: Sequence[Split], scores: Sequence[np.ndarray]) -> OutOfFold:
        """Gather the scores of each split's test subjects, for metrics and intervals."""
        return OutOfFold.gather(self.y, splits, scores, self.families)
