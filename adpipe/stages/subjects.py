"""Who enters a task's validation, and why the others do not."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from adpipe.config import Config
from adpipe.datasets.duplicates import merge_groups
from adpipe.datasets.records import by_reason, some
from adpipe.datasets.tasks import Task, task_groups
from adpipe.errors import InputError
from adpipe.study.layout import is_supplied

log = logging.getLogger(__name__)

_UNEVEN_P = 0.05


@dataclass(frozen=True, eq=False)
class TaskSubjects:
    ids: list[str]
    """Sorted, so that the order of a manifest's rows changes no split."""
    truth: np.ndarray
    """True for the task's positive group."""
    left_out: dict[str, str]


def _repeated_scans(table: pd.DataFrame, groups: pd.Series) -> dict[str, str]:
    """Of the subjects who share a scan only the first stays, and none if their groups differ."""
    linked = merge_groups(table.get("duplicate_of", pd.Series()).dropna().items())
    reasons = {}
    for subject in groups.index.intersection(list(linked)):
        same_scan = sorted(linked[subject].intersection(groups.index))
        if groups[same_scan].nunique() > 1:
            reasons[subject] = f"one scan is in both groups, as {some(same_scan)}"
        elif subject != same_scan[0]:
            reasons[subject] = f"has the same scan as {same_scan[0]}"
    return reasons


def choose_subjects(
    table: pd.DataFrame, task: Task, config: Config, *, min_group: int, missing: Mapping[str, str]
) -> TaskSubjects:
    """``table`` is the study's subjects; ``missing`` says why a subject lacks what the analysis needs."""
    groups, left_out = task_groups(table, task, config.cohort)
    table, left_out = table.set_index("subject"), dict(left_out)
    for subject, status, reason in table.loc[groups.index, ["status", "reason"]].itertuples():
        if status != "ok":
            left_out[subject] = f"{status}: {reason}" if isinstance(reason, str) else status
        elif subject in missing:
            left_out[subject] = missing[subject]
    left_out |= _repeated_scans(table, groups.drop(list(left_out), errors="ignore"))
    groups = groups.drop(list(left_out), errors="ignore").sort_index()
    truth = (groups == task.positive).to_numpy(bool)
    if min(truth.sum(), (~truth).sum()) < min_group:
        raise InputError(
            f"{task.name} has {truth.sum()} usable {task.positive} and {(~truth).sum()} usable {task.negative} "
            f"subjects, and validation needs {min_group} of each. Add subjects, or mend those left out.",
            *(f"  {line}" for line in by_reason(left_out)),
        )
    return TaskSubjects(list(groups.index), truth, left_out)


def mixed_origins(task: Task, subjects: TaskSubjects, column: str, files: Sequence[Path]) -> list[str]:
    """A warning if only some of ``files`` are the user's own. Refuses if that goes with the group."""
    own, truth = np.array(list(map(is_supplied, files))), subjects.truth
    if own.all() or not own.any():
        return []
    counts = [[int(np.sum(group & origin)) for origin in (own, ~own)] for group in (truth, ~truth)]
    mixed = (
        f"The {column} column gives the files of {counts[0][0]} of {truth.sum()} {task.positive} and {counts[1][0]} of "
        f"{(~truth).sum()} {task.negative} subjects, and adpipe made the rest"
    )
    remedy = f"Fill in {column} for everybody or for nobody, and preprocess again."
    if len(set(own == truth)) == 1 or fisher_exact(counts).pvalue < _UNEVEN_P:
        raise InputError(f"{mixed}, so {task.name} would compare two programs rather than two groups. {remedy}")
    return [f"{mixed}. Programs differ, which blurs the result. {remedy}"]


def announce_subjects(task: Task, sizes: Sequence[int], left_out: Mapping[str, str], warnings: Sequence[str]) -> None:
    """``sizes`` are the positive group's and the negative group's."""
    log.info("%s: %s (%d) against %s (%d).", task.name, task.positive, sizes[0], task.negative, sizes[1])
    if left_out:
        log.warning("%s", "\n  ".join(["Left out:", *by_reason(left_out)]))
        log.debug("Everyone left out: %s", left_out)
    for warning in warnings:
        log.warning("%s", warning)
