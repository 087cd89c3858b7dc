"""The table that names the labels of a user's atlas."""

import re
from collections import Counter
from pathlib import Path

from adpipe.datasets.cells import readings
from adpipe.datasets.sheets import Layout, Reading, find_sheet
from adpipe.errors import InputError

_LAYOUT = Layout(
    {
        "index": "index id labelid roiid regionid value number label roi",
        "name": "name labelname roiname regionname region structure",
    },
    required=("index", "name"),
    missing=frozenset([""]),
)
_LABEL_AS_NAME = Layout({"index": "index id value number", "name": "label"}, ("index", "name"), frozenset([""]))
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0+)?")
# A look-up table has no headings: the label, the name, and then perhaps a colour or a code.
_LINE = re.compile(r"(\d+)\s+(.+?)(?:(?:\s+\d+){3,4}|\s+\d{4})?")


def _without_headings(path: Path) -> list[tuple[str, str]]:
    """Read the rows that start with a label, under the separator that finds the most."""
    found: list[list[tuple[str, str]]] = [[]]
    for cells in readings(path):
        found.append([])
        for _, row in cells:
            if len(row) > 1 and _WHOLE_NUMBER.fullmatch(row[0].strip()):
                found[-1].append((row[0].strip(), row[1].strip()))
            elif len(row) == 1 and (line := _LINE.fullmatch(row[0].strip())):
                found[-1].append((line[1], line[2]))
    return max(found, key=len)


def read_region_names(path: Path) -> dict[int, str]:
    """Read the name of each label, from a table with the columns ``index`` and ``name`` or from a look-up table."""
    reading = Reading()
    if sheet := find_sheet(path, reading, _LAYOUT, _LABEL_AS_NAME):
        rows = [(row.raw("index"), row.raw("name")) for row in sheet]
    elif not (rows := _without_headings(path)):
        raise InputError(f"{path} names no region. Give a table with the columns index and name.")
    names: dict[int, str] = {}
    for index, text in rows:
        name = " ".join(text.split())
        if not (number := _WHOLE_NUMBER.fullmatch(index)) or not name:
            reading.problems.append(f"{path}: the row {index!r}, {name!r} needs a whole number and a name.")
        elif names.setdefault(int(number[1]), name) != name:
            reading.problems.append(f"{path} gives the label {index} two names. Remove one.")
    if reading.problems:
        raise InputError(*reading.problems)
    counts = Counter([*names.values(), "subject"])  # Many atlases give both sides one name, and columns must differ.
    return {label: name if counts[name] == 1 else f"{name} {label}" for label, name in names.items() if label}
