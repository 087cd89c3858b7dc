"""The usual names for diagnoses and sexes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from adpipe.datasets.sheets import name_key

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
_DEMENTIA = re.compile(r"(?!.*(mci|\bno|\bpre|prodromal|risk)).*(\bad\b|\bdat\b|dement|alzheimer)", re.IGNORECASE)
_SEXES = dict.fromkeys(["m", "male", "man"], "M") | dict.fromkeys(["f", "female", "woman"], "F")


def diagnosis_key(label: str) -> str:
    """Equal for two spellings of one group. Signs count, since A+ is not A-."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
    return "cn" if name_key(label) in _CONTROLS.split() and plain[-1].isalpha() else plain


def standard_diagnoses(labels: Iterable[str]) -> dict[str, str]:
    """One spelling for each group: CN for controls, the field's own where it has one, else the commonest."""
    counts = Counter(labels)
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    spellings = (
        {diagnosis_key(label): " ".join(label.split()) for label in reversed(ranked)} | _STANDARD | {"cn": CONTROL}
    )
    standard = {label: spellings[diagnosis_key(label)] for label in ranked}
    if spellings.keys() & {"c", "converter", "converters"}:  # Beside converters, NC means non-converter.
        standard |= {label: "NC" for label in ranked if label.casefold() == "nc"}
    return standard


def is_dementia(label: str) -> bool:
    return bool(_DEMENTIA.match(label))


def is_free_of_dementia(label: str) -> bool:
    """Not the opposite of is_dementia: a label such as "unknown" is neither."""
    return label in (CONTROL, "SMC", "NC") or "mci" in label.casefold()


def standard_sex(text: str | None) -> str | None:
    """M or F. Anything else stays as given, since 1 and 2 mean different things in different studies."""
    return _SEXES.get(name_key(text), text) if text else None
