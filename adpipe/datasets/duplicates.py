"""The same scan under two subjects, which would put one person on both sides of a split."""

import gzip
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np

from adpipe.datasets.dicom import dicom_files, is_dicom
from adpipe.datasets.records import Subject
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume

_GLIMPSE_BYTES = 2048  # Enough that two scans' noise never agrees.
_NIFTI_HEADER = nib.Nifti1Header.template_dtype


def fingerprint(voxels: np.ndarray) -> str:
    """Digest an (x, y, z) array, alike for equal values in any data type, or order and direction of axes.

    It digests the sum of the values' bits in each slice along each axis. Integer sums are exact in any order.
    """
    bits = (np.asarray(voxels, "f4") + np.float32(0)).view("u4")  # Adding zero turns -0.0 into 0.0.
    columns = bits.sum(axis=2, dtype="u8")
    profiles = (columns.sum(axis=1), columns.sum(axis=0), bits.sum(axis=(0, 1), dtype="u8"))
    either_way = sorted(min(profile.tobytes(), profile[::-1].tobytes()) for profile in profiles)
    return hashlib.sha256(b"|".join(either_way)).hexdigest()[:32]


def file_fingerprint(path: Path) -> str:
    """Read an image file in full, and give its `fingerprint`. Raises ScanError."""
    return fingerprint(load_volume(path, "RAS").data)  # Any orientation gives the same.


def identifying_files(subject: Subject) -> list[Path]:
    """List the files that stand for a person: their scans, or else their maps, or else their labels."""
    maps = [path for path in (subject.baseline.gm, subject.baseline.dm, subject.baseline.labels) if path]
    return [scan.t1w for scan in subject.scans if scan.t1w] or maps[:1]


def sharing_a_scan(fingerprints: Mapping[str, Iterable[Hashable]]) -> list[tuple[str, ...]]:
    """Find the groups of subjects who have a fingerprint in common, sorted."""
    owners = defaultdict(set)
    for subject, prints in fingerprints.items():
        for value in prints:
            owners[value].add(subject)
    return sorted({tuple(sorted(subjects)) for subjects in owners.values() if len(subjects) > 1})


def find_duplicates(subjects: Sequence[Subject]) -> list[tuple[str, ...]]:
    """Find subjects who share a file, a copy or a recompressed copy. Only files that start alike are read in full."""
    owners = defaultdict(list)
    for subject in subjects:
        for path in identifying_files(subject):
            owners[path].append(subject.id)
    copies = {paths[0]: paths for paths in _grouped(owners, _inode)}
    prints: dict[str, list[Path]] = defaultdict(list)
    for alike in _grouped(copies, _glimpse):
        for equal in _grouped(alike, _contents) if len(alike) > 1 else [alike]:
            for subject_id in (owner for first in equal for path in copies[first] for owner in owners[path]):
                prints[subject_id].append(equal[0])
    return sharing_a_scan(prints)


def _grouped(paths: Iterable[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        try:
            groups[key(path)].append(path)
        except (OSError, EOFError, zlib.error, ScanError):
            continue  # A damaged file is reported where it is read.
    return list(groups.values())


def _inode(path: Path) -> Hashable:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _contents(path: Path) -> Hashable:
    if is_dicom(path):
        return frozenset(hashlib.sha256(file.read_bytes()).digest() for file in dicom_files(path))
    return file_fingerprint(path)


def _glimpse(path: Path) -> Hashable:
    """Digest the first voxels that are not background, whatever the header and the compression."""
    if is_dicom(path):
        files = dicom_files(path)
        return zlib.crc32(files[len(files) // 2].read_bytes())
    path = path.with_suffix(".img") if path.suffix == ".hdr" else path
    with gzip.open(path) if path.suffix.lower() in (".gz", ".mgz") else path.open("rb") as stream:
        if ".nii" in path.name.lower() and len(block := stream.read(_NIFTI_HEADER.itemsize)) == _NIFTI_HEADER.itemsize:
            vox_offset, usual = np.frombuffer(block, _NIFTI_HEADER)["vox_offset"][0], nib.Nifti1Header.single_vox_offset
            stream.seek(int(vox_offset) if usual <= vox_offset < 1e6 else usual)
        start, filled = b"", 0
        while filled < _GLIMPSE_BYTES and (block := stream.read(1 << 14)):
            if start or block != bytes(len(block)):
                start, filled = start + block, filled + len(block) - block.count(0)
    values = np.frombuffer(start, "u1")
    places = np.flatnonzero(values)[:_GLIMPSE_BYTES]
    return zlib.crc32(values[places].tobytes() + np.diff(places).tobytes())


def merge_groups(groups: Iterable[Sequence[str]]) -> dict[str, set[str]]:
    """Map each subject to everyone linked to them through overlapping groups. Those linked share one set."""
    linked: dict[str, set[str]] = {}
    for group in groups:
        everyone = set(group).union(*(linked.get(subject, ()) for subject in group))
        linked |= dict.fromkeys(everyone, everyone)
    return linked
