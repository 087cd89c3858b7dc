"""Image files in and out. Headers are checked and repaired here, and only here is ITK's LPS convention known."""

import math
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel import orientations
from nibabel.affines import from_matvec
from nibabel.freesurfer import mghformat

from adpipe.errors import ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.volume import Grid, Volume, contiguous

MAX_VOXELS = 640**3
RAS_TO_LPS = np.array([-1, -1, 1], "f4")
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_FETCH = "Fetch its content (with `datalad get`, `git annex get` or `git lfs pull`)"
_POINTERS = (b"/annex/objects/", b"version https://git-lfs")

warnings.filterwarnings("ignore", "PAR/REC version")  # For a damaged file, it asks users to write to nibabel's authors.


def why_absent(path: Path, origin: str = "") -> str:
    """Word the error for a file that cannot be found. ``origin`` says where the path was given."""
    if os.path.islink(path):  # noqa: PTH114 (Path.is_symlink raises for a name that is too long)
        return f"{path} is a broken link to {path.readlink()}{origin}. {_FETCH}, or mend the link."
    return f"{path} does not exist{origin}. Correct the path, or remove the row."


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file makes nibabel raise into a ScanError. Each format's reader has its own kinds."""
    try:
        yield
    except (ScanError, MemoryError):
        raise
    except Exception as error:
        with suppress(OSError), path.open("rb") as stream:
            if stream.read(32).startswith(_POINTERS):
                raise ScanError(f"{path} is only a pointer to an image. {_FETCH}.") from error
        cause = "a field is missing" if isinstance(error, LookupError) else " ".join(str(error).split())
        raise ScanError(
            f"{path} is damaged or is no NIfTI, MGZ or Analyze image ({cause}). Copy or convert it again."
        ) from error


def _determinant(affine: np.ndarray) -> float:
    """Compute the determinant of the 3x3 part, ten times as fast as NumPy does at this size."""
    (a, b, c), (d, e, f), (g, h, i) = affine[:3, :3].tolist()
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def _nifti_affine(header: nib.Nifti1Header, path: Path) -> np.ndarray | None:
    if not header["sform_code"]:
        return header.get_qform() if header["qform_code"] else None
    sform = header.get_sform()
    if header["qform_code"] and _determinant(sform) * header["pixdim"][0] < 0:  # The qform's handedness is this sign.
        raise ScanError(
            f"{path} records two orientations that mirror each other (its qform and sform), so left cannot be "
            "told from right. Convert it again from DICOM, or set the code of the wrong one to 0."
        )
    return sform


def _mgh_is_oriented(block: bytes) -> bool:
    """Read the flag that vouches for the orientation. nibabel's header sets it, and guesses, where it is not set."""
    return bool(np.frombuffer(block, mghformat.header_dtype, 1)["goodRASFlag"][0] > 0)


def _has_spm_matrix(image: Any) -> bool:
    """Tell whether SPM's .mat file orients an Analyze image. SPM99's "M" alone leaves left and right to a setting."""
    from scipy.io import whosmat

    path = Path(image.file_map["mat"].filename) if "mat" in image.file_map else None
    return bool(path and path.is_file() and path.stat().st_size and any(name == "mat" for name, *_ in whosmat(path)))


def _recorded_affine(image: Any, path: Path, orientation: str | None) -> np.ndarray | None:
    """Give the affine that a file records, or None where nibabel's is only a guess."""
    if isinstance(image.header, nib.Nifti1Header):
        return _nifti_affine(image.header, path)
    if isinstance(
        image.header, nib.AnalyzeHeader
    ):  # SPM writes a .mat for whatever it assumed, so the user's word wins.
        return image.affine if not orientation and _has_spm_matrix(image) else None
    if isinstance(image, nib.MGHImage) and not _mgh_is_oriented(_start_and_length(path)[0]):
        return None
    return image.affine


