"""Which covariates and sites a training fold removes, and their columns of numbers for any subject."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from adpipe.config.analysis import ConfoundsConfig
from adpipe.datasets.missing import missing_codes, without_codes
from adpipe.features.arrays import Array, Fitted
from adpipe.learning.outcomes import is_number, memberships, outcome_columns
from adpipe.learning.scores import auc

DEFINES_GROUPS = "all but defines the groups"
TOO_FEW = "needs more training subjects"
_SUBJECTS_PER_COLUMN, _MIN_SUBJECTS = 10, 15  # With fewer, a slope adds more noise than it removes.
_SUBJECTS_PER_FACT = 5  # How a map was made can change it more than any disease, so removing that is worth more noise.


class Covariate(Fitted):
    name: str
    levels: list[str]
    """Empty for a number."""
    means: Array
    codes: tuple[float, ...] = ()
    """The numbers that stand for a missing value, as judged by the training values."""

    @classmethod
    def fit(cls, values: pd.Series) -> "Covariate":
        """Learn a covariate's levels, codes and means from the training values, which must not all be missing."""
        levels = [] if pd.api.types.is_numeric_dtype(values) else sorted(set(values.dropna().astype(str)))
        codes = () if levels else tuple(missing_codes(str(values.name), values))
        return cls(name=values.name, levels=levels, means=np.nanmean(_encode(values, levels, codes), 0), codes=codes)

    def missing(self, table: pd.DataFrame) -> np.ndarray:
        """Mark the subjects who have no value, a code for none, or a level that training never saw."""
        return np.isnan(_encode(_column(table, self.name), self.levels, self.codes)).any(axis=1)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """Encode the covariate as centred columns. A missing value gives zeros, so nothing is removed for it."""
        return np.nan_to_num(_encode(_column(table, self.name), self.levels, self.codes) - self.means)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    return table[name] if name in table else pd.Series(np.nan, table.index)


def _codes(values: pd.Series, levels: list[str]) -> np.ndarray:
    """The index of each value among ``levels``, or their number for any other."""
    index = {level: code for code, level in enumerate(levels)}
    return np.array([index.get(str(value), len(levels)) for value in values.tolist()], int)


def _encode(values: pd.Series, levels: list[str], codes: Sequence[float]) -> np.ndarray:
    if levels:
        return np.vstack([np.eye(len(levels))[:, 1:], np.full(len(levels) - 1, np.nan)])[_codes(values, levels)]
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
    return np.where(np.isfinite(numbers) & (numbers[:, None] != codes).all(axis=1), numbers, np.nan)[:, None]


class Design(Fitted):
    covariates: list[Covariate]
    sites: list[str]
    """Those large enough to harmonise."""

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.covariates]

    @property
    def removed(self) -> list[str]:
        """The covariates' names, and ``site`` if any site is harmonised."""
        return self.names + ["site"] * bool(self.sites)

    def columns(self, table: pd.DataFrame) -> np.ndarray:
        return np.hstack([np.empty((len(table), 0)), *(covariate(table) for covariate in self.covariates)])

    def site_codes(self, table: pd.DataFrame) -> np.ndarray:
        """Give each subject's index into ``sites``. One past the end stands for a small, unseen or unknown site."""
        return _codes(_column(table, "site"), self.sites)

    def site_columns(self, table: pd.DataFrame) -> np.ndarray:
        return np.eye(len(self.sites) + 1)[self.site_codes(table), :-1]

    def nuisance(self, training: pd.DataFrame) -> np.ndarray:
        """The covariates' columns, then the sites', less the first site's where the constant stands for it."""
        sites = self.site_columns(training)
        return np.hstack([self.columns(training), sites[:, 1:] if sites.any(axis=1).all() else sites])


def _full_rank(*parts: np.ndarray) -> bool:
    columns = np.column_stack(parts)
    centred = columns - columns.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return bool(lengths.min() > 1e-9 and np.linalg.matrix_rank(centred / lengths, tol=1e-3) == columns.shape[1])


def defines_groups(columns: np.ndarray, y: np.ndarray, least_auc: float) -> bool:
    """Whether the columns all but set one group apart from the rest, or the upper half of a number from the lower."""
    predictors = np.column_stack([np.ones(len(y)), columns])
    sides = [y > np.median(y), y >= np.median(y)] if is_number(y) else memberships(y).T
    fitted = ((side, predictors @ np.linalg.lstsq(predictors, side.astype(float), rcond=None)[0]) for side in sides)
    return any(auc(side, score.round(9)) >= least_auc for side, score in fitted)


def usable(training: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The covariates that exist and vary."""
    return [name for name in dict.fromkeys(names) if name in training and without_codes(training[name]).nunique() > 1]


def choose_design(
    training: pd.DataFrame, y: np.ndarray, names: Sequence[str], config: ConfoundsConfig, *, always: Sequence[str] = ()
) -> tuple[Design, dict[str, str]]:
    """Choose what to remove, and say why each other covariate is left in.

    One that all but defines the groups is left in, unless it is among ``always``. The facts of
    ``config.acquisition`` are categories, and take no covariate's place.
    """
    design, left_in = Design(covariates=[], sites=[]), dict[str, str]()
    if not config.remove:
        return design, left_in
    outcome = outcome_columns(y)
    if config.harmonise_sites and usable(training, ["site"]):
        counts = training["site"].value_counts()
        by_site = Design(covariates=[], sites=sorted(map(str, counts.index[counts >= config.min_site_size])))
        if not by_site.sites:
            left_in["site"] = f"has no site of {config.min_site_size} training subjects"
        elif defines_groups(sites := by_site.nuisance(training), y, config.defining_auc) or not _full_rank(
            sites, outcome
        ):
            left_in["site"] = DEFINES_GROUPS
        else:
            design = by_site
    nuisance = design.nuisance(training)
    allowed = len(y) // _SUBJECTS_PER_COLUMN if len(y) >= _MIN_SUBJECTS else 0
    for name in usable(training, [name for name in names if name != "site"]):
        is_fact, facts_allowed = name in config.acquisition, (len(y) - nuisance.shape[1]) // _SUBJECTS_PER_FACT
        covariate = Covariate.fit(training[name].astype(object) if is_fact else training[name])
        columns = covariate(training)
        if name not in always and columns.shape[1] < len(y) / 2 and defines_groups(columns, y, config.defining_auc):
            left_in[name] = DEFINES_GROUPS
        elif is_fact and not _full_rank(nuisance, columns):
            continue  # It has gone with the site, or with another fact.
        elif columns.shape[1] > (facts_allowed if is_fact else allowed):
            left_in[name] = TOO_FEW
        elif not _full_rank(nuisance, columns, outcome):
            left_in[name] = "repeats other covariates"
        else:
            design = Design(covariates=[*design.covariates, covariate], sites=design.sites)
            nuisance = np.hstack([nuisance, columns])
            allowed -= 0 if is_fact else columns.shape[1]
    return design, left_in
