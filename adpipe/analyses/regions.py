"""The regional measures that compete with patches, from whichever steps make them; and the size of the hippocampi."""

import re
from typing import NamedTuple

import pandas as pd

from adpipe.datasets.missing import without_codes
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import DM, GM, STEPS

# Head size is a confound, and the fluid follows it.
_SIZE_OR_RATE = re.compile(r"(?!tiv_|csf_).*(_ml|thickness_mm|_pct_per_year)")
_HIPPOCAMPI = ["hippocampus_left_ml", "hippocampus_right_ml"]
HIPPOCAMPAL_SIZE = re.compile(r"(?!.*(change|rate)).*hippocamp.*(ml|[cm]m[23]|vol|volume|area)", re.IGNORECASE)


class RegionalRow(NamedTuple):
    """One subject's row of a table of regions."""

    step: str
    joins: tuple[str, ...]
    """The features with whose patches it competes."""
    values: dict[str, float]


def regional_rows(results: SubjectResults) -> dict[str, RegionalRow]:
    """Gather each step's tables of regions, and its volumes and rates as one more table.

    Those of the baseline scan join grey matter, and those of the pair join deformation; each also joins its step's own
    maps. A step that sees any other visit is passed over, since that visit may come after the outcome.
    """
    subject, rows = results.job.subject, dict[str, RegionalRow]()
    for step in (STEPS[name] for name in results.job.requests):
        scans, findings = step.visits(subject), results.findings(step.name)
        if step.role != "imaging" or any(scan not in subject.scans for scan in scans):
            continue
        own = [output.feature.name for output in step.outputs.values() if output.feature]
        joins = tuple(dict.fromkeys([(DM if subject.followup in scans else GM).name, *own]))
        measures = {k: v for k, v in findings.measures.items() if _SIZE_OR_RATE.fullmatch(k) and isinstance(v, float)}
        for earlier in rows.values():  # Of two steps with one measure, the later gives it, as in subjects.tsv.
            for name in measures.keys() & earlier.values.keys():
                del earlier.values[name]
        tables = findings.regions | {f"{step.name}_measures": measures}
        rows |= {name: RegionalRow(step.name, joins, dict(values)) for name, values in tables.items() if values}
    return {name: row for name, row in rows.items() if row.values}


def hippocampus_columns(table: pd.DataFrame) -> list[str]:
    """Name the columns whose sum is everybody's hippocampal size: adpipe's own, or else the input's. May be empty."""
    given = [name for name in table if HIPPOCAMPAL_SIZE.fullmatch(name) and name not in _HIPPOCAMPI]
    for names in (_HIPPOCAMPI, given):
        found = table.filter(names).select_dtypes("number").apply(without_codes).dropna(axis=1, how="all")
        if found.shape[1] == len(names) > 0 and found.notna().all(axis=None):
            return names
    return []
