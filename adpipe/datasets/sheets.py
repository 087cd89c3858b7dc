"""The one reader of tables: it finds the header, names the columns and collects every bad cell."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from adpipe.datasets.cells import Cells, readings
from adpipe.datasets.records import FORMULA, some
from adpipe.datasets.values import AGE_RANGE, MISSING, date_orders, name_key, parse_age, parse_date, parse_number
from adpipe.errors import InputError

MAX_ROWS = 200_000
_HEADER_WITHIN_ROWS = 50
_BLANKS = " \t\r\n\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
_DECIMAL_ZERO = re.compile(r"(?<=\d)[.,]00?$")
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
# What keeps a cell text in a spreadsheet: a leading apostrophe, or ="007".
_TEXT_GUARD = re.compile(r"""'(?P<a>'*[-=+@\d].*)|="(?P<b>[^"]*)\"""", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """A kind of table: each column with its headings as name keys, best first, and the columns it must have."""

    columns: Mapping[str, str]
    required: tuple[str, ...]
    """Each entry is one column, or several of which one is enough."""
    missing: frozenset[str] = MISSING
    usual_name: str = "(?!)"
    """A pattern for the start of the name that the table's maker gives the file."""
    holds: Callable[["Sheet"], bool] | None = None
    """Tells this kind of table, by its contents, from another with the same few headings."""

    @cached_property
    def _ranked_headings(self) -> dict[str, tuple[int, str]]:
        return {key: (rank, column) for column, keys in self.columns.items() for rank, key in enumerate(keys.split())}

    def locate(self, header: list[str]) -> dict[str, int] | None:
        """Give the index of each column in ``header``, or None if a required one is absent."""
        known = self._ranked_headings
        found = sorted((known[key], place) for place, key in enumerate(map(name_key, header)) if key in known)
        places = {column: place for (_, column), place in reversed(found)}
        return places if all(places.keys() & set(group.split()) for group in self.required) else None


@dataclass
class Reading:
    """The errors, failures and notes that are collected while one input is read."""

    date_order: str = "auto"
    problems: list[str] = field(default_factory=list)
    """Faults that stop the command."""
    failures: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Faults that fail one subject, by id."""
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, dict[str, None]] = field(default_factory=dict)
    """Notes that many subjects or files may share, each with their names in order."""
    refused_rows: set[str] = field(default_factory=set)
    """The sources of the rows with a cell that could not be read."""

    def remark(self, text: str, name: str) -> None:
        """Add a subject or a file to those that the note ``text`` concerns."""
        self.remarks.setdefault(text, {})[name] = None

    def all_notes(self) -> list[str]:
        """List the notes, and after them each remark with whom it concerns."""
        return self.notes + [f"{text} ({len(names)}): {some(names)}." for text, names in self.remarks.items()]


@dataclass
class Sheet:
    """A table that was found in a file, with the index of each of its layout's columns in ``places``."""

    path: Path
    layout: Layout
    header: list[str]
    places: dict[str, int]
    reading: Reading
    rows: list["Row"] = field(default_factory=list)
    remark_lines: list[int] = field(default_factory=list)
    _orders: dict[str, set[str]] = field(default_factory=dict)

    def __iter__(self) -> Iterator["Row"]:
        return iter(self.rows)

    @cached_property
    def bins_ages(self) -> bool:
        """Whether several ages are given and all are ranges, as in studies that bin them for privacy."""
        ages = [text for row in self.rows if (text := row.text("age")) and not text.endswith("+")]
        return len(ages) > 1 and all(map(AGE_RANGE.fullmatch, ages))

    def date_orders(self, column: str) -> set[str]:
        """Give what the settings, or else the column's dates, say of whether the day or the month comes first."""
        if self.reading.date_order != "auto":
            return {self.reading.date_order}
        if column not in self._orders:
            self._orders[column] = date_orders(row.raw(column) for row in self.rows)
        return self._orders[column]

    def covariates(self) -> list[dict[str, str]]:
        """Give each row's values in the columns that the layout does not name."""
        rows: list[dict[str, str]] = [{} for _ in self.rows]
        for place, heading in enumerate(self.header):
            if heading and place not in self.places.values():
                cells = [_clean(row.cells[place]) for row in self.rows]
                cells = _with_points(["" if cell.casefold() in MISSING else cell for cell in cells])
                for values, cell in zip(rows, cells, strict=True):
                    if cell:
                        values[heading] = cell
        return rows


