"""DICOM folders to NIfTI, by dcm2niix."""

import os
import re
import tempfile
from pathlib import Path

import dcm2niix

from adpipe.errors import ScanError

MAX_DICOM_FILES = 5000
_SLICE_FAULTS = re.compile(r"missing images|interslice distance varies|slice positions repeated", re.IGNORECASE)


def dicom_files(folder: Path) -> list[Path]:
    """The files under a folder, in order. Raises ScanError if there are none, or far more than one series has."""
    files: list[Path] = []
    for parent, _, names in os.walk(folder):
        files += (Path(parent, name) for name in names if not name.startswith("."))
        if len(files) > MAX_DICOM_FILES:
            raise ScanError(
                f"{folder} holds more than {MAX_DICOM_FILES} files. Give the folder of the T1 series alone."
            )
    if not files:
        raise ScanError(f"{folder} is an empty folder. Give a NIfTI file, or the folder of one DICOM series.")
    return sorted(files)


def as_image_file(path: Path, scratch: Path) -> Path:
    """A file passes through. A DICOM folder is converted into ``scratch``, and must hold exactly one volume."""
    if not path.is_dir():
        return path
    dicom_files(path)
    scratch.mkdir(parents=True, exist_ok=True)
    out = Path(tempfile.mkdtemp(prefix="dicom", dir=scratch)).absolute()
    # "-g i" ignores the user's own defaults file, and "-i y" drops localisers and derived images.
    options = ["-g", "i", "-b", "n", "-z", "n", "-i", "y", "-f", "series%s"]
    run = dcm2niix.main([*options, "-o", str(out), str(path.absolute())], capture_output=True, errors="replace")
    volumes, said = sorted(out.glob("*.nii")), run.stdout + run.stderr
    if _SLICE_FAULTS.search(said):
        raise ScanError(
            f"{path} has missing, repeated or unevenly spaced slices. Copy the series again, or use another."
        )
    if run.returncode or not volumes:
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
