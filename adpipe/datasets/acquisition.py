"""The scanner and sequence that made a scan, and whether two scans were made alike.

Sidecars, DICOM headers and tables name the same facts differently. Each is kept as it was written, under one name of
ours, and two scans are compared only in the facts that both record.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from adpipe.datasets.records import Scan
from adpipe.datasets.values import MISSING, name_key, tesla, words_of

FIELD_STRENGTH_HEADINGS = "fieldstrength magneticfieldstrength mrifield magstrength fieldstrengtht tesla"
_SAME_MAGNET_TESLA = 0.3  # A nominal 3 T magnet records 2.89; the nearest other strengths are 0.5 T apart.
_SAME_PROTOCOL_RATIO = 1.15  # Timings move by a few percent with head size and software; protocols differ by more.
_FAMILIES = {
    "MP2RAGE": r"mp2 ?rage|\bunit1\b",
    "MPRAGE": r"\bmpr\b|mp ?rage|\btfe\b|tfl",
    "SPGR": r"spgr|bravo",
}
_MAKERS = {"general": "ge", "gems": "ge", "gehc": "ge", "toshiba": "canon"}
_CORRECTIONS = {
    **dict.fromkeys(["true", "yes", "y", "1", "10", "on", "corrected", "gradwarp"], "yes"),
    **dict.fromkeys(["false", "no", "n", "0", "00", "off", "none", "uncorrected", "nd"], "no"),
    **{"2d": "2D", "dis2d": "2D", "3d": "3D", "dis3d": "3D"},
}


def sequence_kind(description: str) -> str | None:
    """Name the T1 sequence in a series description, such as "accelerated MPRAGE". None if it names no known one."""
    words = words_of(description)
    family = next((name for name, pattern in _FAMILIES.items() if re.search(pattern, words)), None)
    if family and re.search(r"\b[ch]s\b|compressed", words):
        return f"compressed-sensing {family}"
    if family and re.search(
        r"(?<!un)(?<!non)(?<!non )accel|\bacc\b|grappa|sense|asset|\barc\b|\b(ipat|p[2-4]\b)", words
    ):
        return f"accelerated {family}"
    return family


def _sequence(text: str) -> str | None:
    """A bare number counts visits or runs, and ADNI's MT1 stands for any T1: neither names a sequence."""
    key = name_key(text)
    return sequence_kind(text) or (None if key.isdecimal() or key.startswith("mt1") else key)


def _maker(text: str) -> str:
    first = words_of(text).partition(" ")[0]
    return _MAKERS.get(first, first)


def _model(text: str) -> str:
    return name_key(text.partition("|")[0]).removeprefix("magnetom")  # Anonymisers append "|DicomCleaner".


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", text) else None


def _numbers_differ(first: float, second: float) -> bool:
    return max(first, second) > _SAME_PROTOCOL_RATIO * min(first, second)


def _corrections_differ(first: str, second: str) -> bool:
    """A plain "yes" may stand for correction within slices (2D) or in all directions (3D)."""
    return first != second and ("no" in (first, second) or "yes" not in (first, second))


@dataclass(frozen=True)
class _Fact:
    headings: str
    """Its other names, as name keys."""
    meaning: Callable[[str], Any] = name_key
    """Gives equal values for two spellings of one thing, and a false one for text that tells nothing."""
    differ: Callable[[Any, Any], bool] = operator.ne


