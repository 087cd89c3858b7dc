"""ML-TPS: metric learning through a thin-plate spline (Shi et al., section 3)."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from adpipe.learning.inner_folds import stratified_sample
from adpipe.learning.metric_base import MetricTransformer, labelled_table
from adpipe.learning.mltps_problem import SplineProblem
from adpipe.learning.mltps_tuning import Search
from adpipe.learning.relevance import SCALINGS, column_scale
from adpipe.parallel import one_thread

TUNING_SAMPLES = 1500
MAX_SHORTER_SIDE = 2000


class MLTPS(MetricTransformer):
    """A smooth map of the feature space that pulls each class together and the classes apart.

    Put it before a nearest-neighbour classifier. Settings left at their defaults are chosen by cross-validation
    inside the training set, on at most 1,500 of its samples.

    Parameters
    ----------
    lam : float or None
        Lambda of equation 7, the penalty on bending.
    progress : float or None
        How far to go from the identity map (0) to the exact optimum of equation 7 (1), which has one column.
    scaling : {"auto", "standard", "common", "relevance"}
        Give the columns equal variance, keep them in proportion, or weight them by their use to 1-NN.
    anchor_fraction : float
        The share of the samples that become anchors, up to 500.
    voters : float
        The neighbour rule that tuning serves: each class is the mean of this share of it, nearest first. 0 is 1-NN.
    random_state : int, RandomState or None
        Seeds the inner folds and k-medoids.

    Attributes
    ----------
    spline_ : ThinPlateSpline
        The map, as plain arrays.
    lam_, progress_, scaling_
        The settings used.
    objective_ : float
        J of equation 7, with the map scaled to meet its constraint exactly.
    """

    def __init__(
        self,
        *,
        lam: float | None = None,
        progress: float | None = None,
        scaling: str = "auto",
        anchor_fraction: float = 0.3,
        voters: float = 0.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.lam = lam
        self.progress = progress
        self.scaling = scaling
        self.anchor_fraction = anchor_fraction
        self.voters = voters
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "MLTPS":
        """Learn the map from (samples, features) ``X`` and the class labels ``y``."""
        self._check_settings()
        table, self.classes_, codes = labelled_table(self, X, y)
        if min(table.shape) > MAX_SHORTER_SIDE:
            raise ValueError(
                f"X has {len(table):,} samples and {table.shape[1]:,} features, and only one of the two may be over "
                f"{MAX_SHORTER_SIDE:,}. Reduce the features first, for example with PCA."
            )
        rng = check_random_state(self.random_state)
        search = Search(self.scaling, self.lam, self.progress, self.anchor_fraction, self.voters)
        rows = stratified_sample(codes, TUNING_SAMPLES, rng)
        with one_thread():
            self.scaling_, place, self.progress_ = search.best(table[rows], codes[rows], rng)
            scaled_on = rows if self.scaling_ == "relevance" else slice(None)
            scale = column_scale(table[scaled_on], codes[scaled_on], self.scaling_)
            problem = SplineProblem(table, codes, scale, self.anchor_fraction, rng)
            self.lam_ = float(search.lambdas(problem)[place])
            coefficients = problem.solve(self.lam_, np.array([self.progress_]))[0]
            self.objective_ = problem.objective(coefficients, self.lam_)
            self.spline_ = problem.spline(coefficients)
        self._n_features_out = coefficients.shape[1]
        return self

    def _map(self, X: NDArray) -> NDArray:
        return self.spline_(X)

    def _check_settings(self) -> None:
        def within(value: object, top: float) -> bool:
            return isinstance(value, Real) and 0 <= float(value) <= top

        rules = {
            "lam": (self.lam is None or within(self.lam, 1e300), "None or a number from 0 up"),
            "progress": (self.progress is None or within(self.progress, 1), "None or a number from 0 to 1"),
            "scaling": (self.scaling in ("auto", *SCALINGS), f"one of auto, {', '.join(SCALINGS)}"),
            "anchor_fraction": (within(self.anchor_fraction, 1), "a number from 0 to 1"),
            "voters": (within(self.voters, 1), "a number from 0 to 1"),
        }
        wrong = [f"{key} must be {want}, not {getattr(self, key)!r}." for key, (ok, want) in rules.items() if not ok]
        if wrong:
            raise ValueError(" ".join(wrong))
