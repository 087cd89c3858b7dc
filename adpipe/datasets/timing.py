"""When a person's visits took place, from whatever tells: days, dates, ages or session names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from adpipe.datasets.records import DAYS_PER_MONTH, DAYS_PER_YEAR, Scan, some
from adpipe.datasets.values import parse_date
from adpipe.errors import ScanError

_FIRST_VISITS = ("sc", "scmri", "screening", "bl", "base", "baseline", "pre")
_UNIT_DAYS = {"d|days?": 1.0, "w|wk|weeks?": 7.0, "m|mo|months?": DAYS_PER_MONTH, "y|yr|years?": DAYS_PER_YEAR}
_LATER_VISIT = re.compile(r"(?:followup|fup?|post)(\d{0,2})")
# Other words before a number may count sites or scanners, and a long number may be an id.
_NUMBERED_VISIT = re.compile(r"(|v|visit|t|tp|time|timepoint|s|ses|session|wave|mri?|scan)(\d{1,2})")


@lru_cache(maxsize=4096)
def _plain(session: str | None) -> str:
    return re.sub(r"^ses-|[\s_-]", "", (session or "").casefold())


@lru_cache(maxsize=4096)
def session_date(session: str | None) -> int | None:
    """Read a session name such as 20200115 as a count of days. None for any other name."""
    try:
        return parse_date(name, set()).toordinal() if re.fullmatch(r"\d{8}", name := _plain(session)) else None
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def session_days(session: str | None) -> float | None:
    """Read the time, in days, that a session name such as bl, M12, 2y, d0412 or 20200115 states."""
    name = _plain(session)
    if name in _FIRST_VISITS:
        return 0.0
    for unit, days in _UNIT_DAYS.items():
        if match := re.fullmatch(rf"(?:{unit})(\d+(?:\.\d+)?)|(\d+(?:\.\d+)?)(?:{unit})", name):
            return float(match[1] or match[2]) * days
    return session_date(session)


def days_since_entry(session: str | None) -> float:
    """Read the days from a study's start that a name such as M048 states; 0 for any name but one of months."""
    return (session_days(session) or 0) if re.fullmatch(r"m\d{2,3}", _plain(session)) else 0


@lru_cache(maxsize=4096)
def session_rank(session: str | None) -> tuple[str, int] | None:
    """Read the place in a series that a name such as v2, baseline or follow-up states, with a name for the series."""
    name = _plain(session)
    if name in _FIRST_VISITS or session_days(session) == 0:
        return "follow-up", -1
    if later := _LATER_VISIT.fullmatch(name):
        return "follow-up", int(later[1] or 0)
    numbered = _NUMBERED_VISIT.fullmatch(name)
    return (numbered[1], int(numbered[2])) if numbered else None


def placed_by_name(rows: Sequence[Scan]) -> list[Scan]:
    """Give an undated row such as M36 its days, counted from the first dated row whose name also states a time."""
    named = {row.session: days for row in rows if (days := session_days(row.session)) is not None}
    named = {session: days for session, days in named.items() if session_date(session) is None}
    anchors = [(row.days, named[row.session]) for row in rows if row.days is not None and row.session in named]
    if not anchors:
        return list(rows)
    start = min(anchors)[0] - min(anchors)[1]
    return [
        replace(row, days=start + named[row.session]) if row.days is None and row.session in named else row
        for row in rows
    ]


def _session_order(scan: Scan) -> tuple[bool, int, str]:
    name = _plain(scan.session)
    return name not in _FIRST_VISITS, int("0" + "".join(re.findall(r"\d", name))[:18]), name


def _stated_times(scans: Sequence[Scan]) -> tuple[list[float], str] | None:
    """Give the times by the most exact clock that covers every scan, and a caution where it is rough."""
    days = [scan.days for scan in scans if scan.days is not None]
    if len(days) == len(scans):
        return days, ""
    ages = [scan.age for scan in scans if scan.age is not None and not scan.age_may_be_capped]
    by_age = [age * DAYS_PER_YEAR for age in ages]
    exact = len({round(age % 1, 6) for age in ages}) > 1
    if exact and len(set(ages)) == len(scans):
        return by_age, "timed by ages"
    named = [time for scan in scans if (time := session_days(scan.session)) is not None]
    if len(named) == len(scans) and 0 < max(named) - min(named) < 100 * DAYS_PER_YEAR:
        return named, "timed by session names"
    if len(ages) == len(scans) and len(set(ages)) > 1:
        return by_age, "timed by ages" + ("" if exact else " in whole years, so the interval and the rates are rough")
    return None


def in_order(scans: Sequence[Scan]) -> tuple[list[Scan], str]:
    """Sort one person's visits, with ``days`` from the first (None if untold), and say how they were timed.

    Raises ScanError if nothing says which came first.
    """
    if len(scans) == 1:
        return [replace(scans[0], days=None if scans[0].days is None else 0.0)], ""
    stated = _stated_times(scans)
    if stated is None:
        return _by_name(scans), ""
    times, caution = stated
    timed = [replace(scan, days=round(time - min(times), 3)) for scan, time in zip(scans, times, strict=True)]
    timed.sort(key=lambda scan: (scan.days, _session_order(scan), str(scan.t1w)))
    return timed, caution


def _by_name(scans: Sequence[Scan]) -> list[Scan]:
    """Sort visits that have no times. Names such as baseline, or v1 and v2, or an age below the cap, tell the first."""
    ordered = sorted(scans, key=_session_order)
    names = [_plain(scan.session) for scan in ordered]
    numbered = len({re.sub(r"\d+", "0", name) for name in names}) == 1 and re.search(r"\d", names[0])
    ages = sorted(scan.age or 0 for scan in scans)
    if names[0] not in _FIRST_VISITS and not numbered and 0 < ages[0] < ages[1]:
        ordered.sort(key=lambda scan: scan.age or 0)
    elif names[0] not in _FIRST_VISITS and not numbered:
        untimed = some(scan.source for scan in scans if scan.days is None)
        raise ScanError(
            f"{untimed}: subject {scans[0].subject} has {len(scans)} visits, and nothing says which came first. "
            "Give each its days or date (in BIDS, acq_time in the sessions file), or remove a duplicate row."
        )
    return [replace(scan, days=None) for scan in ordered]
