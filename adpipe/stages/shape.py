"""`adpipe shape`: surfaces, LDDMM, embedding and validation, for each task."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from adpipe.config import Config
from adpipe.config.shape import MIN_GROUP
from adpipe.datasets.tasks import Task, resolve_tasks
from adpipe.errors import InputError
from adpipe.shape import paper, tables
from adpipe.shape.pairwise import both_ways, complete_subjects
from adpipe.shape.templates import Fit
from adpipe.shape.validation import fold_count
from adpipe.stages import shape_results as results
from adpipe.stages.scoreboard import show_scores
from adpipe.stages.shape_fits import (
    compute_shapes,
    fit_subjects,
    read_fits,
    report_failures,
    segmented_subjects,
    shape_features,
    shape_status,
)
from adpipe.stages.shape_pairs import match_pairs, one_way_lengths
from adpipe.stages.subjects import TaskSubjects, announce_subjects, choose_subjects, mixed_origins
from adpipe.study.files import read_json, read_table, write_json
from adpipe.study.freshness import Stamp, digest
from adpipe.study.layout import Study

__all__ = ["analyse_shape", "compute_pairs", "compute_shapes", "segmented_subjects", "shape_features", "shape_status"]

VALIDATION_VERSION = 1
"""Raise it whenever the same fits would give other results."""


_UNMATCHED = "pairwise matches did not converge in either direction"


@dataclass
class _Analysis:
    """One task's subjects and structures. ``unusable`` says why a subject lacks what the analysis needs."""

    study: Study
    config: Config
    table: pd.DataFrame
    task: Task
    structures: list[str]
    unusable: dict[str, str]
    warnings: list[str] = field(default_factory=list)

    def subjects(self) -> TaskSubjects:
        return choose_subjects(self.table, self.task, self.config, min_group=MIN_GROUP, missing=self.unusable)

    def fits(self) -> dict[str, dict[str, Fit]]:
        return {subject: read_fits(self.study, subject, self.structures) for subject in self.subjects().ids}


def shape_tasks(study: Study, config: Config, tasks: Sequence[str]) -> list[Task]:
    """Refuses what is bound to fail, before any fit is made or queued."""
    resolved = resolve_tasks(study.subjects(), tasks, config.cohort, min_group=MIN_GROUP)
    if not segmented_subjects(study):
        raise InputError(f"No subject in {study.root} has a segmentation. Shape needs a t1w or a labels column.")
    return resolved


def _fit_and_plan(
    study: Study, config: Config, tasks: Sequence[str], jobs: int
) -> tuple[list[_Analysis], dict[str, Any]]:
    table, resolved = study.subjects(), shape_tasks(study, config, tasks)
    records = fit_subjects(study, config, segmented_subjects(study), jobs=jobs)
    # A structure that most segmentations lack must not cost the others their subjects.
    faults = Counter(name for record in records.values() for name in record["faults"])
    wanted: list[str] = list(dict.fromkeys(config.shape.structures))
    structures = [name for name in wanted if faults[name] <= len(records) / 2] or wanted
    warnings = [
        f"{name} failed in {faults[name]} of {len(records)} subjects, so is left out. Drop it from shape.structures."
        for name in wanted
        if name not in structures
    ]
    unusable = {subject: "has no segmentation" for subject in table["subject"] if subject not in records}
    unusable |= {subject: each["reason"] for subject, each in records.items() if set(each["faults"]) & set(structures)}
    analyses = [_Analysis(study, config, table, task, structures, dict(unusable), warnings[:]) for task in resolved]
    return analyses, records


def _distances(analysis: _Analysis, jobs: int) -> dict[str, np.ndarray]:
    """Symmetric matrices. Subjects who would leave a gap in one become unusable."""
    study, matching, fits = analysis.study, analysis.config.shape.matching, analysis.fits()
    match_pairs(study, matching, analysis.structures, fits, jobs=jobs)
    one_way = np.array([one_way_lengths(study, matching, name, fits) for name in analysis.structures])
    distances = both_ways(one_way)
    keep = complete_subjects(distances)
    if unconverged := int(np.isnan(one_way).sum()):
        analysis.warnings.append(
            f"{unconverged} pairwise matches did not converge and are not used: the other direction stands alone, or "
            f"a subject is left out ({np.sum(~keep)} were). Raise shape.matching.max_iterations."
        )
    for subject in np.array(list(fits))[~keep].tolist():
        analysis.unusable[subject] = _UNMATCHED
    return {name: matrix[np.ix_(keep, keep)] for name, matrix in zip(analysis.structures, distances, strict=True)}


def _protocols(config: Config) -> list[str]:
    published = config.shape.paper_tables or config.validation.protocol == "published"
    return ["nested", "published"] if published else ["nested"]


