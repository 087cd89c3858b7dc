"""An ADNI download as scans: one image for each visit, with the diagnosis at its date."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path

from adpipe.config.cohort import CohortConfig
from adpipe.datasets import adni_tables as tables
from adpipe.datasets.adni_images import Image, find_images, rank_and_variant, read_dicom_header, xml_files, xml_tesla
from adpipe.datasets.adni_visits import choose_visits
from adpipe.datasets.choice import Candidate
from adpipe.datasets.history import diagnosis_at, with_outcome
from adpipe.datasets.labels import ENTRY_GROUPS, standard_sex
from adpipe.datasets.records import DAYS_PER_YEAR, Scan, some
from adpipe.datasets.sheets import Reading, Row
from adpipe.datasets.tree import Tree, find_tables
from adpipe.errors import ScanError
from adpipe.geometry.files import read_grid

_Remarks = dict[str, list[str]]
"""For each thing worth saying, whom or what it concerns."""


def read_adni(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    rows = find_tables(tree, reading, tables.LAYOUTS, tables.USUAL_NAMES)
    listed = defaultdict(list)
    for row in rows["images"]:
        listed[tables.archive_id(row, "image") or 0].append(row)
    dxsum, adnimerge = (_by_person(rows[kind]) for kind in ("dxsum", "adnimerge"))
    remarks: _Remarks = defaultdict(list)
    people, masks = _usable_images(tree, rows, listed, remarks)
    xml = xml_files(tree)
    scans = []
    for subject, images in people.items():
        _add_field_strengths(images, xml)
        candidates = [_candidate(image, listed.get(image.image_id or -1, [])) for image in images]
        visits = choose_visits(candidates, config, remarks)
        series = {image.path: image.series_id for image in images}
        visits = [_with_mask(scan, masks.get((subject, series[scan.t1w or Path()])), remarks) for scan in visits]
        roster = tables.roster_id(subject)
        visits = _with_diagnoses(visits, dxsum.get(roster, []), adnimerge.get(roster, []), remarks)
        scans += _with_person(visits, adnimerge.get(roster, []))
    if absent := {row.code("subject") for row in rows["images"] if "group" in row.sheet.places} - people.keys() - {""}:
        remarks["Left out: in an image list, with no usable T1 in the folder"] = sorted(absent)
    reading.notes += [f"{remark} ({len(names)}): {some(dict.fromkeys(names))}." for remark, names in remarks.items()]
    return scans


def _by_person(rows: list[Row]) -> dict[str, list[Row]]:
    people = defaultdict(list)
    for row in rows:
        people[tables.roster_id(row.code("ptid") or row.code("rid"))].append(row)
    return people


def _usable_images(
    tree: Tree, rows: dict[str, list[Row]], listed: dict[int, list[Row]], remarks: _Remarks
) -> tuple[dict[str, list[Image]], dict[tuple[str, int | None], Path]]:
    """Each person's dated T1s that did not fail ADNI's quality control, and the brain mask of each series."""
    bad_series = {tables.archive_id(row, "series") for row in rows["series_quality"] if row.code("passed") == "0"}
    bad_images = {tables.archive_id(row, "image") for row in rows["image_quality"] if row.code("grade") == "4"}
    images, people = list(find_images(tree)), defaultdict(list)
    masks: dict[tuple[str, int | None], Path] = {}
    for image in images:
        for row in listed.get(image.image_id or -1, []):
            image.day = image.day or row.day("date", "month-first")
            image.series_id = image.series_id or tables.archive_id(row, "series")
            image.field_strength = image.field_strength or tables.listed_tesla(row)
    bad_series |= {image.series_id for image in images if image.image_id and image.image_id in bad_images}
    bad_series, bad_images = bad_series - {None}, bad_images - {None}
    for image in images:
        if image.is_brain_mask and image.series_id:
            masks[image.subject, image.series_id] = image.path
        elif not image.is_t1:
            remarks["Images that are no T1 scan, and are not used"].append(image.description)
        elif image.series_id in bad_series or image.image_id in bad_images:
            remarks["Images that failed ADNI's quality control, and are not used"].append(_name(image))
        elif image.day is None:
            remarks["Images not used, since no folder or collection CSV gives their date"].append(_name(image))
        else:
            people[image.subject].append(image)
    return people, masks


def _name(image: Image) -> str:
    number = f"I{image.image_id}" if image.image_id else f"S{image.series_id}"
    return f"{image.subject} {number}"


def _add_field_strengths(images: list[Image], xml: dict[int, Path]) -> None:
    """Where no table tells: another image of the series, the XML, the DICOM header, or the day's other series."""
    by_series = {image.series_id: image.field_strength for image in images if image.series_id and image.field_strength}
    twins = Counter((image.day, image.words) for image in images if image.dicom)
    for image in images:
        image.field_strength = image.field_strength or by_series.get(image.series_id or 0)
        if not image.field_strength and image.series_id in xml:
            image.field_strength = xml_tesla(xml[image.series_id or 0])
        if image.dicom and len(images) > 1 and (not image.field_strength or twins[image.day, image.words] > 1):
            read_dicom_header(image)
    for image in [image for image in images if not image.field_strength]:
        known = {other.field_strength for other in images if other.day == image.day} - {None}
        image.field_strength = known.pop() if len(known) == 1 else None


