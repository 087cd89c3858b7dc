"""Sex and site as people type them, to one spelling each."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from adpipe.datasets.records import Scan, some
from adpipe.datasets.values import name_key

_SEXES: dict[str, str | None] = {
    **dict.fromkeys(["m", "male", "man"], "M"),
    **dict.fromkeys(["f", "female", "woman"], "F"),
    **dict.fromkeys(["u", "unknown", "none", "missing"]),
}


def standard_sex(text: str | None) -> str | None:
    """Give M or F, or None if unknown. A code stays a code, since studies differ in what 1 and 2 mean."""
    return _SEXES.get(name_key(text), re.sub(r"(?<=\d)[.,]0+$", "", text)) if text else None


def mixed_sex_codes(scans: Sequence[Scan]) -> list[str]:
    """Describe the fault, if some rows give the sex as a number and others as M or F."""
    coded = [scan for scan in scans if scan.sex and scan.sex.lstrip("-").isdecimal()]
    spelt = [scan for scan in scans if scan.sex in ("M", "F")]
    if not coded or not spelt:
        return []
    few, many = sorted((coded, spelt), key=len)
    return [
        f"{some(dict.fromkeys(scan.source for scan in few))}: sex is {few[0].sex!r}, but {many[0].sex!r} in "
        f"{many[0].source}, and nothing says which code is which sex. Write M or F throughout."
    ]


def site_key(site: str) -> str:
    """Give a key that is equal for two spellings of a site. It ignores case, punctuation and a number's padding."""
    plain = re.sub(r"^(\d+)[.,]0$", r"\1", unicodedata.normalize("NFKC", site).casefold())
    runs = re.findall(r"\d+|[^\W\d_]+", plain)
    return "".join(f" {run.lstrip('0')} " if run.isdecimal() else run for run in runs) or plain


def commonest_spellings(texts: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Map each text to the commonest of those with the same ``key``. A tie goes to mixed case, then to the first."""
    counts = Counter(texts)
    ranked = sorted(counts, key=lambda text: (-counts[text], text.isupper() or text.islower(), text))
    best = {key(text): text for text in reversed(ranked)}
    return {text: best[key(text)] for text in ranked}
