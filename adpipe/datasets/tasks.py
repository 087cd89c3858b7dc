"""What an analysis asks about: which groups are compared, or which number is predicted, and for whom."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.config.cohort import CohortConfig
from adpipe.datasets.covariates import commonest_spellings, site_key, standard_sex
from adpipe.datasets.labels import CONTROL, MCI_KINDS, diagnosis_key
from adpipe.datasets.missing import coded_cells
from adpipe.datasets.records import some
from adpipe.datasets.values import name_key, parse_number
from adpipe.errors import InputError

DIAGNOSIS = "diagnosis"
_OUTCOMES = ("pMCI", "sMCI")
_STUDY_NAMES = re.compile(r"report|logs|sourcedata|.*\.(tsv|json|yaml|html)", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    """Two or more groups of a column or, without groups, the column's number."""

    name: str
    """Safe as a folder name."""
    positive: str = ""
    """The first group."""
    negative: str = ""
    """The last group."""
    between: tuple[str, ...] = ()
    """Any groups between those two."""
    column: str = DIAGNOSIS
    merged: tuple[tuple[str, ...], ...] = ()
    """The labels in each group that has several. Such a group is named by joining them with +."""

    @property
    def groups(self) -> tuple[str, ...]:
        """Empty for a number."""
        return (self.positive, *self.between, self.negative) if self.positive else ()

    @property
    def group_of(self) -> dict[str, str]:
        """The group of each label that takes part."""
        members = {"+".join(labels): labels for labels in self.merged}
        return {label: group for group in self.groups for label in members.get(group, (group,))}

    @property
    def overrides(self) -> list[str]:
        """The settings without which its name would mean another task."""
        return [f"task.column={self.column}"] if self.groups and self.column != DIAGNOSIS else []


def _folder_name(text: str) -> str:
    return re.sub(r"(?:[^\w+.-]|^\.+)+|^-|^sub-", "_", text).encode()[:100].decode(errors="ignore")


def _labels(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as text, with one spelling for each group. A whole number has no decimals."""
    values = table[column].dropna() if column in table else pd.Series(dtype=object)
    texts = values.map(lambda value: f"{value:.15g}" if isinstance(value, float) else str(value)).astype(object)
    if column != DIAGNOSIS:  # The readers have settled the spelling of diagnoses.
        texts = texts.map(commonest_spellings(texts, diagnosis_key))
    return texts.reindex(table.index)


def _counts(table: pd.DataFrame, column: str) -> dict[str, int]:
    return dict(sorted(_labels(table, column).value_counts().items()))


def _found(table: pd.DataFrame, column: str) -> str:
    groups = some((f"{label} ({count})" for label, count in _counts(table, column).items()), 20)
    if groups:
        return f"Groups found{'' if column == DIAGNOSIS else f' in {column}'}: {groups}."
    if table.empty:
        return "No subject is ready to analyse."
    return f"No subject has a {column}: add a {column} column to the input, and give it to `run` or `preprocess`."


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """Find a column under any letter case or punctuation."""
    return name if name in table else next((each for each in table if name_key(each) == name_key(name) != ""), None)


def family_column(table: pd.DataFrame) -> str:
    """Name the column that says who is related, whether or not the table has it."""
    return find_column(table, "family") or find_column(table, "family_id") or "family"


def relatives(table: pd.DataFrame) -> list[list[str]]:
    """List the members of each family of two or more, in a table that is indexed by subject."""
    families = table.get(family_column(table), pd.Series()).dropna().astype(str).map(site_key)
    return [list(members.index) for _, members in families.groupby(families) if len(members) > 1]


def _known_labels(table: pd.DataFrame, column: str) -> dict[str, str]:
    """Each label by every way of asking for it. In a folder's name, spaces are underscores."""
    labels = list(_counts(table, column))
    if column == DIAGNOSIS and set(labels) & set(MCI_KINDS):
        labels = ["MCI", *_OUTCOMES, *labels]
    known = {diagnosis_key(_folder_name(label)): label for label in labels}
    known |= {diagnosis_key(label): label for label in reversed(labels)}
    if column == "sex":
        known |= {word: sex for word in ("female", "male") if (sex := standard_sex(word)) in labels and sex}
    return known | {label: label for label in labels}


def _members(side: str, known: Mapping[str, str]) -> tuple[str, ...]:
    """The labels that one side of a task names, or none. A label may itself hold a plus, as A+ does."""
    if label := known.get(side.strip()) or known.get(diagnosis_key(side.strip(" _") or "+")):
        return (label,)
    for plus in re.finditer(r"\+", side):
        first = known.get(diagnosis_key(side[: plus.start()].strip(" _") or "+"))
        if first and (rest := _members(side[plus.end() :], known)):
            return (first, *rest)
    return ()


def _groups_task(text: str, sides: Sequence[str], table: pd.DataFrame, column: str) -> Task:
    known = _known_labels(table, column)
    members = [(known[key],) if (key := diagnosis_key(side)) in known else _members(side, known) for side in sides]
    members = [(side,) if side in known.values() else found for side, found in zip(sides, members, strict=True)]
    if unknown := [side for side, found in zip(sides, members, strict=True) if not found]:
        others = (name for name in table if all(_members(side, _known_labels(table, name)) for side in sides))
        hint = next((f" For those of {name}, add --set {shlex.quote(f'task.column={name}')}." for name in others), "")
        raise InputError(
            f"The task {text} names {' and '.join(unknown)}, which no subject has. {_found(table, column)}{hint}"
        )
    labels = [label for found in members for label in found]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"The task {text} compares {twice[0]} with itself. {_found(table, column)}")
    first, *between, last = map("+".join, members)
    merged = tuple(found for found in members if len(found) > 1)
    return Task("-vs-".join(map(_folder_name, sides)), first, last, tuple(between), column, merged)


