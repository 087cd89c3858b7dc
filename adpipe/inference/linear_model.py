"""Ordinary least squares at many places at once, with a mean for each site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from adpipe.paging import columns_of

_PLACES_AT_ONCE = 4096  # A block of this many, for thousands of subjects, still fits in tens of megabytes.
# Maps are stored in single precision, so a residual under this share of the values is rounding, and tests nothing.
_ROUNDING = 1e-6


class Estimates(NamedTuple):
    """The fit of some columns of a design. All but ``statistic`` and ``sd`` have the shape (columns, places)."""

    effect: np.ndarray
    standard_error: np.ndarray
    t: np.ndarray
    statistic: np.ndarray
    """t for one column, and for several the square root of their F."""
    sd: np.ndarray
    """The residual standard deviation."""
    freedom: int
    robust_margin: np.ndarray | None = None
    """Stands for `margin` where the subjects' variances differ."""

    @property
    def margin(self) -> np.ndarray:
        """Half the width of each effect's 95% interval."""
        if self.robust_margin is not None:
            return self.robust_margin
        return special.stdtrit(self.freedom, 0.975) * self.standard_error

    @property
    def cohens_d(self) -> np.ndarray:
        """The effect in residual standard deviations."""
        return self.effect / np.where(self.sd > 0, self.sd, np.inf)

    @property
    def partial_r(self) -> np.ndarray:
        """The correlation of a column with the values, once the other columns are removed from both."""
        return self.t / np.sqrt(self.t**2 + self.freedom)


def within_sites(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Subtract each site's mean from (subjects, places) values. That fits a constant and a column for each site."""
    centred = np.array(values, float)
    for site in np.unique(sites):
        members = sites == site
        centred[members] -= centred[members].mean(axis=0)
    return centred


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A design of full rank, and the columns of it that are tested together.

    Parameters
    ----------
    columns : ndarray of shape (subjects, columns)
        Without the constant or the sites.
    tested : sequence of int
        Indices into ``columns``. The others are nuisance.
    sites : ndarray of shape (subjects,)
        Integer codes. Each site has its own mean, and subjects are permuted only within it.
    """

    columns: np.ndarray
    tested: Sequence[int]
    sites: np.ndarray

    @property
    def freedom(self) -> int:
        """The residual degrees of freedom."""
        return len(self.sites) - self.columns.shape[1] - len(np.unique(self.sites))

    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Give Q and R of the design within sites, with the tested columns last and the diagonal of R positive."""
        ordered = np.hstack([np.delete(self.columns, list(self.tested), axis=1), self.columns[:, list(self.tested)]])
        q, r = np.linalg.qr(within_sites(ordered, self.sites))
        signs = np.sign(np.diag(r))
        return q * signs, r * signs[:, None]

    def residuals(self, values: np.ndarray, places: np.ndarray) -> Iterator[np.ndarray]:
        """Yield what the nuisance and the sites leave of ``values[:, places]``, a block of places at a time."""
        nuisance = self.factors()[0][:, : -len(self.tested)]
        for start in range(0, len(places), _PLACES_AT_ONCE):
            block = columns_of(values, places[start : start + _PLACES_AT_ONCE])
            left = within_sites(block, self.sites)
            left -= nuisance @ (nuisance.T @ left)
            left *= np.einsum("ij,ij->j", left, left) > _ROUNDING**2 * np.einsum("ij,ij->j", block, block, dtype=float)
            yield left

    def robust_margin(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Give half the width of each effect's 95% interval, without taking the subjects' variances to be equal.

        The variance is the sandwich HC2, which for two groups alone is Welch's. Its degrees of freedom are
        Satterthwaite's, as if the variances were equal, so they follow the smaller group.
        """
        count, (q, r) = len(self.tested), self.factors()
        tested, residual_maker = q[:, -count:], within_sites(np.eye(len(q)), self.sites) - q @ q.T
        # A subject who is alone in a site has no residual, and no say in the effect.
        weights = np.linalg.solve(r[-count:, -count:], tested.T) ** 2 / np.maximum(np.diag(residual_maker), _ROUNDING)
        freedom = (weights @ np.diag(residual_maker)) ** 2 / np.sum(weights @ residual_maker**2 * weights, axis=1)
        variances = [weights @ (left - tested @ (tested.T @ left)) ** 2 for left in self.residuals(values, places)]
        return special.stdtrit(freedom, 0.975)[:, None] * np.sqrt(np.hstack(variances))

    def fit(self, values: np.ndarray, places: np.ndarray | None = None) -> Estimates:
        """Estimate the tested columns at these ``places`` of (subjects, places) values, or at all."""
        count, (q, r) = len(self.tested), self.factors()
        places = np.arange(values.shape[1]) if places is None else places
        blocks = [
            (q[:, -count:].T @ left, np.einsum("ij,ij->j", left, left)) for left in self.residuals(values, places)
        ]
        projections, totals = (np.hstack(parts) for parts in zip(*blocks, strict=True))
        explained, inverse = np.sum(projections**2, axis=0), np.linalg.inv(r[-count:, -count:])
        sd = np.sqrt(np.maximum(totals - explained, _ROUNDING**2 * totals) / self.freedom)
        effect, scale, divisor = inverse @ projections, np.linalg.norm(inverse, axis=1)[:, None], sd + (sd == 0)
        t = effect / (scale * divisor)
        statistic = t[0] if count == 1 else np.sqrt(explained / count) / divisor
        return Estimates(effect, scale * sd, t, statistic, sd, self.freedom)
