"""The images of an ADNI download: what their paths say, which are T1s, and which is best."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path

from adpipe.datasets.acquisition import sequence_kind
from adpipe.datasets.dicom import SLICE_NAME
from adpipe.datasets.tree import NIFTI, Tree
from adpipe.datasets.values import words_of

PTID = r"\d{3}_S_\d{4,5}"
ADNI3_START = date(2016, 10, 1).toordinal()
_FOLDER = re.compile(rf"(?:^|/)({PTID})/([^/]+)/(\d{{4}}-\d\d-\d\d)[^/]*/([IS])(\d+)$")
_NAME = re.compile(rf"ADNI_({PTID})_(?:MR_)?(.*?)(?:_+br(?:_raw)?_\d+(?:_\d+)?)?_S(\d+)_I(\d+)\.", re.IGNORECASE)
_T1 = re.compile(r"\bm?t1(?!rho|map)")
_NOT_T1 = re.compile(
    r"mask|\bharp\b|\bmuse\b|label|\bseg(ment\w*)?\b|hippo|freesurfer|registered|spatially normali[sz]ed"
    r"|locali[sz]er|scout|survey|calibration|\bmap|flair|\bt2|\bphase\b|\bph\b|reformat"
    r"|. mpr (cor|tra|sag|ax)|\binv ?[12]\b"
)
# Here "phase" is the direction of phase encoding, or a setting of it, and no phase image.
_PHASE_SETTING = re.compile(
    r"\bph(ase)? ?((enc|dir|oversampl|wrap|res)[a-z]* ?)+"
    r"|\bph(ase)? ?(a ?(to )?p|p ?(to )?a|r ?(to )?l|l ?(to )?r|[hs] ?[fi]|[fi] ?[hs])\b"
    r"|\b(a ?p|p ?a|r ?l|l ?r) phase\b"
)
_PET_NAME = re.compile(rf"ADNI_{PTID}_(PT|PET)_", re.IGNORECASE)
_LAST_STEPS = ("scaled", "scaled 2", "n3m", "n3", "b1 correction", "gradwarp")


@dataclass
class AdniImage:
    """A NIfTI file or a DICOM folder. The tables fill in what the path does not say."""

    path: Path
    subject: str
    description: str
    day: int | None
    series_id: int | None
    image_id: int | None
    dicom: Path | None = None
    """One file of the folder."""
    source_description: str = ""
    """The description of the scanner's series that it was made from, as far as known."""
    facts: dict[str, str] = field(default_factory=dict)
    """The field strength and the acquisition, as `acquisition.facts_in` names them."""

    @cached_property
    def words(self) -> str:
        """The description in lower-case words."""
        return words_of(self.description)

    @cached_property
    def step(self) -> int:
        """How far from fully processed it is: 0 for Scaled, and most for the scanner's original."""
        return next((n for n, last in enumerate(_LAST_STEPS) if self.words.endswith(last)), len(_LAST_STEPS))

    @property
    def is_original(self) -> bool:
        """Whether it is as the scanner made it."""
        return self.step == len(_LAST_STEPS)

    @property
    def is_t1(self) -> bool:
        """Whether it is a T1 scan, and neither another sequence nor something derived from a T1."""
        if _PET_NAME.match((self.dicom or self.path).name) or _NOT_T1.search(_PHASE_SETTING.sub("", self.words)):
            return False
        return bool(sequence_kind(self.description) or _T1.search(self.words))

    @property
    def is_brain_mask(self) -> bool:
        """Whether it is one of the MIDAS whole-brain masks."""
        return self.words.startswith("midas whole brain mask") and not self.dicom


def find_images(tree: Tree) -> Iterator[AdniImage]:
    """Yield the images in ADNI's folders under any name, and NIfTI files under ADNI's names in any folder."""
    is_nifti = re.compile(NIFTI + "$").search
    for folder, names in tree.folders.items():
        place = _FOLDER.search(folder.replace(os.sep, "/"))
        niftis = [name for name in names if is_nifti(name)]
        for name in niftis:
            if place or _NAME.match(name):
                yield _image(Path(folder, name), name, place)
        if place and (first := next(filter(SLICE_NAME.fullmatch, names), None)):
            image = _image(Path(folder), first, place)
            image.dicom = Path(folder, first)
            yield image


def _image(path: Path, name: str, place: re.Match[str] | None) -> AdniImage:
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
    return AdniImage(path, subject, description, day, ids.get("S"), ids.get("I"))


def rank_and_variant(image: AdniImage) -> tuple[dict[str, float | str], str]:
    """Give the criteria by which a visit's images compete, and a name for the image's sequence and processing."""
    uncorrected = "nd" in image.words.split() or (image.is_original and image.facts.get("gradient_correction") == "no")
    sequence = image.facts.get("sequence", "")
    accelerated = sequence.startswith("accelerated")
    is_standard = accelerated if (image.day or 0) >= ADNI3_START else " " not in sequence
    rank: dict[str, float | str] = {
        "furthest processed (Scaled, Scaled_2, N3m, N3, B1, GradWarp, original)": image.step,
        "gradient-corrected": uncorrected,
        "the phase's standard sequence": not is_standard,
        "not the repeat": bool(re.search(r"repeat|\bmpr r\b", f"{image.words} {words_of(image.source_description)}")),
        "first series": image.series_id or math.inf,
        "NIfTI": bool(image.dicom),
        "lowest image id": image.image_id or 0,
    }
    return rank, (*_LAST_STEPS, "original")[image.step]
