"""Two-sided permutation tests of a linear model, by Freedman and Lane's method (Winkler et al. 2014, table 2)."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from math import factorial, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from adpipe.inference.enhancement import Neighbourhood
from adpipe.inference.linear_model import LinearModel
from adpipe.paging import Blocks
from adpipe.parallel import progress

_BATCH = 25  # Permutations that share one pass over the data. Their maps take 27 MB a thread.
_TIES = 1 - 1e-4  # A shuffle that restores the groups must count as a tie, although sums are in single precision.
_LEAST_UNEXPLAINED = 1e-6  # Of a variance of 1, single precision resolves no less.


class PValues(NamedTuple):
    """Two-sided p values, each of shape (places,)."""

    uncorrected: np.ndarray
    peak: np.ndarray
    """Family-wise, from the largest statistic of each permutation (Nichols and Holmes 2002)."""
    tfce: np.ndarray
    """Family-wise, from the largest enhanced statistic. Places without neighbours have the peak's."""


def draw_permutations(sites: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw (count, subjects) indices that move subjects only within their site."""
    orders = np.empty((count, len(sites)), int)
    orders[:, np.argsort(sites, kind="stable")] = np.argsort(sites + rng.random((count, len(sites))), axis=1)
    return orders


def smallest_p(outcome: np.ndarray, sites: np.ndarray, *, is_number: bool) -> float:
    """Give the least p that any data could reach: the share of relabellings within sites that match the true one.

    A two-sided test cannot tell apart groups that have the same sizes at every site, so exchanging those matches too.
    """
    levels, codes = np.unique(outcome, return_inverse=True)
    counts = [np.bincount(codes[sites == site], minlength=len(levels)).tolist() for site in np.unique(sites)]
    counts = [row for row in counts if max(row) < sum(row)]  # A site with one value has nothing to shuffle.
    relabellings = prod(factorial(sum(row)) // prod(map(factorial, row)) for row in counts)
    if is_number and len(levels) > 2:
        return 1 / relabellings
    alike = Counter(zip(*counts, strict=True))
    return min(1.0, prod(map(factorial, alike.values())) / relabellings)


def _statistics(blocks: Iterable[np.ndarray], places: int, bases: np.ndarray, model: LinearModel) -> np.ndarray:
    """Give t, or the root of F, of residuals of length 1 under each of the (permutations, subjects, columns) bases.

    Permuting the design's rows equals permuting the residuals back. A site's mean stays zero, so needs a column only
    where signs are flipped.
    """
    count, rows = len(model.tested), np.ascontiguousarray(bases.transpose(2, 0, 1)).reshape(-1, bases.shape[1])
    statistics, start = np.empty((len(bases), places), "f4"), 0
    for block in blocks:
        projections = (rows @ block).reshape(-1, len(bases), block.shape[1])
        unexplained = np.maximum(1 - np.einsum("kij,kij->ij", projections, projections), _LEAST_UNEXPLAINED)
        size = projections[-1] if count == 1 else np.linalg.norm(projections[-count:], axis=0)
        statistics[:, start : (start := start + block.shape[1])] = size * np.sqrt(model.freedom / count / unexplained)
    return statistics


def _share_as_large(observed: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    return (len(maxima) - np.searchsorted(np.sort(maxima), observed * _TIES) + 1) / (len(maxima) + 1)


def permutation_test(
    model: LinearModel,
    values: np.ndarray,
    places: np.ndarray | None = None,
    neighbourhood: Neighbourhood | None = None,
    *,
    permutations: int,
    seed: int,
    flip: bool = False,
    jobs: int = 1,
    label: str = "",
    scratch: Path | None = None,
) -> PValues:
    """Test a model's columns at many places, by permuting the residuals of its nuisance within sites.

    Parameters
    ----------
    model : LinearModel
    values : ndarray of shape (subjects, all places)
    places : ndarray of int, optional
        The columns of ``values`` to test; by default, all.
    neighbourhood : Neighbourhood, optional
        Of those places. Without it, nothing is enhanced.
    permutations, seed : int
        The true order counts as one more, so no p is under 1 / (permutations + 1).
    flip : bool
        Flip the residuals' signs, and move nobody. That needs symmetric errors, but not equal variances.
    jobs : int
        Threads. They never change a result.
    label : str
        That of a progress bar, if one is wanted.
    scratch : Path, optional
        A folder for the residuals of a large study, which would otherwise stay in memory.
    """
    places = np.arange(values.shape[1]) if places is None else places
    basis, blocks = model.factors()[0].astype("f4"), Blocks(scratch)
    if flip:
        members = model.sites[:, None] == np.unique(model.sites)
        basis = np.hstack([members / np.sqrt(members.sum(axis=0)), basis]).astype("f4")

    def run_batch(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, rng = min(_BATCH, permutations - start), np.random.default_rng([seed, start])
        if flip:
            bases = basis * rng.choice(np.array([-1, 1], "f4"), (count, len(basis), 1))
        else:
            bases = basis[draw_permutations(model.sites, count, rng)]
        statistics = _statistics(blocks, len(places), bases, model)
        enhanced = [neighbourhood.enhance(each).max() for each in statistics] if neighbourhood else []
        sizes = np.abs(statistics, out=statistics)
        return np.sum(sizes >= abs(observed) * _TIES, axis=0, dtype="u1"), sizes.max(axis=1), np.array(enhanced)

    with threadpool_limits(1, "blas"):
        for left in model.residuals(values, places):
            lengths = np.linalg.norm(left, axis=0)
            blocks.append((left / (lengths + (lengths == 0))).astype("f4"))
        observed = _statistics(blocks, len(places), basis[None], model)[0]
        observed_enhanced = neighbourhood.enhance(observed) if neighbourhood else observed
        starts, as_large, peaks, enhanced = range(0, permutations, _BATCH), np.ones(len(places)), [], []
        pool = ThreadPoolExecutor(jobs)
        try:
            batches = pool.map(run_batch, starts)
            for counts, peak, largest in progress(batches, len(starts), label) if label else batches:
                as_large += counts
                peaks.append(peak)
                enhanced.append(largest)
        finally:
            pool.shutdown(cancel_futures=True)  # Or Ctrl-C would wait for every batch.
    by_peak = _share_as_large(abs(observed), np.concatenate(peaks))
    by_tfce = _share_as_large(observed_enhanced, np.concatenate(enhanced)) if neighbourhood else by_peak
    return PValues(as_large / (permutations + 1), by_peak, by_tfce)
