"""What an analysis declares, and how any analysis is brought up to date.

Nothing here imports an analysis's own module, so `status` and the report can ask what is current at little cost.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from shlex import join

from pandas.util import hash_pandas_object
from threadpoolctl import threadpool_limits

from adpipe.analyses.regions import HIPPOCAMPAL_SIZE, regional_rows
from adpipe.config import Config
from adpipe.config.loading import IMAGING_SECTIONS, differences, settings_of
from adpipe.config.shape import MIN_GROUP
from adpipe.config.stats import REGIONS
from adpipe.datasets.tasks import Task, family_column, resolve_tasks, task_groups
from adpipe.errors import InputError
from adpipe.study.dataset import ignore_in_bids
from adpipe.study.digests import digest
from adpipe.study.store import Draft, Freshness, Result
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.local import run_on_demand
from adpipe.workflows.step import Step
from adpipe.workflows.steps import FEATURES, SERIES, features_of, providers

log = logging.getLogger(__name__)

MODEL_SETTINGS = (*IMAGING_SECTIONS, "features.maps", "shape.matching", "shape.structures")
"""What a model carries, so that new people are measured as its training subjects were."""


class TaskResult(Result):
    """The record of one analysis of one task."""

    task: Task


def confounds_of(feature: str, config: Config) -> tuple[str, ...]:
    """Name the covariates that are removed from a feature."""
    confounds = config.features.confounds
    change = confounds.change_covariates if FEATURES[feature].is_change else ()
    return confounds.acquisition + confounds.covariates + change


def covariates_in_use(features: Sequence[str], config: Config) -> list[str]:
    """Name all that is removed from any of some features, and the site."""
    return list(dict.fromkeys([*(name for feature in features for name in confounds_of(feature, config)), "site"]))


def on_demand_steps(features: Sequence[str]) -> list[Step]:
    """List the steps that preprocessing leaves to whichever analysis uses these features."""
    return [step for feature in features for step, _ in providers(feature) if step.role == "on demand"]


@dataclass(frozen=True)
class Analysis:
    """Turns feature sets and a target into files in a task's folder.

    Its ``module`` has ``plan(inventory, task, config)``, which returns a `Sample` or refuses; ``compute(sample, draft,
    jobs)``, which writes the files; and ``show(sample)``, which prints the result and returns the subjects who failed.
    """

    name: str
    """That of its record and its column in `status`, and usually of its command."""
    module: str
    version: int
    """Raise it whenever the same inputs would give other results."""
    settings: tuple[str, ...]
    """The keys or sections of the settings that it reads, beyond those that choose the groups."""
    features: Callable[[Config], list[str]]
    min_group: Callable[[Config], int]
    extendable: tuple[str, ...] = ()
    """Its files to which a later analysis adds."""
    builds_on: tuple["Analysis", ...] = ()
    """Those that it brings up to date on the way."""
    command_name: str = ""
    """The command that runs it, where several analyses share one."""
    other_inputs: Callable[[Inventory, Config], object] | None = None
    """Whatever else it reads of the study, as values that `digest` takes."""
    step: Step | None = None
    """The step whose findings it analyses, if they are no feature."""
    reads_measures: bool = False
    """Whether it also reads every step's tables of regions, and the size of the hippocampi."""

    @property
    def verb(self) -> str:
        """The name of the command that runs it."""
        return self.command_name or self.name

    def record_name(self, task: str) -> str:
        return f"tasks/{task}/{self.name}"

    def key(self, inventory: Inventory, task: Task, config: Config) -> str:
        """Digest all that a result depends on: settings, groups, covariates, and the key of each subject's features."""
        groups, left_out = task_groups(inventory.table, task, config.cohort)
        features, table = self.features(config), inventory.table.set_index("subject")
        columns = ["status", "reason", "pairing_note", family_column(table), *covariates_in_use(features, config)]
        inputs, steps = [], on_demand_steps(features)
        for results in filter(None, map(inventory.usable.get, groups.index)):
            for step in steps:
                results.demand(step, config)
            inputs += [found and results.keys[found[0].name] for found in map(results.provider, features)]
            inputs += [results.keys[row.step] for row in regional_rows(results).values()] if self.reads_measures else []
        columns += [name for name in table if self.reads_measures and HIPPOCAMPAL_SIZE.fullmatch(name)]
        rows = table.loc[groups.index].reindex(columns=columns).assign(group=groups).to_csv()
        cohort = task.groups, task.column, rows, left_out, inventory.duplicates, inventory.study.simulated
        others = [self.other_inputs(inventory, config)] if self.other_inputs else []
        return digest(self.version, settings_of(config, self.settings), cohort, inputs, *others)

    def confirm(self, inventory: Inventory, task: Task, config: Config) -> bool:
        """Say whether a task's result is what ``config`` would give. If so, this now counts as its command."""
        result = inventory.store.read(self.record_name(task.name), TaskResult)
        if (
            not result
            or inventory.store.freshness(result, (now := self.new_record(inventory, task, config)).key) != "done"
        ):
            return False
        inventory.store.record(self.record_name(task.name), result.model_copy(update={"overrides": now.overrides}))
        return True

    def stored(self, inventory: Inventory, task: str) -> tuple[TaskResult | None, Freshness]:
        """Read a task's record, and say whether repeating the command that made it would change anything."""
        result = inventory.store.read(self.record_name(task), TaskResult)
        key = self.key(inventory, result.task, inventory.config(*result.overrides)) if result else ""
        return result, inventory.store.freshness(result, key)

    def new_record(self, inventory: Inventory, task: Task, config: Config) -> TaskResult:
        overrides = differences(config, inventory.config(), (*self.settings, "cohort", "task"))
        return TaskResult(key=self.key(inventory, task, config), overrides=overrides, task=task)

    def replacing(self, inventory: Inventory, task: Task, config: Config) -> AbstractContextManager[Draft]:
        """Replace a task's result whole; see `Store.replacing`."""
        extendable = tuple(inventory.study.task_dir(task.name) / name for name in self.extendable)
        record = self.new_record(inventory, task, config)
        ignore_in_bids(inventory.study, task.name)
        return inventory.store.replacing(self.record_name(task.name), record, extendable=extendable)

    def command(self, result: TaskResult, study: Path = Path()) -> str:
        """Write the command that repeats a result with the settings that it had."""
        settings = (word for override in result.overrides for word in ("--set", override))
        return join(["adpipe", self.verb, str(study), f"--task={result.task.name}", *settings])

    def rerun(self, inventory: Inventory, result: TaskResult, study: Path = Path()) -> str:
        """Write its `command`, with the settings of every analysis that it runs, so that none falls to the defaults."""
        names = (each.record_name(result.task.name) for each in ANALYSES.values() if each.verb == self.verb)
        records = filter(None, (inventory.store.read(name, TaskResult) for name in names))
        overrides = dict.fromkeys(override for record in records for override in record.overrides)
        return self.command(result.model_copy(update={"overrides": tuple(overrides)}), study)

    def applies_to(self, inventory: Inventory, config: Config) -> bool:
        """Say whether any subject has, or will have, something for it to analyse."""
        features = self.features(config)
        steps = on_demand_steps(features)
        return any(
            any(results.demand(step, config) for step in steps)
            or any(map(results.provider, features))
            or (self.step is not None and self.step.name in results.requests)
            for results in inventory.subjects.values()
        )

    def run(self, inventory: Inventory, config: Config, *, tasks: Sequence[str], jobs: int) -> list[str]:
        """Compute what is missing or stale, after refusing any task that cannot be done. Returns failed subjects."""
        resolved = resolve_tasks(inventory.table, tasks, config, min_group=self.min_group(config))
        for step in on_demand_steps(self.features(config)):
            run_on_demand(step, inventory, config, jobs=jobs)
        module, samples, problems, failed = import_module(self.module), [], list[str](), []
        for task in resolved:
            try:
                samples.append(module.plan(inventory, task, config))
            except InputError as error:
                problems += error.args
        if problems:
            raise InputError(*dict.fromkeys(problems))
        for sample in samples:
            sample.announce()
            if self.confirm(inventory, sample.task, config):
                for earlier in self.builds_on:
                    earlier.confirm(inventory, sample.task, config)
                log.info("The results are up to date.")
            else:
                # With one thread, BLAS gives the same digits on any machine.
                with threadpool_limits(1, "blas"), self.replacing(inventory, sample.task, config) as draft:
                    module.compute(sample, draft, jobs)
            failed += module.show(sample)
        return failed


