"""From an outcome and a table of covariates to the columns of a linear model, or to the reason why there is none."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu, pearsonr, rankdata

from adpipe.errors import InputError
from adpipe.inference.linear_model import LinearModel, within_sites
from adpipe.inference.permutation import smallest_p
from adpipe.paging import columns_of

MAIN, INTERACTION = "main", "interaction"
# Columns of length 1 that come this close to one another differ only by rounding, as age in years and in days do.
_DEPENDENT = 1e-3
_INVOLVED = 1e-2  # Rounding gives the other columns far smaller weights than this in such a dependence.
_MIN_FREEDOM = 2  # With 1, all residuals are one vector, and a permutation of them says nothing.
# A pooled variance understates the error of a small group that varies more. Within these ratios it matters little.
_UNEQUAL_SIZE, _UNEQUAL_VARIANCE = 1.2, 1.1
_UNEQUAL_SLOPE = 1.03  # Of a slope's variance. Over 500 voxels, a tenth more doubles the false findings.
_UNEQUAL_P = 0.01  # Strict, so that groups which differ in spread only by chance keep the exact test.
_PLACES_FOR_VARIANCE = 1000  # Enough for each subject's mean.


class Outcome(NamedTuple):
    """What is tested: groups, or a number."""

    name: str
    """The column that holds it."""
    values: pd.Series
    """By subject."""
    groups: Sequence[str] = ()
    """Each is compared with the last. Empty for a number."""


@dataclass(frozen=True, eq=False)
class Design:
    """A design that can be estimated."""

    outcome: Outcome
    columns: pd.DataFrame
    """By subject: the outcome's, the covariates' and the interaction's. The constant and the sites are implied."""
    sites: pd.Series
    tests: dict[str, list[str]]
    """The columns of the main effect, and of the interaction if there is one."""
    covariates: list[str]
    redundant: list[str]
    """The optional covariates that others determine, and so were dropped."""
    moderator: pd.Series | None = None
    """The covariate of the interaction."""

    @property
    def _site_codes(self) -> np.ndarray:
        return pd.factorize(self.sites, sort=True)[0]

    @property
    def moderator_columns(self) -> list[str]:
        return [] if self.moderator is None else list(_encode(self.moderator))

    def model(self, test: str = MAIN) -> LinearModel:
        tested = [self.columns.columns.get_loc(name) for name in self.tests[test]]
        return LinearModel(self.columns.to_numpy(float), tested, self._site_codes)

    @property
    def smallest_p(self) -> float:
        """The least p that permutation can give these subjects."""
        return smallest_p(self.outcome.values.to_numpy(), self._site_codes, is_number=not self.outcome.groups)

    @property
    def inflation(self) -> float:
        """The factor by which the covariates and sites raise the variance of the outcome's least certain effect."""
        model, count = self.model(), len(self.tests[MAIN])
        alone = LinearModel(model.columns[:, :count], range(count), np.zeros_like(model.sites))
        full, bare = (np.sum(np.linalg.inv(each.factors()[1][-count:, -count:]) ** 2, 1) for each in (model, alone))
        return float(np.max(full / bare))

    def adjusted(self, values: np.ndarray, kept: Sequence[str] = ()) -> np.ndarray:
        """Remove from (subjects, places) values the fitted effect of the sites, and of all but the ``kept`` columns."""
        columns, left = (within_sites(each, self._site_codes) for each in (self.columns.to_numpy(), values))
        slopes = np.linalg.lstsq(columns, left)[0]
        shown = ((self.columns - self.columns.mean()) * self.columns.columns.isin(kept)).to_numpy()
        return values.mean(axis=0) + left + (shown - columns) @ slopes

    def uneven(self, values: np.ndarray, places: np.ndarray) -> list[str]:
        """Name the smaller groups, and the other tested columns, whose weightiest subjects vary clearly more.

        Such subjects are not exchangeable, and permuting them would find too much. Those with the most weight in a
        slope are at the ends of its column.
        """
        sample = columns_of(values, places[:: 1 + len(places) // _PLACES_FOR_VARIANCE])
        counts = self.outcome.values.value_counts()
        leverage = (
            np.sum(self.model().factors()[0] ** 2, axis=1) + 1 / self.sites.map(self.sites.value_counts()).to_numpy()
        )
        squares = (self.adjusted(sample) - sample.mean(axis=0)) ** 2
        is_free = leverage < 1 - _DEPENDENT  # The only subject of a site has no residual.
        spread = np.mean(squares / np.maximum(squares.mean(axis=0), 1e-30), axis=1)[is_free] / (1 - leverage[is_free])
        uneven = []
        for group in (group for group in self.outcome.groups if _UNEQUAL_SIZE * counts[group] < counts.max()):
            inside = (self.outcome.values == group).to_numpy()[is_free]
            own, others = spread[inside], spread[~inside]
            if (
                own.mean() > _UNEQUAL_VARIANCE * others.mean()
                and mannwhitneyu(own, others, alternative="greater").pvalue < _UNEQUAL_P
            ):
                uneven.append(group)
        slopes = [
            name for test, names in self.tests.items() for name in names if test != MAIN or not self.outcome.groups
        ]
        for name in slopes:
            model = LinearModel(self.columns.to_numpy(float), [self.columns.columns.get_loc(name)], self._site_codes)
            column = model.factors()[0][:, -1]
            factors = [] if name in self.tests[MAIN] else [*self.tests[MAIN], *self.moderator_columns]
            trends = np.column_stack([column, self.columns[factors]])
            if _understates_error(column[is_free], trends[is_free], spread):
                uneven.append(name)
        return uneven


def _understates_error(column: np.ndarray, trends: np.ndarray, spread: np.ndarray) -> bool:
    """Say whether the subjects' ``spread`` follows a column, and so that a pooled variance flatters its slope.

    The first condition is the ratio of the sandwich variance to the pooled one (White 1980). The second is Breusch and
    Pagan's test on ranks, against a spread that rises towards both ends of the column, or along one of the ``trends``.
    """
    weights, ranks = column**2, rankdata(spread)
    if weights @ spread <= _UNEQUAL_SLOPE * weights.sum() * spread.mean():
        return False
    along = (pearsonr(trend, ranks).pvalue for trend in trends.T if np.ptp(trend))
    return min(pearsonr(weights, ranks, alternative="greater").pvalue, *along) < _UNEQUAL_P


def _encode(values: pd.Series) -> pd.DataFrame:
    """Give a number, or a column for each level but the first. Centring puts main effects at the average subject."""
    if pd.api.types.is_numeric_dtype(values):
        columns = values.astype(float).to_frame()
    else:
        columns = pd.get_dummies(values.astype(str), prefix=values.name, prefix_sep="=", drop_first=True, dtype=float)
    return columns - columns.mean()


def _dependence(terms: dict[str, pd.DataFrame], sites: np.ndarray) -> list[str]:
    """Name the terms, and the site, that take part in a linear dependence. Empty if the design has full rank."""
    owners = np.repeat(list(terms), [part.shape[1] for part in terms.values()])
    centred = within_sites(np.hstack(list(terms.values())), np.zeros_like(sites))
    lengths = np.linalg.norm(centred, axis=0)
    centred /= lengths + (lengths == 0)
    _, sizes, directions = np.linalg.svd(within_sites(centred, sites), full_matrices=False)
    null = directions[sizes < _DEPENDENT]
    names = list(dict.fromkeys(owners[np.linalg.norm(null, axis=0) > _INVOLVED].tolist()))
    return [*names, "site"] if np.linalg.norm(centred @ null.T) > _INVOLVED else names


def _require_freedom(terms: dict[str, pd.DataFrame], sites: pd.Series) -> None:
    widths = {name: part.shape[1] for name, part in terms.items()} | {"site": sites.nunique() - 1}
    if len(sites) - 1 - sum(widths.values()) < _MIN_FREEDOM:
        listing = ", ".join(f"{width} for {name}" for name, width in widths.items() if width)
        raise InputError(
            f"The design cannot be estimated: its {1 + sum(widths.values())} columns (a constant, {listing}) need "
            f"{1 + sum(widths.values()) + _MIN_FREEDOM} subjects, and there are {len(sites)}."
        )


def build_design(
    outcome: Outcome, covariates: pd.DataFrame, *, interaction: str | None = None, optional: Collection[str] = ()
) -> Design:
    """Lay out the columns of the model ``outcome + covariates + site [+ outcome x interaction]``.

    Parameters
    ----------
    outcome : Outcome
    covariates : DataFrame
        By subject, with no missing value. A column ``site`` also gives the blocks within which subjects are permuted.
        A column with one value is left out.
    interaction : str, optional
        The covariate on which the outcome's effect may depend.
    optional : collection of str
        Covariates to drop, and not to refuse, where other covariates determine them. That changes no estimate.

    Raises
    ------
    InputError
        If the design cannot be estimated. It names the columns at fault.
    """
    name, values, groups = outcome
    covariates = covariates.loc[values.index, covariates.nunique() > 1]
    sites = covariates["site"].astype(str) if "site" in covariates else pd.Series("", values.index)
    codes = pd.factorize(sites)[0]
    if values.nunique() < 2:
        raise InputError(f"The design cannot be estimated: every subject has the same {name}.")
    if interaction and interaction not in covariates:
        raise InputError(f"There can be no interaction with {interaction}, which is the same for every subject.")
    main = pd.DataFrame({f"{group}-vs-{groups[-1]}": values == group for group in groups[:-1]}, dtype=float)
    main = main if groups else _encode(values.rename(name))
    nuisance, redundant = dict[str, pd.DataFrame](), []
    for covariate in sorted(covariates.columns.drop("site", errors="ignore"), key=lambda each: each in optional):
        wider = nuisance | {covariate: _encode(covariates[covariate])}
        if covariate in optional and covariate != interaction and _dependence(wider, codes):
            redundant.append(covariate)
        else:
            nuisance = wider
    terms, tests = {name: main, **nuisance}, {MAIN: list(main)}
    if interaction:
        other = _encode(covariates[interaction])
        products = pd.DataFrame({f"{a} x {b}": main[a] * other[b] for a in main for b in other})
        terms[f"{name} x {interaction}"], tests[INTERACTION] = products, list(products)
    _require_freedom(terms, sites)
    if at_fault := _dependence(terms, codes):
        *others, last = at_fault
        cause = f"{', '.join(others)} and {last} determine one another" if others else f"{last} has an empty cell"
        raise InputError(f"The design cannot be estimated: {cause}, so their effects cannot be told apart.")
    moderator = covariates[interaction] if interaction else None
    return Design(outcome, pd.concat(terms.values(), axis=1), sites, tests, list(nuisance), redundant, moderator)
