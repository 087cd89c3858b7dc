"""Which two groups are compared, and who is in them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.labels import CONTROL, MCI_KINDS, diagnosis_key
from adpipe.datasets.records import some
from adpipe.errors import InputError

_OUTCOMES = ("pMCI", "sMCI")


@dataclass(frozen=True)
class Task:
    name: str
    """Safe as a folder name."""
    positive: str
    negative: str


def _task(positive: str, negative: str, spelt: Sequence[str]) -> Task:
    sides = (re.sub(r"(?:[^\w+.-]|^\.+)+|^-|^sub-", "_", side).encode()[:100].decode(errors="ignore") for side in spelt)
    return Task("-vs-".join(sides), positive, negative)


def _counts(table: pd.DataFrame) -> dict[str, int]:
    return dict(sorted(table["diagnosis"].dropna().astype(str).value_counts().items()))


def _found(table: pd.DataFrame) -> str:
    groups = some((f"{label} ({count})" for label, count in _counts(table).items()), 20)
    if groups:
        return f"Groups found: {groups}."
    if table.empty:
        return "No subject is ready to analyse."
    return "No subject has a diagnosis: add a diagnosis column to the input, and give it to `run` or `preprocess`."


def _parse(text: str, table: pd.DataFrame) -> Task:
    labels = list(_counts(table))
    if set(labels) & set(MCI_KINDS):
        labels = ["MCI", *_OUTCOMES, *labels]
    known = {diagnosis_key(label): label for label in reversed(labels)}
    sides = [side.strip() for side in re.split("-vs-", text, flags=re.IGNORECASE)]
    if len(sides) != 2 or not all(sides):
        raise InputError(f"The task {text!r} is not two groups joined by -vs-, such as AD-vs-CN. {_found(table)}")
    # A task may also be asked for by its folder's name, in which spaces are underscores.
    known = {diagnosis_key(_task("", "", [label]).name): label for label in labels} | known
    if unknown := [side for side in sides if diagnosis_key(side) not in known]:
        raise InputError(f"The task {text} names {' and '.join(unknown)}, which no subject has. {_found(table)}")
    positive, negative = (side if side in labels else known[diagnosis_key(side)] for side in sides)
    if positive == negative:
        raise InputError(f"The task {text} compares {positive} with itself. {_found(table)}")
    return _task(positive, negative, sides)


def default_tasks(table: pd.DataFrame) -> list[Task]:
    """Each other diagnosis against the controls."""
    labels = list(_counts(table))
    if CONTROL not in labels or len(labels) < 2:
        task = shlex.quote("-vs-".join(labels[:2]))
        example = f" Choose two with --task, such as --task {task}." if len(labels) > 1 else ""
        raise InputError(f"There is no default task, which needs {CONTROL} and another group. {_found(table)}{example}")
    return [_task(label, CONTROL, [label, CONTROL]) for label in labels if label != CONTROL]


def resolve_tasks(table: pd.DataFrame, requested: Sequence[str], config: CohortConfig, *, min_group: int) -> list[Task]:
    """The tasks asked for, or the default ones. Raises InputError for an unknown group, or one below ``min_group``."""
    tasks = [] if requested else default_tasks(table)
    problems: list[str] = []
    for text in requested:
        try:
            tasks.append(_parse(text, table))
        except InputError as error:
            problems += error.args
    by_folder: dict[str, Task] = {}
    for task in tasks:
        other = by_folder.setdefault(task.name.casefold(), task)
        if (other.positive, other.negative) != (task.positive, task.negative):
            problems.append(f"Two tasks would share the folder {task.name}. Rename a diagnosis. {_found(table)}")
        problems += _too_small(table, task, config, min_group)
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return list(by_folder.values())


def _too_small(table: pd.DataFrame, task: Task, config: CohortConfig, min_group: int) -> list[str]:
    groups, left_out = task_groups(table, task, config)
    reasons = "".join(f" Left out: {n} ({why})." for why, n in pd.Series(left_out, dtype=object).value_counts().items())
    counts = {label: int((groups == label).sum()) for label in (task.positive, task.negative)}
    if not (small := " and ".join(f"{count} in {label}" for label, count in counts.items() if count < min_group)):
        return []
    return [
        f"The task {task.name} has {small}, too few to split: each group needs at least {min_group}. "
        f"{_found(table)}{reasons} Add subjects, or choose other groups with --task."
    ]


def _outcome(conversion: float, followed: float, interval_years: float, config: CohortConfig) -> str:
    """pMCI, sMCI, or why neither. What is unknown is NaN, and fails every comparison."""
    tolerance, horizon = config.visit_tolerance_months, config.conversion_months
    if conversion <= 12 * interval_years + tolerance:
        return "had converted by the follow-up scan"
    if conversion <= horizon + tolerance:
        return "pMCI"
    return "sMCI" if followed >= horizon - tolerance else f"not followed for {horizon:g} months without dementia"


def task_groups(table: pd.DataFrame, task: Task, config: CohortConfig) -> tuple[pd.Series, dict[str, str]]:
    """Each member's group by subject, and why others who might have belonged were left out."""
    table = table.set_index("subject") if "subject" in table else table
    sides, given = {task.positive, task.negative}, set(_counts(table))
    derived = sides & set(_OUTCOMES) if not given & set(_OUTCOMES) else set()
    times = table.reindex(columns=["conversion_months", "followed_months", "interval_years"]).to_numpy(float)
    groups, left_out = {}, {}
    for (subject, diagnosis), (conversion, followed, interval) in zip(table["diagnosis"].items(), times, strict=True):
        if pd.isna(diagnosis):
            left_out[subject] = "no diagnosis"
        elif derived and diagnosis in MCI_KINDS:
            outcome = _outcome(conversion, followed, interval, config)
            if outcome in sides:
                groups[subject] = outcome
            elif outcome not in _OUTCOMES:
                left_out[subject] = outcome
        elif str(diagnosis) in sides:
            groups[subject] = str(diagnosis)
        elif diagnosis in MCI_KINDS and "MCI" in sides - given:  # MCI stands for its kinds, where only they are given.
            groups[subject] = "MCI"
    return pd.Series(groups, dtype=object, name="diagnosis").rename_axis("subject"), left_out
