"""The linear model of one measure: who is in it, its columns, and what a reader should be warned of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import STATISTICS, Analysis, covariates_in_use
from adpipe.analyses.results import FittedDesign
from adpipe.analyses.sample import Sample, choose_target
from adpipe.config import Config
from adpipe.datasets.records import by_reason, some
from adpipe.datasets.tasks import Task, task_groups
from adpipe.errors import InputError
from adpipe.inference.design import MAIN, Design, Outcome, build_design
from adpipe.inference.enhancement import Neighbourhood
from adpipe.inference.linear_model import Estimates
from adpipe.inference.permutation import PValues, permutation_test, smallest_p
from adpipe.workflows.inventory import Inventory

_MAX_INFLATION = 4  # Beyond it, the covariates have more than doubled the width of the effect's interval.
_REMEDY = (
    "Name the covariates to keep with --set features.confounds.covariates=age,sex; leave out the site with --set "
    "features.confounds.harmonise_sites=false; or choose another task."
)


@dataclass(eq=False)
class Modelled(Sample):
    """The subjects who have one measure and all its covariates, and their design."""

    design: Design
    uneven: list[str] = field(default_factory=list)
    """The groups and columns whose spread made the latest `test` flip signs."""

    def link_same_people(self, rows: np.ndarray) -> None:
        """Only note the pairs whose maps show them to be one person: a test has no folds to share."""
        self.same_people = self.alike_pairs(rows)

    def fitted(self) -> FittedDesign:
        """Describe the design, as the latest `test` used it."""
        design = self.design
        return FittedDesign(
            counts=self.target.counts,
            subjects=len(design.sites),
            covariates=design.covariates,
            sites=design.sites.nunique(),
            interaction=None if design.moderator is None else str(design.moderator.name),
            terms=design.tests,
            freedom=design.model().freedom,
            smallest_p=design.smallest_p,
            uneven=self.uneven,
            left_out=self.left_out,
        )

    def test(
        self, values: np.ndarray, places: np.ndarray, neighbourhood: Neighbourhood | None = None, **options: Any
    ) -> Iterator[tuple[str, Estimates, PValues]]:
        """Yield the name, the fit and the p values of each test. ``options`` are those of `permutation_test`."""
        self.uneven, least = self.design.uneven(values, places), self.design.smallest_p
        options |= {"seed": self.config.seed, "flip": bool(self.uneven)}
        for test in self.design.tests:
            model = self.design.model(test)
            with self.inventory.study.scratch() as scratch:
                found = permutation_test(model, values, places, neighbourhood, scratch=scratch, **options)
            fit = model.fit(values, places)
            fit = fit._replace(robust_margin=model.robust_margin(values, places)) if self.uneven else fit
            yield test, fit, PValues(*np.maximum(found, least))


def _covariate_names(features: Sequence[str], task: Task, config: Config, interaction: str | None) -> list[str]:
    confounds = config.features.confounds
    names = (
        [*confounds.covariates, *confounds.acquisition, *covariates_in_use(features, config)]
        if confounds.remove
        else []
    )
    names = [name for name in names if name != task.column and (name != "site" or confounds.harmonise_sites)]
    if interaction == task.column:
        raise InputError(f"stats.interaction is {interaction}, which the task {task.name} tests. Name a covariate.")
    return list(dict.fromkeys([*names, *filter(None, [interaction])]))


def _read_covariates(table: pd.DataFrame, names: Sequence[str], config: Config) -> tuple[pd.DataFrame, dict[str, str]]:
    """Give the columns that anybody has, as numbers where most are, and say what each incomplete subject lacks."""
    covariates, lacking = pd.DataFrame(index=table.index), dict[str, list[str]]()
    for name in (name for name in names if name in table and table[name].notna().any()):
        if name in config.features.confounds.acquisition:  # A fact that is not recorded costs nobody their place.
            if table[name].nunique() > 1:
                covariates[name] = table[name].astype(object).map(str, na_action="ignore").fillna("unknown")
            continue
        numbers, no_number = task_groups(table, Task(name, column=name), config.cohort)
        is_number = name not in ("sex", "site") and len(numbers) > table[name].count() / 2
        covariates[name] = numbers if is_number else table[name]
        for subject in covariates.index[covariates[name].isna()]:
            lacking.setdefault(subject, []).append(no_number.get(subject, f"no {name}"))
    return covariates, {subject: " and ".join(reasons) for subject, reasons in lacking.items()}


def _too_few(least: float, config: Config) -> list[str]:
    if least < config.stats.alpha:
        return []
    return [
        f"There are too few subjects to reach p < {config.stats.alpha:g} by permutation: however large the effect, "
        f"shuffling them within their sites gives no p under {least:.2g}. Add subjects."
    ]


def plan_model(
    inventory: Inventory,
    task: Task,
    config: Config,
    features: list[str],
    missing: Mapping[str, str],
    *,
    interaction: str | None,
    analysis: Analysis = STATISTICS,
    same_people: Sequence[Sequence[str]] = (),
) -> Modelled:
    """Choose the subjects and the design for a measure that rests on ``features``, or refuse.

    ``missing`` says why a subject lacks the measure. Those without a covariate are left out too, and so are all but
    one of each family, and of each pair of ``same_people``: permutation needs independent subjects.
    """
    names, usual = _covariate_names(features, task, config, interaction), covariates_in_use(features, Config())
    optional = {*usual, *config.features.confounds.acquisition, *Config().features.confounds.covariates}
    everybody, least = inventory.table.set_index("subject"), analysis.min_group(config)
    members = choose_target(inventory.table, task, config, min_group=least, missing=missing)[0].subjects
    covariates, lacking = _read_covariates(everybody.loc[members], names, config)
    if unknown := [name for name in names if name not in covariates and (name not in optional or name == interaction)]:
        raise InputError(
            f"No subject of {task.name} has a value of {some(unknown)}, so that cannot be in the design. "
            f"The columns of subjects.tsv: {some(everybody.dropna(axis=1, how='all'), 60)}."
        )
    complete = set(members) - lacking.keys()
    repeats = {b: f"is probably the same person as {a}" for a, b in same_people if {a, b} <= complete}
    missing = {**missing, **lacking, **repeats}
    target, left_out = choose_target(inventory.table, task, config, min_group=least, missing=missing)
    if target.families is not None:
        first = pd.Series(target.subjects, target.subjects).groupby(target.families).transform("first")
        relatives = {subject: f"is not independent of {kept}" for subject, kept in first.items() if subject != kept}
        target, left_out = choose_target(inventory.table, task, config, min_group=least, missing=left_out | relatives)

    def too_few(least_p: float) -> list[str]:
        return _too_few(least_p, config) if analysis is STATISTICS else []  # No other analysis permutes.

    outcome = Outcome(task.column, pd.Series(target.labels(target.y), target.subjects), task.groups)
    try:
        design = build_design(outcome, covariates.loc[target.subjects], interaction=interaction, optional=optional)
    except InputError as error:
        least_p = smallest_p(outcome.values.to_numpy(), np.zeros(len(target.y)), is_number=not task.groups)
        causes = f"{task.name}: {error} {_REMEDY}", *too_few(least_p)
        raise InputError(*causes, *(f"  Left out: {line}" for line in by_reason(lacking))) from error
    warnings = too_few(design.smallest_p)
    warnings += [f"{name} follows from the other covariates, so it needs no column." for name in design.redundant]
    if design.inflation > _MAX_INFLATION:
        others = some([*design.covariates, *["site"] * (design.sites.nunique() > 1)])
        warnings.append(
            f"{task.column} goes so closely with the covariates ({others}) that its effect is "
            f"{np.sqrt(design.inflation):.1f} times less precise than without them. {_REMEDY}"
        )
    modelled = Modelled(inventory, task, config, features, target, left_out, [], design)
    # Classification's notes on covariates do not hold here, where nobody is given an average.
    modelled.warnings = [*warnings, *(each for name in features for each in modelled.origin_warnings(name))]
    return modelled


def effect_sizes(design: Design, test: str, estimates: Estimates) -> tuple[str, np.ndarray]:
    """Name and give the (terms, places) effect size: Cohen's d between groups, and otherwise the partial r."""
    if design.outcome.groups and test == MAIN:
        return "cohens_d", estimates.cohens_d
    return "partial_r", estimates.partial_r


def effects_table(design: Design, test: str, estimates: Estimates, places: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each term of a test at each place. ``places`` has a row for each, whose columns are repeated."""
    (kind, sizes), terms, parts = effect_sizes(design, test, estimates), design.tests[test], []
    for index, term in enumerate(terms):
        effect, margin = estimates.effect[index], estimates.margin[index]
        columns = {"test": test, "term": term, "effect": effect, "effect_low": effect - margin}
        columns |= {"effect_high": effect + margin, "effect_size": sizes[index], "effect_size_kind": kind}
        parts.append(places.assign(**columns, t=estimates.t[index], f=estimates.statistic**2))
    return pd.concat(parts)
