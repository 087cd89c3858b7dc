"""A folder's predictions in the store, and the withdrawal of those that no longer hold."""

import logging
from collections.abc import Sequence

import pandas as pd

from adpipe.analyses.results import AppliedModel
from adpipe.datasets.records import some
from adpipe.study.digests import digest
from adpipe.study.files import read_table, write_table
from adpipe.study.store import Freshness, Result
from adpipe.workflows.inventory import Inventory

log = logging.getLogger(__name__)

NAME = "predictions"
TABLES = ("predictions.tsv", "drivers.tsv", "metrics.tsv", "confusion.tsv", "roc.tsv", "calibration.tsv")
_OUT_OF_DATE = "This person's data are new, or have changed since the prediction. Run `adpipe predict` again."


class Predictions(Result):
    """The record of a folder's predictions."""

    covariates: list[str]
    """Those that the model reads, and the outcome."""
    people: dict[str, str]
    """The digest of all that each person's row depends on."""


def record_for(inventory: Inventory, covariates: Sequence[str]) -> Predictions:
    """Make the record of predictions for the people as they are now."""
    rows = inventory.table.set_index("subject").reindex(list(inventory.subjects), columns=["status", *covariates])
    people = {
        subject: digest(row.dropna().to_dict(), [results.keys[name] for name in results.job.requests])
        for (subject, row), results in zip(rows.iterrows(), inventory.subjects.values(), strict=True)
    }
    return Predictions(key=digest(people), covariates=list(covariates), people=people)


def freshness(inventory: Inventory) -> Freshness:
    stored = inventory.store.read(NAME, Predictions)
    return inventory.store.freshness(stored, record_for(inventory, stored.covariates).key if stored else "")


def write_predictions(
    inventory: Inventory, record: Predictions, table: pd.DataFrame, drivers: pd.DataFrame, model: AppliedModel
) -> None:
    """Replace the predictions, and the external validation that follows from them."""
    from adpipe.analyses.external import external_tables  # It brings scikit-learn, which `status` does without.

    root = inventory.study.root
    with inventory.store.replacing(NAME, record) as draft:
        for name, each in {"predictions.tsv": table, "drivers.tsv": drivers, **external_tables(table, model)}.items():
            write_table(each, draft(root / name))
        model.write(root, draft)


def withdraw_outdated(inventory: Inventory) -> None:
    """Empty the rows of those whose data have changed, and drop those who have left. The others' rows stand."""
    stored, root = inventory.store.read(NAME, Predictions), inventory.study.root
    if not stored or inventory.store.freshness(stored, stored.key) != "done":
        return
    now = record_for(inventory, stored.covariates)
    if now.people == stored.people:
        return
    unchanged = [subject for subject, key in now.people.items() if stored.people.get(subject) == key]
    table, drivers = (read_table(root / name, text=None) for name in ("predictions.tsv", "drivers.tsv"))
    lost = table["subject"][table["score"].notna() & ~table["subject"].isin(unchanged)]
    table = table.set_index("subject").loc[lambda rows: rows.index.isin(unchanged)].reindex(list(now.people))
    for subject in now.people.keys() - set(unchanged):
        status, reason = inventory.states[subject]
        is_out = status in ("failed", "excluded")
        table.loc[subject, ["status", "reason"]] = (status, reason) if is_out else ("stale", _OUT_OF_DATE)
    if table["status"].eq("stale").any() or stored.key != digest(stored.people):
        now.key = "withdrawn"
    kept = drivers[drivers["subject"].isin(unchanged)]
    write_predictions(inventory, now, table.reset_index(), kept, AppliedModel.read(root))
    if len(lost):
        log.warning("The predictions of %s no longer hold, and are withdrawn.", some(lost))
