"""Clinical scores in a download's tables, and the ones that belong to a scan."""

from collections.abc import Iterable
from contextlib import suppress

from adpipe.datasets.history import NEAR_DAYS
from adpipe.datasets.sheets import Row
from adpipe.datasets.values import parse_number

_HIGHEST = {"mmse": 30, "cdr": 3, "cdr_sb": 18, "adas13": 85}


def scores_in(row: Row) -> dict[str, str]:
    """Read the scores that a row's layout names. A value outside its scale is a code for a missing one."""
    scores = {}
    for name, highest in _HIGHEST.items():
        with suppress(ValueError):
            if text := row.text(name):
                scores[name] = f"{parse_number(text, 0, highest):g}"
    return scores


def scores_at(visits: Iterable[tuple[float | None, Row]], days: float) -> dict[str, str]:
    """Take each score from the nearest of some dated rows that has it, within six months of a scan."""
    near = [(abs(day - days), day, row) for day, row in visits if day is not None and abs(day - days) <= NEAR_DAYS]
    found: dict[str, str] = {}
    for *_, row in sorted(near, key=lambda visit: visit[:2], reverse=True):
        found |= scores_in(row)
    return {name: found[name] for name in _HIGHEST if name in found}