def _classified(config: Config) -> list[str]:
    return features_of(config.features.sets)


_POOL_SETTINGS = ("features.sets", "features.maps", "features.patches", "features.confounds")
PATCHES = Analysis(
    "extract-patches",
    "adpipe.analyses.patches",
    version=4,
    settings=("seed", *_POOL_SETTINGS, "validation.folds", "validation.repeats", "shape.matching", "shape.structures"),
    features=_classified,
    min_group=lambda config: config.validation.min_group,
    extendable=("patches.tsv",),
)
CLASSIFY = Analysis(
    "classify",
    "adpipe.analyses.classify",
    version=4,
    settings=("seed", "features", "classify", "validation", *MODEL_SETTINGS),
    features=_classified,
    builds_on=(PATCHES,),
    reads_measures=True,
    min_group=lambda config: config.validation.min_group,
)
COMPARE_SHAPES = Analysis(
    "shape",
    "adpipe.analyses.shape",
    version=3,
    settings=("seed", "shape", "features.confounds", "validation.protocol"),
    features=lambda config: ["shape"],
    min_group=lambda config: MIN_GROUP,
)


def _tables_tested(inventory: Inventory, config: Config) -> object:
    """Give the regional tables and the covariates that no feature brings into the key."""
    confounds = config.features.confounds
    columns = inventory.table.filter(
        ["subject", *confounds.covariates, *confounds.acquisition, config.stats.interaction]
    )
    tables = inventory.regional_tables() if config.stats.asks_for(REGIONS) else {}
    return [(name, list(each), hash_pandas_object(each).to_numpy()) for name, each in [("", columns), *tables.items()]]


