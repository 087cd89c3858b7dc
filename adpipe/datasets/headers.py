"""What is wrong with a subject's files, as far as their headers and lengths tell."""

import math
import operator
import os
import struct
import zlib
from collections.abc import Hashable, Sequence
from pathlib import Path

from adpipe.datasets.dicom import dicom_files
from adpipe.datasets.records import Subject
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume, read_grid

_NIFTI_BYTES = 352
_voxels_by_layout: dict[Hashable, int] = {}


def header_problem(subject: Subject) -> str:
    """Empty if all is well."""
    problems = []
    for scan in subject.scans:
        for path in scan.files.values():
            try:
                _inspect(path, scan.orientation)
            except ScanError as error:
                problems.append(str(error))
            except OSError as error:
                problems.append(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.")
    return " ".join(problems)


def _inspect(path: Path, orientation: str | None) -> None:
    if path.is_dir():
        dicom_files(path)
        return
    start, length = _start_and_length(path)
    # Opening an image is slow (for MGZ, as slow as reading it), and a cohort has few layouts.
    layout = _mgh_layout(start) if path.suffix in (".mgz", ".mgh") else _nifti_layout(start)
    voxels = _voxels_by_layout.get(layout) or math.prod(read_grid(path, orientation).shape)
    if layout:
        _voxels_by_layout[layout] = voxels
    spare = length - _NIFTI_BYTES * (".nii" in path.name.lower())
    # A length that no data type explains suggests a file that was cut off. Only reading it can settle that.
    extras = min(voxels // 4, 1 << 22 if path.suffix == ".mgz" else 1 << 16)  # MGZ files end in their history.
    if not any(0 <= spare - size * voxels < extras for size in (1, 2, 4, 8)):
        load_volume(path, orientation)


def _start_and_length(path: Path) -> tuple[bytes, int]:
    """The first bytes and the length of the file that holds the voxels, unpacked."""
    try:
        with (path.with_suffix(".img") if path.suffix == ".hdr" else path).open("rb", buffering=0) as stream:
            start = stream.read(2048)
            if path.suffix.lower() not in (".gz", ".mgz"):
                return start, stream.seek(0, os.SEEK_END)
            stream.seek(-4, os.SEEK_END)  # gzip ends with the length of its content.
            return zlib.decompressobj(31).decompress(start, _NIFTI_BYTES), int.from_bytes(stream.read(), "little")
    except (OSError, zlib.error):  # The image reader words the cause.
        return b"", 0


def _is_plain(axes_mm: Sequence[Sequence[float]]) -> bool:
    """Voxel axes of ordinary lengths, at right angles or nearly."""
    spacing_mm = [math.hypot(*axis) for axis in axes_mm]
    skew = sum(abs(sum(map(operator.mul, axes_mm[n], axes_mm[n - 1]))) for n in range(3))
    return all(0.1 < size < 10 for size in spacing_mm) and skew < 0.2 * min(spacing_mm) ** 2


def _nifti_layout(start: bytes) -> Hashable:
    """The shape, data type and offset of a NIfTI-1 file whose geometry is beyond doubt; otherwise None."""
    if len(start) < _NIFTI_BYTES or start[344:348] != b"n+1\0":
        return None
    order = "<" if start[0] else ">"
    qform_code, sform_code, *numbers = struct.unpack_from(f"{order}2h18f", start, 252)
    if sform_code:
        plain = _is_plain([numbers[6 + axis :: 4] for axis in range(3)])
    else:
        x, y, z = struct.unpack_from(f"{order}3f", start, 80)
        plain = qform_code and math.hypot(*numbers[:3]) <= 1 and _is_plain([(x, 0, 0), (0, y, 0), (0, 0, z)])
    layout = start[:4], start[40:56], start[70:74], start[108:112], qform_code, sform_code
    return layout if plain and math.isfinite(sum(numbers)) else None


def _mgh_layout(start: bytes) -> Hashable:
    """The same for FreeSurfer's format."""
    if len(start) < _NIFTI_BYTES:
        return None
    numbers = struct.unpack_from(">15f", start, 30)
    axes_mm = [[numbers[axis] * cosine for cosine in numbers[3 + 3 * axis : 6 + 3 * axis]] for axis in range(3)]
    return start[:30] if _is_plain(axes_mm) and math.isfinite(sum(numbers)) else None
