"""What Feng et al. report for 175 people with Alzheimer's and 210 controls from ADNI, as misclassification rates."""

import pandas as pd

from adpipe.analyses.shape_folds import KEY

SOURCE = "Feng et al., ADNI, 175 AD and 210 controls"

_COLUMNS = [(f"hippocampus_{side}", name) for side in ("left", "right") for name in ("isomap", "mds", "laplacian")]
_TABLE_2 = {
    "lda": [(0.187, 9), (0.153, 15), (0.140, 26), (0.202, 7), (0.195, 25), (0.213, 20)],
    "random-forest": [(0.192, 65), (0.169, 16), (0.179, 27), (0.213, 13), (0.213, 33), (0.226, 6)],
    "svm-linear": [(0.182, 53), (0.148, 19), (0.148, 42), (0.192, 17), (0.192, 27), (0.221, 3)],
    "svm-rbf": [(0.174, 53), (0.156, 15), (0.156, 25), (0.189, 38), (0.208, 16), (0.223, 3)],
    "30-nn": [(0.192, 24), (0.171, 88), (0.189, 13), (0.216, 20), (0.213, 55), (0.223, 3)],
    "60-nn": [(0.177, 43), (0.171, 39), (0.184, 7), (0.195, 26), (0.221, 18), (0.210, 9)],
}
_SECTION_3_1 = {"hippocampus_left": 0.15, "hippocampus_right": 0.19, "amygdala_left": 0.20, "amygdala_right": 0.21}

_FIGURES: dict[tuple[str, str, str], tuple[float, int | None]] = {
    **{(*column, name): cell for name, row in _TABLE_2.items() for column, cell in zip(_COLUMNS, row, strict=True)},
    **{(structure, "pca", "lda"): (error, None) for structure, error in _SECTION_3_1.items()},
}
"""The error and its dimension, by structure, features and classifier."""


def paper_tables(metrics: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Tabulate the errors under both protocols, beside the paper's own where it gives one."""
    nested, best = (metrics[metrics["protocol"] == protocol].set_index(KEY) for protocol in ("nested", "published"))
    table = pd.DataFrame({"optimistic_error": 1 - best["accuracy"], "optimistic_dimension": best["dimension"]})
    table = table.assign(nested_error=1 - nested["accuracy"], nested_dimension=nested["dimension"])
    figures = [_FIGURES.get(keys[1:], (None, None)) for keys in table.index]
    table["paper_adni_error"] = pd.array([error for error, _ in figures], "Float64")
    table["paper_adni_dimension"] = pd.array([dimension for _, dimension in figures], "Int64")
    by_method = table.assign(note=nested["note"]).reset_index().groupby("method")
    return {"feng_table2" if method == "pairwise" else "feng_section31": rows for method, rows in by_method}
