"""A person's diagnoses over time, and what they say about one scan."""

from collections.abc import Iterable
from dataclasses import replace

from adpipe.datasets.labels import is_dementia, is_free_of_dementia
from adpipe.datasets.records import DAYS_PER_MONTH, Scan

History = list[tuple[float, str]]
"""Days, on the clock of the person's scans, and the diagnosis made then."""

_NEAR_DAYS = 183


def diagnosis_at(history: History, days: float) -> str | None:
    """The nearest diagnosis within six months, or else the one that the visits on both sides agree on."""
    before = max((visit for visit in history if visit[0] <= days), default=None)
    after = min((visit for visit in history if visit[0] > days), default=None)
    near = [visit for visit in (before, after) if visit and abs(visit[0] - days) <= _NEAR_DAYS]
    if near:
        return min(near, key=lambda visit: abs(visit[0] - days))[1]
    return before[1] if before and after and before[1] == after[1] else None


def with_outcome(scan: Scan, history: Iterable[tuple[float, str]]) -> Scan:
    """Add when dementia was first diagnosed after the scan, and how long the person was seen without it."""
    if scan.days is None or scan.conversion_months is not None or scan.followed_months is not None:
        return scan
    later = [(round((days - scan.days) / DAYS_PER_MONTH, 2), label) for days, label in history if days >= scan.days]
    conversion = min((months for months, label in later if is_dementia(label)), default=None)
    free = (months for months, label in later if is_free_of_dementia(label))
    followed = max((months for months in free if conversion is None or months < conversion), default=None)
    return replace(scan, conversion_months=conversion, followed_months=followed)
