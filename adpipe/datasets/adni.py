"""The reader of ADNI downloads: one image for each visit, with the diagnosis at its date."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path

from adpipe.config.cohort import CohortConfig
from adpipe.datasets import adni_tables as tables
from adpipe.datasets.acquisition import with_acquisition
from adpipe.datasets.adni_images import AdniImage, find_images, rank_and_variant
from adpipe.datasets.adni_series import SeriesRecords
from adpipe.datasets.adni_visits import choose_visits
from adpipe.datasets.choice import Candidate
from adpipe.datasets.covariates import standard_sex
from adpipe.datasets.history import NEAR_DAYS, diagnosis_at, with_outcome
from adpipe.datasets.labels import ENTRY_GROUPS
from adpipe.datasets.records import DAYS_PER_YEAR, Scan
from adpipe.datasets.scores import scores_at
from adpipe.datasets.sheets import Reading, Row
from adpipe.datasets.tree import Tree, find_tables
from adpipe.datasets.values import ADULT_YEARS
from adpipe.errors import ScanError
from adpipe.geometry.files import read_grid

_UNUSABLE_GRADE = "4"  # Mayo grades an image from 1, excellent, to 4.


def read_adni(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Read every visit of every participant who has a usable T1."""
    rows = find_tables(tree, reading, tables.LAYOUTS)
    records = SeriesRecords(tree, rows)
    dxsum, adnimerge = (tables.by_person(rows[kind]) for kind in ("dxsum", "adnimerge"))
    people, masks = _usable_images(tree, rows, records, reading)
    scans = []
    for subject, images in people.items():
        records.describe(images)
        candidates = [_candidate(image, records.listing(image)) for image in images]
        series = {image.path: image.series_id for image in images}
        visits = choose_visits(candidates, series, config, reading)
        visits = [_with_mask(scan, masks.get((subject, series[scan.t1w or Path()])), reading) for scan in visits]
        roster = tables.roster_id(subject)
        visits = _with_diagnoses(visits, dxsum.get(roster, []), adnimerge.get(roster, []), reading)
        scans += _with_person(visits, adnimerge.get(roster, []))
    listed = {row.code("subject") for row in rows["images"] if "group" in row.sheet.places}
    for subject in sorted(listed - people.keys() - {""}):
        reading.remark("Left out: in an image list, with no usable T1 in the folder", subject)
    return scans


def _failed(images: list[AdniImage], rows: dict[str, list[Row]]) -> set[Path]:
    """Find the images that failed quality control, or whose series did. A rating must be of the same person."""
    failures = [("series", row) for row in rows["series_quality"] if row.code("passed") == "0"]
    failures += [("image", row) for row in rows["image_quality"] if row.code("grade") == _UNUSABLE_GRADE]
    bad = {(kind, tables.person_of(row), tables.archive_id(row, kind)) for kind, row in failures}

    def is_bad(kind: str, image: AdniImage, number: int | None) -> bool:
        return bool(number) and any((kind, person, number) in bad for person in ("", tables.roster_id(image.subject)))

    graded = [image for image in images if is_bad("image", image, image.image_id)]
    bad |= {("series", tables.roster_id(image.subject), image.series_id) for image in graded}
    return {image.path for image in graded + [image for image in images if is_bad("series", image, image.series_id)]}


def _usable_images(
    tree: Tree, rows: dict[str, list[Row]], records: SeriesRecords, reading: Reading
) -> tuple[dict[str, list[AdniImage]], dict[tuple[str, int | None], Path]]:
    """Give each person's dated T1s that did not fail ADNI's quality control, and the brain mask of each series."""
    images, people = list(find_images(tree)), defaultdict(list)
    masks: dict[tuple[str, int | None], Path] = {}
    for image in images:
        for row in records.listing(image):
            image.day = image.day or row.day("date", "month-first")
            image.series_id = image.series_id or tables.archive_id(row, "series")
    failed = _failed(images, rows)
    for image in images:
        if image.is_brain_mask and image.series_id:
            masks[image.subject, image.series_id] = image.path
        elif not image.is_t1:
            reading.remark("Kinds of image that are no T1 scan, and are not used", image.description)
        elif failed and image.path in failed:
            reading.remark("Images that failed ADNI's quality control, and are not used", _name(image))
        elif image.day is None:
            reading.remark("Images not used, since no folder or collection CSV gives their date", _name(image))
        else:
            people[image.subject].append(image)
    return people, masks


