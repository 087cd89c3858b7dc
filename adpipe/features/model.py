"""The final classifier of one feature set: from a person's maps to a calibrated probability, or a number."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.features.arrays import Array, Fitted
from adpipe.features.confounds import Adjustment
from adpipe.features.patches import patch_means
from adpipe.features.rules import Linear, Neighbours, fit_rule
from adpipe.features.selection import Candidates, Projection, Regions, Selection
from adpipe.learning.calibration import calibrated, fit_sigmoid, group_probabilities
from adpipe.learning.outcomes import is_number, memberships
from adpipe.learning.scores import OutOfFold, summarise
from adpipe.learning.validation import Fold

_IMPUTING_RIDGE = 0.1  # Of a feature's variance: overlapping patches are all but collinear.


class Cubes(Fitted):
    centres: Array
    """(patches, 3) voxels of the 2 mm grid."""
    widths: Array

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return patch_means(rows, self.centres.astype(int), self.widths.astype(int))


class Input(Fitted):
    """The features taken from one map, from shape, or from one table of regions."""

    source: str
    columns: list[int]
    """Their places among the candidates on everybody."""
    reader: Cubes | Projection | Regions
    adjustment: Adjustment

    @classmethod
    def take(cls, source: str, candidates: Candidates, columns: np.ndarray) -> "Input":
        origin = candidates.origin
        reader: Cubes | Projection | Regions
        if isinstance(origin, Projection):
            reader = Projection(mean=origin.mean, components=origin.components[columns])
        elif isinstance(origin, Regions):
            reader = Regions(names=[origin.names[column] for column in columns])
        else:
            reader = Cubes(centres=origin["centre"][columns], widths=origin["width"][columns])
        return cls(
            source=source, columns=columns.tolist(), reader=reader, adjustment=candidates.adjustment.take(columns)
        )


class FinalClassifier(Fitted):
    features: str
    inputs: list[Input]
    rule: Neighbours | Linear
    samples: Array
    """The training subjects' adjusted features."""
    outcomes: list[bool] | list[int] | list[float]
    """Theirs, as `Target.y`."""
    sigmoid: tuple[float, float]
    held_out: Array
    """Each training subject's mean out-of-fold probability of the first group, or prediction of the number."""
    validation: dict[str, float]
    """The nested metrics of the rule that labels new people: the likeliest group."""

    @property
    def y(self) -> np.ndarray:
        return np.array(self.outcomes)

    def read(self, rows: Mapping[str, Any], table: pd.DataFrame) -> np.ndarray:
        """Give one person's adjusted features, as a row. A region that they lack is NaN.

        ``rows`` holds a (1, places) array for each map and for shape, and the values by name of each table of regions.
        """
        return np.hstack([part.adjustment(part.reader(rows.get(part.source, {})), table) for part in self.inputs])

    def completed(self, X: np.ndarray) -> np.ndarray:
        """Estimate the features that a row lacks from the others, as they went together in training."""
        if (known := np.isfinite(X[0])).all():
            return X
        present, X = self.samples[:, known], X.copy()
        inner = present.T @ present + _IMPUTING_RIDGE * len(present) * np.eye(known.sum())
        X[:, ~known] = X[:, known] @ np.linalg.solve(inner, present.T @ self.samples[:, ~known])
        return X

    def margins(self, X: np.ndarray) -> np.ndarray:
        """The rule's own scores; see `OutOfFold`."""
        return self.rule(X, self.samples, self.y)

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        """(people, groups) in the task's order, where the groups are equally common."""
        return group_probabilities(self.margins(X), self.sigmoid, memberships(self.y).shape[1])

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """How far one person's margin falls when each feature in turn is set to the training mean.

        Of several groups, it is the margin of the nearest.
        """
        margins = self.margins(np.vstack([x, x * (1 - np.eye(len(x)))]))
        margins = margins if margins.ndim == 1 else margins[:, margins[0].argmax()]
        return margins[0] - margins[1:]


def fit_classifier(name: str, everybody: Selection, fold: Fold, nested: OutOfFold, config: Config) -> FinalClassifier:
    """Fit a feature set's rule to everybody, calibrated on the scores that nested validation gave unseen subjects."""
    X, columns = everybody.table(name), everybody.columns(name)
    sigmoid, held_out = (1.0, 0.0), nested.score
    if not is_number(fold.y):
        sigmoid = fit_sigmoid(nested.score, nested.y)
        held_out = group_probabilities(nested.score, sigmoid, memberships(fold.y).shape[1])[..., 0]
    return FinalClassifier(
        features=name,
        inputs=[Input.take(source, everybody.candidates[source], columns[source]) for source in columns],
        rule=fit_rule(X, everybody.table_weights(name), fold, config),
        samples=X,
        outcomes=fold.y.tolist(),
        sigmoid=sigmoid,
        held_out=held_out.mean(axis=0),
        validation=summarise(calibrated(nested)),
    )
