"""DICOM series, in a folder, a zip archive or one multi-frame file: their headers, and their conversion by dcm2niix."""

import os
import re
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import dcm2niix

from adpipe.errors import ScanError

MAX_DICOM_FILES = 5000
MAX_UNZIPPED_GB = 2
SLICE_NAME = re.compile(r"(?!dicomdir$)([^.]*|.*\.(dcm|ima|\d+))", re.IGNORECASE)
"""A DICOM file's name ends in .dcm, in .ima, in a number of its UID, or in nothing."""

_SLICE_FAULTS = re.compile(r"missing images|interslice distance varies|slice positions repeated", re.IGNORECASE)
_OVERLAY = re.compile(r"_ROI\d+\.nii$")  # dcm2niix writes what was drawn on a series as further volumes.
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, RuntimeError)  # RuntimeError: a password, or unknown compression.
_TAGS = [
    "MagneticFieldStrength",
    "Manufacturer",
    "ManufacturerModelName",
    "DeviceSerialNumber",
    "StationName",
    "SeriesDescription",
    "ScanningSequence",
    "SequenceName",
    "ImageType",
    "FlipAngle",
]
_TIME_TAGS = ["RepetitionTime", "InversionTime"]


def is_dicom(path: Path) -> bool:
    """Tell whether a path is to be converted from DICOM, and not read as an image file."""
    return path.suffix.lower() in (".zip", ".dcm", ".ima") or os.path.isdir(path)  # noqa: PTH112 (never raises)


def dicom_files(path: Path) -> list[Path]:
    """List a series' files, archives unopened. Raises ScanError if there are none, or far more than one series has."""
    if not path.is_dir():
        return [path]
    files: list[Path] = []
    for parent, _, names in os.walk(path):
        files += (Path(parent, name) for name in names if not name.startswith("."))
        _require_one_series(path, len(files))
    if not files:
        raise ScanError(f"{path} is an empty folder. Give a NIfTI file, or the folder of one DICOM series.")
    return sorted(files)


def _require_one_series(path: Path, count: int) -> None:
    if count > MAX_DICOM_FILES:
        raise ScanError(f"{path} holds more than {MAX_DICOM_FILES} files. Give the T1 series alone.")


def _archives(files: list[Path]) -> list[Path]:
    """Pick the zip archives, unless slices lie unpacked beside them."""
    if any(file.suffix.lower() in (".dcm", ".ima") for file in files):
        return []
    archives = [file for file in files if file.suffix.lower() == ".zip"]
    return archives if sum(bool(SLICE_NAME.fullmatch(file.name)) for file in files) < 3 else []  # Room for a README.


def _bad_archive(path: Path, error: Exception) -> ScanError:
    return ScanError(f"{path} cannot be unpacked ({error}). Copy it again, or unpack it and give the folder.")


def _members(path: Path) -> list[ZipInfo]:
    """List an archive's files. Raises ScanError if it is damaged, empty or past the limits."""
    try:
        with ZipFile(path) as archive:
            members = [entry for entry in archive.infolist() if not re.search(r"/$|(^|/)\.[^./]", entry.filename)]
    except _ZIP_ERRORS as error:
        raise _bad_archive(path, error) from error
    _require_one_series(path, len(members))
    if not members:
        raise ScanError(f"{path} is an empty archive. Give a NIfTI file, or one DICOM series.")
    if sum(member.file_size for member in members) > MAX_UNZIPPED_GB * 1e9:
        raise ScanError(f"{path} unpacks to more than the limit of {MAX_UNZIPPED_GB} GB. Give the T1 series alone.")
    return members


def check_series(path: Path) -> None:
    """Raise ScanError for what can be seen to be wrong with a series without converting it."""
    for archive in _archives(dicom_files(path)):
        _members(archive)


