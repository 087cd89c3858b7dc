"""What controls measure at a given age, sex, head size and site, and how far a person lies from that.

A measure y is Box-Cox transformed, as in Cole's LMS method, and then is normal with

    mean = spline(age) + sex + log(head size) + site,    SD = sigma exp(slope age).

Sites are random offsets, so one with few controls borrows from the rest. The power, the slope and the sites' variance
are chosen on a grid by restricted likelihood, and so is the correlation between any controls who are related. A z-score
is the normal quantile of Student's predictive distribution, so it allows for the error of a small reference (Crawford
and Garthwaite 2006).
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from adpipe.datasets.covariates import site_key
from adpipe.features.arrays import Array, Fitted

COVARIATES = ["age", "sex", "tiv_ml", "site"]
MIN_CONTROLS = 20
"""With fewer, not even one control is expected under the 5th centile."""
_MIN_OF_A_SEX = 3  # One must be left out, and two then give the least idea of a mean.
_MIN_FREEDOM = 3  # With fewer, Student's distribution has no variance.
_FOLDS = 20  # Each fit then lacks 5% of the controls, which widens a centile by next to nothing.
_POWERS = np.array([0, 0.5, 1])
_SLOPES = np.linspace(-0.6, 0.6, 9)  # Of the log SD, over half the span of ages.
_SLOPE_SD = 0.3  # The prior on that slope. Without it, a small reference would find one in noise.
_SITE_VARIANCES = (0.01, 0.1, 0.3, 1, 3, 30)  # Over the variance within a site.
_LIKENESS = (0, 0.3, 0.6, 0.85, 0.97)  # The correlation between relatives, up to that of one person's two scans.
_LEAST_SIGMA = 1e-8  # Keeps the z-score finite where all controls measure the same.
_FLAT = 1e-6  # The precision of the other coefficients: it only keeps a redundant column from breaking the fit.


class Design(Fitted):
    """The covariates of a reference, and the range over which it holds."""

    knots_years: list[float]
    """Of the age spline, the youngest and oldest control's ages at its ends."""
    sexes: list[str]
    tiv_ml: float | None
    """The controls' median. None if head size is not modelled."""
    sites: list[str]
    """As `site_key` gives them."""

    @classmethod
    def of(cls, controls: pd.DataFrame) -> "Design":
        """Use each covariate that most controls have, and a knot more as they pass 100 and 400."""
        usual = controls[COVARIATES].notna().mean() > 0.5
        shares = np.linspace(0, 1, 3 + int(np.searchsorted([100, 400], len(controls))))
        sexes = controls["sex"].value_counts()
        return cls(
            knots_years=np.unique(controls["age"].quantile(shares)).tolist(),
            sexes=sorted(sexes.index[sexes >= _MIN_OF_A_SEX]) if usual["sex"] else [],
            tiv_ml=float(controls["tiv_ml"].median()) if usual["tiv_ml"] else None,
            sites=sorted(set(controls["site"].dropna().map(site_key))),
        )

    def refusals(self, people: pd.DataFrame) -> pd.Series:
        """Say for each person why the reference does not hold for them. Empty where it does."""
        youngest, oldest = self.knots_years[0], self.knots_years[-1]
        faults = {
            "No age is given.": people["age"].isna(),
            f"The age is outside the controls' {youngest:.4g} to {oldest:.4g}.": ~people["age"].between(
                youngest, oldest
            ),
            "No sex is given.": people["sex"].isna() & bool(self.sexes),
            f"Under {_MIN_OF_A_SEX} controls are of this sex, which they give as {' or '.join(self.sexes)}.": (
                ~people["sex"].isin(self.sexes) & bool(self.sexes)
            ),
            "The head size is not known.": ~(people["tiv_ml"] > 0) & (self.tiv_ml is not None),
        }
        return pd.Series(np.select(list(faults.values()), list(faults), ""), people.index)

    def scaled(self, years: np.ndarray) -> np.ndarray:
        """Put ages on a scale from -1 to 1 over the controls."""
        youngest, oldest = self.knots_years[0], self.knots_years[-1]
        return (2 * years - youngest - oldest) / (oldest - youngest or 1)

    def matrix(self, people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the rows of the model with sites last, the scaled ages, and who is from none of the sites."""
        age, knots = self.scaled(people["age"].to_numpy(float)), self.scaled(np.array(self.knots_years))
        # A natural cubic spline (Hastie, Tibshirani and Friedman 2009, equations 5.4 and 5.5).
        cubics = [np.maximum(age - knot, 0) ** 3 / (knots[-1] - knot) for knot in knots[:-1]]
        columns = [np.ones(len(age)), age, *(cubic - cubics[-1] for cubic in cubics[:-1])]
        columns += [people["sex"].to_numpy() == sex for sex in self.sexes[1:]]
        columns += [np.log(people["tiv_ml"].to_numpy(float) / self.tiv_ml)] if self.tiv_ml else []
        keys = np.array([site_key(site) if isinstance(site, str) else "" for site in people["site"]], str)
        offsets = keys[:, None] == np.array(self.random_sites, str)
        return np.column_stack([*columns, offsets]), age, ~offsets.any(1) & bool(self.random_sites)

    @property
    def random_sites(self) -> list[str]:
        """The sites that have an offset: none, unless there are several."""
        return self.sites if len(self.sites) > 1 else []


def _whitened(rows: np.ndarray, family: np.ndarray, likeness: float) -> np.ndarray:
    """Make rows independent that correlate by ``likeness`` within a family (Fuller and Battese 1973)."""
    if not likeness:
        return rows
    sizes, sums = np.bincount(family)[:, None], np.zeros((family.max() + 1, rows.shape[1]))
    np.add.at(sums, family, rows)
    share = 1 - np.sqrt((1 - likeness) / (1 - likeness + sizes * likeness))
    return (rows - (share * sums / sizes)[family]) / np.sqrt(1 - likeness)


class Curves(Fitted):
    """The fit of the measures that the same controls have. Arrays run over the measures."""

    design: Design
    measures: list[str]
    controls: int
    freedom: int
    typical: Array
    """The geometric mean, by which a value is divided before its transform."""
    power: Array
    slope: Array
    site_variance: Array
    sigma: Array
    coefficients: Array
    covariances: Array
    """Of the coefficients, over sigma squared: one matrix for each point of the grid that is in use."""
    choice: list[int]

    @classmethod
    def fit(
        cls, controls: pd.DataFrame, measures: Sequence[str], design: Design, kin: pd.Series | None = None
    ) -> "Curves":
        """Fit to controls who all have these measures, and whom the design admits. Relatives share a ``kin`` label."""
        (x, age, _), values = design.matrix(controls), controls[list(measures)].to_numpy(float)
        typical, n_sites = np.exp(np.log(values).mean(0)), len(design.random_sites)
        y = special.boxcox((values / typical)[:, None], _POWERS[:, None]).reshape(len(x), -1)  # Its Jacobian is then 1.
        n_fixed = x.shape[1] - n_sites
        family = np.arange(len(x)) if kin is None else pd.factorize(kin[controls.index])[0]
        others, freedom, sums, fits = np.bincount(family) - 1, len(x) - n_fixed, {}, []
        likenesses = _LIKENESS if others.any() else [0]
        for slope, likeness in product(_SLOPES, likenesses):
            a, b = (_whitened(each * np.exp(-slope * age)[:, None], family, likeness) for each in (x, y))
            sums[slope, likeness] = a.T @ a, a.T @ b, np.sum(b**2, axis=0)
        grid = list(product(_SLOPES, _SITE_VARIANCES if n_sites else [1], likenesses))
        for slope, variance, likeness in grid:
            xx, xy, yy = sums[slope, likeness]
            precision = xx + np.diag([_FLAT] * n_fixed + [1 / variance] * n_sites)
            covariance = np.linalg.inv(precision)
            beta = covariance @ xy
            squares = np.maximum(yy - (beta * xy).sum(0), 1e-12)
            deviance = freedom * np.log(squares) + np.linalg.slogdet(precision)[1] + n_sites * np.log(variance)
            deviance += np.sum(others * np.log1p(-likeness) + np.log1p(others * likeness))
            fits.append((deviance + 2 * slope * age.sum() + (slope / _SLOPE_SD) ** 2, beta.T, squares, covariance))
        deviances, betas, residuals, covariances = map(np.array, zip(*fits, strict=True))
        at, power = np.divmod(deviances.reshape(-1, len(measures)).argmin(0), len(_POWERS))
        column, (used, choice) = power * len(measures) + np.arange(len(measures)), np.unique(at, return_inverse=True)
        sigma = np.sqrt(residuals[at, column] / freedom)
        if (
            others.any()
        ):  # Whitened residuals give too small a sigma where relatives are more alike than the grid allows.
            weights = np.exp(-2 * np.outer(age, np.array(grid)[at, 0]))
            leverages = ((x @ covariances[used]) * x).sum(-1).T[:, choice] * weights
            sigma = np.sqrt(
                np.sum(weights * (y[:, column] - x @ betas[at, column].T) ** 2, 0) / np.sum(1 - leverages, 0)
            )
        # Satterthwaite's degrees of freedom for a variance, where relatives repeat one another.
        repeated = np.mean(np.array(grid)[at, 2] ** 2) * others[family].mean()
        return cls(
            design=design,
            measures=list(measures),
            controls=len(x),
            freedom=max(round(len(x) / (1 + repeated)) - n_fixed, min(freedom, _MIN_FREEDOM)),
            typical=typical,
            power=_POWERS[power],
            slope=np.array(grid)[at, 0],
            site_variance=np.array(grid)[at, 1],
            sigma=np.maximum(sigma, _LEAST_SIGMA),
            coefficients=betas[at, column],
            covariances=covariances[used],
            choice=choice.tolist(),
        )

    def _predict(self, people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Give the (people, measures) centre and scale of the transformed values."""
        x, age, is_new_site = self.design.matrix(people)
        of_fit = ((x @ self.covariances) * x).sum(-1).T[:, self.choice]
        variance = np.exp(2 * np.outer(age, self.slope)) + of_fit + np.outer(is_new_site, self.site_variance)
        return x @ self.coefficients.T, self.sigma * np.sqrt(variance)

    def z_scores(self, people: pd.DataFrame) -> pd.DataFrame:
        """Score people whom the design admits. A missing value gives NaN."""
        centre, scale = self._predict(people)
        values = people.reindex(columns=self.measures).to_numpy(float)
        t = (special.boxcox(values / self.typical, self.power) - centre) / scale
        tail = np.maximum(special.stdtr(self.freedom, -np.abs(t)), np.finfo(float).tiny)
        return pd.DataFrame(-np.sign(t) * special.ndtri(tail), people.index, self.measures)

    def centile_values(self, people: pd.DataFrame, centiles: Sequence[float]) -> np.ndarray:
        """Give the (centiles, people, measures) values that lie at some centiles."""
        centre, scale = self._predict(people)
        transformed = centre + scale * special.stdtrit(self.freedom, np.array(centiles) / 100)[:, None, None]
        return self.typical * np.nan_to_num(special.inv_boxcox(transformed, self.power)).clip(0)


def _left_out_z(controls: pd.DataFrame, measures: Sequence[str], design: Design, kin: pd.Series) -> pd.DataFrame:
    """Score each control by a fit without them or their ``kin``. Folds are dealt out in the order of age."""
    folds = pd.Series(pd.factorize(kin[controls["age"].sort_values(kind="stable").index])[0] % _FOLDS)
    folds.index = controls["age"].sort_values(kind="stable").index
    parts = []
    for _, held in folds.groupby(folds):
        if len(rest := controls.drop(held.index)) >= MIN_CONTROLS / 2:
            parts.append(Curves.fit(rest, measures, design, kin).z_scores(controls.loc[held.index]))
    return pd.concat(parts) if parts else pd.DataFrame(columns=list(measures), dtype=float)


def fit_curves(controls: pd.DataFrame, kin: pd.Series) -> tuple[list[Curves], pd.DataFrame]:
    """Model each measure that enough controls have, and give the controls' own z-scores.

    Parameters
    ----------
    controls : DataFrame
        By subject: the `COVARIATES`, and positive measures with NaN for those that are missing.
    kin : Series
        By subject, a label that is shared by relatives, who are left out together.
    """
    controls, found, scores = controls[controls["age"].notna()], [], [pd.DataFrame(index=controls.index)]
    patterns: dict[bytes, list[str]] = {}
    for measure in controls.columns.drop(COVARIATES):
        patterns.setdefault(controls[measure].notna().to_numpy().tobytes(), []).append(measure)
    for measures in patterns.values():
        some = controls[controls[measures[0]].notna()]
        if len(some) >= MIN_CONTROLS and len(some := some[Design.of(some).refusals(some) == ""]) >= MIN_CONTROLS:
            design = Design.of(some)
            found.append(Curves.fit(some, measures, design, kin))
            scores.append(_left_out_z(some, measures, design, kin))
    return found, pd.concat(scores, axis=1)
