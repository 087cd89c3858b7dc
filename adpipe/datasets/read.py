"""The entry to the readers: it tells what kind an input is, and checks what every kind must satisfy."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from adpipe.config.cohort import CohortConfig
from adpipe.datasets import oasis
from adpipe.datasets.acquisition import differences
from adpipe.datasets.adni import read_adni
from adpipe.datasets.adni_images import find_images
from adpipe.datasets.bids import read_bids
from adpipe.datasets.cells import TABLE_SUFFIXES
from adpipe.datasets.clocks import contradictions
from adpipe.datasets.covariates import commonest_spellings, mixed_sex_codes, site_key
from adpipe.datasets.labels import MCI_KINDS, has_dementia, standard_diagnoses
from adpipe.datasets.manifest import read_manifest
from adpipe.datasets.miriad import MIRIAD_IMAGE, read_miriad
from adpipe.datasets.pairing import pair_visits
from adpipe.datasets.records import Cohort, Scan, Subject, file_label, some
from adpipe.datasets.sheets import Reading
from adpipe.datasets.tree import list_tree
from adpipe.errors import InputError

MAX_LABEL_BYTES = 100
_DOWNLOADS = {
    "OASIS-1": (oasis.OASIS1_IMAGE, oasis.read_oasis1),
    "OASIS-2": (oasis.OASIS2_IMAGE, oasis.read_oasis2),
    "OASIS-3": (oasis.OASIS3_IMAGE, oasis.read_oasis3),
    "MIRIAD": (MIRIAD_IMAGE, read_miriad),
}


def read_cohort(path: Path, config: CohortConfig) -> Cohort:
    """Read a manifest, a BIDS folder or a download. Raises InputError with every problem found."""
    _require_target_in_window(config)
    path = path.absolute()
    reading = Reading(config.date_order)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest, a BIDS folder, or an ADNI, OASIS or MIRIAD folder.")
    kind, scans = _read_folder(path, config, reading) if path.is_dir() else ("manifest", read_manifest(path, reading))
    scans = _with_standard_spellings(scans, reading)
    reading.problems += mixed_sex_codes(scans)
    subjects = _subjects(scans, config, reading, is_download=kind not in ("manifest", "BIDS"))
    if reading.problems:
        raise InputError(*dict.fromkeys(reading.problems))
    if not subjects:
        raise InputError(f"{path} ({kind}) holds no T1 scans. Add some, or give another input.", *reading.all_notes())
    return Cohort(tuple(subjects), tuple(reading.all_notes() + _pairing_notes(subjects, config)), kind)


def _require_target_in_window(config: CohortConfig) -> None:
    """Refuse a wanted interval that no pair may have. Loading settings does not, so that any saved study opens."""
    low, high = config.min_followup_months, config.max_followup_months
    if not low <= config.followup_months <= high:
        raise InputError(
            f"cohort.followup_months is {config.followup_months:g}, outside its window of {low:g} to {high:g} months, "
            "so another visit would be taken. Change it, or cohort.min_followup_months or cohort.max_followup_months."
        )


def _read_folder(path: Path, config: CohortConfig, reading: Reading) -> tuple[str, list[Scan]]:
    if any(folder.is_dir() for folder in path.glob("sub-*")):
        return "BIDS", read_bids(list_tree(path, only="sub-"), config, reading)
    tree = list_tree(path)
    readers = {kind: reader for kind, (image, reader) in _DOWNLOADS.items() if any(tree.matching(image))}
    if any(find_images(tree)):
        readers["ADNI"] = read_adni
    if len(readers) > 1:
        raise InputError(f"{path} holds downloads of {' and '.join(readers)}. Give the folder of one of them.")
    if not readers:
        found = (Path(top, name) for top, names in tree.folders.items() for name in names if _is_hint(name))
        raise InputError(
            f"{path} is no BIDS folder (it has no sub-* folders), and holds no images named as ADNI, OASIS or MIRIAD "
            "name them. Unpack any archives first, or give a manifest: a table with the columns subject and t1w."
            + (f" It holds {hints}." if (hints := some(found, 3)) else "")
        )
    ((kind, reader),) = readers.items()
    return kind, reader(tree, config, reading)


def _is_hint(name: str) -> bool:
    return name.lower().endswith((*TABLE_SUFFIXES, ".zip", ".tar.gz", "dataset_description.json"))


def _with_standard_spellings(scans: list[Scan], reading: Reading) -> list[Scan]:
    """Give each diagnosis, site and sex one spelling, and note the changes."""
    spellings = {
        "diagnosis": standard_diagnoses(scan.diagnosis for scan in scans if scan.diagnosis),
        "site": commonest_spellings((scan.site for scan in scans if scan.site), site_key),
        "sex": commonest_spellings((scan.sex for scan in scans if scan.sex), str.casefold),
    }
    for column, standard in spellings.items():
        changed: dict[str, Any] = {text: spelling for text, spelling in standard.items() if text != spelling}
        reading.notes += [f"The {column} {text} is read as {spelling}." for text, spelling in changed.items()]
        if changed:
            scans = [replace(scan, **{column: changed.get(text := getattr(scan, column), text)}) for scan in scans]
    return scans


def _subjects(scans: Sequence[Scan], config: CohortConfig, reading: Reading, *, is_download: bool) -> list[Subject]:
    """Check and pair each person's rows, in order of id, so that the order of the rows changes no result."""
    by_subject = defaultdict(list)
    for scan in scans:
        by_subject[scan.subject].append(scan)
    reading.problems += _id_problems([rows[0] for rows in by_subject.values()])
    subjects = []
    for name, rows in sorted(by_subject.items()):
        # An archive's tables are not the user's to correct, so there one person's contradiction stops nobody else.
        faults = reading.failures[name] if is_download else reading.problems
        faults += contradictions(rows, config)
        try:
            subject = pair_visits(rows, config)
        except InputError as error:
            # A time that could not be read is reported already; what follows from its absence would only mislead.
            if not (reading.problems and any(row.source in reading.refused_rows and row.days is None for row in rows)):
                reading.problems += error.args
            continue
        if failures := reading.failures.get(name):
            others = [subject.problem] if subject.problem and subject.baseline.has_data else []
            subject = replace(subject, problem=" ".join(dict.fromkeys(failures + others)))
        if subject.baseline.diagnosis in MCI_KINDS:
            _note_unknown_states(rows, reading)
        subjects.append(subject)
    return subjects


