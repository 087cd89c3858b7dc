"""The function of the step that measures regions."""

from pathlib import Path
from statistics import fmean

from adpipe.atlases.regions import CORTEX, SIGNATURE, volume_columns
from adpipe.config import Config
from adpipe.geometry.files import load_volume
from adpipe.imaging import regions
from adpipe.workflows.images import read_image, read_transform
from adpipe.workflows.step import Findings

_MEANS = {"thickness_mm": CORTEX, "signature_thickness_mm": SIGNATURE}


def measure_regions(
    config: Config, gm: Path, wm: Path, structures: Path, scan_to_template: Path, own_labels: Path | None = None
) -> tuple[dict, Findings]:
    """Parcellate a segmented scan, and measure each region's volume and cortical thickness."""
    found = regions.measure_regions(
        read_image(gm),
        read_image(wm),
        read_image(structures),
        read_transform(scan_to_template),
        load_volume(own_labels) if own_labels else None,
    )
    measures, volumes_ml = volume_columns(found.volumes_ml)
    images, tables = {"parcellation": found.labels}, {"regional_volumes": volumes_ml}
    if found.thickness:
        images["thickness"], tables["regional_thickness"] = found.thickness, found.thickness_mm
    for column, names in _MEANS.items():
        if found.thickness_mm.keys() >= set(names):
            measures[column] = fmean(found.thickness_mm[name] for name in names)
    return images, Findings(measures=measures | found.notes, regions=tables)