@dataclass
class Row:
    """One row of a sheet. Its getters give None for an absent column or a missing value, and record a bad value."""

    sheet: Sheet
    line: int
    cells: list[str]
    owner: str | None = None
    """The subject who fails alone if a cell is bad. With none, a bad cell stops the command."""

    @property
    def source(self) -> str:
        """The file and the row, for messages."""
        return f"{self.sheet.path.name} row {self.line}"

    def heading(self, column: str) -> str:
        """Give a column's heading as the file spells it; empty if the column is absent."""
        place = self.sheet.places.get(column)
        return "" if place is None else self.sheet.header[place]

    def raw(self, column: str) -> str:
        """Give a cell's text, even if it marks a missing value."""
        place = self.sheet.places.get(column)
        return "" if place is None else _clean(self.cells[place])

    def text(self, column: str) -> str | None:
        """Give a cell's text, unless it marks a missing value."""
        text = self.raw(column)
        return None if text.casefold() in self.sheet.layout.missing else text

    def code(self, column: str) -> str:
        """Give an id or a code in capitals, without the .0 that pandas adds. Empty if it is missing."""
        if not (text := self.text(column)):
            return ""
        code = unicodedata.normalize("NFKC", text).upper()
        return _DECIMAL_ZERO.sub("", code).rstrip(".")

    def refuse(self, column: str, cause: object, owner: str | None = None) -> None:
        """Record a bad cell: as a failure of ``owner`` or of the row's owner, or else as an error in the input."""
        reading, owner = self.sheet.reading, owner or self.owner
        reading.refused_rows.add(self.source)
        faults = reading.failures[owner] if owner else reading.problems
        faults.append(f"{self.source}: {self.heading(column)} {self.raw(column)[:80]!r} {cause}.")

    def age(self, subject: str, units_per_year: float = 1) -> tuple[float | None, bool]:
        """Read the age in years, and whether it is capped. A range among exact ages fails ``subject`` alone."""
        if not (text := self.text("age")):
            return None, False
        try:
            return parse_age(text, units_per_year)
        except ValueError as error:
            if not AGE_RANGE.fullmatch(text):
                self.refuse("age", error)
            elif self.sheet.bins_ages:
                self.sheet.reading.remark("Ages are given as ranges, and are not used", subject)
            else:
                self.refuse("age", "is a range. Give one number, or n/a", subject)
            return None, False

    def number(self, column: str, low: float, high: float) -> float | None:
        """Read a number that must lie from ``low`` to ``high``."""
        text = self.text(column)
        try:
            return parse_number(text, low, high) if text else None
        except ValueError as error:
            self.refuse(column, error)
            return None

    def day(self, column: str, usual_order: str = "", *, needed: bool = True) -> int | None:
        """Read a date as a count of days.

        ``usual_order`` is for a table whose maker fixes the order of day and month. A date that is not ``needed`` is
        None where it is unclear, and no fault.
        """
        text = self.text(column)
        try:
            return (
                parse_date(text, self.sheet.date_orders(column) or {usual_order} - {""}).toordinal() if text else None
            )
        except ValueError as error:
            if needed:
                self.refuse(column, error)
            return None


def rows_by(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    """Group rows by the code in one column."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.code(column), []).append(row)
    return groups


def guarded(cell: str) -> str:
    """Escape a cell so that it stays text in a spreadsheet, and is read back as it was."""
    risky = FORMULA.match(cell) or re.match(r"'+[-+\d]", cell)  # The reader takes an apostrophe off a number too.
    return f"'{cell}" if risky else cell


def _clean(cell: str) -> str:
    cell = cell.strip(_BLANKS)
    match = cell.startswith(("'", "=")) and _TEXT_GUARD.fullmatch(cell)
    return match["a"] or match["b"] if match else cell


def _with_points(cells: list[str]) -> list[str]:
    """Turn decimal commas to points in a column of numbers, unless every comma could mark thousands."""
    commas = [cell for cell in cells if "," in cell]
    numeric = all(re.fullmatch(r"([-+]?\d+([.,]\d+)?([eE][-+]?\d+)?)?", cell) for cell in cells)
    if numeric and not all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        return [cell.replace(",", ".") for cell in cells]
    return cells


def find_sheet(path: Path, reading: Reading, *layouts: Layout) -> Sheet | None:
    """Read the table in a CSV, TSV or XLSX file, under the first row with the headings of one of the layouts."""
    for cells in readings(path):
        for line, header in islice(cells, _HEADER_WITHIN_ROWS):
            for layout in layouts:
                if places := layout.locate(header):
                    sheet = Sheet(path, layout, [_clean(heading) for heading in header], places, reading)
                    _check_header(sheet, line)
                    _fill(sheet, cells)
                    return sheet
    return None


def _check_header(sheet: Sheet, line: int) -> None:
    keys = [name_key(heading) for heading in sheet.header]
    for place in sheet.places.values():
        if keys.count(keys[place]) > 1:
            sheet.reading.problems.append(
                f"{sheet.path.name} row {line}: there are two columns named {sheet.header[place]}. Remove one."
            )


def _is_remark(filled: list[str]) -> bool:
    """Tell whether a row's filled cells are a rule, a comment, a sentence on its own, units or a total."""
    if not any(map(str.isalnum, "".join(filled))) or filled[0].startswith("# "):
        return True
    if len(filled) == 1 and (filled[0][0] == "#" or (filled[0].count(" ") > 2 and not re.search(r"\.nii", filled[0]))):
        return True
    if all(cell[0] + cell[-1] in ("()", "[]") for cell in filled):
        return True
    return bool(_TOTAL.fullmatch(filled[0])) and not any(re.search("[a-zA-Z]", cell) for cell in filled[1:])


def _fill(sheet: Sheet, rows: Cells) -> None:
    width, headings = len(sheet.header), list(filter(None, sheet.header))
    for line, cells in rows:
        filled = [text for cell in cells if (text := cell.strip(_BLANKS))]
        if not filled or filled == headings:
            continue
        if _is_remark(filled):
            sheet.remark_lines.append(line)
            continue
        row = Row(sheet, line, cells + [""] * (width - len(cells)))
        if any(cell.strip(_BLANKS) for cell in cells[width:]):
            sheet.reading.problems.append(
                f"{row.source} has {len(cells)} cells under {width} headings. "
                "Put quotes round a value that holds the separator, such as a decimal comma."
            )
        elif any(cell.count(separator) >= width - 1 for cell in filled if "\n" in cell for separator in ",;\t"):
            sheet.reading.problems.append(f"{row.source} opens a quote that swallows the next rows. Close it.")
        else:
            sheet.rows.append(row)
        if len(sheet.rows) > MAX_ROWS:
            raise InputError(f"{sheet.path} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")