FACTS = {
    "manufacturer": _Fact("scannermanufacturer vendor", _maker),
    "scanner_model": _Fact("manufacturersmodelname manufacturermodelname mfgmodel model", _model),
    "scanner_serial": _Fact("deviceserialnumber"),
    "scanner": _Fact("scannerid scannername stationname"),
    "sequence": _Fact("", _sequence),
    "series_description": _Fact("protocolname", sequence_kind),
    "pulse_sequence": _Fact("pulsesequencetype", lambda text: sequence_kind(text) or set(words_of(text).split())),
    "scanning_sequence": _Fact("", lambda text: set(words_of(text).split())),
    # Siemens appends the matrix and options: *tfl3d1_16ns.
    "sequence_name": _Fact("", lambda text: re.sub(r"\d.*", "", name_key(text))),
    "repetition_time": _Fact("", _number, _numbers_differ),
    "inversion_time": _Fact("", _number, _numbers_differ),
    "flip_angle": _Fact("", _number, _numbers_differ),
    "acceleration_factor": _Fact("parallelreductionfactorinplane", _number, _numbers_differ),
    "contrast_agent": _Fact("", lambda text: _CORRECTIONS.get(name_key(text), "yes")),
    "gradient_correction": _Fact(
        "nonlineargradientcorrection distortioncorrection gradwarp",
        lambda text: _CORRECTIONS.get(name_key(text)),
        _corrections_differ,
    ),
}
_FACT_BY_HEADING = {key: name for name, fact in FACTS.items() for key in (name_key(name), *fact.headings.split())}
_FACT_BY_HEADING |= dict.fromkeys(FIELD_STRENGTH_HEADINGS.split(), "field_strength")
_UNKNOWN = MISSING | {"unknown"}


def as_text(value: object) -> str:
    """Write a sidecar's value as a table's cell would hold it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(map(str, value)) if isinstance(value, list) else str(value).strip()


def facts_in(fields: Mapping[str, object]) -> dict[str, str]:
    """Pick `FACTS` and ``field_strength`` out of a sidecar, a DICOM header or a table's row, under our names."""
    facts: dict[str, str] = {}
    for heading, value in fields.items():
        name = _FACT_BY_HEADING.get(name_key(heading))
        if name and (heading == name or name not in facts) and (text := as_text(value)).casefold() not in _UNKNOWN:
            facts[name] = text
    if "ImageType" in fields:  # Siemens says here whether, and how, gradients were corrected.
        flags = words_of(f"{as_text(fields['ImageType'])} {as_text(fields.get('ImageTypeText', ''))}").split()
        flag = next((flag for flag in ("dis3d", "dis2d", "nd") if flag in flags), None)
        if flag and (flag != "nd" or "gradient_correction" not in facts):
            facts["gradient_correction"] = _CORRECTIONS[flag]
    return facts


def with_acquisition(scan: Scan, *sources: Mapping[str, object]) -> Scan:
    """Fill in what a scan lacks of its field strength and acquisition. Earlier sources win."""
    facts: dict[str, str] = {}
    for fields in filter(None, sources):
        facts = facts_in(fields) | facts
    if not facts:
        return scan
    strength = tesla(facts.pop("field_strength", None))
    return replace(scan, field_strength=scan.field_strength or strength, acquisition=facts | scan.acquisition)


def differences(baseline: Scan, later: Scan) -> list[str]:
    """List what is known to differ in how two scans were made, each as "manufacturer (GE against Siemens)"."""
    found = []
    first_tesla, later_tesla = baseline.field_strength, later.field_strength
    if first_tesla and later_tesla and abs(first_tesla - later_tesla) > _SAME_MAGNET_TESLA:
        found.append(f"field strength (at {later_tesla:g} T against {first_tesla:g} T)")
    shared = baseline.acquisition.keys() & later.acquisition.keys()
    if "scanner_serial" in shared:  # A console can be renamed; the serial number stays.
        shared.discard("scanner")
    elif baseline.site and later.site and baseline.site != later.site:
        found.append(f"site ({later.site} against {baseline.site})")
    for name, fact in FACTS.items():
        if name in shared and baseline.acquisition[name] != later.acquisition[name]:
            first, second = baseline.acquisition[name], later.acquisition[name]
            meanings = fact.meaning(first), fact.meaning(second)
            if all(meanings) and fact.differ(*meanings):
                found.append(f"{name.replace('_', ' ')} ({second} against {first})")
    return found