def _stated_affine(image: Any, path: Path, orientation: str | None) -> np.ndarray:
    """Build an affine from the user's axis codes, for a file that records none."""
    if not orientation:
        raise ScanError(
            f"{path} records no orientation, so left cannot be told from right. Convert it again from DICOM, "
            "or give its axis codes (such as ASL) in the manifest's orientation column."
        )
    axes = np.zeros((3, 3))
    for column, (row, sign) in enumerate(orientations.axcodes2ornt(tuple(orientation.upper()))):
        axes[int(row), column] = sign * image.header.get_zooms()[column]
    origin_voxel = np.linalg.pinv(image.affine)[:3, 3]  # SPM's origin field or .mat file, or else the centre.
    return from_matvec(axes, -axes @ origin_voxel)


def _checked_grid(header: Any, affine: np.ndarray, path: Path) -> Grid:
    rows = affine[:3].tolist()
    spacing = [math.hypot(*axis) for axis in zip(*rows, strict=True)][:3]
    if not math.isfinite(sum(map(sum, rows))) or abs(_determinant(affine)) <= 1e-3 * math.prod(spacing):
        raise ScanError(f"{path} has a header whose voxel axes are not three directions. Convert it again from DICOM.")
    if isinstance(header, nib.Nifti1Header) and not 0.1 < min(spacing) < 10:
        scale = _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
        affine = np.diag([scale, scale, scale, 1]) @ affine
    return Grid(tuple(map(int, header.get_data_shape()[:3])), np.array(affine, float))


def _volume_bytes(header: Any, path: Path) -> int:
    """Give the size of the voxels on disk. Raises ScanError unless they are one real-valued volume within the limit."""
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise ScanError(f"{path} is a single slice of shape {shape}. Give a whole three-dimensional volume.")
    if math.prod(shape[3:]) != 1:
        raise ScanError(f"{path} is a series of {math.prod(shape[3:])} volumes. Give one three-dimensional volume.")
    if math.prod(shape) > MAX_VOXELS:
        raise ScanError(f"{path} has {shape} voxels, past the limit of 640 cubed. Crop or downsample it.")
    if dtype.kind not in "iuf":
        raise ScanError(f"{path} holds colour or complex values. Give the magnitude image.")
    return math.prod(shape) * dtype.itemsize


def _open(path: Path, orientation: str | None) -> tuple[Any, Grid]:
    if not path.exists():
        raise ScanError(why_absent(path))
    with _reading(path):
        image: Any = nib.load(path, mmap=False)
        _volume_bytes(image.header, path)
        affine = _recorded_affine(image, path, orientation)
        affine = _stated_affine(image, path, orientation) if affine is None else affine
        return image, _checked_grid(image.header, affine, path)


def read_grid(path: Path, orientation: str | None = None) -> Grid:
    """Check a file's header without reading its voxels. ``orientation`` serves a file that records none."""
    return _open(path, orientation)[1]


def _start_and_length(path: Path) -> tuple[bytes, int]:
    """Give the bytes that a header can take up, and the length of the whole file, both as unpacked."""
    with path.open("rb", buffering=0) as stream:
        start = stream.read(2048)
        if path.suffix.lower() not in (".gz", ".mgz"):
            return start[: nib.Nifti1Header.sizeof_hdr], stream.seek(0, os.SEEK_END)
        stream.seek(-4, os.SEEK_END)  # gzip ends with the length of its content.
        length = int.from_bytes(stream.read(), "little")
        return zlib.decompressobj(31).decompress(start, nib.Nifti1Header.sizeof_hdr), length


