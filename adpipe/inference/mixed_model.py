"""The mixed model of change over time.

For person i of group g, at time t:

    y  =  a_i  +  (x_i . beta  +  b_i) t  +  e,    b_i ~ N(0, tau_g^2),    e ~ N(0, sigma_g^2)

Each person's level a_i is free, and is removed by contrasts within the person: the conditional linear mixed model
(Verbeke, Spiessens and Lesaffre 2001). Volumes differ between people a hundred times more than between scans, which
stalls the fit of a random intercept, and lets any error in its model into the slopes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, stats
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

from adpipe.errors import InputError

_BLOCK = 16  # statsmodels loops over its groups in Python. Independent people in blocks give the same fit far sooner.
_LOG_RATIOS = (1e-4, 14)  # From slopes that are all noise, to a millionth of it.
_PRIOR_FREEDOM = 2  # Enough to steady a group with one or two spare visits, and nothing beside a dozen.
_BAND_SIZE, _MOST_BANDS = 10, 4  # Ten people know their SD to a quarter.
_RIDGE = 1e-9  # Gives a variance that the visits cannot identify a vast error, where an inverse would fail.


class Estimate(NamedTuple):
    """A value, with its variance and the degrees of freedom of that variance."""

    value: float
    variance: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        margin = stats.t.ppf(0.975, self.freedom) * np.sqrt(self.variance)
        return self.value - margin, self.value + margin

    @property
    def p(self) -> float:
        """Two-sided, against zero."""
        return float(2 * stats.t.sf(abs(self.value) / np.sqrt(self.variance), self.freedom))


def time_spread(years: np.ndarray) -> float:
    """The sum of squares of some times about their mean. Noise adds its variance over this to a slope's."""
    return float(np.sum((years - np.mean(years)) ** 2))


