"""External validation: a model's predictions against the true outcomes of people who did not train it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from adpipe.analyses.results import AppliedModel
from adpipe.datasets.duplicates import merge_groups
from adpipe.datasets.tasks import relatives
from adpipe.features.familiarity import same_subjects
from adpipe.learning.scores import OutOfFold, summarise
from adpipe.learning.target import Target
from adpipe.learning.validation import Key, confusion_table, roc_table
from adpipe.workflows.inventory import Inventory

_KEY = ["features", "classifier", "protocol"]
_PEOPLE_A_BIN, _MOST_BINS = 15, 10  # Fewer people would leave a bin's share known only to a quarter.


def testable(table: pd.DataFrame, model: AppliedModel) -> pd.DataFrame:
    """Pick the rows of predictions.tsv that have a score and one of the model's outcomes."""
    outcome = table.get("diagnosis", pd.Series(index=table.index, dtype=object))
    return table[table["score"].notna() & (outcome.isin(model.groups) if model.groups else outcome.notna())]


def in_training(table: pd.DataFrame) -> pd.Series:
    return table["in_training"].astype(str) == "True"


def with_kin(
    table: pd.DataFrame, inventory: Inventory, model: AppliedModel, maps: Mapping[str, np.ndarray | None]
) -> pd.DataFrame:
    """Give predictions.tsv the column ``kin``, if any of those who can be tested are relatives or one person.

    ``maps`` has each subject's row for `same_subjects`, or None.
    """
    people = testable(table, model).set_index("subject")
    known = {subject: row for subject in people.index if (row := maps[subject]) is not None}
    smallest = people["diagnosis"].value_counts().min() if model.groups and known else None
    same = same_subjects(list(known), np.array(list(known.values())), smallest)
    linked = merge_groups([*relatives(inventory.table.set_index("subject")), *inventory.duplicates, *same])
    kin = {subject: min(linked[subject]) for subject in people.index if subject in linked}
    return table.assign(kin=table["subject"].map(kin)) if kin else table


def _probabilities(rows: pd.DataFrame, groups: tuple[str, ...]) -> np.ndarray:
    if len(groups) > 2:
        return rows[[f"probability_{group}" for group in groups]].to_numpy(float)
    return np.transpose([positive := rows["score"].to_numpy(float), 1 - positive])


def _calibration(probabilities: np.ndarray, member: np.ndarray, model: AppliedModel) -> pd.DataFrame:
    """Bin each group's probability, with people weighted to the prevalence that the probabilities assume."""
    weights = member @ (np.array(model.prevalence or 1.0) / member.sum(axis=0))
    bins, rows = np.clip(len(member) // _PEOPLE_A_BIN, 2, _MOST_BINS), []
    for code, group in enumerate(model.groups if len(model.groups) > 2 else model.groups[:1]):
        for people in np.array_split(np.argsort(probabilities[:, code], kind="stable"), bins):
            means = (np.average(each[people, code], weights=weights[people]) for each in (probabilities, member))
            rows.append((group, *means, len(people)))
    return pd.DataFrame(rows, columns=["group", "probability", "observed", "subjects"])


def _predictive_values(metrics: dict[str, float], prevalence: float) -> dict[str, float]:
    """The chance that each label of two is right, at a prevalence."""
    hits, misses = prevalence * np.array([metrics["sensitivity"], 1 - metrics["sensitivity"]])
    rejections, alarms = (1 - prevalence) * np.array([metrics["specificity"], 1 - metrics["specificity"]])
    with np.errstate(invalid="ignore"):
        return {"prevalence": prevalence, "ppv": hits / (hits + alarms), "npv": rejections / (rejections + misses)}


def external_tables(table: pd.DataFrame, model: AppliedModel) -> dict[str, pd.DataFrame]:
    """Make the tables of external validation from predictions.tsv, by file name; none if nobody can be tested."""
    groups, people = model.groups, testable(table, model)
    parts: dict[str, list[pd.DataFrame]] = {}
    for features, rows in people[~in_training(people)].groupby("features", sort=False):
        key: Key = (str(features), "ml-tps" if groups else "ridge", "external")
        cells, target = dict(zip(_KEY, key, strict=True)), Target.of(rows["diagnosis"], groups)
        score = _probabilities(rows, groups) if len(groups) > 2 else rows["score"].to_numpy(float)
        families = pd.factorize(rows.get("kin", rows["subject"]).fillna(rows["subject"]))[0]
        score = score - 0.5 if len(groups) == 2 else score
        result = OutOfFold(target.y, score[None], [], families if families.max() < len(rows) - 1 else None)
        metrics = summarise(result)
        if len(groups) == 2 and model.prevalence:
            metrics |= _predictive_values(metrics, model.prevalence[0])
        found = {"metrics.tsv": pd.DataFrame([cells | metrics | target.sizes()])}
        if groups:
            found["confusion.tsv"] = confusion_table({key: result}, _KEY, target).astype({"subjects": int})
        if groups and all(target.counts.values()):
            member = rows["diagnosis"].to_numpy(object)[:, None] == np.array(groups, object)
            bins = _calibration(_probabilities(rows, groups), member, model)
            found["roc.tsv"] = roc_table({key: result}, _KEY)
            found["calibration.tsv"] = bins.assign(**cells)[[*_KEY, *bins]]
        for name, part in found.items():
            parts.setdefault(name, []).append(part)
    return {name: pd.concat(found, ignore_index=True) for name, found in parts.items()}
