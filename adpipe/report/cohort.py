"""The table of a study's groups: their sizes, ages and sexes."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev

from adpipe.report.words import Row, where


def _ages(members: Sequence[Row]) -> Row | None:
    if not (ages := [row["age"] for row in members if isinstance(row.get("age"), int | float)]):
        return None
    spread = stdev(ages) if len(ages) > 1 else None
    return {"count": len(ages), "mean": fmean(ages), "sd": spread, "low": min(ages), "high": max(ages)}


def describe_groups(subjects: Sequence[Row]) -> list[Row]:
    """Count each diagnosis's subjects by status, and give the ages and sexes of the usable ones."""
    groups = []
    for name in sorted({row["diagnosis"] for row in subjects}, key=lambda name: (name is None, str(name))):
        usable = where(members := where(subjects, diagnosis=name), status="ok")
        sexes = (row["sex"] for row in usable if row.get("sex") is not None)
        # A column of codes with a gap in it reads back as floats.
        counts = Counter(sorted(f"coded {sex:g}" if isinstance(sex, int | float) else str(sex) for sex in sexes))
        statuses = Counter(row["status"] for row in members)
        groups.append({"name": name, "statuses": statuses, "age": _ages(usable), "sexes": counts})
    return groups