def _name(image: AdniImage) -> str:
    number = f"I{image.image_id}" if image.image_id else f"S{image.series_id}"
    return f"{image.subject} {number}"


def _age(row: Row) -> float | None:
    """Read an age. The archive gives 0 where it knows none."""
    age = row.number("age", 0, 130)
    return age if age and age >= ADULT_YEARS[0] else None


def _candidate(image: AdniImage, rows: list[Row]) -> Candidate:
    def first(column: str) -> str | None:
        return next(filter(None, (row.text(column) for row in rows)), None)

    visit, group = first("visit"), ENTRY_GROUPS.get((first("group") or "").upper())
    # Group is the state at enrolment. It may have changed by a later scan, unless it was dementia.
    at_entry = not visit or visit.isdecimal() or tables.is_screening(visit)
    scan = Scan(
        image.subject,
        _name(image),
        date.fromordinal(image.day or 1).isoformat(),
        image.day,
        image.path,
        diagnosis=group if at_entry or group == "AD" else None,
        age=next(filter(None, map(_age, rows)), None),
        sex=None if first("sex") == "X" else standard_sex(first("sex")),  # The archive's mark for unknown.
        site=image.subject[:3],
        covariates={"adni_visit": visit} if visit else {},
    )
    return Candidate(with_acquisition(scan, image.facts), *rank_and_variant(image))


def _with_mask(scan: Scan, mask: Path | None, reading: Reading) -> Scan:
    """Add the mask of the scan's series if their grids match: the processed images of one series differ in theirs."""
    try:
        if mask and scan.t1w and (scan.t1w.is_dir() or not read_grid(mask).matches(read_grid(scan.t1w))):
            reading.remark("MIDAS masks on another grid than the image; a mask is computed instead", scan.source)
            return scan
    except ScanError:  # Reported with the subject's other damaged files.
        pass
    return replace(scan, mask=mask) if mask else scan


def _with_diagnoses(visits: list[Scan], dxsum: list[Row], adnimerge: list[Row], reading: Reading) -> list[Scan]:
    first = visits[0]
    screening_day = first.days if tables.is_screening(first.covariates.get("adni_visit", "")) else None
    history = tables.diagnoses(dxsum, screening_day) or tables.diagnoses(adnimerge, screening_day)
    dated = [with_outcome(replace(scan, diagnosis=diagnosis_at(history, scan.days or 0)), history) for scan in visits]
    examined = any(abs(days - (first.days or 0)) <= NEAR_DAYS for days, _ in history)
    if not dated[0].diagnosis and first.diagnosis and not examined and (screening_day or not history):
        reading.remark("Diagnosis taken from the enrolment Group; add DXSUM for the one at the scan", first.subject)
        dated[0] = replace(dated[0], diagnosis=first.diagnosis)
    elif not dated[0].diagnosis and examined:
        reading.remark("No diagnosis, since the dementia is not Alzheimer's", first.subject)
    elif not dated[0].diagnosis:
        reading.remark("No diagnosis within six months of the first scan; is DXSUM there and recent?", first.subject)
    return dated


def _with_person(visits: list[Scan], adnimerge: list[Row]) -> list[Scan]:
    """Add age, sex, education, APOE4 and scores from ADNIMERGE, whose AGE is the baseline's on every row."""
    if not adnimerge:
        return visits
    entry = min(adnimerge, key=lambda row: (row.code("visit") != "BL", row.day("date") or date.max.toordinal()))
    age, day = _age(entry), entry.day("date") if entry.code("visit") == "BL" else None
    known = {name: f"{n:g}" for name in ("education", "apoe4") if (n := entry.number(name, 0, 99)) is not None}
    dated = [(row.day("date"), row) for row in adnimerge]
    return [
        replace(
            scan,
            age=round(age + ((scan.days or 0) - day) / DAYS_PER_YEAR, 2) if age and day else scan.age,
            sex=standard_sex(entry.text("sex")) or scan.sex,
            covariates=scan.covariates | known | scores_at(dated, scan.days or 0),
        )
        for scan in visits
    ]
