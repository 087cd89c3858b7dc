"""Checks of one person's rows against each other: dates, days, session names, ages and sex must tell one story."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.records import DAYS_PER_MONTH, DAYS_PER_YEAR, Scan
from adpipe.datasets.timing import session_date, session_days, session_rank

# How far, in days, an interval by each clock may lie from the true one. All but whole ages expose a mistyped year.
_SLACK_DAYS = {
    "scan dates": 0.0,
    "dates": 0.0,
    "days": 60.0,  # They may be counted from the clinic's visits, or be nominal.
    "dates in the session names": 60.0,
}
_EXAMINATION_DAYS = 183.0  # A visit's examination, which dates it and gives the age, may be this far from its scan.
_WHOLE_AGE_DAYS = 1.25 * DAYS_PER_YEAR  # Rounding, and a birthday between examination and scan.
_NOMINAL_DRIFT = 0.2  # Late in a long study, visits stray from their names in proportion.
_SHORTEST_NOMINAL_DAYS = 80  # Below this a name gives only the order: w1 and w2 may be waves, and not weeks.
_SESSION_NAMES = "session names"


class _Interval(NamedTuple):
    """What one clock says of the days from one row to another."""

    low: float
    high: float
    slack: float = 0.0

    def contradicts(self, other: "_Interval") -> bool:
        reversed_order = self.low > 0 > other.high or other.low > 0 > self.high
        return reversed_order or max(self.low - other.high, other.low - self.high) > max(self.slack, other.slack)


def _order_only(difference: float) -> _Interval:
    return _Interval(1e-3 if difference > 0 else -math.inf, -1e-3 if difference < 0 else math.inf)


def _readings(rows: Sequence[Scan]) -> dict[str, dict[int, float]]:
    """Give each clock's reading for each row that has one, by the row's index."""
    clocks: dict[str, dict[int, float]] = defaultdict(dict)
    for index, row in enumerate(rows):
        for name, days in (row.clocks or ({} if row.days is None else {"days": row.days})).items():
            clocks[name][index] = days
        if row.age is not None:
            clocks["ages"][index] = row.age * DAYS_PER_YEAR
        if row.session:
            if (day := session_date(row.session)) is not None:
                clocks["dates in the session names"][index] = day
            elif (named_days := session_days(row.session)) is not None:
                clocks[_SESSION_NAMES][index] = named_days
            if rank := session_rank(row.session):
                clocks[f"order of the {rank[0]} session names"][index] = rank[1]
    if len(set(clocks["ages"].values())) < 2:  # The age at entry, repeated on every row, is no clock.
        del clocks["ages"]
    return {name: readings for name, readings in clocks.items() if len(readings) > 1}


def _interval(clock: str, days: float, first: Scan, second: Scan, config: CohortConfig) -> _Interval:
    if clock == "ages":
        whole = not (first.age or 0) % 1 or not (second.age or 0) % 1
        low, high = -math.inf if first.age_may_be_capped else days, math.inf if second.age_may_be_capped else days
        return _Interval(low, high, _WHOLE_AGE_DAYS if whole else _EXAMINATION_DAYS)
    if clock in _SLACK_DAYS:
        by_examination = clock != "scan dates" and "scan dates" in first.clocks
        return _Interval(days, days, _EXAMINATION_DAYS if by_examination else _SLACK_DAYS[clock])
    if clock == "months" or (clock == _SESSION_NAMES and abs(days) >= _SHORTEST_NOMINAL_DAYS):
        return _Interval(days, days, max(config.session_tolerance_months * DAYS_PER_MONTH, _NOMINAL_DRIFT * abs(days)))
    return _order_only(days)


def _statement(clock: str, interval: _Interval, first: Scan, second: Scan) -> str:
    """Word an interval as a clause, such as "12.0 months later by the ages (74 and 75)"."""
    values = ""
    if clock == "ages":
        values = f" ({first.age:g} and {second.age:g})"
    elif clock.endswith(_SESSION_NAMES):
        clock, values = _SESSION_NAMES, f" ({first.session} and {second.session})"
    days = interval.low if math.isfinite(interval.low) else interval.high
    amount = f"{abs(days) / DAYS_PER_MONTH:.1f} months " if interval.low == interval.high else ""
    if clock == "ages" and not amount:
        amount = f"at least {abs(days) / DAYS_PER_MONTH:.0f} months "
    return f"{amount}{'earlier' if days < 0 else 'later'} by the {clock}{values}"


def _time_contradictions(rows: Sequence[Scan], config: CohortConfig) -> Iterator[str]:
    clocks, reported = _readings(rows), set()
    for names in combinations(clocks, 2):
        one, other = (clocks[name] for name in names)
        shared = sorted(one.keys() & other.keys(), key=lambda index: (one[index], other[index]))
        for i, j in map(sorted, pairwise(shared)):
            said = [_interval(name, clocks[name][j] - clocks[name][i], rows[i], rows[j], config) for name in names]
            if (i, j) not in reported and said[0].contradicts(said[1]):
                reported.add((i, j))
                clauses = (_statement(name, told, rows[i], rows[j]) for name, told in zip(names, said, strict=True))
                may_be_late = {_SESSION_NAMES, "months"} & set(names) and said[0].low * said[1].low > 0
                remedy = " If the visit did stray so far, raise cohort.session_tolerance_months." if may_be_late else ""
                yield (
                    f"{rows[i].source} and {rows[j].source} contradict each other: for subject {rows[i].subject} the "
                    f"second is {', but '.join(clauses)}. Correct the wrong value, or the id if they are two people."
                    + remedy
                )


def contradictions(rows: Sequence[Scan], config: CohortConfig) -> list[str]:
    """Describe each way in which one person's rows cannot all be true, naming the rows."""
    if len(rows) < 2:
        return []
    found = list(_time_contradictions(rows, config))
    by_sex = {row.sex: row for row in reversed(rows) if row.sex}
    if len(by_sex) > 1:
        found.append(_sex_contradiction(*(row for row in rows if row.sex and by_sex[row.sex] is row)))
    return found


def entry_contradictions(person: Scan, visits: Sequence[Scan]) -> list[str]:
    """Describe each way in which a row about a person, with their age at entry, contradicts their visits' rows."""
    other_sex = [visit for visit in visits if person.sex and visit.sex not in (None, person.sex)]
    found = [_sex_contradiction(person, other_sex[0])] if other_sex else []
    aged = [visit for visit in visits if visit.age and not visit.age_may_be_capped]
    if person.age and aged:
        first, last = (pick(aged, key=lambda visit: visit.age or 0) for pick in (min, max))
        too_old = (person.age - (last.age or 0)) * DAYS_PER_YEAR > _WHOLE_AGE_DAYS
        # Entry may precede the first session by years, unless that session is named as the baseline.
        is_entry = session_days(first.session) == 0 and not person.age_may_be_capped
        if too_old or (is_entry and ((first.age or 0) - person.age) * DAYS_PER_YEAR > _WHOLE_AGE_DAYS):
            found.append(
                f"{person.source} and {first.source} contradict each other: they give subject {person.subject} the "
                f"ages {person.age:g} and {first.age:g}. Correct the wrong one, or the id if they are two people."
            )
    return found


def _sex_contradiction(*rows: Scan) -> str:
    return (
        f"{' and '.join(row.source for row in rows)} contradict each other: they give subject {rows[0].subject} the "
        f"sexes {' and '.join(str(row.sex) for row in rows)}. Correct the wrong one, or the id if they are two people."
    )
