"""The usual names for diagnoses, and what each says of dementia."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from adpipe.datasets.values import name_key, words_of

CONTROL = "CN"
MCI_KINDS = ("MCI", "EMCI", "LMCI", "aMCI", "naMCI", "pMCI", "sMCI")
ENTRY_GROUPS = (
    dict.fromkeys(["CN", "NL", "SMC"], CONTROL)
    | dict.fromkeys(["MCI", "EMCI", "LMCI"], "MCI")
    | dict.fromkeys(["AD", "DEMENTIA"], "AD")
)
"""ADNI's labels, in capitals, as its three diagnoses. Its "Patient" is none."""
_STANDARD = {label.casefold(): label for label in (*MCI_KINDS, "AD", "SMC")}
_CONTROLS = (
    "cn hc nc nl cu ctl ctrl con control controls healthy normal healthycontrol healthycontrols normalcontrol "
    "normalcontrols cognitivelynormal cognitivelyunimpaired nondemented"
)
_ALZHEIMERS = r"(ad|alzheimer( ?s)?( disease| type)?)"
_DEMENTIA = re.compile(
    rf"(stable )?((very )?mild |moderate |severe |probable |prob |definite |[el]o|(early|late) onset )*"
    rf"({_ALZHEIMERS}( dem(entia)?)?|dat|add|demented|ftd|bvftd|dlb|lbd|vad|pdd"
    rf"|((non ad|other|mixed|vascular|frontotemporal|lewy body) )?dementia( (due to |of (the )?)?{_ALZHEIMERS})?"
    r"|dementia with lewy bodies)"
)
_NO_DEMENTIA = re.compile(
    r"(stable )?(smc|scd|sci|cn|nl|no dementia|not demented|(early |late |(non ?)?amnestic )?"
    rf"((e|l|a|na|s) ?)?(mci|mild cognitive impairment)( stable| due to {_ALZHEIMERS})?)"
)
_CHANGE = re.compile(
    r"((conver|progress|rever)(ted|ed|sion|ion)? |stable )?(from )?((?P<origin>.+?) )??"
    r"((conver|progress|rever)(ted|ed|sion|ion)? )?(?<!due )to (?P<state>.+)"
)


def diagnosis_key(label: str) -> str:
    """Give a key that is equal for two spellings of one group. Signs count, since A+ is not A-."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
    return "cn" if name_key(label) in _CONTROLS.split() and plain[-1].isalpha() else plain


def standard_diagnoses(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to its group's spelling: CN for controls, the field's own where it has one, else the commonest."""
    counts = Counter(labels)
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    spellings = (
        {diagnosis_key(label): " ".join(label.split()) for label in reversed(ranked)} | _STANDARD | {"cn": CONTROL}
    )
    standard = {label: spellings[diagnosis_key(label)] for label in ranked}
    if spellings.keys() & {"c", "converter", "converters"}:  # Beside converters, NC means non-converter.
        standard |= {label: "NC" for label in ranked if label.casefold() == "nc"}
    return standard


@lru_cache(maxsize=4096)
def has_dementia(label: str) -> bool | None:
    """Tell whether a label states dementia (True), states its absence (False), or is not understood (None).

    The whole label must be a known one. For a change such as "MCI to Dementia", the state at its end counts.
    """
    if "?" in label:
        return None
    words = words_of(re.sub("-+>|=>|[>\u2192]|(?<=[a-zA-Z])2(?=[a-zA-Z])|(?<=[A-Z])to(?=[A-Z])", " to ", label))
    change = _CHANGE.fullmatch(words)
    if change and (not change["origin"] or has_dementia(change["origin"]) is not None):
        words = change["state"]
    if _DEMENTIA.fullmatch(words):
        return True
    return False if _NO_DEMENTIA.fullmatch(words) or name_key(words) in _CONTROLS.split() else None
