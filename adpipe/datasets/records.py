"""The records that every reader gives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

DAYS_PER_YEAR = 365.25
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
FILE_COLUMNS = ("t1w", "mask", "labels", "gm", "dm")
FORMULA = re.compile(r"'*(?![+-]\d*\.?\d+$)\s*[=+@-]")
"""What a spreadsheet would run: not a plain signed number. Leading apostrophes count, so that a guard can be undone."""
STATE_FOLDER = ".adpipe"
"""The folder that marks a study, so that one kept inside a download is not read as part of it."""
_USUAL_AGE_CAPS = (89, 90)  # For privacy, BIDS gives everyone older as 89, and HIPAA as 90.


@dataclass(frozen=True)
class Scan:
    """One visit of one person. Paths are absolute."""

    subject: str
    source: str
    """Where the record came from, for messages: a file and its row."""
    session: str | None = None
    days: float | None = None
    """On a clock shared by this subject's scans."""
    t1w: Path | None = None
    orientation: str | None = None
    mask: Path | None = None
    labels: Path | None = None
    gm: Path | None = None
    dm: Path | None = None
    diagnosis: str | None = None
    age: float | None = None
    sex: str | None = None
    site: str | None = None
    covariates: dict[str, str] = field(default_factory=dict)
    field_strength: float | None = None
    """In tesla."""
    conversion_months: float | None = None
    """From this scan to the first diagnosis of dementia."""
    followed_months: float | None = None
    """From this scan to the last diagnosis before any dementia."""
    choice: str = ""
    """Why this image, where the visit had several."""
    acquisition: dict[str, str] = field(default_factory=dict)
    """What is recorded of the scanner and the sequence, under the names of `acquisition.FACTS`."""
    age_capped: bool = False
    """Whether the age was written as a lower bound, such as 89+."""
    clocks: dict[str, float] = field(default_factory=dict)
    """Every time that the input states for this visit, in days, by clock. Emptied once they have been compared."""
    part: int = field(default=0, compare=False)
    """In `Subject.visits`: which of the person's scanners made it, from 1. Zero if it is not to be measured."""
    unused: str = field(default="", compare=False)
    """Why it is not to be measured."""
    is_missing: bool = field(default=False, compare=False)
    """Whether that is for want of a file that the input names."""

    @property
    def age_may_be_capped(self) -> bool:
        """Whether the person may be older than ``age``, which then cannot time the visit."""
        return self.age_capped or self.age in _USUAL_AGE_CAPS

    @property
    def files(self) -> dict[str, Path]:
        """The files given, by column."""
        return {column: path for column in FILE_COLUMNS if (path := getattr(self, column))}

    @property
    def has_data(self) -> bool:
        """False for a clinical visit, which only adds to the history of diagnoses."""
        return bool(self.t1w or self.labels or self.gm or self.dm)


@dataclass(frozen=True)
class Subject:
    """One person's visits: among them the baseline and, where one falls inside the window, the follow-up."""

    id: str
    baseline: Scan
    followup: Scan | None = None
    interval_years: float | None = None
    pairing_note: str = ""
    """Why there is no follow-up, where there were later visits, or what is uncertain about the pair."""
    problem: str = ""
    """Why this subject fails before any work, such as a missing baseline file."""
    visits: tuple[Scan, ...] = ()
    """Every scan, the baseline first."""

    @property
    def scans(self) -> tuple[Scan, ...]:
        """The baseline and any follow-up: the only scans from which features come."""
        return (self.baseline, self.followup) if self.followup else (self.baseline,)

    @property
    def series(self) -> tuple[Scan, ...]:
        """The baseline, and every scan that shares its scanner with another. Empty if no two do."""
        parts = [scan.part for scan in self.visits]
        shared = [scan for scan in self.visits[1:] if scan.part and parts.count(scan.part) > 1]
        return (self.visits[0], *shared) if shared else ()


@dataclass(frozen=True)
class Cohort:
    """Everyone in one input, in order of id."""

    subjects: tuple[Subject, ...]
    notes: tuple[str, ...] = ()
    """Choices the reader made, and who was left out."""
    kind: str = "manifest"


def file_label(subject: str) -> str:
    """Reduce a subject's id to the letters and digits that file names carry."""
    return "".join(filter(str.isalnum, subject.removeprefix("sub-")))


def some(names: Iterable[object], limit: int = 8) -> str:
    """Join names for a message, as "a, b and 3 more" where there are more than ``limit``."""
    texts = list(map(str, names))
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def by_reason(reasons: Mapping[str, str], limit: int = 8) -> list[str]:
    """Group subjects by their reasons, as a line for each reason, the commonest first."""
    subjects = defaultdict(list)
    for subject, why in reasons.items():
        subjects[why].append(subject)
    ranked = sorted(subjects.items(), key=lambda item: -len(item[1]))
    rest = sum(len(names) for _, names in ranked[limit:])
    return [f"{some(names)}: {why}" for why, names in ranked[:limit]] + [f"and {rest} more"] * bool(rest)
