"""`adpipe stats`: one linear model on each map, regional table and surface that a task's subjects have."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from adpipe.analyses import map_statistics
from adpipe.analyses.designs import Modelled, plan_model
from adpipe.analyses.measurements import link_by_grey_matter, measurements
from adpipe.analyses.region_statistics import COLUMNS, plan_regions, region_table
from adpipe.analyses.results import Statistics, Tested
from adpipe.analyses.surface_statistics import load_fits, surface_table, usable_structures
from adpipe.config import Config
from adpipe.config.loading import settings_of
from adpipe.config.stats import REGIONS
from adpipe.datasets.records import by_reason, some
from adpipe.datasets.tasks import Task, task_groups
from adpipe.errors import InputError
from adpipe.study.files import read_table, write_table
from adpipe.study.store import Draft
from adpipe.workflows.images import write_image
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import DM, FEATURES, GM, LOG_JACOBIAN, MOMENTA, SHAPE

log = logging.getLogger(__name__)

_CLUSTERS_SHOWN = 3

Pairs = Sequence[Sequence[str]]
"""Of subjects who are one person."""


@dataclass(eq=False)
class Measure:
    """A map, a regional table or the surfaces, with the subjects and the design for it."""

    name: str
    kind: Literal["map", "regions", "surfaces"]
    modelled: Modelled
    regions: pd.DataFrame | None = None
    structures: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Measures:
    """All that is tested for a task. Each measure uses everybody who has it."""

    inventory: Inventory
    task: Task
    config: Config
    tested: list[Measure]
    refusals: list[str]
    """Why each other measure of the study is not tested."""

    @property
    def folder(self) -> Path:
        return self.inventory.study.task_dir(self.task.name)

    def announce(self) -> None:
        log.info("%s: corrected statistics on %s.", self.task.name, some(each.name for each in self.tested))


def _plan_map(
    inventory: Inventory, task: Task, config: Config, name: str, left_out: dict[str, str], same: Pairs = ()
) -> Measure:
    modulated, noun = config.features.maps.modulated, FEATURES[name].noun
    missing = {id: f"has no {noun}" for id, each in inventory.usable.items() if not each.feature_file(name, modulated)}
    modelled = plan_model(
        inventory, task, config, [name], missing | left_out, interaction=config.stats.interaction, same_people=same
    )
    return Measure(name, "map", modelled)


def _plan_table(
    inventory: Inventory, task: Task, config: Config, name: str, table: pd.DataFrame, same: Pairs = ()
) -> Measure:
    return Measure(name, "regions", *plan_regions(inventory, task, config, name, table, same))


def _plan_surfaces(inventory: Inventory, task: Task, config: Config, same: Pairs = ()) -> Measure:
    structures, missing, warnings = usable_structures(inventory, task, config)
    modelled = plan_model(
        inventory, task, config, [MOMENTA.name], missing, interaction=config.stats.interaction, same_people=same
    )
    modelled.warnings += warnings
    return Measure(MOMENTA.name, "surfaces", modelled, structures=structures)


def _offered(inventory: Inventory, task: Task, config: Config) -> Iterator[tuple[str, str, Callable[[], Measure]]]:
    """Yield each measure that any member has: its word in ``stats.measures``, its name, and how to plan it."""
    members = task_groups(inventory.table, task, config.cohort)[0].index.intersection(list(inventory.usable))
    present = [name for name in FEATURES if any(inventory.usable[subject].feature_file(name) for subject in members)]
    if not config.stats.measures and LOG_JACOBIAN.name in present:  # It shows the same change, and with its sign.
        present = [name for name in present if name != DM.name]
    for name in present:
        if FEATURES[name].space == "voxels":
            yield name, name, partial(_plan_map, inventory, task, config, name, {})
    for name, table in inventory.regional_tables().items():
        if table["subject"].isin(members).any():
            yield REGIONS, name, partial(_plan_table, inventory, task, config, name, table)
    if MOMENTA.name in present:
        yield MOMENTA.name, MOMENTA.name, partial(_plan_surfaces, inventory, task, config)


def plan(inventory: Inventory, task: Task, config: Config) -> Measures:
    """Lay out each measure's design. One that cannot be estimated is skipped, unless it was named or is the last."""
    stats, offered = config.stats, list(_offered(inventory, task, config))
    if absent := [name for name in stats.measures if name not in (word for word, _, _ in offered)]:
        raise InputError(
            f"stats.measures names {some(absent)}, which no subject of {task.name} has. "
            f"Choose from {some(dict.fromkeys(word for word, _, _ in offered)) or 'nothing'}, or leave it empty."
        )
    if stats.alpha * (min(stats.permutations, stats.region_permutations) + 1) <= 1:
        raise InputError(
            f"So few permutations cannot reach p < {stats.alpha:g}. Raise stats.permutations and "
            f"stats.region_permutations to at least {np.ceil(1 / stats.alpha):.0f}."
        )
    tested, refused = [], {}
    for word, name, make in offered:
        try:
            tested += [make()] if stats.asks_for(word) else []
        except InputError as error:
            refused[name] = error.args
    if not tested or (refused and stats.measures):
        nothing = f"No subject of {task.name} has a map, a regional table or a segmentation to test."
        raise InputError(*dict.fromkeys(line for lines in refused.values() for line in lines) or [nothing])
    refusals = [f"{name} is not tested. {' '.join(map(str.strip, lines))}" for name, lines in refused.items()]
    return Measures(inventory, task, config, tested, refusals)


