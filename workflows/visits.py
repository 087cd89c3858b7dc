"""The tables with a row for each visit and for each rate. No feature is ever read from them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from adpipe.datasets.records import DAYS_PER_YEAR, Scan
from adpipe.datasets.series import longest_part, why_apart
from adpipe.datasets.table import scans_table
from adpipe.inference.slopes import fit_slope
from adpipe.workflows.results import SubjectResults, SubjectState
from adpipe.workflows.step import Step
from adpipe.workflows.steps import SERIES

VOLUMES = {
    "brain": ("gm_ml", "wm_ml"),
    "hippocampus": ("hippocampus_left_ml", "hippocampus_right_ml"),
    "hippocampus_left": ("hippocampus_left_ml",),
    "hippocampus_right": ("hippocampus_right_ml",),
    "ventricle": ("ventricle_left_ml", "ventricle_right_ml"),
}
"""The regions of visits.tsv, each with the columns of subjects.tsv that add up to it."""
_LEADING = ["subject", "session", "years", "status", "reason", "quality", *(f"{name}_ml" for name in VOLUMES), "pair"]
_RATES = ["subject", "region", "change_pct_per_year", "standard_error", "visits", "span_years"]


class Visits:
    """What became of each of a subject's visits."""

    def __init__(self, results: SubjectResults, step: Step = SERIES) -> None:
        self.results, self.subject = results, results.job.subject
        self.found, self.tried = results.findings(step.name).series, step.visits(self.subject)
        self.used = [self.tried[index] for index in self.found.used]
        """The scans that were measured together."""
        self.years = np.array([self._years(scan) or 0 for scan in self.used])

    def _years(self, scan: Scan) -> float | None:
        start = self.subject.visits[0]
        return 0.0 if scan is start else None if scan.days is None else (scan.days - (start.days or 0)) / DAYS_PER_YEAR

    @property
    def has_rates(self) -> bool:
        """Whether the measured scans span any time."""
        return len(set(self.years)) > 1

    @cached_property
    def changes_pct(self) -> dict[str, list[float]]:
        """By region, 100 times the log of each used scan's volume over the first's."""
        return self.found.changes_pct

    def _measured(self, scan: Scan) -> dict[str, Any]:
        """The verdict on one scan, and its measures."""
        own = next((row for tried, row in zip(self.tried, self.found.visits, strict=False) if tried is scan), None)
        cells: dict[str, Any] = {"quality": own.quality, **own.diagnostics} if own else {}
        is_baseline = scan is self.subject.visits[0]
        cells |= {"quality": self._baseline.get("quality")} if is_baseline else {}
        places = [place for place, used in enumerate(self.used) if used is scan]
        if places or (is_baseline and not self.used):
            return cells | {"status": "ok"} | self._volumes_ml(*places)
        if own and own.fault:
            return cells | {"status": "failed", "reason": own.fault}
        return cells | self._left_out(scan)

    @cached_property
    def _baseline(self) -> dict[str, Any]:
        """The subject's measures in subjects.tsv."""
        found = map(self.results.findings, self.results.job.requests)
        return {name: value for each in found for name, value in each.measures.items()}

    def _volumes_ml(self, place: int = 0) -> dict[str, float]:
        """The first used scan's volumes, each times its growth by the scan at this place."""
        first, changes_pct = self.found.first_ml or self._baseline, self.found.changes_pct
        return {
            f"{name}_ml": sum(first[column] for column in columns) * np.exp(changes_pct.get(name, [0])[place] / 100)
            for name, columns in VOLUMES.items()
            if set(columns) <= set(first) and (name in changes_pct or not place)
        }

    def _left_out(self, scan: Scan) -> dict[str, str]:
        if scan.unused:
            return {"status": "failed" if scan.is_missing else "unused", "reason": scan.unused}
        others = self.used or longest_part(self.subject.visits)
        if not scan.part:
            reason = "An earlier adpipe made this study. `adpipe preprocess` measures every visit."
        elif others[0].part != scan.part:
            reason = why_apart(scan, others)
        else:
            reason = "No other usable visit was made on its scanner."
        return {"status": "unused", "reason": reason}

    def rows(self, state: SubjectState) -> Iterator[dict[str, Any]]:
        """Yield what adpipe knows of each visit, given the state of the subject."""
        is_complete = self.results.state().status == "ok"
        for scan in self.subject.visits:
            role = (
                "baseline" if scan is self.subject.visits[0] else "follow-up" if scan == self.subject.followup else None
            )
            row = {"subject": self.subject.id, "session": scan.session, "years": self._years(scan), "pair": role}
            outlives_baseline = not is_complete and self.found.visits and role != "baseline"
            row |= self._measured(scan) if is_complete or outlives_baseline else {}
            shares_state = state.status != "ok" and not (outlives_baseline and state.status == "failed")
            yield row | state._asdict() if shares_state else row


def visits_table(people: Mapping[str, Visits], states: Mapping[str, SubjectState]) -> pd.DataFrame:
    """Tabulate every visit of those who are not pending, with what the input says of that visit."""
    ended = [each for subject, each in people.items() if states[subject].status != "pending"]
    ours = pd.DataFrame([row for each in ended for row in each.rows(states[each.subject.id])])
    ours = ours.reindex(columns=list(dict.fromkeys([*_LEADING, *ours])))
    given = scans_table([scan for each in ended for scan in each.subject.visits])
    return ours.join(given.rename(columns={name: f"input_{name}" for name in given if name in ours}))


def rates_table(people: Iterable[Visits]) -> pd.DataFrame:
    """Tabulate the slope of each region of each subject whose measured scans span any time."""
    rows = []
    for each in (each for each in people if each.has_rates):
        slope = fit_slope(each.years, np.transpose(list(each.changes_pct.values())))
        cells = zip(each.changes_pct, slope.per_year.round(4), slope.standard_error.round(4), strict=True)
        span_years = float(np.ptp(each.years))
        rows += [(each.subject.id, *cell, slope.visits, span_years) for cell in cells]
    return pd.DataFrame(rows, columns=_RATES)