def _unzip(archives: Iterable[Path], folder: Path) -> None:
    """Unpack under names of our own, so that no name in an archive can lead outside ``folder``."""
    folder.mkdir()
    for number, path in enumerate(archives):
        try:
            with ZipFile(path) as archive:
                for index, member in enumerate(_members(path)):
                    with archive.open(member) as packed, (folder / f"{number}_{index}").open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
        except _ZIP_ERRORS as error:
            raise _bad_archive(path, error) from error


def header_fields(file: Path | IO[bytes]) -> dict[str, Any]:
    """Read what one DICOM file says of the scanner and the sequence, in a BIDS sidecar's units. Empty if damaged."""
    import pydicom  # Slow to import.
    from pydicom.multival import MultiValue

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=[*_TAGS, *_TIME_TAGS])
            values = {tag: value for tag in _TAGS if (value := header.get(tag))}
            seconds = {tag: float(value) / 1000 for tag in _TIME_TAGS if (value := header.get(tag))}
    except Exception:  # pydicom raises many kinds. A damaged series fails when it is converted.
        return {}
    return {tag: list(value) if isinstance(value, MultiValue) else value for tag, value in values.items()} | seconds


def series_fields(path: Path) -> dict[str, Any]:
    """Read `header_fields` from the middle file of a series."""
    try:
        files = dicom_files(path)
        if archives := _archives(files):
            members = _members(archives[0])
            with ZipFile(archives[0]) as archive, archive.open(members[len(members) // 2]) as packed:
                return header_fields(packed)
    except (ScanError, OSError, *_ZIP_ERRORS):  # Reported with the subject's other damaged files.
        return {}
    files = [file for file in files if SLICE_NAME.fullmatch(file.name)] or files
    return header_fields(files[len(files) // 2])


def as_image_file(path: Path, scratch: Path) -> Path:
    """Convert a DICOM series to a NIfTI file under ``scratch``, or pass an image file through.

    Raises ScanError unless the series gives exactly one volume.
    """
    if not is_dicom(path):
        return path
    files = dicom_files(path)
    scratch.mkdir(parents=True, exist_ok=True)
    out = Path(tempfile.mkdtemp(prefix="dicom", dir=scratch)).absolute()
    source = out / "slices"
    if archives := _archives(files):
        _unzip(archives, source)
    elif path.is_dir():
        source = path.absolute()
    else:  # Given a file, dcm2niix would convert its whole folder.
        source.mkdir()
        shutil.copyfile(path, source / "frames.dcm")
    # Leaving out derived images drops reformats. But scanners also tag a filtered or averaged T1 as derived.
    volumes, said = _convert(source, out, derived=False)
    if not volumes:
        volumes, said = _convert(source, out, derived=True)
    if _SLICE_FAULTS.search(said):
        raise ScanError(
            f"{path} has missing, repeated or unevenly spaced slices. Copy the series again, or use another."
        )
    if not volumes:
        cause = next((line for line in said.splitlines() if line.startswith("Error")), "no volume came of it")
        raise ScanError(
            f"{path} holds no readable DICOM series ({cause.strip()}). Copy it again, or give a NIfTI file."
        )
    if len(volumes) > 1:
        raise ScanError(
            f"{path} holds {len(volumes)} volumes (several series or echoes), and adpipe does not guess which is "
            "the T1. Give the folder of that series alone, or convert it and give the NIfTI file."
        )
    return volumes[0]


def _convert(source: Path, out: Path, *, derived: bool) -> tuple[list[Path], str]:
    """Run dcm2niix, and give the volumes (none if it failed) and what it printed."""
    stem = "any" if derived else "original"
    # "-g i" ignores the user's own defaults file, and "-i y" drops localisers and derived images.
    options = ["-g", "i", "-b", "n", "-z", "n", "-i", "n" if derived else "y", "-f", f"{stem}%s"]
    run = dcm2niix.main([*options, "-o", str(out), str(source)], capture_output=True, errors="replace")
    volumes = [volume for volume in sorted(out.glob(f"{stem}*.nii")) if not _OVERLAY.search(volume.name)]
    return [] if run.returncode else volumes, run.stdout + run.stderr
