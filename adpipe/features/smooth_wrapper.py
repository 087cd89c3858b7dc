"""The default wrapper: forward selection by a smooth criterion, averaged with the selection of the strongest columns.

Where groups overlap, the hits of one nearest neighbour are mostly luck, and a search for more of them finds noise.
Here every other subject votes through a wide Gaussian kernel, and the criterion is the leave-one-out log-probability
of each subject's own group.
"""

from collections.abc import Sequence

import numpy as np

from adpipe.config.analysis import WrapperConfig
from adpipe.learning.evidence import chance_of_leading, strength

_KERNEL_VARIANCE = 10.0  # Of one step, in a standardised column. In simulations, 10 to 30 do alike and 3 overfits.
_CLIP_SD = 3.0
_LABEL_NOISE = 0.02  # Added to each probability, so that one wrong diagnosis cannot steer the search.
_FORWARD_SHARE = 0.25  # Enough to bring in a second place or a subtype; more costs accuracy where groups overlap.
_KEPT_WEIGHT = 0.95
# A step changes the ranks little: in simulations, each choice was among the best 41 columns of three steps before.
_STEPS_A_RANKING, _CONTENDERS = 4, 64
_SUBJECTS_FOR_CONTENDERS = 100  # With fewer, ranks move faster, and trying every column costs little.


def _merits(kernel: np.ndarray, Z: np.ndarray, terms: np.ndarray, groups: Sequence[slice]) -> np.ndarray:
    """Give the criterion that a step along each column of ``Z`` would reach."""
    own, total = np.empty_like(Z), np.full_like(Z, 1e-30)
    balance = np.empty(len(Z), "f4")
    for group in groups:
        constant, linear, votes = kernel[:, group] @ terms[:, group]
        votes *= Z
        votes += linear
        votes *= Z
        votes += constant
        own[group], balance[group] = votes[group], 1 / (group.stop - group.start)
        total += votes
    return balance @ np.log(own / total + np.float32(_LABEL_NOISE))


def forward_steps(X: np.ndarray, y: np.ndarray, steps: int, families: np.ndarray | None = None) -> np.ndarray:
    """Give the column that each step adds. One that is added again narrows the kernel along it.

    A step multiplies the kernel by exp(-(a - b)^2 / 2). Of that, exp(-a^2 / 2) cancels between the groups, and exp(ab)
    is within 7% of three terms of its series, so one matrix product tries every column. In a large cohort, only
    every fourth step does, and those between try its best.
    """
    order = np.argsort(y, kind="stable")  # Each group is then a slice, which costs no copy.
    Z = (np.clip(X[order], -_CLIP_SD, _CLIP_SD) / np.sqrt(_KERNEL_VARIANCE)).astype("f4", order="C")
    terms = np.exp(-(Z**2) / 2) * np.array([np.ones_like(Z), Z, Z**2 / 2])
    sizes, families = np.bincount(y), order if families is None else families[order]
    groups = [slice(stop - size, stop) for size, stop in zip(sizes, sizes.cumsum(), strict=True)]
    kernel = (families[:, None] != families).astype("f4")
    for group in groups:  # Each group's voters weigh 1 together, whoever is left out.
        kernel[:, group] /= np.maximum(kernel[:, group].sum(axis=1, keepdims=True), 1)
    period, chosen = _STEPS_A_RANKING if len(Z) >= _SUBJECTS_FOR_CONTENDERS else 1, list[int]()
    for step in range(steps):
        if step % period == 0:
            ranked = np.argsort(-_merits(kernel, Z, terms, groups), kind="stable")
            contenders = np.sort(ranked[:_CONTENDERS])
            narrowed = Z.take(contenders, axis=1), terms.take(contenders, axis=2)
            chosen.append(int(ranked[0]))
        else:
            chosen.append(int(contenders[_merits(kernel, *narrowed, groups).argmax()]))
        kernel *= np.exp(-((Z[:, chosen[-1], None] - Z[:, chosen[-1]]) ** 2) / 2)
        kernel /= kernel.max(axis=1, keepdims=True) + np.float32(1e-30)
    return np.array(chosen)


def smooth_selection(
    X: np.ndarray, y: np.ndarray, config: WrapperConfig, families: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Give the chosen columns of the standardised training table and their weights, the heaviest first."""
    steps = -(-min(config.max_patches, X.shape[1]) // 3)
    forward = np.bincount(forward_steps(X, y, steps, families), minlength=X.shape[1]) / steps
    strengths, leading = strength(X, y), np.zeros(X.shape[1])
    strongest = np.argsort(-strengths, kind="stable")[: config.max_patches]
    leading[strongest] = chance_of_leading(strengths[strongest], steps)
    weights = _FORWARD_SHARE * forward + (1 - _FORWARD_SHARE) * leading
    order = np.argsort(-weights, kind="stable")
    enough = int(np.searchsorted(weights[order].cumsum(), _KEPT_WEIGHT)) + 1
    kept = order[: min(max(enough, config.min_patches), config.max_patches)]
    return kept, weights[kept]
