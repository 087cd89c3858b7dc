"""Writing a step's images small, and reading them back, both quickly."""

import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError

from adpipe.errors import ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.files import load_displacement, save_displacement, save_volume
from adpipe.geometry.volume import Grid, Volume


def read_image(path: Path) -> Volume:
    """Read one of the study's own images, without the checks and reordering that slow `load_volume`."""
    image = nib.Nifti1Image.from_bytes(igzip.decompress(path.read_bytes()))
    values = image.dataobj.get_unscaled() * np.float32(image.dataobj.slope)  # type: ignore[attr-defined]
    return Volume(values, Grid(values.shape, image.affine))


def write_image(image: Volume, path: Path, *, byte_step: float | None = None) -> None:
    """Write .nii.gz. ISA-L compresses several times faster than nibabel's zlib, and no date goes into the file."""
    if not np.isfinite(image.data).all():
        raise ScanError(f"The fit broke down: {path.name} would hold values that are not numbers. Look at the scan.")
    plain = path.with_name(f"{path.name}.nii")
    if isinstance(image, Displacement):
        save_displacement(image, plain)
    else:
        save_volume(image, plain, byte_step=byte_step)
    path.write_bytes(igzip.compress(plain.read_bytes(), 2, mtime=0))
    plain.unlink()


def write_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    """Write .npz, or .npz.gz, which takes a tenth of the time of NumPy's own compression."""
    np.savez(plain := io.BytesIO(), **arrays)
    path.write_bytes(igzip.compress(plain.getvalue(), 1, mtime=0) if path.suffix == ".gz" else plain.getvalue())


@contextmanager
def _made_by_a_step(path: Path) -> Iterator[None]:
    """Name a file that cannot be unpacked. The store checks only its size, so no rerun would replace it."""
    try:
        yield
    except (BadGzipFile, EOFError, ImageFileError, isal_zlib.error, zlib.error) as error:  # type: ignore[misc]
        raise ScanError(f"{path} is damaged ({error}). Delete it and run again, which makes it anew.") from error


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read a step's .npz.gz. Raises `ScanError` if it is damaged."""
    with _made_by_a_step(path):
        return dict(np.load(io.BytesIO(igzip.decompress(path.read_bytes()))))


def read_transform(path: Path) -> Displacement:
    """Read a step's displacement field. Raises `ScanError` if it is damaged."""
    with _made_by_a_step(path):
        return load_displacement(path)
