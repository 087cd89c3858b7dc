"""What BIDS asks to be said beside a subject's images."""

from pathlib import Path

from adpipe.atlases.template import STRUCTURES
from adpipe.study import layout
from adpipe.study.files import write_json, write_text

_ON_MAP_GRID = {"Resolution": "2 mm, 79 x 95 x 79 voxels"}
_PICTURE = {"SkullStripped": True, "Description": "Free of shading, with white matter at 1; stored as bytes"}
_HALFWAY = _PICTURE | {"SpatialReference": "orig", "Description": "One visit, moved halfway to the other"}
_FIELDS: dict[str, dict] = {
    layout.BRAIN_MASK: {"Type": "Brain"},
    layout.BRAIN: _PICTURE | {"Description": f"{_PICTURE['Description']}. The xfm files apply to this image"},
    layout.BRAIN_WARPED: _PICTURE | _ON_MAP_GRID,
    layout.GM_WARPED: _ON_MAP_GRID | {"Description": "Grey-matter fraction, unmodulated and unsmoothed"},
    layout.GM_MODULATED: _ON_MAP_GRID | {"Description": "Grey-matter fraction times the whole Jacobian, unsmoothed"},
    layout.MAGNITUDE: _ON_MAP_GRID | {"Units": "mm/year"},
    layout.LOG_JACOBIAN: _ON_MAP_GRID | {"Units": "1/year", "Description": "Negative for shrinkage"},
    layout.BEFORE: _HALFWAY,
    layout.AFTER: _HALFWAY,
}


def _beside(image: Path, extension: str) -> Path:
    return image.with_name(image.name.removesuffix(".nii.gz") + extension)


def write_sidecars(image: Path, ending: str) -> None:
    if ending in _FIELDS:
        write_json(_FIELDS[ending], _beside(image, ".json"))
    if ending == layout.STRUCTURES:
        rows = "".join(f"{index}\t{name}\n" for name, index in STRUCTURES.items())
        write_text(f"index\tname\n{rows}", _beside(image, ".tsv"))


def remove_with_sidecars(image: Path) -> None:
    for extension in (".nii.gz", ".json", ".tsv"):
        _beside(image, extension).unlink(missing_ok=True)
