"""Users' own maps and segmentations: checked and copied into the study, unchanged, so that it can be moved."""

from pathlib import Path

import numpy as np

from adpipe.atlases.regions import label_volumes_ml, volume_columns
from adpipe.config import Config
from adpipe.datasets.duplicates import fingerprint
from adpipe.errors import ScanError
from adpipe.features.maps import require_coverage
from adpipe.features.plausibility import require_grey_matter
from adpipe.geometry.files import load_volume
from adpipe.geometry.volume import Grid, Volume
from adpipe.workflows.step import Findings

ALGORITHM_VERSION = 1
_ROUNDING = 0.01  # Labels stored as scaled floats miss a whole number by far less than this.


def _load(path: Path, orientation: str | None) -> tuple[Volume, Findings]:
    volume = load_volume(path, orientation)
    if volume.data.min() == volume.data.max():
        raise ScanError(f"{path} is empty: all its voxels have one value, or none. Make it again.")
    return volume, Findings(fingerprint=fingerprint(volume.data))


def _copy(path: Path, orientation: str | None, volume: Volume) -> dict[str, Path | Volume]:
    return {"copy": path if path.name.endswith(".nii.gz") and not orientation else volume}


def voxel_mm(grid: Grid) -> float:
    """Give the edge of a cube of a voxel's volume, rounded so that 0.98 mm and 1 mm count as one protocol."""
    return round(float(grid.spacing_mm.prod() ** (1 / 3)), 1)


def import_gm(config: Config, gm: Path, orientation: str | None) -> tuple[dict, Findings]:
    """Check and copy a grey-matter map that is in MNI space already."""
    volume, findings = _load(gm, orientation)
    require_coverage(volume.grid, gm)
    require_grey_matter(volume, gm)
    findings.measures = {"voxel_mm": voxel_mm(volume.grid)}
    return _copy(gm, orientation, volume), findings


def import_dm(config: Config, dm: Path, orientation: str | None) -> tuple[dict, Findings]:
    """Check and copy a deformation map that is in MNI space already."""
    volume, findings = _load(dm, orientation)
    require_coverage(volume.grid, dm)
    return _copy(dm, orientation, volume), findings


def import_labels(config: Config, labels: Path, orientation: str | None) -> tuple[dict, Findings]:
    """Check and copy a segmentation in FreeSurfer's ids, and measure its regions."""
    volume, findings = _load(labels, orientation)
    ids = np.rint(volume.data).astype("i4")
    if np.abs(ids - volume.data).max() > _ROUNDING:
        raise ScanError(f"{labels} holds fractions, so it is no segmentation. Give a file such as aseg.mgz.")
    volume = volume.with_data(ids.astype(np.result_type(*map(np.min_scalar_type, (ids.min(), ids.max())))))
    findings.measures, regional = volume_columns({name: ml for name, ml in label_volumes_ml(volume).items() if ml})
    findings.regions = {"regional_volumes": regional} if regional else {}
    return _copy(labels, orientation, volume), findings
