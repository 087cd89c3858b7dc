"""Images under BIDS names: which show the whole head in T1 contrast, and which of those is best."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from adpipe.datasets.acquisition import as_text, with_acquisition
from adpipe.datasets.choice import Candidate
from adpipe.datasets.records import Scan
from adpipe.datasets.tree import NIFTI
from adpipe.datasets.values import words_of

T1_ENDING = rf"((?:_[a-z]+-[^_.]+)*)_(T1w|UNIT1){NIFTI}"
"""What follows the session in a file's name. Its groups are the entities and the suffix."""

_UNIFORM = re.compile(r"(\b|rage|t1w?)uni(t1|form|images|den\w*)?\b")
_NOT_UNIFORM = re.compile(r"inv(ersion)? ?0?[12]|t1 ?map|\bt1 images")
_SCOUT = re.compile(r"scout|locali[sz]er|survey|\b(vnav )?setter")


def entities_of(text: str) -> dict[str, str]:
    """Split "_acq-fast_run-1" into its keys and values."""
    return dict(re.findall(r"_([a-z]+)-([^_]+)", text))


def _labels(entities: Mapping[str, str], sidecar: Mapping[str, Any]) -> str:
    """Gather the free text that says what an image is, as lower-case words."""
    texts = [entities.get("acq", ""), entities.get("rec", ""), as_text(sidecar.get("SeriesDescription", ""))]
    return words_of(" ".join(texts))


def _image_type(sidecar: Mapping[str, Any]) -> set[str]:
    return set(words_of(as_text(sidecar.get("ImageType", ""))).split())


def unfit_because(entities: Mapping[str, str], sidecar: Mapping[str, Any]) -> str:
    """Say why a file with a T1 suffix is no T1 scan of the whole head. Empty if it is one."""
    labels = _labels(entities, sidecar)
    if entities.keys() & {"space", "desc"}:
        return "a derivative"
    if entities.get("part", "mag") != "mag" or _image_type(sidecar) & {"p", "phase", "real", "imaginary"}:
        return "no magnitude image"
    if "chunk" in entities:
        return "one chunk of the head"
    if "inv" in entities or _NOT_UNIFORM.search(labels):
        return "an inversion or a map of an MP2RAGE, and not its uniform image"
    return "a localiser" if _SCOUT.search(labels) else ""


def bids_candidate(scan: Scan, entities: Mapping[str, str], suffix: str, sidecar: Mapping[str, Any]) -> Candidate:
    """Rank an image, and add what its name and its sidecar say of its acquisition."""
    labels, is_unit1 = _labels(entities, sidecar), suffix.upper() == "UNIT1"
    uniform = is_unit1 or bool(_UNIFORM.search(labels)) or "uni" in _image_type(sidecar)
    agent = entities.get("ce") or as_text(sidecar.get("ContrastBolusIngredient", "none"))
    contrast = agent.casefold() not in ("none", "no", "pre", "n/a", "")
    correction = re.search(r"(\b|rage|norm)(nd|dis[23]d)\b", labels)
    named = {
        "sequence": "MP2RAGE" if uniform else entities.get("acq", ""),
        "contrast_agent": "yes" if contrast else "",
        "gradient_correction": correction[2] if correction else "",
    }
    scan = with_acquisition(scan, sidecar, {name: value for name, value in named.items() if value})
    run, echo = (int(text) if (text := entities.get(key, "")).isdecimal() else 0 for key in ("run", "echo"))
    kind = [f"{key}-{value}" for key, value in entities.items() if key not in ("run", "ses")]
    rank: dict[str, float | str] = {
        "no contrast agent": contrast,
        "no noise round the head": uniform and "den" not in labels,  # The uniform image has it, unless denoised.
        "gradient-corrected": scan.acquisition.get("gradient_correction") in ("no", "nd"),
        "plainest name": len(kind),
        "first echo": echo,
        "first run": run,
    }
    return Candidate(scan, rank, "_".join([*kind, "UNIT1"] if is_unit1 else kind) or "plain T1w")


def with_unmarked_facts(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Complete one person's images: where a name marks an exception, the images without the mark are the rule."""
    candidates, usual = list(candidates), {}
    marks = {mark for candidate in candidates for mark in candidate.scan.acquisition.items()}
    if ("contrast_agent", "yes") in marks:
        usual["contrast_agent"] = "no"
    if ("sequence", "MP2RAGE") in marks:
        usual["sequence"] = "T1w"
    if ("gradient_correction", "nd") in marks:
        usual["gradient_correction"] = "yes"
    if not usual:
        return candidates
    return [replace(candidate, scan=with_acquisition(candidate.scan, usual)) for candidate in candidates]
