"""Nested AUC on kinds of simulated effect, by the default method and by the paper's.

python benchmarks/classify_accuracy.py [DRAWS]
"""

import sys

import numpy as np
import pandas as pd
from map_cohorts import LEFT_HIPPOCAMPUS_MM, RIGHT_VENTRICLE_MM, balanced_accuracies, measurements, simulate_rows

from adpipe.atlases.template import MAP_GRID
from adpipe.config.loading import load_config
from adpipe.features.maps import analysis_mask

SIZES = (24, 70, 217)
PAPERS_WRAPPER = (
    "criterion=1-nn candidates_per_subject=null margin_weight=0.001 patience=0 min_patches=1 max_patches=50"
)
PAPERS = [*(f"classify.wrapper.{setting}" for setting in PAPERS_WRAPPER.split()), "classify.voters=0"]
VARIANTS = {"default": [], "paper's": [*PAPERS, "classify.classifiers=ml-tps"]}


def effects(patient: np.ndarray, rng: np.random.Generator) -> dict[str, dict[str, list]]:
    """Smaller cohorts get larger effects, so that no size is all chance or all certain."""
    amount = patient * rng.normal(1, 0.2, len(patient)) * (217 / len(patient)) ** 0.2
    first, places = rng.random(len(patient)) < 0.5, rng.choice(MAP_GRID.points_mm()[analysis_mask()], 14)
    severity, sign = 1.3 * patient + rng.normal(size=len(patient)), np.where(rng.random(len(patient)) < 0.75, -1, 1)
    return {
        "noise": {"gm": [], "dm": []},
        "overlapping groups": {
            "gm": [(-1.5 * severity, [LEFT_HIPPOCAMPUS_MM, (26, -20, -16)], 8), (-0.1 * severity, places, 25)],
            "dm": [],
        },
        "loss or gain": {"gm": [(6 * sign * amount, [LEFT_HIPPOCAMPUS_MM], 8)], "dm": []},
        "one small loss": {"gm": [(-4 * amount, [LEFT_HIPPOCAMPUS_MM], 7)], "dm": []},
        "weak and diffuse": {"gm": [(-0.6 * amount, places, 13)], "dm": []},
        "GM or DM": {
            "gm": [(-5 * amount * first, [LEFT_HIPPOCAMPUS_MM], 7)],
            "dm": [(4 * amount * ~first, [RIGHT_VENTRICLE_MM], 9)],
        },
    }


def with_effects(noise: np.ndarray, planted: list) -> np.ndarray:
    """Add effects to a cohort's noise, which is slow to draw again."""
    rows, plain = noise.copy(), simulate_rows(1)
    for amounts, centres, sigma in planted:
        rows += amounts.astype("f4")[:, None] * (simulate_rows(1, [([1], centres, sigma)]) - plain)
    return rows


def main(draws: int = 2) -> None:
    rows = []
    for size in SIZES:
        for draw in range(draws * (2 if size < 50 else 1)):
            patient = np.arange(size) % 7 < 3
            noise = {name: simulate_rows(size, seed=2 * draw + n) for n, name in enumerate(("gm", "dm"))}
            for kind, planted in effects(patient, np.random.default_rng(draw)).items():
                maps = {name: with_effects(each, planted[name]) for name, each in noise.items()}
                data = measurements(maps)
                for variant, overrides in VARIANTS.items():
                    config = load_config([], ["validation.repeats=1", "features.sets=joint", *overrides])
                    scores = balanced_accuracies(data, patient, config, "auc")
                    rows += [(kind, size, classifier, variant, score) for (_, classifier), score in scores.items()]
    table = pd.DataFrame(rows, columns=["effect", "subjects", "classifier", "variant", "score"])
    means = table.pivot_table("score", ["effect", "subjects"], ["variant", "classifier"], sort=False)
    print(means.round(2).to_string(), means.drop("noise").mean().round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
