"""The images of an ADNI download: what their paths say, which are T1s, and which is best."""

import math
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from adpipe.datasets.tree import NIFTI, Tree
from adpipe.datasets.values import tesla

PTID = r"\d{3}_S_\d{4,5}"
ADNI3_START = date(2016, 10, 1).toordinal()
_FOLDER = re.compile(rf"(?:^|/)({PTID})/([^/]+)/(\d{{4}}-\d\d-\d\d)[^/]*/([IS])(\d+)$")
_NAME = re.compile(rf"ADNI_({PTID})_(?:MR_)?(.*?)(?:_+br(?:_raw)?_\d+(?:_\d+)?)?_S(\d+)_I(\d+)\.", re.IGNORECASE)
_T1 = re.compile(r"mpr|mp rage|spgr|\bm?t1|\btfe\b")
_NOT_T1 = re.compile(
    r"mask|harp|muse|label|\bseg|hippo|freesurfer|registered|normali[sz]ed|locali[sz]er|scout|survey|calibration"
    r"|\bmap|flair|\bt2|phase|\bph\b|reformat|\bmpr (cor|tra|sag|ax)"
)
_LAST_STEPS = ("scaled", "scaled 2", "n3m", "n3", "b1 correction", "gradwarp")


@dataclass
class Image:
    """A NIfTI file or a DICOM folder. The tables fill in what the path does not say."""

    path: Path
    subject: str
    description: str
    day: int | None
    series_id: int | None
    image_id: int | None
    dicom: Path | None = None
    """One file of the folder."""
    field_strength: float | None = None
    uncorrected: bool = False
    """The scanner's copy without gradient correction."""

    @property
    def words(self) -> str:
        return " ".join(re.findall("[a-z0-9]+", self.description.lower()))

    @property
    def is_t1(self) -> bool:
        return bool(_T1.search(self.words) and not _NOT_T1.search(self.words))

    @property
    def is_brain_mask(self) -> bool:
        return self.words.startswith("midas whole brain mask") and not self.dicom


def find_images(tree: Tree) -> Iterator[Image]:
    """Images in ADNI's folders under any name, and NIfTI files under ADNI's names in any folder."""
    is_nifti = re.compile(NIFTI + "$").search
    for folder, names in tree.folders.items():
        place = _FOLDER.search(folder.replace(os.sep, "/"))
        niftis = [name for name in names if is_nifti(name)]
        for name in niftis:
            if place or _NAME.match(name):
                yield _image(Path(folder, name), name, place)
        # A DICOM file ends in .dcm, in a number of its UID, or in nothing.
        slices = (name for name in names if re.fullmatch(r"[^.]*|.*\.(dcm|ima|\d+)", name, re.IGNORECASE))
        if place and (first := next(slices, None)):
            image = _image(Path(folder), first, place)
            image.dicom = Path(folder, first)
            yield image


def _image(path: Path, name: str, place: re.Match[str] | None) -> Image:
    ids, named = {}, _NAME.match(name)
    if place:
        subject, description = place[1], place[2]
        ids[place[4]] = int(place[5])
    if named:
        subject, description = named[1], place[2] if place else named[2]
        ids |= {"S": int(named[3]), "I": int(named[4])}
    try:  # The stamp in the file's name is when it was archived, often years after the scan.
        day = date.fromisoformat(place[3]).toordinal() if place else None
    except ValueError:
        day = None
    return Image(path, subject, description, day, ids.get("S"), ids.get("I"))


def rank_and_variant(image: Image) -> tuple[dict[str, float | str], str]:
    words = image.words
    step = next((n for n, last in enumerate(_LAST_STEPS) if words.endswith(last)), len(_LAST_STEPS))
    uncorrected = image.uncorrected or "nd" in words.split()
    accelerated = bool(re.search("acc|grappa|sense|asset", words))
    rank: dict[str, float | str] = {
        "furthest processed (Scaled, Scaled_2, N3m, N3, B1, GradWarp, original)": step,
        "gradient-corrected": uncorrected,
        "the phase's standard sequence": accelerated != ((image.day or 0) >= ADNI3_START),
        "not the repeat": bool(re.search(r"repeat|\bmpr r\b", words)),
        "first series": image.series_id or math.inf,
        "NIfTI": bool(image.dicom),
        "lowest image id": image.image_id or 0,
    }
    kind = [[*_LAST_STEPS, "original"][step], *["accelerated"] * accelerated, *["ND"] * uncorrected]
    return rank, " ".join(kind)


def read_dicom_header(image: Image) -> None:
    """Fill in the field strength, and whether gradients were corrected."""
    import pydicom  # Slow to import, and the tables usually tell.

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tags = ["MagneticFieldStrength", "ImageType"]
            header = pydicom.dcmread(image.dicom or "", stop_before_pixels=True, specific_tags=tags)
            image.field_strength = image.field_strength or tesla(str(header.get("MagneticFieldStrength", "")))
            image.uncorrected = "ND" in (header.get("ImageType") or ()) and "DIS3D" not in header.ImageType
    except Exception:  # pydicom raises many kinds. A damaged series fails when it is converted.
        return


def xml_files(tree: Tree) -> dict[int, Path]:
    """The archive's metadata file of each series."""
    return {int(match[1]): path for path, match in tree.matching(r"ADNI_.*_S(\d+)_I\d+\.xml")}


def xml_tesla(path: Path) -> float | None:
    with path.open("rb") as stream:
        found = re.search(rb'term="Field Strength"\s*>\s*([\d.]+)', stream.read(1_000_000))
    return tesla(found[1].decode()) if found else None
