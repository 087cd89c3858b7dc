"""The tables of a shape analysis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from adpipe.analyses.shape_folds import KEY, Experiment
from adpipe.analyses.surface_statistics import Fits
from adpipe.learning.by_dimension import usable_neighbours
from adpipe.learning.scores import METRICS, compare, summarise
from adpipe.learning.validation import Key, Validation, predictions_table, roc_table


def _note(classifier: str, run: Validation, is_optimistic: bool) -> str:
    notes = ["optimistic: the best dimension was picked on the test folds"] if is_optimistic else []
    if classifier.endswith("-nn"):
        k = usable_neighbours(classifier, min(len(split.train) for split in run.splits))
        if classifier != f"{k}-nn":
            notes.append(f"k is lowered to {k}, half of a training fold")
    return "; ".join(notes)


def score_tables(run: Validation, experiments: Sequence[Experiment], published: bool) -> dict[str, pd.DataFrame]:
    """Tabulate the metrics beside those of volume, Feng's Figure 2, the predictions and the ROC curves."""
    dimensions: dict[Key, np.ndarray] = {each[:3]: each.dimensions for each in experiments}
    size = len(run.target.y)
    nested, optimistic, curves = [], [], []
    for key, result in run.results.items():
        named, chosen = dict(zip(KEY, key, strict=True)), np.array([fold.fitted.chosen[key] for fold in run.folds])
        row = named | {"protocol": "nested", **summarise(result), "dimension": int(np.median(chosen))}
        row |= {"subjects": size, "note": _note(key[3], run, False)}
        if named["features"] != "volume":
            gain = compare(result, run.results[key[0], key[1], "volume", "lda"])
            row |= {f"over_volume_{name}": value for name, value in gain.items()}
        nested.append(row)
        curve = {
            dimension: run.target.score(run.splits, [fold.fitted.by_dimension[key][place] for fold in run.folds])
            for place, dimension in enumerate(dimensions[key[:3]])
        }
        for dimension, scored in curve.items():
            means = dict(zip(METRICS, scored.means(), strict=True))
            curves.append((*key, dimension, 1 - means["accuracy"], means["auc"], np.mean(chosen == dimension)))
        if published:
            best = max(curve, key=lambda dimension: np.mean(curve[dimension].predicted == run.target.y))
            row = named | {"protocol": "published", **summarise(curve[best]), "dimension": best}
            optimistic.append(row | {"subjects": size, "note": _note(key[3], run, len(curve) > 1)})
    return {
        "metrics": pd.DataFrame(nested + optimistic),
        "curves": pd.DataFrame(curves, columns=[*KEY, "dimension", "error", "auc", "share_chosen"]),
        "predictions": predictions_table(run.results, KEY, run.target).drop(columns="fold"),
        "roc": roc_table(run.results, KEY),
    }


def structures_table(fits: Fits, groups: np.ndarray) -> pd.DataFrame:
    rows = [
        (subject, group, name, fit.volume_ml, np.linalg.norm(fit.momenta), fit.gap_mm)
        for (subject, by_name), group in zip(fits.items(), groups, strict=True)
        for name, fit in by_name.items()
    ]
    return pd.DataFrame(rows, columns=["subject", "diagnosis", "structure", "volume_ml", "from_template_mm", "gap_mm"])
