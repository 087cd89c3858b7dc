"""The choice of a baseline and a follow-up among one person's visits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.acquisition import differences
from adpipe.datasets.history import with_outcome
from adpipe.datasets.records import DAYS_PER_MONTH, DAYS_PER_YEAR, Scan, Subject, some
from adpipe.datasets.series import missing_files, with_parts
from adpipe.datasets.timing import in_order, placed_by_name
from adpipe.errors import InputError, ScanError

_CALENDAR_DAYS = 2  # Six calendar months last 181 to 184 days, and all of those are six months.


def _gap_days(baseline: Scan, later: Scan) -> float:
    return (later.days or 0) - (baseline.days or 0)


def _obstacle(baseline: Scan, later: Scan, config: CohortConfig) -> str:
    """Say why a later visit cannot be the follow-up. Empty if it can."""
    if later.days is None:
        return f"nothing says when {later.session or later.source} took place (give days or dates)"
    days, low, high = _gap_days(baseline, later), config.min_followup_months, config.max_followup_months
    visit = f"the visit at {days / DAYS_PER_MONTH:.1f} months"
    if days <= 0 or not low * DAYS_PER_MONTH - _CALENDAR_DAYS <= days <= high * DAYS_PER_MONTH + _CALENDAR_DAYS:
        return f"{visit} is outside the window of {low:g} to {high:g} months"
    if not config.pair_unlike_scans and (unlike := differences(baseline, later)):
        return f"{visit} differs from the baseline in {some(unlike, 4)}"
    if not (baseline.t1w and later.t1w) and not later.dm:
        return f"{visit} and the baseline do not both have a t1w"
    return ""


def nearest_followup(baseline: Scan, later: Sequence[Scan], config: CohortConfig) -> Scan | None:
    """Pick, of later visits in order of time, the usable one nearest the wanted interval. The earlier wins a tie."""
    wanted_days = config.followup_months * DAYS_PER_MONTH
    usable = [scan for scan in later if not _obstacle(baseline, scan, config)]
    return min(usable, key=lambda scan: round(abs(_gap_days(baseline, scan) - wanted_days), 1), default=None)


def _are_repeats(first: Scan, second: Scan) -> bool:
    """Say whether two rows of one visit are two T1 scans of a known day, and agree about the person."""
    facts = ((getattr(first, name), getattr(second, name)) for name in ("diagnosis", "age", "sex"))
    agree = all(one == other or None in (one, other) for one, other in facts)
    return agree and first.days is not None and len({first.t1w, second.t1w} - {None}) == 2


def _refuse_duplicates(scans: Sequence[Scan]) -> None:
    """Raise InputError for two rows in which neither the time nor the session differs, unless they are repeats."""
    seen: dict[tuple[float | None, str | float | None], list[Scan]] = {}
    problems = []
    for scan in scans:
        visit = scan.days, (scan.session or "").casefold() or (scan.age if scan.days is None else None)
        earlier = seen.setdefault(visit, [])
        first = next((other for other in earlier if not _are_repeats(other, scan)), None)
        earlier.append(scan)
        if first:
            problems.append(
                f"{scan.source} duplicates {first.source}: both are the same visit of subject {scan.subject}. "
                "Remove one, or tell them apart by days or date."
            )
    if problems:
        raise InputError(*problems)


def _person_wide(scan: Scan, visits: Sequence[Scan]) -> Scan:
    """Give a visit the person's sex, which is often written on one row only, and drop its spent clocks."""
    sexes = {visit.sex for visit in visits if visit.sex}
    return replace(scan, sex=sexes.pop() if len(sexes) == 1 else scan.sex, clocks={})


def _with_repeats(scan: Scan, rows: Sequence[Scan]) -> Scan:
    """Fill in what was written only on the row of another scan of the same day."""
    for row in rows:
        if row is not scan and row.t1w and row.days == scan.days and row.days is not None:
            lacking = {name: getattr(row, name) for name in ("diagnosis", "age", "site") if getattr(scan, name) is None}
            scan = replace(scan, covariates=row.covariates | scan.covariates, **lacking)
    return scan


def _order_rows(rows: Sequence[Scan]) -> tuple[list[Scan], str]:
    """Sort a person's rows as `in_order` does. Clinical visits are kept only where the scans' timing is no worse."""
    scans = [row for row in rows if row.has_data]
    _refuse_duplicates(scans)
    if all(scan.days is not None for scan in scans):
        return in_order([row for row in placed_by_name(rows) if row.days is not None])
    alone = in_order(scans)
    try:
        together = in_order(rows) if len(rows) > len(scans) else alone
    except ScanError:
        return alone
    return together if together[0][0].days is not None and (len(scans) == 1 or together[1] == alone[1]) else alone


def pair_visits(rows: Sequence[Scan], config: CohortConfig) -> Subject:
    """Make a subject of one person's rows. Raises InputError where two rows duplicate one visit."""
    if not any(row.has_data for row in rows):
        problem = f"{rows[0].source} names no scan. Fill in t1w (or gm, dm or labels), or remove the row."
        first = _person_wide(rows[0], rows)
        return Subject(first.subject, first, problem=problem, visits=(first,))
    try:
        ordered, caution = _order_rows(rows)
    except ScanError as error:
        scans = tuple(_person_wide(row, rows) for row in rows if row.has_data)
        return Subject(rows[0].subject, scans[0], problem=str(error), visits=scans)
    start = next(row.days for row in ordered if row.has_data)
    if start:
        ordered = [replace(row, days=round((row.days or 0) - start, 3)) for row in ordered]
    history = [(row.days, row.diagnosis) for row in ordered if row.days is not None and row.diagnosis]
    filled = (_with_repeats(row, ordered) for row in ordered if row.has_data)
    baseline, *later = (with_outcome(_person_wide(row, rows), history) for row in filled)
    visits, notes = (baseline, *later), [caution] if later and caution else []
    if any(a.days is not None and a.days == b.days for a, b in pairwise(visits[:2])):
        notes.append(f"two scans share the first time, and {baseline.session or baseline.source} is the baseline")
    if not ordered[0].has_data:
        notes.append(f"the first visit ({ordered[0].source}) has no scan, so a later one is the baseline")
    followup = nearest_followup(baseline, later, config)
    interval_years = _gap_days(baseline, followup) / DAYS_PER_YEAR if followup else None
    if followup and (unlike := differences(baseline, followup)):
        notes.append(f"paired as asked, though the follow-up differs from the baseline in {some(unlike, 4)}")
    if followup is None and later and not baseline.dm:
        notes.append("no follow-up: " + some((_obstacle(baseline, scan, config) for scan in later), 3))
    if followup and followup.dm and not baseline.dm:  # A change map describes the pair, on whichever row it stands.
        baseline = replace(baseline, dm=followup.dm)
    if followup and not (baseline.t1w and followup.t1w):
        followup = None
    subject = Subject(baseline.subject, baseline, followup, interval_years, visits=with_parts(visits, followup, config))
    if followup and subject.series and (absent := missing_files([followup])):  # The other visits still give rates.
        notes.append(f"no follow-up: {absent.removesuffix('.')}")
        subject = replace(subject, followup=None, interval_years=None)
    return replace(subject, pairing_note="; ".join(notes), problem=missing_files(subject.scans))
