"""Reasons to doubt a person's prediction, or to give none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adpipe.errors import ScanError
from adpipe.features.maps import ODD_SCALE
from adpipe.features.model import FinalClassifier
from adpipe.features.model_file import Model, subject_digest

_AGE_MARGIN_YEARS = 10  # Atrophy is near enough linear over a decade, and a slip of one digit is beyond it.
_MARGIN_RANGES = 3  # Any other covariate may be this many training ranges outside: past that it is in other units.
_MEASURED = ("quality", "interval_years")  # Their ranges in training can be tiny, and nobody types them.

MEANINGS = {
    "unlike_training": "Unlike the training set, so the prediction may mislead",
    "unseen_site": "From a site that the model has not seen, or none is given",
    "in_training": "Probably in the training set, so the prediction is no test",
    "made_differently": "Scanned or processed as nobody in training was, which can shift the prediction",
    "lacks_covariate": "Lacking a covariate that the model uses, and taken as average in it",
    "lacks_regions": "Lacking regional measures that the model uses, which are estimated from the maps",
}


@dataclass
class Cautions:
    """The flags of `MEANINGS`, and their reasons in words."""

    unlike_training: bool | None = None
    unseen_site: bool | None = None
    in_training: bool | None = None
    made_differently: bool = False
    lacks_covariate: bool = False
    lacks_regions: bool = False
    notes: str = ""


def require_within_range(model: Model, classifier: FinalClassifier, person: pd.Series) -> None:
    """Refuse a person whose age, or another covariate that is removed, lies far outside the training set's."""
    codes = {each.name: each.codes for part in classifier.inputs for each in part.adjustment.design.covariates}
    removed = codes.keys() - set(_MEASURED)
    for name, (low, high) in model.training.ranges.items():
        value = pd.to_numeric(person.get(name, np.nan), errors="coerce")
        margin = _AGE_MARGIN_YEARS if name == "age" else _MARGIN_RANGES * (high - low)
        if (
            name in removed | {"age"}
            and value not in codes.get(name, ())
            and (value < low - margin or value > high + margin)
        ):
            raise ScanError(
                f"{name} is {value:g}, far outside the {low:g} to {high:g} of the model's training set, so no score "
                f"would hold. Correct the {name} if it is mistyped, or use a model trained on such people."
            )


def require_same_units(model: Model, sums: Mapping[str, np.ndarray]) -> None:
    """Refuse a grey-matter map whose regional ``sums`` show it to be in other units than the training set's."""
    if "gm" not in sums:
        return
    totals = model.training.references["gm"].points @ model.training.references["gm"].spread
    if totals.min() > 0 and not 1 / ODD_SCALE <= sums["gm"].sum() / np.median(totals) <= ODD_SCALE:
        raise ScanError(
            f"The gm map is over {ODD_SCALE} times as bright or as dark as those of the model's training set, so no "
            "score would hold. Give it in their units, and of the same part of the brain."
        )


def cautions_for(
    model: Model, classifier: FinalClassifier, person: pd.DataFrame, sums: Mapping[str, np.ndarray], X: np.ndarray
) -> Cautions:
    """Raise the flags that one person calls for, from their row of the table, their maps' sums and their features."""
    training, cells = model.training, person.iloc[0]
    distances = {source: training.references[source].distance(values) for source, values in sums.items()}
    unlike = [source for source, distance in distances.items() if distance > training.references[source].far]
    same_id = subject_digest(person.index[0]) in training.subjects
    same_maps = any(distances[source] < training.references[source].near for source in list(distances)[:1])
    covariates = [covariate for part in classifier.inputs for covariate in part.adjustment.design.covariates]
    made = [
        f"{name} {cells[name]}"
        for name, seen in training.acquisition.items()
        if pd.notna(cells.get(name)) and str(cells[name]) not in seen
    ]
    unknown = dict.fromkeys(covariate.name for covariate in covariates if covariate.missing(person).any())
    site = cells["site"]
    unseen = site not in training.sites if isinstance(site, str) else bool(training.sites)
    unseen &= model.task.column != "site"
    estimated = int(np.isnan(X).sum())
    notes = {
        f"the {' and '.join(unlike)} map is unlike any in training": bool(unlike),
        f"no training map was made with {' or '.join(made)}": bool(made),
        f"the site {site} was not in training" if isinstance(site, str) else "no site is given": unseen,
        "a training subject has this id": same_id,
        "a training subject has almost the same map": same_maps,
        f"no usable {', '.join(unknown)}: taken as the training average": bool(unknown),
        f"{estimated} of the model's {X.size} features are regional measures of a scan, here estimated": estimated > 0,
    }
    text = "; ".join(note for note, holds in notes.items() if holds)
    return Cautions(bool(unlike), unseen, same_id or same_maps, bool(made), bool(unknown), estimated > 0, text)
