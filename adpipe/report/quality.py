"""Who to look at first: each subject's measures, and those that lie far from the rest of the study."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import yaml

from adpipe.datasets.records import file_label
from adpipe.report.site import TEMPLATES
from adpipe.report.words import Row

OUTLIER_Z = 3.5  # The modified z-score's usual limit (Iglewicz and Hoaglin 1993).
MIN_SUBJECTS = 8  # With fewer, the median absolute deviation is too unsteady to call anybody an outlier.

_SD_PER_MAD = 1.4826  # Of a normal distribution.
_LOW, _HIGH, _BOTH = ("low",), ("high",), ("low", "high")


class Measure(NamedTuple):
    column: str
    title: str
    unit: str
    digits: int
    suspect: tuple[str, ...]
    least_sd: float
    """Among near-identical scans, a trifling difference must not make an outlier."""

    @property
    def meaning(self) -> str:
        return _meanings()[self.column]


@cache
def _meanings() -> dict[str, str]:
    return yaml.safe_load((TEMPLATES / "measures.yaml").read_bytes())


MEASURES = (
    Measure("quality", "Quality", "0 to 1", 2, _LOW, 0.02),
    Measure("template_fit", "Template fit", "r", 2, _LOW, 0.015),
    Measure("noise_pct", "Noise", "%", 1, _HIGH, 0.4),
    Measure("blur_mm", "Blur", "mm", 1, _HIGH, 0.2),
    Measure("contrast_pct", "Contrast", "%", 0, _LOW, 1.5),
    Measure("shading_pct", "Shading", "%", 0, _HIGH, 2),
    Measure("coverage", "Coverage", "0 to 1", 2, _LOW, 0.005),
    Measure("tiv_ml", "Head size", "ml", 0, _BOTH, 100),
    Measure("gm_ml", "Grey matter", "ml", 0, _BOTH, 50),
    Measure("hippocampus_left_ml", "Left hippocampus", "ml", 2, _BOTH, 0.4),
    Measure("hippocampus_right_ml", "Right hippocampus", "ml", 2, _BOTH, 0.4),
    Measure("followup_quality", "Follow-up quality", "0 to 1", 2, _LOW, 0.02),
    Measure("pair_unexplained_pct", "Unexplained in pair", "%", 1, _HIGH, 0.2),
    Measure("brain_change_pct_per_year", "Brain change", "% a year", 2, _BOTH, 0.5),
    Measure("hippocampus_change_pct_per_year", "Hippocampus change", "% a year", 2, _BOTH, 1.5),
)


def _measured(subjects: Sequence[Row], measure: Measure) -> list[Row]:
    """A column of the user's may have a measure's name, and hold anything."""
    return [subject for subject in subjects if isinstance(subject.get(measure.column), int | float)]


def assess(subjects: Sequence[Row], shape_faults: Mapping[str, str]) -> tuple[list[Row], dict[Measure, float]]:
    """The subjects, worst first, each with ``measures`` and ``outliers`` by column; and the medians of the measures."""
    rows: list[Row] = [row | {"label": file_label(row["subject"]), "measures": {}, "outliers": {}} for row in subjects]
    medians = {}
    for measure in MEASURES:
        if not (measured := _measured(rows, measure)):
            continue
        values = np.array([row[measure.column] for row in measured], float)
        medians[measure] = median = float(np.median(values))
        spread = max(_SD_PER_MAD * float(np.median(abs(values - median))), measure.least_sd)
        for row, value in zip(measured, values.tolist(), strict=True):
            row["measures"][measure.column], side = value, "low" if value < median else "high"
            if len(values) >= MIN_SUBJECTS and abs(value - median) > OUTLIER_Z * spread and side in measure.suspect:
                row["outliers"][measure.column] = side
    for row in rows:
        row["remarks"] = [row["reason"]] if row.get("reason") else []
        row["remarks"] += [f"Has the same scan as {row['duplicate_of']}."] if row.get("duplicate_of") else []
        row["remarks"] += [f"No shape: {shape_faults[row['subject']]}"] if row["subject"] in shape_faults else []
        if count := row.get("failed_visits"):
            row["remarks"].append(f"Left out of the rates: {count} bad scan{'s' * (count > 1)}.")
        row["suspect"] = row["status"] == "failed" or (
            row["status"] == "ok" and bool(row["outliers"] or row["remarks"])
        )
    rows.sort(key=lambda row: (row["status"] != "failed", row["measures"].get("quality", np.inf), not row["suspect"]))
    return rows, medians