def _candidate(image: Image, rows: list[Row]) -> Candidate:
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
        age=next(filter(None, (row.number("age", 0, 130) for row in rows)), None),
        sex=standard_sex(first("sex")),
        site=image.subject[:3],
        covariates={"adni_visit": visit} if visit else {},
        field_strength=image.field_strength,
    )
    return Candidate(scan, *rank_and_variant(image))


def _with_mask(scan: Scan, mask: Path | None, remarks: _Remarks) -> Scan:
    """A series' processed images differ in their grids, and its mask fits only one."""
    try:
        if mask and scan.t1w and (scan.t1w.is_dir() or not read_grid(mask).matches(read_grid(scan.t1w))):
            remarks["MIDAS masks on another grid than the image; a mask is computed instead"].append(scan.source)
            return scan
    except ScanError:  # Reported with the subject's other damaged files.
        pass
    return replace(scan, mask=mask) if mask else scan


def _with_diagnoses(visits: list[Scan], dxsum: list[Row], adnimerge: list[Row], remarks: _Remarks) -> list[Scan]:
    first = visits[0]
    screening_day = first.days if tables.is_screening(first.covariates.get("adni_visit", "")) else None
    history = tables.diagnoses(dxsum, screening_day) or tables.diagnoses(adnimerge, screening_day)
    dated = [with_outcome(replace(scan, diagnosis=diagnosis_at(history, scan.days or 0)), history) for scan in visits]
    if not dated[0].diagnosis and first.diagnosis and (screening_day or not history):
        remarks["Diagnosis taken from the enrolment Group; add DXSUM for the one at the scan"].append(first.subject)
        dated[0] = replace(dated[0], diagnosis=first.diagnosis)
    elif not dated[0].diagnosis:
        remarks["No diagnosis within six months of the first scan; is DXSUM there and recent?"].append(first.subject)
    return dated


def _with_person(visits: list[Scan], adnimerge: list[Row]) -> list[Scan]:
    """ADNIMERGE's AGE is the age at the baseline visit, on every row."""
    if not adnimerge:
        return visits
    entry = min(adnimerge, key=lambda row: (row.code("visit") != "BL", row.day("date") or date.max.toordinal()))
    age, day = entry.number("age", 0, 130), entry.day("date") if entry.code("visit") == "BL" else None
    known = {name: f"{n:g}" for name in ("education", "apoe4") if (n := entry.number(name, 0, 99)) is not None}
    return [
        replace(
            scan,
            age=round(age + ((scan.days or 0) - day) / DAYS_PER_YEAR, 2) if age and day else scan.age,
            sex=standard_sex(entry.text("sex")) or scan.sex,
            covariates=scan.covariates | known,
        )
        for scan in visits
    ]