def _numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as numbers, with NaN for what is missing or is text."""
    if column not in table or pd.api.types.is_numeric_dtype(table[column]):
        return table.reindex(columns=[column])[column].astype(float)
    numbers = {}
    for text in table[column].dropna().unique():
        with suppress(ValueError):
            numbers[text] = parse_number(str(text), -1e15, 1e15)
    return table[column].map(numbers).astype(float)


def _number_task(text: str, table: pd.DataFrame) -> Task:
    def is_numeric(name: str) -> bool:
        return name != "subject" and _numbers(table, name).count() > table[name].count() / 2

    column = find_column(table, text)
    if not column or not is_numeric(column):
        numeric = [name for name in table if is_numeric(name)]
        raise InputError(
            f"The task {text!r} is neither groups joined by -vs-, such as AD-vs-CN, nor a column of numbers. "
            f"{_found(table, DIAGNOSIS)} Columns of numbers: {some(numeric, 20) or 'none'}."
        )
    name = _folder_name(text.strip())
    return Task(f"_{name}" if _STUDY_NAMES.fullmatch(name) else name, column=column)


def _parse(text: str, table: pd.DataFrame, column: str) -> Task:
    sides = [side.strip() for side in re.split("-vs-", text, flags=re.IGNORECASE)]
    return _groups_task(text, sides, table, column) if len(sides) > 1 and all(sides) else _number_task(text, table)


def default_tasks(table: pd.DataFrame, column: str = DIAGNOSIS) -> list[Task]:
    """Each other group against the controls."""
    labels = list(_counts(table, column))
    if CONTROL not in labels or len(labels) < 2:
        task = shlex.quote("-vs-".join(labels[:2]))
        example = f" Choose two with --task, such as --task {task}." if len(labels) > 1 else ""
        raise InputError(
            f"There is no default task, which needs {CONTROL} and another group. {_found(table, column)}{example}"
        )
    others = (label for label in labels if label != CONTROL)
    return [Task(f"{_folder_name(label)}-vs-{CONTROL}", label, CONTROL, column=column) for label in others]


def resolve_tasks(table: pd.DataFrame, requested: Sequence[str], config: Config, *, min_group: int) -> list[Task]:
    """The tasks asked for, or the default ones. Raises InputError for an unknown group, or one below ``min_group``."""
    if not (column := find_column(table, config.task.column)):
        raise InputError(f"task.column is {config.task.column!r}, which is none of the columns: {some(table, 40)}.")
    tasks = [] if requested else default_tasks(table, column)
    problems: list[str] = []
    for text in requested:
        try:
            tasks.append(_parse(text, table, column))
        except InputError as error:
            problems += error.args
    by_folder: dict[str, Task] = {}
    for task in tasks:
        other = by_folder.setdefault(task.name.casefold(), task)
        if (other.groups, other.column) != (task.groups, task.column):
            problems.append(f"Two tasks would share the folder {task.name}. Rename a group. {_found(table, column)}")
        problems += _too_small(table, task, config.cohort, min_group)
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return list(by_folder.values())


def shortage(task: Task, outcomes: pd.Series, min_group: int) -> str:
    """Say what too few subjects have, such as "2 in AD", or nothing. A number needs two groups' worth."""
    if task.groups:
        counts = {label: int((outcomes == label).sum()) for label in task.groups}
        return " and ".join(f"{count} in {label}" for label, count in counts.items() if count < min_group)
    if len(outcomes) < 2 * min_group:
        return f"{len(outcomes)} with a value"
    unusual = len(outcomes) - max(outcomes.value_counts(), default=0)
    return f"{unusual} whose {task.column} differs from the commonest" if unusual < min_group else ""


