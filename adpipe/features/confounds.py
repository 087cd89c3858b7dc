"""Removing covariates and sites, fitted on training subjects and applied without anyone's label.

The group is in the model, so that the disease is not regressed away with age. But only the part of its effect that
is more than chance is protected: a chance difference kept in a feature leaves the same error in the site's estimate,
and where sites have unequal groups, test subjects would be classified by that error.
"""

import numpy as np
import pandas as pd
from scipy import special

from adpipe.features.arrays import Array, Fitted
from adpipe.features.design import Design
from adpipe.learning.outcomes import outcome_columns

_PROTECTED_P = 1e-5  # About 0.05 over the several thousand independent patches of a brain.
_COMBAT_STEPS = 30  # The fixed point settles in far fewer.
_OUTLIER_SD = 2  # How far from its site's mean an outlying subject is taken to lie.


class Adjustment(Fitted):
    """Takes raw features to ones free of confounds, with mean 0 and variance 1 in the training fold."""

    design: Design
    slopes: Array
    """(covariate columns, features)."""
    shift: Array
    """(sites + 1, features); the last row serves small and unseen sites."""
    scale: Array
    """As ``shift``; 0 for a constant feature."""

    def __call__(self, X: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        site = self.design.site_codes(table)
        return (X - self.design.columns(table) @ self.slopes - self.shift[site]) * self.scale[site]

    def take(self, columns: np.ndarray) -> "Adjustment":
        arrays = {name: getattr(self, name)[:, columns] for name in ("slopes", "shift", "scale")}
        return self.model_copy(update=arrays)


def combat(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate one site's location and scale in each standardised column, by ComBat (Johnson et al. 2007).

    Shrinking towards the other columns would leave part of a local site effect behind, for the wrapper to find. So a
    location moves no further from the site's own mean than one outlying subject could move it.
    """
    n = len(residuals)
    means, variances = residuals.mean(axis=0), residuals.var(axis=0, ddof=1)
    if len(means) < 2:
        return means, np.ones_like(means)
    prior_mean, prior_variance = means.mean(), means.var(ddof=1) + 1e-12
    typical, spread = variances.mean() + 1e-12, variances.var(ddof=1) + 1e-12
    shape, rate = 2 + typical**2 / spread, typical + typical**3 / spread
    location, variance = means, variances
    for _ in range(_COMBAT_STEPS):
        location = (n * prior_variance * means + variance * prior_mean) / (n * prior_variance + variance)
        squares = (n - 1) * variances + n * (means - location) ** 2
        variance = (rate + squares / 2) / (n / 2 + shape - 1)
    location = np.clip(location, means - _OUTLIER_SD / n, means + _OUTLIER_SD / n)
    return location, np.sqrt(variance if typical > 1e-6 else np.ones_like(variance))


def _centred(*parts: np.ndarray) -> np.ndarray:
    columns = np.column_stack(parts).astype(float)
    return columns - columns.mean(axis=0)


def _evident_effect(X: np.ndarray, outcome: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """The effect of the outcome's columns on each centred column, or 0 where it could be chance (F-test)."""
    predictors, tested = _centred(nuisance, outcome), outcome.shape[1]
    solver = np.linalg.pinv(predictors)
    coefficients = solver @ X
    freedom, effect = len(X) - predictors.shape[1] - 1, coefficients[-tested:]
    noise = ((X - predictors @ coefficients) ** 2).sum(axis=0) / freedom
    explained = (effect * (np.linalg.pinv(solver[-tested:] @ solver[-tested:].T) @ effect)).sum(axis=0) / tested
    return effect * (explained > special.fdtri(tested, freedom, 1 - _PROTECTED_P) * noise)


def fit_adjustment(X: np.ndarray, training: pd.DataFrame, y: np.ndarray, design: Design) -> Adjustment:
    """Fit the removal of a design's confounds to the training subjects' (subjects, features) ``X`` and groups."""
    mean = X.mean(axis=0, dtype=float)
    centred, nuisance, columns = X - mean, _centred(design.nuisance(training)), design.columns(training)
    floor = 1e-6 * np.abs(mean) + 1e-12  # Rounding in float32.
    outcome = _centred(outcome_columns(y))
    unexplained = centred - outcome @ _evident_effect(centred, outcome, nuisance)
    coefficients = np.linalg.pinv(nuisance) @ unexplained
    slopes, pooled = coefficients[: columns.shape[1]], (unexplained - nuisance @ coefficients).std(axis=0)

    site, varying = design.site_codes(training), pooled > floor
    shift, scale = np.zeros((len(design.sites) + 1, len(mean))), np.ones((len(design.sites) + 1, len(mean)))
    residuals = unexplained - columns @ slopes
    for code in range(len(design.sites)):
        shift[code] = residuals[site == code].mean(axis=0)
        location, spread = combat(residuals[site == code][:, varying] / pooled[varying])
        shift[code, varying], scale[code, varying] = location * pooled[varying], 1 / spread

    adjusted = (centred - columns @ slopes - shift[site]) * scale[site]
    deviation = adjusted.std(axis=0)
    shift += mean + adjusted.mean(axis=0) / scale
    return Adjustment(
        design=design, slopes=slopes, shift=shift, scale=scale / np.where(deviation > floor, deviation, np.inf)
    )


def adjust_gram(gram: np.ndarray, table: pd.DataFrame, train: np.ndarray, y: np.ndarray, design: Design) -> np.ndarray:
    """Give everybody's inner products as if the mean, covariates and sites had been regressed out of each coordinate.

    ``y`` is that of the ``train`` rows. The protected group effect is shrunk by James and Stein's rule.
    """
    training, inner = table.iloc[train], gram[np.ix_(train, train)]
    outcome = outcome_columns(y)
    predictors = np.column_stack([np.ones(len(train)), design.nuisance(training), outcome])
    solver = np.linalg.pinv(predictors)
    effect = solver[-outcome.shape[1] :]
    noise = (np.trace(inner) - np.sum(solver @ inner * predictors.T)) / (len(train) - predictors.shape[1])
    seen, chance = np.sum(effect @ inner * effect), max(noise * np.sum(effect**2), 0)
    protected = 1 - chance / seen if seen > chance else 0

    sites = design.site_columns(table)
    centred_sites = sites - sites[train].mean(axis=0)
    applied = np.column_stack([np.ones(len(table)), design.columns(table), centred_sites * sites.sum(axis=1)[:, None]])
    fit = np.linalg.pinv(
        np.column_stack([applied[train, : applied.shape[1] - sites.shape[1]], centred_sites[train]]), 1e-10
    )
    fit -= protected * fit @ _centred(outcome) @ effect
    half = gram - applied @ (fit @ gram[train])
    return half - (half[:, train] @ fit.T) @ applied.T