def _is_plainly_sound(path: Path, orientation: str | None) -> bool:
    """Tell whether a file passes every check of its header, and has the length that the header calls for.

    It gives NIfTI-1 and MGZ headers to nibabel as bytes. Opening the image takes ten times as long, and for MGZ as
    long as reading it.
    """
    name = path.name.lower()
    if name.endswith((".img", ".hdr")):
        image = _open(path, orientation)[0]
        length = Path(image.file_map["image"].filename).stat().st_size
        return length >= image.dataobj.offset + _volume_bytes(image.header, path)
    block, length = _start_and_length(path)
    if name.endswith((".mgz", ".mgh")):
        header: Any = mghformat.MGHHeader(block[: mghformat.header_dtype.itemsize])
        affine = header.get_affine() if _mgh_is_oriented(block) else None
        spare_bytes = 1 << 22  # The file ends in its history and a colour table.
    elif name.endswith((".nii", ".nii.gz")):
        header = nib.Nifti1Header(block, check=False)
        is_regular = header["magic"] == header.single_magic and header["vox_offset"] >= header.single_vox_offset
        is_regular = (
            is_regular and abs(header["pixdim"][0]) == 1 and max(header["qform_code"], header["sform_code"]) < 6
        )
        affine = _nifti_affine(header, path) if is_regular else None  # nibabel mends the others when it opens them.
        spare_bytes = 1 << 16
    else:
        return False
    if affine is None:
        return False
    _checked_grid(header, affine, path)
    return 0 <= length - header.get_data_offset() - _volume_bytes(header, path) < spare_bytes


def check_image(path: Path, orientation: str | None = None) -> None:
    """Raise the ScanError that `load_volume` would, reading the voxels only where header and length leave doubt."""
    with suppress(Exception):  # Reading the file in full finds the fault again, and words it.
        if _is_plainly_sound(path, orientation):
            return
    load_volume(path, orientation)


@contextmanager
def _unpacked_quickly(image: Any, path: Path) -> Iterator[None]:
    """Have an image's voxels read through ISA-L, which unpacks three times as fast as nibabel's zlib."""
    with ExitStack() as stack:
        if path.name.lower().endswith((".nii.gz", ".mgz")):
            image.dataobj.file_like = stack.enter_context(igzip.open(path))
        yield


def load_volume(path: Path, orientation: str | None = None) -> Volume:
    """Read one three-dimensional image as float32, with zero for values that are not finite. Raises ScanError."""
    image, grid = _open(path, orientation)
    with _reading(path), _unpacked_quickly(image, path):
        is_scaled = (getattr(image.dataobj, "slope", None), getattr(image.dataobj, "inter", None)) != (1, 0)
        stored = image.get_fdata(dtype="f4") if is_scaled else np.asarray(image.dataobj)
        data = contiguous(stored.reshape(grid.shape), dtype="f4")
    if stored.dtype.kind == "f":
        data[~np.isfinite(data)] = 0
    return Volume(data, grid)


def _nifti(data: np.ndarray, grid: Grid) -> nib.Nifti1Image:
    image = nib.Nifti1Image(contiguous(data, "F"), grid.affine)
    image.set_qform(grid.affine, 1)
    image.set_sform(grid.affine, 1)
    image.header.set_xyzt_units("mm")
    return image


def save_volume(volume: Volume, path: Path, *, byte_step: float | None = None) -> Path:
    """Write NIfTI. With ``byte_step``, values are stored as bytes: multiples of it, from 0 to 255."""
    data = volume.data
    if byte_step is not None:
        data = np.empty(data.shape, "u1")
        for index, plane in enumerate(volume.data):  # A plane stays in the processor's cache through all three passes.
            data[index] = np.rint(np.clip(plane / np.float32(byte_step), 0, 255))
    image = _nifti(data.astype({"b": "u1", "f": "f4"}.get(data.dtype.kind, data.dtype), copy=False), volume.grid)
    if byte_step is not None:
        image.header.set_slope_inter(byte_step, 0)
    nib.save(image, path)
    return path


def save_displacement(field: Displacement, path: Path) -> Path:
    """Write an ITK displacement field: (x, y, z, 1, 3) in LPS millimetres."""
    image = _nifti((contiguous(field.data, "F", "f4") * RAS_TO_LPS)[:, :, :, None], field.grid)
    image.header.set_intent("vector")
    nib.save(image, path)
    return path


def load_displacement(path: Path) -> Displacement:
    """Read an ITK displacement field, with its vectors turned to RAS+ millimetres."""
    image: Any = nib.load(path, mmap=False)
    with _unpacked_quickly(image, path):
        vectors = contiguous(image.get_fdata(dtype="f4")[:, :, :, 0] * RAS_TO_LPS)
    return Displacement(vectors, Grid(vectors.shape[:3], image.affine))
