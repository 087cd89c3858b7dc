"""Any input to a cohort."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from adpipe.config.cohort import CohortConfig
from adpipe.datasets import oasis
from adpipe.datasets.adni import read_adni
from adpipe.datasets.adni_images import find_images
from adpipe.datasets.bids import read_bids
from adpipe.datasets.cells import TABLE_SUFFIXES
from adpipe.datasets.labels import standard_diagnoses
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
    path = path.absolute()
    reading = Reading(config.date_order)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest, a BIDS folder, or an ADNI, OASIS or MIRIAD folder.")
    kind, scans = _read_folder(path, config, reading) if path.is_dir() else ("manifest", read_manifest(path, reading))
    subjects = _subjects(_with_standard_diagnoses(scans, reading), config, reading)
    if reading.problems:
        raise InputError(*dict.fromkeys(reading.problems))
    if not subjects:
        raise InputError(f"{path} ({kind}) holds no T1 scans. Add some, or give another input.", *reading.notes)
    return Cohort(tuple(subjects), tuple(reading.notes + _pairing_notes(subjects)), kind)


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


def _with_standard_diagnoses(scans: Sequence[Scan], reading: Reading) -> list[Scan]:
    standard = standard_diagnoses(scan.diagnosis for scan in scans if scan.diagnosis)
    changed = {label: spelling for label, spelling in standard.items() if label != spelling}
    reading.notes += [f"The diagnosis {label} is read as {spelling}." for label, spelling in changed.items()]
    return [replace(scan, diagnosis=changed[scan.diagnosis]) if scan.diagnosis in changed else scan for scan in scans]


def _subjects(scans: Sequence[Scan], config: CohortConfig, reading: Reading) -> list[Subject]:
    """In order of id, so that the order of the rows changes no result."""
    by_subject = defaultdict(list)
    for scan in scans:
        by_subject[scan.subject].append(scan)
    # A time that could not be read is reported already; what follows from its absence would only mislead.
    faulty = {problem.split(": ")[0] for problem in reading.problems}
    reading.problems += _id_problems([rows[0] for rows in by_subject.values()])
    subjects = []
    for _, rows in sorted(by_subject.items()):
        try:
            subjects.append(pair_visits(rows, config))
        except InputError as error:
            if not any(row.source in faulty and row.days is None for row in rows):
                reading.problems += error.args
    return subjects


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


def _pairing_notes(subjects: Sequence[Subject]) -> list[str]:
    noted = [subject for subject in subjects if subject.pairing_note]
    if not noted:
        return []
    return [
        f"{len(noted)} of {len(subjects)} subjects have a note on their visits, such as {noted[0].id}: "
        f"{noted[0].pairing_note}."
    ]
