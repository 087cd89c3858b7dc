"""Nested balanced accuracy on kinds of simulated effect, with the default wrapper and with the paper's.

python benchmarks/classify_accuracy.py [DRAWS]
"""

import sys

import numpy as np
import pandas as pd
from map_cohorts import LEFT_HIPPOCAMPUS_MM, RIGHT_VENTRICLE_MM, balanced_accuracies, measurements, simulate_rows

from adpipe.atlases.template import MAP_GRID
from adpipe.config.loading import load_config
from adpipe.features.maps import analysis_mask

SIZES = (16, 24, 70, 217)
PAPERS_WRAPPER = "candidates_per_subject=null margin_weight=0.001 patience=0 min_patches=1 max_patches=50"
VARIANTS = {"default": [], "paper's wrapper": [f"classify.wrapper.{setting}" for setting in PAPERS_WRAPPER.split()]}


def effects(patient: np.ndarray, rng: np.random.Generator) -> dict[str, dict[str, list]]:
    """Smaller cohorts get larger effects, so that no size is all chance or all certain."""
    amount = patient * rng.normal(1, 0.2, len(patient)) * (217 / len(patient)) ** 0.2
    first, places = rng.random(len(patient)) < 0.5, rng.choice(MAP_GRID.points_mm()[analysis_mask()], 14)
    return {
        "noise": {"gm": [], "dm": []},
        "one small loss": {"gm": [(-4 * amount, [LEFT_HIPPOCAMPUS_MM], 7)], "dm": []},
        "weak and diffuse": {"gm": [(-0.6 * amount, places, 13)], "dm": []},
        "GM or DM": {
            "gm": [(-5 * amount * first, [LEFT_HIPPOCAMPUS_MM], 7)],
            "dm": [(4 * amount * ~first, [RIGHT_VENTRICLE_MM], 9)],
        },
    }


def main(draws: int = 2) -> None:
    rows = []
    for size in SIZES:
        for draw in range(draws * (3 if size < 50 else 1)):
            patient = np.arange(size) % 7 < 3
            for kind, planted in effects(patient, np.random.default_rng(draw)).items():
                maps = {name: simulate_rows(size, planted[name], 2 * draw + n) for n, name in enumerate(planted)}
                data = measurements(maps)
                for variant, overrides in VARIANTS.items():
                    config = load_config([], ["validation.repeats=1", "features.sets=joint", *overrides])
                    scores = balanced_accuracies(data, patient, config)
                    rows += [(kind, size, classifier, variant, score) for (_, classifier), score in scores.items()]
    table = pd.DataFrame(rows, columns=["effect", "subjects", "classifier", "variant", "score"])
    means = table.pivot_table("score", ["effect", "subjects"], ["variant", "classifier"], sort=False)
    print(means.round(2).to_string(), means.drop("noise").mean().round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
