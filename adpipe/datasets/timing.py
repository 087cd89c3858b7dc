"""When a person's visits took place, from whatever tells: days, dates, ages or session names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from adpipe.datasets.records import DAYS_PER_MONTH, DAYS_PER_YEAR, Scan, some
from adpipe.datasets.values import parse_date
from adpipe.errors import InputError

_FIRST_VISITS = ("sc", "scmri", "screening", "bl", "base", "baseline", "pre")
_UNIT_DAYS = {"d|days?": 1.0, "w|wk|weeks?": 7.0, "m|mo|months?": DAYS_PER_MONTH, "y|yr|years?": DAYS_PER_YEAR}


def _plain(session: str | None) -> str:
    return re.sub(r"^ses-|[\s_-]", "", (session or "").casefold())


def session_days(session: str | None) -> float | None:
    """The time that a name such as bl, M12, 2y, d0412 or 20200115 states."""
    name = _plain(session)
    if name in _FIRST_VISITS:
        return 0.0
    for unit, days in _UNIT_DAYS.items():
        if match := re.fullmatch(rf"(?:{unit})(\d+(?:\.\d+)?)|(\d+(?:\.\d+)?)(?:{unit})", name):
            return float(match[1] or match[2]) * days
    try:
        return parse_date(name, set()).toordinal() if re.fullmatch(r"\d{8}", name) else None
    except ValueError:
        return None


def _session_order(scan: Scan) -> tuple[bool, int, str]:
    name = _plain(scan.session)
    return name not in _FIRST_VISITS, int("0" + "".join(re.findall(r"\d", name))[:18]), name


def _stated_times(scans: Sequence[Scan]) -> tuple[list[float], str] | None:
    """The most exact clock that covers every scan, and a caution where it is rough."""
    days = [scan.days for scan in scans if scan.days is not None]
    if len(days) == len(scans):
        return days, ""
    ages = [scan.age for scan in scans if scan.age is not None]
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
    """One person's visits, earliest first, with ``days`` from the first (None if untold), and how they were timed."""
    if len(scans) == 1:
        return [replace(scans[0], days=None if scans[0].days is None else 0.0)], ""
    stated = _stated_times(scans)
    if stated is None:
        return _by_name(scans), ""
    times, caution = stated
    timed = [replace(scan, days=round(time - min(times), 3)) for scan, time in zip(scans, times, strict=True)]
    timed.sort(key=lambda scan: (scan.days, _session_order(scan)))
    named = [time for scan in timed if (time := session_days(scan.session)) is not None]
    if named != sorted(named):
        caution = "the session names contradict the order in time, which was followed"
    return timed, caution


def _by_name(scans: Sequence[Scan]) -> list[Scan]:
    """With no clock, names such as baseline, or v1 and v2, still tell which visit came first."""
    ordered = sorted(scans, key=_session_order)
    names = [_plain(scan.session) for scan in ordered]
    numbered = len({re.sub(r"\d+", "0", name) for name in names}) == 1 and re.search(r"\d", names[0])
    if names[0] not in _FIRST_VISITS and not numbered:
        untimed = some(scan.source for scan in scans if scan.days is None)
        raise InputError(
            f"{untimed}: subject {scans[0].subject} has {len(scans)} visits, and nothing says which came first. "
            "Give each its days or date (in BIDS, acq_time in the sessions file), or remove a duplicate row."
        )
    return [replace(scan, days=None) for scan in ordered]