def _note_unknown_states(rows: Sequence[Scan], reading: Reading) -> None:
    for row in rows:
        if row.diagnosis and row.diagnosis not in MCI_KINDS and has_dementia(row.diagnosis) is None:
            remark = f"The diagnosis {row.diagnosis} is not understood, so it counts as neither stable nor converted"
            reading.remark(remark, row.subject)


def _id_problems(firsts: Sequence[Scan]) -> list[str]:
    problems = []
    owners: dict[str, Scan] = {}
    for scan in firsts:
        label = file_label(scan.subject)
        owner = owners.setdefault(unicodedata.normalize("NFKC", label).casefold(), scan)
        if not label:
            cause = "has no letter or digit to name its files by"
        elif len(label.encode()) > MAX_LABEL_BYTES:
            cause = f"is too long for a file name (the limit is {MAX_LABEL_BYTES} bytes)"
        elif any(unicodedata.category(character) == "Cc" for character in scan.subject):
            cause = "holds a tab, a line break or another control character"
        elif owner is not scan:
            cause = (
                f"would share the file name sub-{label} with {owner.subject!r} ({owner.source}), "
                "since file names keep only letters and digits, and some disks ignore letter case"
            )
        else:
            continue
        problems.append(f"{scan.source}: subject {scan.subject[:120]!r} {cause}. Rename it.")
    return problems


def _pairing_notes(subjects: Sequence[Subject], config: CohortConfig) -> list[str]:
    noted = [subject for subject in subjects if subject.pairing_note]
    if not noted:
        return []
    notes = [
        f"{len(noted)} of {len(subjects)} subjects have a note on their visits, such as {noted[0].id}: "
        f"{noted[0].pairing_note}."
    ]
    unpaired = (subject for subject in noted if not subject.followup and not config.pair_unlike_scans)
    if any(differences(subject.baseline, visit) for subject in unpaired for visit in subject.visits):
        notes.append(
            "A change of scanner or sequence would pass for atrophy, so such visits are left unpaired. "
            "--set cohort.pair_unlike_scans=true overrules that."
        )
    return notes