def variance_bands(numbers: np.ndarray) -> np.ndarray:
    """Divide people by a number into groups of about one size, for a variance that changes with it."""
    count = np.clip(len(numbers) // _BAND_SIZE, 2, _MOST_BANDS)
    bands = (stats.rankdata(numbers) - 0.5) * count // len(numbers)
    if np.unique(bands, return_counts=True)[1].min() < _BAND_SIZE / 2:  # Ties, as at a scale's ceiling, left one thin.
        bands = (stats.rankdata(numbers, "ordinal") - 0.5) * count // len(numbers)
    return np.unique(bands, return_inverse=True)[1]


@dataclass(frozen=True)
class MixedFit:
    """A fitted model. Intervals use Satterthwaite's degrees of freedom, so they hold in small and unequal groups."""

    design: np.ndarray
    """(people, terms): x."""
    coefficients: np.ndarray
    variances: np.ndarray
    """Each group's tau squared, and then each one's sigma squared."""
    loadings: np.ndarray
    """(people, 2 groups): what each variance adds to that of a person's own slope."""
    residual_freedom: np.ndarray
    """In each group, the visits beyond each person's second."""

    @cached_property
    def _weights(self) -> np.ndarray:
        return 1 / (self.loadings @ self.variances)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return np.linalg.inv(self.design.T * self._weights @ self.design)

    @cached_property
    def _covariance_of_variances(self) -> np.ndarray:
        """The inverse of their expected information. Leverage takes out what the fixed effects use, as REML does."""
        kept = 1 - self._weights * np.sum(self.design @ self._covariance * self.design, 1)
        information = self.loadings.T * (kept * self._weights**2) @ self.loadings / 2
        noise = np.arange(len(self.residual_freedom), len(self.variances))
        information[noise, noise] += self.residual_freedom / (2 * self.variances[noise] ** 2)
        return np.linalg.inv(information + _RIDGE * np.diag(np.diag(information) + _RIDGE))

    def _freedom(self, loading: np.ndarray) -> float:
        return float(2 * (loading @ self.variances) ** 2 / (loading @ self._covariance_of_variances @ loading))

    def estimate(self, contrast: np.ndarray) -> Estimate:
        """Estimate a weighted sum of the coefficients."""
        loading = (self._weights * (self.design @ self._covariance @ contrast)) ** 2 @ self.loadings
        return Estimate(float(contrast @ self.coefficients), float(loading @ self.variances), self._freedom(loading))

    def slope_variance(self, group: int, years: np.ndarray) -> tuple[float, float]:
        """The variance of the slopes of a group's people if scanned at these times, and its degrees of freedom."""
        loading = np.kron([1, 1 / time_spread(years)], np.arange(len(self.residual_freedom)) == group)
        return float(loading @ self.variances), self._freedom(loading)


def _maximise(model: MixedLM, typical_spread: float) -> MixedLMParams:
    """Find the variances, relative to the noise's, at which the restricted likelihood is highest.

    `MixedLM.fit` searches without bounds, and breaks where a variance tends to zero, as controls' often does and the
    noise's may with two visits each. This searches over the log of a typical slope's variance over its noise.
    """

    def parameters(log_ratios: np.ndarray) -> MixedLMParams:
        return MixedLMParams.from_components(
            np.zeros(model.k_fe), np.empty((0, 0)), vcomp=np.expm1(log_ratios) / typical_spread
        )

    model.reml, model.cov_pen = True, None
    best = optimize.minimize(
        lambda log_ratios: -model.loglike(parameters(log_ratios)),
        np.ones(model.k_vc),
        method="L-BFGS-B",
        bounds=[_LOG_RATIOS] * model.k_vc,
        options={"eps": 1e-6},
    )
    return parameters(best.x)


def _relative_noise(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Each group's SD about its people's own lines, over everybody's. A group with few visits is drawn towards 1."""
    if not squares.sum() > 1e-12 or not freedom.any():
        return np.ones(len(squares))
    return np.sqrt((squares * freedom.sum() / squares.sum() + _PRIOR_FREEDOM) / (freedom + _PRIOR_FREEDOM))


def fit_mixed_model(
    years: Sequence[np.ndarray], values: Sequence[np.ndarray], design: np.ndarray, groups: np.ndarray
) -> MixedFit:
    """Fit the model by restricted maximum likelihood.

    Parameters
    ----------
    years, values
        For each person, two or more distinct times, and the value at each.
    design
        (people, terms), of full rank: what the slope depends on.
    groups
        Each person's group, from 0. Each has its own variances: patients differ more than controls, and move more.

    Raises
    ------
    InputError
        If the values leave no variance to estimate.
    """
    contrasts = [linalg.helmert(len(own)) for own in years]
    time, change = (np.concatenate(list(map(np.matmul, contrasts, each))) for each in (years, values))
    person = np.repeat(np.arange(len(years)), [len(own) for own in contrasts])
    spreads, block, count = np.bincount(person, time**2), person // _BLOCK, groups.max() + 1
    residuals = change - time * (np.bincount(person, time * change) / spreads)[person]
    freedom = np.bincount(groups[person]) - np.bincount(groups)
    noise = _relative_noise(np.bincount(groups[person], residuals**2), freedom)
    time, change = time / noise[groups[person]], change / noise[groups[person]]  # statsmodels has one sigma.
    fixed = time[:, None] * design[person]
    unit = np.std(change - fixed @ np.linalg.lstsq(fixed, change)[0])
    if not unit > 1e-9:
        raise InputError("it changes alike in everybody, which leaves no error to estimate.")
    slopes = time[:, None] * (person[:, None] % _BLOCK == np.arange(_BLOCK))
    starts = np.flatnonzero(np.diff(block)) + 1
    columns = [np.split(slopes * (groups[person] == group)[:, None], starts) for group in range(count)]
    names = [[list(map(str, range(_BLOCK)))] * (len(starts) + 1)] * count
    model = MixedLM(change / unit, fixed, block, exog_vc=VCSpec(list(map(str, range(count))), names, columns))
    best = _maximise(model, float(np.median(spreads)))
    coefficients = model.get_fe_params(best.cov_re, best.vcomp)[0]
    variances = unit**2 * model.get_scale(coefficients, best.cov_re, best.vcomp) * np.append(best.vcomp, noise**2)
    loadings = np.hstack([np.eye(count)[groups], np.eye(count)[groups] / spreads[:, None]])
    return MixedFit(design, unit * coefficients, variances, loadings, freedom)
