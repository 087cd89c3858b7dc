"""The inner cross-validation that chooses ML-TPS's scaling, lambda and stopping point."""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from adpipe.learning.inner_folds import inner_folds, margins, soft_accuracy
from adpipe.learning.mltps_problem import SplineProblem
from adpipe.learning.outcomes import memberships
from adpipe.learning.pairs import squared_distances
from adpipe.learning.relevance import column_scale
from adpipe.learning.voting import local_mean_distances

_FOLDS = 4
_RELATIVE_LAMBDAS = np.array([3, 0.1, 3e-3, 1e-4])  # From all but linear to all but free.
_PROGRESS = np.array([0, 0.15, 0.35, 0.6, 0.8, 0.93, 0.99])
_HEAD_START = 0.15  # Over the root of the sample count: about half a standard error of an accuracy.
_VOTE_HEAD_START = 0.4  # A vote of many is hard to better, and selected features flatter a map fitted to them.

Folds = list[tuple[NDArray, NDArray]]


@dataclass(frozen=True)
class Search:
    """The settings to try: those that the user left open."""

    scaling: str
    lam: float | None
    progress: float | None
    anchor_fraction: float
    voters: float = 0

    def lambdas(self, problem: SplineProblem) -> NDArray:
        """List the lambdas to try, scaled to the problem so that a place in the list means the same in any."""
        return _RELATIVE_LAMBDAS * problem.lambda_unit if self.lam is None else np.array([self.lam])

    def stops(self) -> NDArray:
        return _PROGRESS if self.progress is None else np.array([self.progress])

    def best(self, X: NDArray, codes: NDArray, rng: RandomState) -> tuple[str, int, float]:
        """The scaling, the place in ``lambdas`` and the progress under which held-out samples do best."""
        folds = list(inner_folds(codes, _FOLDS, rng))
        if not folds or (self.scaling != "auto" and self.lam is not None and self.progress is not None):
            return "standard" if self.scaling == "auto" else self.scaling, 0, float(self.stops()[0])
        scalings = [_better_plain_scaling(X, codes, folds), "relevance"] if self.scaling == "auto" else [self.scaling]
        scores = [soft_accuracy([self._margins(X, codes, *fold, name, rng) for fold in folds]) for name in scalings]
        # A broad hill is more likely to be real than a lone peak.
        smooth = gaussian_filter(np.array(scores), (0, 0.5, 0.7), mode="nearest")
        if self.progress is None:  # The best of many tries wins a little by luck, so learning must win by more.
            smooth[0, :, 0] = scores[0][:, 0] + (_VOTE_HEAD_START if self.voters else _HEAD_START) / np.sqrt(len(X))
        scaling, place, stop = np.unravel_index(smooth.round(9).argmax(), smooth.shape)
        return scalings[scaling], int(place), float(self.stops()[stop])

    def _margins(
        self, X: NDArray, codes: NDArray, train: NDArray, test: NDArray, scaling: str, rng: RandomState
    ) -> NDArray:
        """(lambdas, stops, test), with the scale and the anchors also fitted without the test samples."""
        scale = column_scale(X[train], codes[train], scaling)
        problem = SplineProblem(X[train], codes[train], scale, self.anchor_fraction, rng)
        features = problem.features(X)
        features -= features[train].mean(axis=0)
        held, known, known_codes, voters = features[test], features[train], codes[train], self.voters
        if voters == 1:  # The maps are linear in the features, so a whole class can be averaged before it is mapped.
            groups = memberships(known_codes).T
            known, known_codes, voters = groups @ known / groups.sum(axis=1, keepdims=True), np.arange(len(groups)), 0

        def held_out(lam: float) -> NDArray:
            maps = problem.solve(lam, self.stops())
            queries, samples = held @ maps, known @ maps
            if not voters:
                return margins(squared_distances(queries, samples), codes[test], known_codes)
            squared = local_mean_distances(queries, samples, known_codes, voters)[0]
            return margins(squared, codes[test], np.arange(squared.shape[-1]))

        lambdas = self.lambdas(problem)
        if not problem.is_bending.any():  # Too few anchors to bend this many dimensions: lambda has no effect.
            return np.array([held_out(lambdas[0])] * len(lambdas))
        return np.array([held_out(lam) for lam in lambdas])


def _better_plain_scaling(X: NDArray, codes: NDArray, folds: Folds) -> str:
    """Choose between standardising and keeping columns in proportion, which spares the quiet ones' noise."""

    def accuracy(scaling: str) -> float:
        scaled = (X - X.mean(axis=0)) * column_scale(X, codes, scaling)
        found = [margins(squared_distances(scaled[b], scaled[a]), codes[b], codes[a]) for a, b in folds]
        return float(soft_accuracy(found))

    return max(("standard", "common"), key=lambda scaling: round(accuracy(scaling), 9))
