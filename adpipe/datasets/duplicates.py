"""The same scan under two subjects, which would put one person on both sides of a split."""

import gzip
import hashlib
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from adpipe.datasets.dicom import dicom_files
from adpipe.datasets.records import Subject
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume

_GLIMPSE_BYTES = 2048


def fingerprint(voxels: np.ndarray) -> str:
    """The same for equal values in any file format, data type, header or order of axes.

    It digests the sum of the values' bits in each slice along each axis. Integer sums are exact in any order.
    """
    bits = (np.asarray(voxels, "f4") + np.float32(0)).view("u4")  # Adding zero turns -0.0 into 0.0.
    columns = bits.sum(axis=2, dtype="u8")
    profiles = (columns.sum(axis=1), columns.sum(axis=0), bits.sum(axis=(0, 1), dtype="u8"))
    either_way = sorted(min(profile.tobytes(), profile[::-1].tobytes()) for profile in profiles)
    return hashlib.sha256(b"|".join(either_way)).hexdigest()[:32]


def file_fingerprint(path: Path) -> str:
    """The fingerprint of an image file, which is read in full. Raises ScanError."""
    return fingerprint(load_volume(path, "RAS").data)  # Any orientation gives the same.


def identifying_files(subject: Subject) -> list[Path]:
    """The files that stand for the person: their scans, or else their maps, or else their labels."""
    maps = [path for path in (subject.baseline.gm, subject.baseline.dm, subject.baseline.labels) if path]
    return [scan.t1w for scan in subject.scans if scan.t1w] or maps[:1]


def sharing_a_scan(fingerprints: Mapping[str, Iterable[Hashable]]) -> list[tuple[str, ...]]:
    """From each subject's fingerprints, the sorted groups of subjects who have one in common."""
    owners = defaultdict(set)
    for subject, prints in fingerprints.items():
        for value in prints:
            owners[value].add(subject)
    return sorted({tuple(sorted(subjects)) for subjects in owners.values() if len(subjects) > 1})


def find_duplicates(subjects: Sequence[Subject]) -> list[tuple[str, ...]]:
    """Subjects who share a file, a copy or a recompressed copy. Only files that start alike are read in full."""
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
        except (OSError, EOFError, zlib.error, struct.error, ScanError):
            continue  # A damaged file is reported where it is read.
    return list(groups.values())


def _inode(path: Path) -> Hashable:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _contents(path: Path) -> Hashable:
    if path.is_dir():
        return frozenset(hashlib.sha256(file.read_bytes()).digest() for file in dicom_files(path))
    return file_fingerprint(path)


def _glimpse(path: Path) -> Hashable:
    """A digest of the first voxels that are not background, whatever the header and the compression."""
    if path.is_dir():
        files = dicom_files(path)
        return zlib.crc32(files[len(files) // 2].read_bytes())
    path = path.with_suffix(".img") if path.suffix == ".hdr" else path
    with gzip.open(path) if path.suffix.lower() in (".gz", ".mgz") else path.open("rb") as stream:
        if ".nii" in path.name.lower():
            (vox_offset,) = struct.unpack_from("<f", stream.read(352), 108)
            stream.seek(int(vox_offset) if 352 <= vox_offset < 1e6 else 352)
        start, filled = b"", 0
        while filled < _GLIMPSE_BYTES and (block := stream.read(1 << 14)):
            if start or block != bytes(len(block)):
                start, filled = start + block, filled + len(block) - block.count(0)
    values = np.frombuffer(start, "u1")
    places = np.flatnonzero(values)[:_GLIMPSE_BYTES]
    return zlib.crc32(values[places].tobytes() + np.diff(places).tobytes())


def merge_groups(groups: Iterable[Sequence[str]]) -> dict[str, set[str]]:
    """For each subject, everyone linked to them through overlapping groups. Those linked share one set."""
    linked: dict[str, set[str]] = {}
    for group in groups:
        everyone = set(group).union(*(linked.get(subject, ()) for subject in group))
        linked |= dict.fromkeys(everyone, everyone)
    return linked
