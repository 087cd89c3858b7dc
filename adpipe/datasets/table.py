"""The tables of a cohort, with a row for each subject or for each scan."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from adpipe.datasets.records import Cohort, Scan

_TEXT = ("diagnosis", "sex", "site")
_NUMBERS = ("age", "conversion_months", "followed_months", "field_strength")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})?(\.\d+)?([eE][-+]?\d\d?)?(?<=\d)")  # 007 is a code, not a number.


def scans_table(scans: Sequence[Scan], ours: Mapping[str, pd.Series] | None = None) -> pd.DataFrame:
    """Tabulate what the input says of each scan, with ``ours`` before the covariates.

    A covariate is numeric where all its values are numbers.
    """
    columns = {
        name: pd.Series([getattr(scan, name) for scan in scans], dtype=object if name in _TEXT else float)
        for name in _TEXT + _NUMBERS
    } | dict(ours or {})
    others = [scan.covariates | scan.acquisition for scan in scans]
    for name in dict.fromkeys(name for known in others for name in known):
        values = pd.Series([known.get(name) for known in others], dtype=object)
        numeric = all(_NUMBER.fullmatch(value) and value[0] not in "eE" for value in values.dropna())
        columns[f"input_{name}" if name in columns else name] = values.astype(float) if numeric else values
    return pd.DataFrame(columns)


def subjects_table(cohort: Cohort) -> pd.DataFrame:
    """Tabulate each subject's values at the baseline."""
    ours = {
        "subject": pd.Series([subject.id for subject in cohort.subjects], dtype=object),
        "interval_years": pd.Series([subject.interval_years for subject in cohort.subjects], dtype=float),
        "pairing_note": pd.Series([subject.pairing_note for subject in cohort.subjects], dtype=object),
    }
    table = scans_table([subject.baseline for subject in cohort.subjects], ours)
    return table[["subject", *table.columns.drop("subject")]]
