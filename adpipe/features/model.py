"""The final classifier of one feature set: from a person's maps to a calibrated probability."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.features.arrays import Array, Fitted
from adpipe.features.confounds import Adjustment
from adpipe.features.patches import patch_means
from adpipe.features.selection import Candidates, Projection, Selection
from adpipe.learning.calibration import calibrated, fit_sigmoid, probability
from adpipe.learning.classifiers import fit_learner, neighbour_scores
from adpipe.learning.scores import OutOfFold, summarise
from adpipe.learning.spline import ThinPlateSpline


class Cubes(Fitted):
    centres: Array
    """(patches, 3) voxels of the 2 mm grid."""
    widths: Array

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return patch_means(rows, self.centres.astype(int), self.widths.astype(int))


class Input(Fitted):
    """The features taken from one map, or from shape."""

    source: str
    columns: list[int]
    """Their places among the candidates on everybody."""
    reader: Cubes | Projection
    adjustment: Adjustment

    @classmethod
    def take(cls, source: str, candidates: Candidates, columns: np.ndarray) -> "Input":
        origin = candidates.origin
        reader: Cubes | Projection
        if isinstance(origin, Projection):
            reader = Projection(mean=origin.mean, components=origin.components[columns])
        else:
            reader = Cubes(centres=origin["centre"][columns], widths=origin["width"][columns])
        return cls(
            source=source, columns=columns.tolist(), reader=reader, adjustment=candidates.adjustment.take(columns)
        )


class FinalClassifier(Fitted):
    features: str
    inputs: list[Input]
    spline: dict[str, Array]
    """The fields of a `ThinPlateSpline`."""
    samples: Array
    """The training subjects' adjusted features."""
    positive: list[bool]
    sigmoid: tuple[float, float]
    held_out: Array
    """Each training subject's mean out-of-fold probability."""
    validation: dict[str, float]
    """The nested metrics of the rule that labels new people: a probability above one half."""

    def read(self, rows: dict[str, np.ndarray], table: pd.DataFrame) -> np.ndarray:
        """The adjusted features of the people in ``table``, from each source's rows."""
        return np.hstack([part.adjustment(part.reader(rows[part.source]), table) for part in self.inputs])

    def margins(self, X: np.ndarray) -> np.ndarray:
        spline = ThinPlateSpline(**self.spline)
        return neighbour_scores(spline(self.samples), np.array(self.positive), spline(X))

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        return probability(self.margins(X), self.sigmoid)

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """Measure how far one person's margin falls when each feature in turn is set to the training mean."""
        return self.margins(x[None]) - self.margins(x * (1 - np.eye(len(x))))


def fit_classifier(feature_set: str, everybody: Selection, nested: OutOfFold, config: Config) -> FinalClassifier:
    """Fit ML-TPS to everybody, and calibrate it on the out-of-fold scores of nested validation."""
    X, sigmoid = everybody.table(feature_set), fit_sigmoid(nested.score, nested.y)
    columns = everybody.columns(feature_set)
    return FinalClassifier(
        features=feature_set,
        inputs=[Input.take(source, everybody.candidates[source], columns[source]) for source in columns],
        spline=asdict(fit_learner("ml-tps", X, nested.y, config.classify, config.seed).spline_),
        samples=X,
        positive=nested.y.tolist(),
        sigmoid=sigmoid,
        held_out=probability(nested.score, sigmoid).mean(axis=0),
        validation=summarise(calibrated(nested)),
    )