def _each_person_once(measure: Measure, same: Pairs) -> Measure:
    """Plan a measure again, if it has both subjects of a pair."""
    old, name = measure.modelled, measure.name
    if not any(set(pair) <= set(old.target.subjects) for pair in same):
        return measure
    if measure.kind == "map":
        return _plan_map(old.inventory, old.task, old.config, name, {}, same)
    if measure.kind == "surfaces":
        return _plan_surfaces(old.inventory, old.task, old.config, same)
    return _plan_table(old.inventory, old.task, old.config, name, old.inventory.regional_tables()[name], same)


def _test_map(
    measure: Measure, same: list[list[str]], jobs: int
) -> tuple[map_statistics.MapResult, pd.DataFrame | None]:
    """Test a map and, if it was supplied and so has no regional table, give its values in the atlas's regions.

    The pairs of subjects whom it shows to be one person are added to ``same``.
    """
    name, modelled = measure.name, measure.modelled
    inventory, subjects = modelled.inventory, modelled.target.subjects
    with measurements(modelled, jobs=jobs) as data:
        values, regions = data.sets[name].values, data.sets[name].regions
        places, unfit = map_statistics.choose_voxels(name, values, modelled.config.stats)
        if not (unfit or modelled.same_people):
            if not len(places):
                raise InputError(f"No voxel of {name} both holds tissue and differs between subjects. Check the maps.")
            supplied = any(inventory.subjects[subject].lineage(name)[0].role == "import" for subject in subjects)
            table = map_statistics.regional_values(name, regions, places) if supplied and regions else None
            return map_statistics.analyse_map(modelled, name, values, places, jobs), table
    left_out = modelled.left_out | {subjects[row]: why for row, why in unfit.items()}
    same += modelled.same_people
    measure.modelled = _plan_map(inventory, modelled.task, modelled.config, name, left_out, same).modelled
    return _test_map(measure, same, jobs)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Keep six significant digits, which is all that the maps hold."""
    return table.assign(**{name: table[name].map("{:.6g}".format).astype(float) for name in table.select_dtypes(float)})


def compute(measures: Measures, draft: Draft, jobs: int) -> None:
    config, folder, tables, tested = measures.config, measures.folder, dict[str, pd.DataFrame](), []
    clusters, peaks, regions, files = [], [], [], []
    if (first := measures.tested[0]).name != GM.name:  # Or else its own test finds who is there twice.
        link_by_grey_matter(first.modelled)
    same = list(first.modelled.same_people)
    for index, planned in enumerate(measures.tested):
        measure = measures.tested[index] = _each_person_once(planned, same)
        name = measure.name
        if measure.kind == "map":
            result, measure.regions = _test_map(measure, same, jobs)
            clusters += result.clusters
            peaks += result.peaks
            for stem, image in result.images.items():
                files.append(f"stats/{stem}.nii.gz")
                write_image(image, draft(folder / files[-1]))
            places = int(result.images[f"{name}_mask"].data.sum())
        elif measure.kind == "surfaces":
            fits = load_fits(measures.inventory, measure.modelled.target.subjects, measure.structures)
            table = surface_table(measure.modelled, fits, permutations=config.stats.permutations, jobs=jobs)
            tables["surface_stats"], places = table, len(table.drop_duplicates(["structure", "vertex"]))
        design, fitted = measure.modelled.design, measure.modelled.fitted()
        if measure.kind != "regions":
            tested.append(Tested(name=name, kind=measure.kind, places=places, design=fitted))
        if measure.regions is not None and len(table := region_table(measure.modelled, name, measure.regions)):
            regions.append(table)
            tested.append(
                Tested(name=name, kind="regions", places=table["region"].nunique(), design=measure.modelled.fitted())
            )
        columns = design.columns.assign(site=design.sites) if fitted.sites > 1 else design.columns
        write_table(columns.reset_index(names="subject"), draft(folder / f"stats/{name}_design.tsv"))
        files.append(f"stats/{name}_design.tsv")
    tables = {
        "clusters": pd.DataFrame(clusters, columns=map_statistics.CLUSTER_COLUMNS),
        "peak_values": pd.concat(peaks) if peaks else pd.DataFrame(columns=map_statistics.PEAK_COLUMNS),
        "region_stats": pd.concat(regions) if regions else pd.DataFrame(columns=COLUMNS),
    } | tables
    for name, table in tables.items():
        write_table(_rounded(table), draft(folder / f"{name}.tsv"))
    warnings = [warning for measure in measures.tested for warning in measure.modelled.warnings]
    Statistics(
        task=measures.task,
        tested=tested,
        settings=settings_of(config, ("seed", "stats", "features.maps")),
        warnings=list(dict.fromkeys([*measures.refusals, *warnings])),
        files=[*(f"{name}.tsv" for name in tables), *files],
    ).write(folder, draft)


def _findings(tested: Tested, test: str, summary: Statistics, folder: Path) -> list[str]:
    alpha = summary.settings["stats.alpha"]
    if tested.kind == "map":
        rows = read_table(folder / "clusters.tsv").query("map == @tested.name and test == @test")
        kind = "t" if len(tested.design.terms[test]) == 1 else "F"
        return [f"{len(rows) or 'no'} cluster{'s' * (len(rows) > 1)}"] + [
            f"  {row['volume_ml']:.2f} ml, p = {row['p_fwe']:.3g}, peak {kind} = {row[f'peak_{kind.lower()}']:.1f} "
            f"at {row['x_mm']:g}, {row['y_mm']:g}, {row['z_mm']:g} ({row['peak_region']})"
            for _, row in rows[:_CLUSTERS_SHOWN].iterrows()
        ]
    first = tested.design.terms[test][0]
    if tested.kind == "regions":
        rows = read_table(folder / "region_stats.tsv", text=["term"])
        rows = rows[(rows["table"] == tested.name) & (rows["term"] == first) & (rows["p_fwe"] < alpha)]
        return [f"{len(rows)} of {tested.places} regions" + f": {some(rows['region'], 3)}" * bool(len(rows))]
    rows = read_table(folder / "surface_stats.tsv", text=["term"])
    p = rows.loc[rows["term"] == first, f"p_{summary.settings['stats.correction']}"]
    return [f"{(p < alpha).sum()} of {tested.places} vertices"]


def show(measures: Measures) -> list[str]:
    """Log who was left out, the warnings and the findings. Returns those whose surfaces could not be fitted."""
    summary = Statistics.read(measures.folder)
    for line in dict.fromkeys(line for each in summary.tested for line in by_reason(each.design.left_out, 20)):
        log.warning("Left out: %s", line)
    log.debug("Everyone left out: %s", {each.name: each.design.left_out for each in summary.tested})
    for warning in summary.warnings:
        log.warning("%s", warning)
    simulated = ", in a simulated cohort" if measures.inventory.study.simulated else ""
    log.info("%s%s: findings at a family-wise p < %g", measures.task.name, simulated, summary.settings["stats.alpha"])
    for tested in summary.tested:
        design = tested.design
        given = some([*design.covariates, *["site"] * (design.sites > 1)]) or "no covariate"
        for number, test in enumerate(design.terms):
            title = f"{tested.name}, interaction with {design.interaction}" if number else tested.name
            lines = _findings(tested, test, summary, measures.folder)
            log.info("  %s (%d subjects; %s): %s", title, design.subjects, given, "\n  ".join(lines))
    return [results.id for results in measures.inventory.usable.values() if results.findings(SHAPE.name).faults]
