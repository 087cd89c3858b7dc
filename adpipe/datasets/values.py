"""Numbers and dates as people write them. Each parser raises ValueError with the cause and the remedy."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache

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
ADULT_YEARS = (18, 120)
"""The ages that are believed. The template is an adult's, and a child's age is far more often a slip, as 7.3 for 73."""
AGE_RANGE = re.compile(r"\d+(\.\d+)?\s*(-|\u2013|\u2014|to)\s*\d+(\.\d+)?\s*(y[a-z]*)?|(<=?|\u2264|under)\s*\d+", re.I)
_CAPPED_AGE = re.compile(
    r"(?:>\s*=?|\u2265|over|above)\s*(?P<a>\d+)|(?P<b>\d+(?:\.\d+)?)\s*(?:\+|plus|(?:or|and) (?:older|over|above))",
    re.I,
)


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Strip a name of its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def words_of(text: str) -> str:
    """Reduce text to its runs of letters and digits, in lower case and joined by spaces."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def parse_age(text: str, units_per_year: float = 1) -> tuple[float, bool]:
    """Read an adult's age in years, and whether it is written as a lower bound, such as 89+."""
    capped = _CAPPED_AGE.fullmatch(text)
    youngest, oldest = (years * units_per_year for years in ADULT_YEARS)
    try:
        number = parse_number(capped["a"] or capped["b"] if capped else text, youngest, oldest)
    except ValueError:
        raise ValueError(
            f"is not a number from {youngest:g} to {oldest:g}, as an adult's age is. Correct it, or leave it empty"
        ) from None
    return round(number / units_per_year, 6), bool(capped)


def parse_number(text: str, low: float, high: float) -> float:
    """Read a number with a decimal point or comma. The range settles whether 1,095 is about one or a thousand."""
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
    """Find which of day-first and month-first a column's dates prove. Dots alone mean day-first, wherever used."""
    found = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    orders = {"day-first" for match in found if int(match[3]) <= 12 < int(match[1]) <= 31}
    orders |= {"month-first" for match in found if int(match[1]) <= 12 < int(match[3]) <= 31}
    return orders or ({"day-first"} if found and all(match[2] == "." for match in found) else set())


def parse_date(text: str, orders: set[str]) -> date:
    """Read a date. ``orders`` is what is known of its column: day-first, month-first, neither or both."""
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
    """Read the nominal field strength from text such as 3T, 1,5 or 2.89362. Old scanners record it in gauss."""
    match = re.search(r"\d+([.,]\d+)?", unicodedata.normalize("NFKC", text or ""))
    value = float(match[0].replace(",", ".")) if match else 0
    return round(2 * (value / 1e4 if value > 100 else value)) / 2 or None
