"""Groups over time: a mixed model of each region's change, and the trial sizes that follow from it."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import TRAJECTORIES
from adpipe.analyses.designs import Modelled, plan_model
from adpipe.analyses.measurements import link_by_grey_matter
from adpipe.analyses.results import Trajectories
from adpipe.config import Config
from adpipe.config.loading import settings_of
from adpipe.datasets.labels import CONTROL
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task
from adpipe.errors import InputError
from adpipe.inference.design import MAIN
from adpipe.inference.mixed_model import Estimate, MixedFit, fit_mixed_model, time_spread, variance_bands
from adpipe.inference.slopes import merge_repeats
from adpipe.inference.trial import trial_size
from adpipe.study.files import read_table, write_table
from adpipe.study.store import Draft
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.visits import VOLUMES

log = logging.getLogger(__name__)

EVERYBODY = "all"
"""The one group of a task whose outcome is a number."""
_MIN_FREEDOM = 1  # Under this, the study's visits say next to nothing of the variance in the trial's.
_RATES = ["region", "kind", "term", "subjects", "change_pct_per_year", "low", "high", "standard_error", "freedom", "p"]
_TRIALS = ["region", "group", "basis", "per_arm", "per_arm_low", "per_arm_high", "change_pct_per_year", "rate_sd"]
_TRIALS += ["visit_months", "slowing", "power", "alpha"]


def plan(inventory: Inventory, task: Task, config: Config, same_people: Sequence[Sequence[str]] = ()) -> Modelled:
    """Choose those who have rates and every covariate, and their design, or refuse."""
    missing = {id: "has no rates; visits.tsv says why" for id in inventory.usable if not inventory.visits[id].has_rates}
    return plan_model(
        inventory, task, config, [], missing, interaction=None, analysis=TRAJECTORIES, same_people=same_people
    )


class _Model:
    """The terms that the slope depends on: each group, or a number; then the covariates and sites, centred."""

    def __init__(self, sample: Modelled) -> None:
        design, task = sample.design, sample.task
        self.names = list(task.groups) or [EVERYBODY]
        labels = design.outcome.values if task.groups else pd.Series(EVERYBODY, design.sites.index)
        self.groups = labels.map(self.names.index).to_numpy(int)
        sites = pd.get_dummies(design.sites, drop_first=True, dtype=float)
        others = np.hstack([design.columns.drop(columns=design.tests[MAIN] if task.groups else []), sites])
        self.design = np.hstack([np.eye(len(self.names))[self.groups], others - others.mean(0)])
        unit = np.eye(self.design.shape[1])
        self.rates = dict(zip(self.names, unit, strict=False))
        self.effects = {
            f"{name}-vs-{self.names[-1]}": self.rates[name] - self.rates[self.names[-1]] for name in self.names[:-1]
        } or {task.column: unit[1]}
        self.effect_kind = "difference" if task.groups else "per_unit"
        self.reference = (CONTROL if CONTROL in self.names else self.names[-1]) if task.groups else None


def _row(estimate: Estimate) -> tuple[float, ...]:
    return estimate.value, *estimate.interval, np.sqrt(estimate.variance), estimate.freedom, estimate.p


def _rate_rows(model: _Model, fit: MixedFit, groups: np.ndarray) -> Iterator[tuple]:
    for index, (name, contrast) in enumerate(model.rates.items()):
        yield "group", name, int(np.sum(groups == index)), *_row(fit.estimate(contrast))
    for name, contrast in model.effects.items():
        yield model.effect_kind, name, len(groups), *_row(fit.estimate(contrast))


def _schedule_months(years: list[np.ndarray], config: Config) -> np.ndarray:
    """The trial's visits: as set, or else those of the person whose slope is the median in precision."""
    if config.trial.visit_months:
        return np.array(config.trial.visit_months)
    typical = sorted(years, key=time_spread)[(len(years) - 1) // 2]
    months = 12 * (typical - typical[0])
    return months.round(0 if months[1:].min() >= 1 and np.diff(months).min() >= 1 else 2)


def _trial_rows(model: _Model, fit: MixedFit, schedules: list[np.ndarray], config: Config) -> Iterator[tuple]:
    trial = config.trial.model_dump(exclude={"visit_months"})
    for index, (name, contrast) in enumerate(model.rates.items()):
        if name == model.reference:
            continue
        variance, freedom = fit.slope_variance(index, schedules[index] / 12)
        bases = {"absolute": contrast}
        bases |= {f"over {model.reference}": contrast - model.rates[model.reference]} if model.reference else {}
        own = fit.estimate(contrast).value
        for basis, weights in bases.items():
            rate, size = fit.estimate(weights), (np.nan,) * 3
            if rate.value * own < 0:  # The group changes less than the reference, so there is no excess to slow.
                rate = rate._replace(value=0)
            if freedom >= _MIN_FREEDOM:
                size = trial_size(rate, variance, freedom, **trial)
            months = " ".join(f"{month:g}" for month in schedules[index])
            yield name, basis, *size, rate.value, np.sqrt(variance), months, *trial.values()


def _uneven(sample: Modelled, years: list[np.ndarray], changes: list[dict[str, np.ndarray]]) -> list[str]:
    """Name a numeric outcome if the spread of people's own slopes, over the regions that all have, follows it."""
    shared = [region for region in changes[0] if all(region in own for own in changes)]
    if sample.task.groups or not shared:
        return []
    slopes = [
        np.polyfit(times, np.transpose([own[region] for region in shared]), 1)[0]
        for times, own in zip(years, changes, strict=True)
    ]
    return sample.design.uneven(np.array(slopes), np.arange(len(shared)))


def compute(sample: Modelled, draft: Draft, jobs: int) -> None:
    link_by_grey_matter(sample)
    if sample.same_people:
        sample = plan(sample.inventory, sample.task, sample.config, sample.same_people)
    model, config = _Model(sample), sample.config
    people = [sample.inventory.visits[subject] for subject in sample.target.subjects]
    regions = list(dict.fromkeys(region for person in people for region in person.changes_pct))
    merged = [merge_repeats(each.years, np.transpose(list(each.changes_pct.values()))) for each in people]
    years = [times for times, _ in merged]
    changes = [dict(zip(each.changes_pct, pct.T, strict=True)) for each, (_, pct) in zip(people, merged, strict=True)]
    schedules = [
        _schedule_months([years[at] for at in np.flatnonzero(model.groups == group)], config)
        for group in range(len(model.names))
    ]
    rates, trials, unfitted = [], [], dict[str, list[str]]()
    sample.uneven, outcome = _uneven(sample, years, changes), sample.target.y
    for region in regions:
        have = np.flatnonzero([region in own for own in changes])
        design, groups = model.design[have], model.groups[have]
        try:
            few = np.bincount(groups, minlength=len(model.names)).min() < TRAJECTORIES.min_group(config)
            if few or np.linalg.matrix_rank(design) < design.shape[1] or len(have) <= design.shape[1]:
                raise InputError("too few people have it.")
            series = [years[at] for at in have], [changes[at][region] for at in have]
            fit = fit_mixed_model(*series, design, groups)  # A trial's size needs the variance of the whole group.
            for_rates = fit_mixed_model(*series, design, variance_bands(outcome[have])) if sample.uneven else fit
        except InputError as error:
            unfitted.setdefault(str(error), []).append(region)
            continue
        rates += [(region, *row) for row in _rate_rows(model, for_rates, groups)]
        trials += [(region, *row) for row in _trial_rows(model, fit, schedules, config)]
    points = [
        (subject, model.names[group], region, time - times[0], value - own[region][0])
        for subject, group, times, own in zip(sample.target.subjects, model.groups, years, changes, strict=True)
        for region in VOLUMES
        if region in own
        for time, value in zip(times, own[region], strict=True)
    ]
    tables = {
        "trajectories.tsv": pd.DataFrame(rates, columns=_RATES),
        "trial_sizes.tsv": pd.DataFrame(trials, columns=_TRIALS),
        "trajectory_points.tsv": pd.DataFrame(points, columns=["subject", "group", "region", "years", "change_pct"]),
    }
    for name, table in tables.items():
        short: dict[str, Any] = {
            key: table[key].map("{:.6g}".format).astype(float) for key in table.select_dtypes(float)
        }
        write_table(table.assign(**short), draft(sample.folder / name))
    warnings = [*sample.warnings, *(f"No model of {some(names, 4)}: {why}" for why, names in unfitted.items())]
    if tables["trial_sizes.tsv"]["per_arm"].isna().any():
        warnings.append(
            "Some trial sizes are missing: the study's visits cannot tell the scans' noise from the spread of rates, "
            "which another schedule needs. Set trial.visit_months like the study's own, or leave it empty."
        )
    Trajectories(
        task=sample.task,
        design=sample.fitted(),
        visits=sum(map(len, years)),
        settings=settings_of(config, ("trial",)),
        warnings=warnings,
        files=list(tables),
    ).write(sample.folder, draft)


def show(sample: Modelled) -> list[str]:
    """Log the main regions' rates and trial sizes."""
    summary = Trajectories.read(sample.folder)
    for warning in (warning for warning in summary.warnings if warning not in sample.warnings):
        log.warning("%s", warning)
    rates, trials = (read_table(sample.folder / name, text=["term"]) for name in summary.files[:2])
    simulated = ", in a simulated cohort" if sample.inventory.study.simulated else ""
    log.info("%s%s: change in %% a year, and people per arm of a trial (95%% interval)", sample.task.name, simulated)
    for region in ("brain", "hippocampus", "ventricle"):
        own, sizes = rates[rates["region"] == region], trials[trials["region"] == region].dropna(subset="per_arm")
        cells = [
            f"{row.term} {row.change_pct_per_year:.2f} ({row.low:.2f} to {row.high:.2f})" for row in own.itertuples()
        ]
        arms = [
            f"{row.group} {row.basis} {row.per_arm:.0f} ({row.per_arm_low:.0f} to {row.per_arm_high:.0f})"
            for row in sizes.itertuples()
        ]
        for title, line in ((region, cells), ("  per arm", arms)):
            if line:
                log.info("  %-12s %s", title, "; ".join(line))
    return []
