"""The choice of the visits that a person's rates come from."""

import os
from collections.abc import Sequence
from dataclasses import replace

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.acquisition import differences
from adpipe.datasets.records import Scan, some
from adpipe.geometry.files import why_absent

NO_SLOPE_ACROSS = "No slope crosses a change of scanner, so the rates come from the longest part of the series."


def missing_files(scans: Sequence[Scan], columns: Sequence[str] | None = None) -> str:
    """Describe the files that these scans name, in all columns or some, and that do not exist."""
    return " ".join(
        why_absent(path, f" ({column}, {scan.source})")
        for scan in scans
        for column, path in scan.files.items()
        if column in (columns or scan.files) and not os.path.exists(path)  # noqa: PTH110 (Path.exists raises if too long)
    )


def length(times: Sequence[float]) -> tuple[float, int]:
    """The key that ranks the parts of a series: the time that they span, and then their scans."""
    return (round(max(times) - min(times), 6), len(times)) if times else (0, 0)


def longest_part(visits: Sequence[Scan]) -> list[Scan]:
    """Pick the scans that will give the rates if none proves bad. The earlier part wins a tie."""
    parts = [[scan for scan in visits if scan.part == part] for part in sorted({scan.part for scan in visits} - {0})]
    return max(parts, key=lambda scans: length([scan.days or 0 for scan in scans]), default=[])


def why_apart(scan: Scan, used: Sequence[Scan]) -> str:
    """Say why a scan is not measured with the ``used`` ones, which belong to another part."""
    changes = next(filter(None, (differences(other, scan) for other in used)), ["scanner"])
    return f"It differs from the visits in use in {some(changes, 4)}. {NO_SLOPE_ACROSS}"


def _obstacle(scan: Scan, baseline: Scan) -> str:
    if not scan.t1w:
        return "It has no t1w."
    if not baseline.t1w:
        return "The baseline has no t1w."
    if scan.days is None and scan is not baseline:
        return "Nothing says when it took place. Give days or dates."
    return ""


def with_parts(visits: Sequence[Scan], followup: Scan | None, config: CohortConfig) -> tuple[Scan, ...]:
    """Give each of a person's visits, in order of time, its ``part`` or the reason why it is ``unused``.

    A part is the visits on one scanner, even if a visit on another lies between them.
    """
    absent = [missing_files([scan], ("t1w", "mask")) for scan in visits]
    reasons = [missing or _obstacle(scan, visits[0]) for scan, missing in zip(visits, absent, strict=True)]
    usable = [index for index, reason in enumerate(reasons) if not reason]
    usable.sort(key=lambda index: index > 0 and visits[index] is not followup)
    for index in usable[config.max_visits or len(usable) :]:
        reasons[index] = f"cohort.max_visits is {config.max_visits}."
    parts: list[list[Scan]] = []
    marked = []
    for scan, reason, missing in zip(visits, reasons, absent, strict=True):
        if reason:
            marked.append(replace(scan, unused=reason, is_missing=bool(missing)))
            continue
        alike = [config.pair_unlike_scans or not any(differences(other, scan) for other in part) for part in parts]
        if not any(alike):
            parts.append([])
        index = [*alike, True].index(True)
        parts[index].append(scan)
        marked.append(replace(scan, part=index + 1))
    return tuple(marked)
