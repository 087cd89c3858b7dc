"""One task's analysis as planned: who takes part, with which features, and what its results depend on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.config.analysis import CHANGE_MAPS, ConfoundsConfig, sources_of
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task, resolve_tasks
from adpipe.errors import InputError
from adpipe.features.validation import covariates_in_use
from adpipe.learning.splits import Split, repeated_splits
from adpipe.stages.measurements import map_files, shape_table
from adpipe.stages.model_settings import algorithm_versions, model_settings
from adpipe.stages.subjects import TaskSubjects, announce_subjects, choose_subjects, mixed_origins
from adpipe.study.freshness import digest
from adpipe.study.layout import Study

ALGORITHM_VERSION = 1

_NO_COVARIATES = {"subject", "diagnosis", "status", "reason", "duplicate_of", "pairing_note"}
_LACKS = {
    "gm": "has no grey-matter map",
    "dm": "has no deformation map",
    "logjacobian": "has no log-Jacobian map",
    "shape": "has no shape features",
}


@dataclass(frozen=True, eq=False)
class Analysis:
    study: Study
    task: Task
    config: Config
    """With the feature sets that these subjects allow."""
    subjects: TaskSubjects
    table: pd.DataFrame
    """Their rows of subjects.tsv, indexed by subject."""
    files: dict[str, list[Path]]
    """Their maps."""
    shape: np.ndarray | None
    warnings: list[str]

    @property
    def folder(self) -> Path:
        return self.study.task_dir(self.task.name)

    @property
    def truth(self) -> np.ndarray:
        return self.subjects.truth

    @property
    def covariates(self) -> pd.DataFrame:
        return self.table.filter(covariates_in_use(self.config))

    @cached_property
    def splits(self) -> list[Split]:
        validation = self.config.validation
        return repeated_splits(self.truth, folds=validation.folds, repeats=validation.repeats, seed=self.config.seed)

    @cached_property
    def pools_key(self) -> str:
        features, validation, ids = self.config.features, self.config.validation, self.subjects.ids
        maps = {source: list(map(self.study.stamp, ids, files)) for source, files in self.files.items()}
        settings = features.maps, features.patches, features.confounds, validation.folds, validation.repeats
        return digest(ALGORITHM_VERSION, self.truth, maps, self.covariates.to_csv(), settings, self.config.seed)

    @property
    def results_key(self) -> str:
        settings = self.config.features, self.config.classify, self.config.validation
        shape = None if self.shape is None else hashlib.sha256(self.shape.tobytes()).hexdigest()
        carried = model_settings(self.config), algorithm_versions(self.config.features.sets)
        said = self.task.positive, self.task.negative, self.subjects.left_out, self.warnings
        return digest(self.pools_key, settings, carried, shape, said)

    def groups(self, truth: np.ndarray) -> np.ndarray:
        """The group's name for each boolean."""
        return np.array([self.task.negative, self.task.positive], object)[truth.astype(int)]


def _with_sets(config: Config, sets: Sequence[str]) -> Config:
    """The saved model needs ML-TPS, and a GM model for people with one scan."""
    if "gm" not in sets and any("gm" in sources_of(name) for name in sets):
        sets = ["gm", *sets]
    classifiers = dict.fromkeys([*config.classify.classifiers, "ml-tps"])
    features = config.features.model_copy(update={"sets": tuple(dict.fromkeys(sets))})
    classify = config.classify.model_copy(update={"classifiers": tuple(classifiers)})
    return config.model_copy(update={"features": features, "classify": classify})


def _why_lacking(source: str, row: pd.Series) -> str:
    notes = [row.get("pairing_note"), row.get("reason")] if source in CHANGE_MAPS else []
    return ": ".join([_LACKS[source], *(note for note in notes if isinstance(note, str) and note)][:2])


def _common_subjects(
    table: pd.DataFrame, task: Task, config: Config, having: dict[str, set[str]]
) -> tuple[TaskSubjects, list[str]]:
    """Those who have every source, and the sources: one that would leave too few subjects is given up."""
    subjects, kept, missing, errors = None, list[str](), dict[str, str](), []
    for source, present in having.items():
        lacking = {
            row["subject"]: _why_lacking(source, row) for _, row in table[~table["subject"].isin(present)].iterrows()
        }
        try:
            subjects = choose_subjects(
                table, task, config, min_group=config.validation.min_group, missing=lacking | missing
            )
        except InputError as error:
            errors.append(error)
        else:
            kept, missing = [*kept, source], lacking | missing
    if subjects is None:
        raise errors[0]
    return subjects, kept


