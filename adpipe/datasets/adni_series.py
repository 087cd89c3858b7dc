"""What made each ADNI image. A processed image's name hides it, so it is gathered from all that shares its series."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

from adpipe.datasets import adni_tables as tables
from adpipe.datasets.acquisition import facts_in, sequence_kind
from adpipe.datasets.adni_images import ADNI3_START, AdniImage
from adpipe.datasets.dicom import header_fields
from adpipe.datasets.sheets import Row, rows_by
from adpipe.datasets.tree import Tree
from adpipe.datasets.values import tesla

_MAX_XML_BYTES = 1_000_000  # The archive's own are a few kilobytes.
_OF_THE_SCANNER = ("field_strength", "manufacturer", "scanner_model")


class SeriesRecords:
    """The tables and XML files of a download, indexed by person and series."""

    def __init__(self, tree: Tree, rows: Mapping[str, list[Row]]) -> None:
        self._xml = {int(match[1]): path for path, match in tree.matching(r"ADNI_.*_S(\d+)_I\d+\.xml")}
        self._by_image: dict[tuple[str, int | None], list[Row]] = defaultdict(list)
        self._by_series: dict[tuple[str, int | None], list[Row]] = defaultdict(list)
        for subject, listed in rows_by(rows["images"], "subject").items():
            for row in listed:
                self._by_image[tables.roster_id(subject), tables.archive_id(row, "image")].append(row)
                self._by_series[tables.roster_id(subject), tables.archive_id(row, "series")].append(row)
        self._sessions = tables.by_person(rows["sessions"])

    def listing(self, image: AdniImage) -> list[Row]:
        """Give the rows of the image lists that are about this image."""
        return self._by_image.get((tables.roster_id(image.subject), image.image_id), []) if image.image_id else []

    def describe(self, images: list[AdniImage]) -> None:
        """Fill in ``facts`` and ``source_description`` for one person's T1 images."""
        series = defaultdict(list)
        for image in images:
            series[image.series_id or image.path].append(image)
        for same in series.values():
            self._describe_series(same, read_dicom=len(images) > 1)
        sessions = self._sessions.get(tables.roster_id(images[0].subject), [])
        for image in [image for image in images if "field_strength" not in image.facts]:
            told = [other.facts.get("field_strength") for other in images if other.day == image.day]
            told += [row.text("field_strength") for row in sessions if row.day("date", needed=False) == image.day]
            if len(strengths := set(map(tesla, told)) - {None}) == 1:
                image.facts["field_strength"] = str(strengths.pop())
        _mark_gradient_correction(images)

    def _describe_series(self, images: list[AdniImage], *, read_dicom: bool) -> None:
        first = images[0]
        rows = [row for image in images for row in self.listing(image)]
        if first.series_id:
            rows += self._by_series.get((tables.roster_id(first.subject), first.series_id), [])
        terms, original = _read_xml(self._xml[first.series_id]) if first.series_id in self._xml else ({}, "")
        facts: dict[str, str] = {}
        for fields in (*map(tables.listed_fields, rows), terms):
            facts = {name: text for name, text in facts_in(fields).items() if name in _OF_THE_SCANNER} | facts
        # A search's export describes a processed image as "MT1; GradWarp; N3m <- MPRAGE GRAPPA2".
        descriptions = [original, *(row.raw("description").rpartition("<-")[2] for row in rows)]
        source = _source([*descriptions, *(image.description for image in images)])
        for image in images:
            header = facts_in(header_fields(image.dicom)) if image.dicom and read_dicom else {}
            image.source_description = image.description if image.is_original else source or image.description
            image.facts = header | facts
            if kind := sequence_kind(image.source_description):
                image.facts["sequence"] = kind


def _source(descriptions: Iterable[str]) -> str:
    """Pick the description that names a sequence, the scanner's own before a processed image's."""
    naming = [text for text in descriptions if text and sequence_kind(text)]
    return min(naming, key=lambda text: bool(re.search("gradwarp|n3|b1.corr", text, re.IGNORECASE)), default="")


def _read_xml(path: Path) -> tuple[dict[str, str], str]:
    """Read the protocol's terms and the original's description from the archive's metadata. Empty if damaged."""
    try:
        with path.open("rb") as stream:
            root = ElementTree.fromstring(stream.read(_MAX_XML_BYTES))
    except (OSError, ElementTree.ParseError):
        return {}, ""
    terms = {element.attrib["term"]: element.text or "" for element in root.iter() if "term" in element.attrib}
    original = root.findtext(".//{*}originalRelatedImage/{*}description")
    return terms, original or root.findtext(".//{*}imagingProtocol/{*}description") or ""


def _mark_gradient_correction(images: list[AdniImage]) -> None:
    """Record gradient correction, which ADNI 1 and 2 name where it was applied, and later phases where it was not.

    An image with neither word is judged by the person's other images, since some scanners need no correction.
    """
    words = [image.words.split() for image in images]
    # Fully processed images with GradWarp on one day and without on another come from two scanners.
    needs = {image.day: "gradwarp" in own for image, own in zip(images, words, strict=True) if {"n3", "n3m"} & set(own)}
    for image in images if len(set(needs.values())) > 1 else ():
        if image.day in needs:
            image.facts.setdefault("scanner", "one that needs GradWarp" if needs[image.day] else "one that does not")
    warped, uncorrected = (any(word in own for own in words) for word in ("gradwarp", "nd"))
    for image, own in zip(images, words, strict=True):
        if "gradwarp" in own or "nd" in own:
            image.facts["gradient_correction"] = "yes" if "gradwarp" in own else "no"
        elif warped and image.is_original and (image.day or 0) < ADNI3_START:
            image.facts.setdefault("gradient_correction", "no")
        elif uncorrected:
            image.facts.setdefault("gradient_correction", "yes")
