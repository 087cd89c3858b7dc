"""Numbers and dates as people write them. Each parser raises ValueError with the cause and the remedy."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from dateutil import parser

MISSING = frozenset(
    ["", "na", "n/a", "#n/a", "n.a.", "nan", "nat", "null", "<na>", "-", "--", "\u2013", "\u2014", ".", "?"]
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_TIME = r"(?:[T\s_,]+\d{1,2}[:_]\d\d.*)?"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.\u5e74] ?(\d{1,2})[-/.\u6708] ?(\d{1,2})[.\u65e5]?" + _TIME)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T?\d{6}.*)?")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d\d)" + _TIME)
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def parse_number(text: str, low: float, high: float) -> float:
    """A number with a decimal point or comma. The range settles whether 1,095 is about one or about a thousand."""
    plain = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    spellings = [plain]
    if grouped := _GROUPED.fullmatch(plain):
        spellings.append(plain.replace(grouped[1], ""))
    spellings = [spelling.replace(",", ".") for spelling in spellings]
    numbers = [float(s) for s in spellings if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", s)]
    fitting = [number for number in numbers if low <= number <= high]
    if len(fitting) > 1:
        raise ValueError(f"is ambiguous: {fitting[0]:g} or {fitting[1]:g}. Write it without the separator")
    if not fitting:
        raise ValueError(f"is not a number from {low:g} to {high:g}. Correct it, or leave it empty")
    return fitting[0]


def date_orders(texts: Iterable[str]) -> set[str]:
    """The orders that a column's dates prove. Dots alone suggest day-first, as in every country that uses them."""
    found = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    orders = {"day-first" for match in found if int(match[3]) <= 12 < int(match[1]) <= 31}
    orders |= {"month-first" for match in found if int(match[1]) <= 12 < int(match[3]) <= 31}
    return orders or ({"day-first"} if found and all(match[2] == "." for match in found) else set())


def parse_date(text: str, orders: set[str]) -> date:
    """``orders`` is what is known of the column: day-first, month-first, neither or both."""
    match = _YEAR_LAST.fullmatch(text)
    if match and len(orders) != 1 and int(match[1]) != int(match[3]) and max(int(match[1]), int(match[3])) <= 12:
        cause = "the column mixes both orders" if orders else "no other date in the column tells"
        raise ValueError(
            f"is ambiguous: the day or the month may come first, and {cause}. "
            "Write dates as YYYY-MM-DD, or use --set cohort.date_order=day-first (or month-first)"
        )
    try:
        if match:
            first, second = int(match[1]), int(match[3])
            day_first = "day-first" in orders if len(orders) == 1 else first > 12
            year = datetime.strptime(match[4], "%Y" if len(match[4]) == 4 else "%y").year
            day = date(year, second, first) if day_first else date(year, first, second)
        else:
            day = _plain_date(text)
        if 1800 <= day.year <= 2300:  # Wide, since anonymised dates are shifted by centuries.
            return day
    except (ValueError, OverflowError):
        pass
    order = f" with the {next(iter(orders)).replace('-', ' ')}" if match and len(orders) == 1 else ""
    raise ValueError(f"is not a whole date{order}. Write it as YYYY-MM-DD")


def _plain_date(text: str) -> date:
    if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        return date(*map(int, match.groups()))
    if re.fullmatch(r"[2-5]\d{4}([.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(int(text[:5]))
    # Two defaults expose a part that is absent, which dateutil would otherwise fill in.
    days = {parser.parse(text, default=datetime(2000 + n, n, n), ignoretz=True).date() for n in (1, 3)}
    if len(days) > 1 or not re.search("[a-zA-Z]{3}", text):
        raise ValueError(text)
    return days.pop()


def tesla(text: str | None) -> float | None:
    """The nominal field strength in text such as 3T, 1,5 or 2.89362; old scanners record it in gauss."""
    match = re.search(r"\d+([.,]\d+)?", unicodedata.normalize("NFKC", text or ""))
    value = float(match[0].replace(",", ".")) if match else 0
    return round(2 * (value / 1e4 if value > 100 else value)) / 2 or None
