"""Tables 1 to 3 of Shi et al. on the user's cohort, beside the paper's own figures, which are from ADNI."""

import pandas as pd

from adpipe.analyses.protocols import NESTED, PUBLISHED
from adpipe.config.analysis import fullest

_MEASURES = ["accuracy", "sensitivity", "specificity"]
_NOT_IN_PAPER = (None,) * 6

# Per cent: accuracy, sensitivity and specificity of AD against controls, then of MCI against controls.
_PAPER = [
    (1, "gm", "knn", "Shi et al.", (85.9, 78.7, 91.1, 77.8, 73.6, 82.0)),
    (1, "dm", "knn", "Shi et al.", (84.3, 80.9, 87.0, 78.1, 74.9, 81.5)),
    (1, "joint", "knn", "Shi et al.", (88.4, 84.7, 91.6, 79.3, 76.5, 82.2)),
    (1, "gm", "rbf-svm", "Shi et al.", (85.2, 80.2, 88.9, 74.7, 72.8, 76.5)),
    (1, "dm", "rbf-svm", "Shi et al.", (82.6, 80.4, 84.3, 70.4, 65.0, 75.7)),
    (1, "joint", "rbf-svm", "Shi et al.", (87.1, 85.7, 88.1, 75.3, 73.1, 77.5)),
    (2, "joint", "knn", "Shi et al.", (88.4, 84.7, 91.6, 79.3, 76.5, 82.2)),
    (2, "joint", "nca", "Shi et al.", (84.1, 79.1, 87.8, 75.2, 74.9, 75.5)),
    (2, "joint", "itml", "Shi et al.", (86.7, 82.4, 90.0, 76.4, 77.3, 75.0)),
    (2, "joint", "lmnn", "Shi et al.", (84.2, 78.2, 88.9, 74.7, 75.5, 74.0)),
    (2, "joint", "mm-lmnn", "Shi et al.", (84.0, 80.6, 86.5, 76.5, 76.3, 76.7)),
    (2, "joint", "plml", "Shi et al.", (83.4, 79.4, 86.6, 71.5, 69.3, 73.9)),
    (2, "joint", "mmc", "", _NOT_IN_PAPER),
    (2, "joint", "ml-tps", "Shi et al.", (90.5, 84.9, 94.1, 81.6, 79.5, 83.7)),
    (3, "gm", "voxel-svm", "Cuingnet et al.", (88.6, 81.0, 95.0, 81.2, 73.0, 85.0)),
    (3, "gm", "region-svm", "Zhang et al.", (86.2, 86.0, 86.3, 72.0, 78.5, 59.6)),
    (3, "gm", "patch-svm", "Liu et al.", (86.4, 83.9, 88.6, 79.4, 79.2, 79.5)),
    (3, "joint", "ml-tps", "Shi et al.", (90.5, 84.9, 94.1, 81.6, 79.5, 83.7)),
]


def shi_tables(metrics: pd.DataFrame, feature_sets: tuple[str, ...]) -> pd.DataFrame:
    """Tabulate the paper's rows that ``metrics`` has. Without joint features, Tables 2 and 3 use the fullest set."""
    ours, rows = metrics.set_index(["features", "classifier", "protocol"])[_MEASURES].to_dict("index"), []
    for table, paper_features, classifier, authors, percentages in _PAPER:
        features = fullest(feature_sets) if table > 1 and paper_features == "joint" else paper_features
        row = {
            f"{protocol}_{name}": value
            for protocol in (NESTED, PUBLISHED)
            for name, value in ours.get((features, classifier, protocol), {}).items()
        }
        if not row:
            continue
        if len(row) > len(_MEASURES):
            row["optimism"] = row["published_accuracy"] - row["nested_accuracy"]
        names = [f"adni_{task}_{name}" for task in ("ad", "mci") for name in _MEASURES]
        adni = {name: share and round(share / 100, 3) for name, share in zip(names, percentages, strict=True)}
        labels = {"table": table, "features": features, "classifier": classifier}
        rows.append(labels | row | {"adni_source": authors, "adni_features": paper_features} | adni)
    return pd.DataFrame(rows)