def _too_small(table: pd.DataFrame, task: Task, config: CohortConfig, min_group: int) -> list[str]:
    groups, left_out = task_groups(table, task, config)
    if not (small := shortage(task, groups, min_group)):
        return []
    reasons = "".join(f" Left out: {n} ({why})." for why, n in pd.Series(left_out, dtype=object).value_counts().items())
    if not task.groups:
        return [f"The task {task.name} has {small}, too few.{reasons} Add subjects, or choose another task."]
    return [
        f"The task {task.name} has {small}, too few: each group needs at least {min_group}. "
        f"{_found(table, task.column)}{reasons} Add subjects, or choose other groups with --task."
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
    """Each member's group, or number, by subject; and why others who might have belonged were left out."""
    table = table.set_index("subject") if "subject" in table else table
    column = find_column(table, task.column) or task.column
    labels = _labels(table, column)
    left_out = dict.fromkeys(labels.index[labels.isna()], f"no {task.column}")
    if not task.groups:
        numbers = _numbers(table, column).replace([np.inf, -np.inf], np.nan)
        texts = labels[numbers.isna()].dropna()
        left_out |= {subject: f"{task.column} is {text!r}, which is no number" for subject, text in texts.items()}
        coded = coded_cells(numbers)
        return numbers.drop(list(coded)).dropna().rename_axis("subject"), left_out | coded
    group_of, given, groups = task.group_of, set(labels.dropna()), {}
    spelt = {diagnosis_key(label): group for label, group in group_of.items()} if column != DIAGNOSIS else {}
    derived = group_of.keys() & set(_OUTCOMES) if not given & set(_OUTCOMES) else set()
    times = table.reindex(columns=["conversion_months", "followed_months", "interval_years"]).to_numpy(float)
    for (subject, label), (conversion, followed, interval) in zip(labels.items(), times, strict=True):
        if subject in left_out:
            continue
        if derived and label in MCI_KINDS:
            outcome = _outcome(conversion, followed, interval, config)
            if outcome in group_of:
                groups[subject] = group_of[outcome]
            elif outcome not in _OUTCOMES:
                left_out[subject] = outcome
        elif group := group_of.get(label) or spelt.get(diagnosis_key(label)):
            groups[subject] = group
        elif label in MCI_KINDS and "MCI" in group_of.keys() - given:  # MCI stands for its kinds, where only they are.
            groups[subject] = group_of["MCI"]
    return pd.Series(groups, dtype=object, name=task.column).rename_axis("subject"), left_out


def members_of(table: pd.DataFrame, group: str, config: Config) -> list[str]:
    """List the subjects in one group of ``task.column``, or in several joined by +. Raises InputError for none."""
    column = find_column(table, config.task.column) or config.task.column
    if not (labels := _members(group, _known_labels(table, column))):
        raise InputError(f"No subject is in {group}. {_found(table, column)} Name the controls with --controls.")
    return list(
        task_groups(table, Task(group, "+".join(labels), column=column, merged=(labels,)), config.cohort)[0].index
    )
