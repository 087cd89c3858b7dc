"""The one reader of tables: it finds the header, names the columns and collects every bad cell."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from adpipe.datasets.cells import Cells, readings
from adpipe.datasets.values import MISSING, date_orders, parse_date, parse_number
from adpipe.errors import InputError

MAX_ROWS = 200_000
_HEADER_WITHIN_ROWS = 50
_BLANKS = " \t\r\n\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
# What keeps a cell text in a spreadsheet: a leading apostrophe, or ="007".
_TEXT_GUARD = re.compile(r"""'(?P<a>'*[-=+@\d].*)|="(?P<b>[^"]*)\"""", re.DOTALL)


def name_key(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@dataclass(frozen=True)
class Layout:
    """A kind of table: each column with its headings as name keys, best first, and the columns it must have."""

    columns: Mapping[str, str]
    required: tuple[str, ...]
    """Each entry is one column, or several of which one is enough."""
    missing: frozenset[str] = MISSING

    def locate(self, header: list[str]) -> dict[str, int] | None:
        keys = [name_key(heading) for heading in header]
        places = {}
        for column, headings in self.columns.items():
            if found := [keys.index(key) for key in headings.split() if key in keys]:
                places[column] = found[0]
        return places if all(places.keys() & set(group.split()) for group in self.required) else None


@dataclass
class Reading:
    """What the readers of one input have to say."""

    date_order: str = "auto"
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Sheet:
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

    def date_orders(self, column: str) -> set[str]:
        if self.reading.date_order != "auto":
            return {self.reading.date_order}
        if column not in self._orders:
            self._orders[column] = date_orders(row.raw(column) for row in self.rows)
        return self._orders[column]

    def covariates(self) -> list[dict[str, str]]:
        """For each row, its values in the columns that the layout does not name."""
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
    """Its getters give None for an absent column or a missing value, and record a bad value as a problem."""

    sheet: Sheet
    line: int
    cells: list[str]

    @property
    def source(self) -> str:
        return f"{self.sheet.path.name} row {self.line}"

    def raw(self, column: str) -> str:
        place = self.sheet.places.get(column)
        return "" if place is None else _clean(self.cells[place])

    def text(self, column: str) -> str | None:
        text = self.raw(column)
        return None if text.casefold() in self.sheet.layout.missing else text

    def code(self, column: str) -> str:
        """An id or a code in capitals, empty if missing, without the .0 that a column with gaps gets from pandas."""
        code = unicodedata.normalize("NFKC", self.text(column) or "").upper()
        return re.sub(r"(?<=\d)[.,]00?$", "", code).rstrip(".")

    def refuse(self, column: str, cause: object) -> None:
        heading = self.sheet.header[self.sheet.places[column]]
        self.sheet.reading.problems.append(f"{self.source}: {heading} {self.raw(column)[:80]!r} {cause}.")

    def number(self, column: str, low: float, high: float) -> float | None:
        text = self.text(column)
        try:
            return parse_number(text, low, high) if text else None
        except ValueError as error:
            self.refuse(column, error)
            return None

    def day(self, column: str, usual_order: str = "") -> int | None:
        """A date as a count of days. ``usual_order`` is for a table whose maker fixes the order."""
        text = self.text(column)
        try:
            return (
                parse_date(text, self.sheet.date_orders(column) or {usual_order} - {""}).toordinal() if text else None
            )
        except ValueError as error:
            self.refuse(column, error)
            return None


def rows_by(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.code(column), []).append(row)
    return groups


def guarded(cell: str) -> str:
    """A cell as it must be written to stay text in a spreadsheet, and to be read back as it is."""
    risky = re.match(r"[-=+@]|'+[-=+@\d]", cell) and not re.fullmatch(r"[-+]\d*\.?\d+", cell)
    return f"'{cell}" if risky else cell


def _clean(cell: str) -> str:
    cell = cell.strip(_BLANKS)
    match = _TEXT_GUARD.fullmatch(cell)
    return match["a"] or match["b"] if match else cell


def _with_points(cells: list[str]) -> list[str]:
    """Turn decimal commas to points in a column of numbers, unless every comma could mark thousands."""
    commas = [cell for cell in cells if "," in cell]
    numeric = all(re.fullmatch(r"([-+]?\d+([.,]\d+)?([eE][-+]?\d+)?)?", cell) for cell in cells)
    if numeric and not all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        return [cell.replace(",", ".") for cell in cells]
    return cells


def find_sheet(path: Path, reading: Reading, *layouts: Layout) -> Sheet | None:
    """The table in a CSV, TSV or XLSX file, under the first row that holds the headings of one of the layouts."""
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
    """A rule, a comment, a sentence on its own, a row of units, or a total."""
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
