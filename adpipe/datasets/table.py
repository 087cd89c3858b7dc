"""The table of a cohort, with one row for each subject."""

import re

import pandas as pd

from adpipe.datasets.records import Cohort

_TEXT = ("diagnosis", "sex", "site")
_NUMBERS = ("age", "conversion_months", "followed_months", "field_strength")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})?(\.\d+)?([eE][-+]?\d\d?)?(?<=\d)")  # 007 is a code, not a number.


def subjects_table(cohort: Cohort) -> pd.DataFrame:
    """Tabulate each subject's values at the baseline. A covariate is numeric where all its values are numbers."""
    baselines = [subject.baseline for subject in cohort.subjects]
    columns = {"subject": pd.Series([subject.id for subject in cohort.subjects], dtype=object)}
    for name in _TEXT + _NUMBERS:
        columns[name] = pd.Series([getattr(scan, name) for scan in baselines], dtype=object if name in _TEXT else float)
    columns["interval_years"] = pd.Series([subject.interval_years for subject in cohort.subjects], dtype=float)
    columns["pairing_note"] = pd.Series([subject.pairing_note for subject in cohort.subjects], dtype=object)
    others = [scan.covariates | scan.acquisition for scan in baselines]
    for name in dict.fromkeys(name for known in others for name in known):
        values = pd.Series([known.get(name) for known in others], dtype=object)
        numeric = all(_NUMBER.fullmatch(value) and value[0] not in "eE" for value in values.dropna())
        columns[f"input_{name}" if name in columns else name] = values.astype(float) if numeric else values
    return pd.DataFrame(columns)