def _tables(analysis: _Analysis, jobs: int) -> dict[str, pd.DataFrame]:
    config, task = analysis.config, analysis.task
    distances = _distances(analysis, jobs) if config.shape.method == "pairwise" else {}
    subjects, by_subject = analysis.subjects(), analysis.fits()
    fits, groups = list(by_subject.values()), np.where(subjects.truth, task.positive, task.negative).tolist()
    outcomes = results.validate(results.plan_experiments(fits, distances, config), subjects.truth, config, jobs=jobs)
    found = {
        "metrics": tables.metrics_table(outcomes, _protocols(config)),
        "curves": tables.curves_table(outcomes),
        "predictions": tables.predictions_table(outcomes, subjects.ids, task.positive, task.negative),
        "map": results.map_table(fits, subjects.truth, config),
        "structures": results.structures_table(by_subject, groups),
    }
    if config.shape.paper_tables:
        for method, rows in tables.paper_table(found["metrics"]).groupby("method"):
            found["feng_table2" if method == "pairwise" else "feng_section31"] = rows
    for name, matrix in distances.items():
        index = pd.Index(subjects.ids, name="subject")
        found[f"distances_{name}"] = pd.DataFrame(matrix, index, subjects.ids).reset_index(allow_duplicates=True)
    return found


def _summary(analysis: _Analysis, files: Sequence[str]) -> dict[str, Any]:
    subjects, config, task = analysis.subjects(), analysis.config, analysis.task
    counts = {task.positive: int(subjects.truth.sum()), task.negative: int((~subjects.truth).sum())}
    return {
        "positive": task.positive,
        "negative": task.negative,
        "counts": counts,
        "left_out": subjects.left_out,
        "structures": analysis.structures,
        "folds": fold_count(subjects.truth, config.shape.folds),
        "protocols": _protocols(config),
        "seed": config.seed,
        "settings": config.shape.model_dump(mode="json"),
        "paper_source": paper.SOURCE,
        "warnings": analysis.warnings,
        "files": files,
    }


def _analyse(analysis: _Analysis, records: Mapping[str, Any], jobs: int) -> dict[str, Any]:
    """Write one task's results unless they are up to date, and return their summary."""
    subjects, folder = analysis.subjects(), analysis.study.task_dir(analysis.task.name)
    inputs = [(subject, records[subject]["source"]) for subject in subjects.ids]
    key = digest(VALIDATION_VERSION, _summary(analysis, []), inputs, subjects.truth)
    stamp = Stamp(analysis.study.state_dir.joinpath("shape", f"{analysis.task.name}.stamp"), key)
    path = folder / results.SUMMARY
    if not (stamp.is_fresh(path) and all((folder / name).exists() for name in read_json(path)["files"])):
        found = _tables(analysis, jobs)
        with stamp.renewing():
            write_json(_summary(analysis, results.replace_results(found, folder)), path)
    return read_json(path)


def _show_headline(study: Study, task: Task) -> None:
    """All structures together, with the first classifier; shape_metrics.tsv has the rest."""
    table = read_table(study.task_dir(task.name) / "shape_metrics.tsv").query("structure == 'all'")
    rows = table[table["protocol"] == "nested"].drop_duplicates("features")
    show_scores(f"{task.name} by shape", rows, simulated=study.simulated)


def compute_pairs(
    study: Study, config: Config, *, jobs: int, shard: tuple[int, int] | None = None, tasks: Sequence[str] = ()
) -> int:
    """Match all pairs within each task, or shard I of N of them. Run `compute_shapes` to its end before any shard."""
    analyses, records = _fit_and_plan(study, config, tasks, jobs)
    # A subject in two tasks has one file a structure, which only one shard may write.
    index, count = shard or (0, 1)
    sources = set(list(records)[index::count])
    for analysis in analyses:
        match_pairs(study, config.shape.matching, analysis.structures, analysis.fits(), jobs=jobs, sources=sources)
    return sum(bool(record["faults"]) for record in records.values())


def analyse_shape(study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> int:
    """Everything that is missing or stale. Returns the number of subjects who failed."""
    analyses, records = _fit_and_plan(study, config, tasks, jobs)
    failed = report_failures(records)
    for analysis in analyses:
        subjects = analysis.subjects()  # Refuses a task that failures have left too small, before any long work.
        analysis.warnings += mixed_origins(analysis.task, subjects, "labels", study.labels_files(subjects.ids))
    for analysis in analyses:
        with threadpool_limits(1, "blas"):
            summary = _analyse(analysis, records, jobs)
        announce_subjects(analysis.task, list(summary["counts"].values()), summary["left_out"], summary["warnings"])
        _show_headline(study, analysis.task)
        failed += sum(why == _UNMATCHED for why in summary["left_out"].values())
    return failed
