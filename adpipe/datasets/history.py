"""A person's diagnoses over time, and what they say about one scan."""

from collections.abc import Iterable
from dataclasses import replace

from adpipe.datasets.labels import has_dementia
from adpipe.datasets.records import DAYS_PER_MONTH, Scan

History = list[tuple[float, str]]
"""Days, on the clock of the person's scans, and the diagnosis made then."""

NEAR_DAYS = 183
"""A diagnosis within six months, the usual time between visits, counts as made at a scan."""
NOT_ALZHEIMERS = "non-AD dementia"
UNCERTAIN = "uncertain"
"""These two mark visits in a history whose state is none of the groups."""


def diagnosis_at(history: History, days: float) -> str | None:
    """Give the nearest diagnosis within six months, or else the one that the visits on both sides agree on."""
    before = max((visit for visit in history if visit[0] <= days), default=None)
    after = min((visit for visit in history if visit[0] > days), default=None)
    near = [visit for visit in (before, after) if visit and abs(visit[0] - days) <= NEAR_DAYS]
    if near:
        diagnosis: str | None = min(near, key=lambda visit: abs(visit[0] - days))[1]
    else:
        diagnosis = before[1] if before and after and before[1] == after[1] else None
    return None if diagnosis in (NOT_ALZHEIMERS, UNCERTAIN) else diagnosis


def with_outcome(scan: Scan, history: Iterable[tuple[float, str]]) -> Scan:
    """Add when dementia was first diagnosed after the scan, and how long the person was seen without it."""
    if scan.days is None or scan.conversion_months is not None or scan.followed_months is not None:
        return scan
    later = [(round((days - scan.days) / DAYS_PER_MONTH, 2), label) for days, label in history if days >= scan.days]
    conversion = min((months for months, label in later if has_dementia(label)), default=None)
    free = (months for months, label in later if has_dementia(label) is False)
    followed = max((months for months in free if conversion is None or months < conversion), default=None)
    return replace(scan, conversion_months=conversion, followed_months=followed)