def _covariate_warnings(table: pd.DataFrame, config: Config) -> list[str]:
    warnings, asked = [], set(config.features.confounds.covariates) - set(ConfoundsConfig().covariates)
    for name in covariates_in_use(config):
        unknown = table.index[table[name].isna()] if name in table else table.index
        if 0 < len(unknown) < len(table):
            warnings.append(f"{name} is missing for {some(unknown)}. The average stands in for it.")
        elif len(unknown) and name in asked:
            warnings.append(f"No subject has a value of {name}, so it is not removed.")
    return warnings


def _plan(
    study: Study,
    table: pd.DataFrame,
    task: Task,
    config: Config,
    files: dict[str, dict[str, Path]],
    shape: pd.DataFrame,
) -> Analysis:
    wanted = dict.fromkeys(source for name in config.features.sets for source in sources_of(name))
    having = {source: set(files.get(source, shape.index)) for source in _LACKS if source in wanted}
    subjects, kept = _common_subjects(table, task, config, having)
    sets = [name for name in config.features.sets if set(sources_of(name)) <= set(kept)] or kept
    config, rows = _with_sets(config, sets), table.set_index("subject").loc[subjects.ids]
    warnings = [
        f"{'Too few subjects in a group have' if having[source] else 'No subject has'} {source} features, so only "
        f"{', '.join(config.features.sets)} can be classified."
        for source in having
        if source not in kept
    ]
    incomplete = having[kept[0]] - set.intersection(*(having[source] for source in kept))
    if partial := sorted(incomplete.intersection(subjects.left_out)):
        warnings.append(
            f"Every feature set uses the same subjects, which leaves out {some(partial)}. "
            f"To include them, classify with --set features.sets={kept[0]}."
        )
    maps = {source: [files[source][subject] for subject in subjects.ids] for source in kept if source != "shape"}
    origins = maps | ({"labels": study.labels_files(subjects.ids)} if "shape" in kept else {})
    warnings += [line for column, paths in origins.items() for line in mixed_origins(task, subjects, column, paths)]
    momenta = shape.loc[subjects.ids].to_numpy(float) if "shape" in kept else None
    return Analysis(study, task, config, subjects, rows, maps, momenta, warnings + _covariate_warnings(rows, config))


def _require_covariates(table: pd.DataFrame, config: ConfoundsConfig) -> None:
    defaults = ConfoundsConfig()
    known = {*table.columns, *defaults.covariates, *defaults.change_covariates} - _NO_COVARIATES
    if unknown := [name for name in config.covariates + config.change_covariates if name not in known]:
        raise InputError(
            f"features.confounds names {some(unknown)}, which is no covariate in subjects.tsv. "
            f"Add the column to the manifest and preprocess again, or choose from {some(sorted(known), 40)}."
        )


def plan_analyses(study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> list[Analysis]:
    """Raises the problems of all the tasks at once, before any map is read."""
    table = study.subjects()
    resolved = resolve_tasks(table, tasks, config.cohort, min_group=config.validation.min_group)
    _require_covariates(table, config.features.confounds)
    sources = {source for name in config.features.sets for source in sources_of(name)}
    done = list(table["subject"][table["status"] == "ok"])
    files = {source: map_files(study, done, source, config.features.maps) for source in sources - {"shape"}}
    shape = shape_table(study, config, jobs=jobs) if "shape" in sources else pd.DataFrame()
    analyses, problems = [], list[str]()
    for task in resolved:
        try:
            analyses.append(_plan(study, table, task, config, files, shape))
        except InputError as error:
            problems += error.args
    if problems:
        raise InputError(*problems)
    return analyses


def announce(analysis: Analysis) -> None:
    sizes = analysis.truth.sum(), (~analysis.truth).sum()
    announce_subjects(analysis.task, sizes, analysis.subjects.left_out, analysis.warnings)