STATISTICS = Analysis(
    "stats",
    "adpipe.analyses.statistics",
    version=3,
    settings=("seed", "stats", "features.maps", "features.confounds", "shape.matching", "shape.structures"),
    features=lambda config: [feature for feature in FEATURES if config.stats.asks_for(feature)],
    min_group=lambda config: 2,  # The fewest with a spread. The design says whether they suffice.
    other_inputs=_tables_tested,
)


def _series_measured(inventory: Inventory, config: Config) -> object:
    """Give the key of each usable subject's series, and the covariates."""
    keys = [(subject, results.keys.get(SERIES.name)) for subject, results in inventory.usable.items()]
    return keys, inventory.table.filter(["subject", *config.features.confounds.covariates]).to_csv()


TRAJECTORIES = Analysis(
    "trajectories",
    "adpipe.analyses.trajectories",
    version=2,
    settings=("trial", "features.confounds"),
    features=lambda config: [],
    min_group=lambda config: 3,  # With two people, a group's spread of rates has one degree of freedom.
    command_name="stats",
    other_inputs=_series_measured,
    step=SERIES,
)
STATS_ANALYSES = (STATISTICS, TRAJECTORIES)
"""What `adpipe stats` runs, in order. The first always runs, and each other where it applies."""
ANALYSES = {analysis.name: analysis for analysis in (PATCHES, CLASSIFY, COMPARE_SHAPES, *STATS_ANALYSES)}


def stored_tasks(inventory: Inventory) -> Iterator[str]:
    """Yield the name of each task that has been analysed, unless the user has deleted its folder."""
    return (name for name in inventory.store.children("tasks") if inventory.study.task_dir(name).is_dir())
