"""Writing a step's images, small and quickly."""

from pathlib import Path

import numpy as np
from isal import igzip

from adpipe.errors import ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.files import save_displacement, save_volume
from adpipe.geometry.volume import Volume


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
