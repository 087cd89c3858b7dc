"""Old against young on real scans: nested validation, then a model of one half applied to the other half.

python benchmarks/ixi_classification.py MANIFEST STUDY [KEY=VALUE ...]

These are age groups of healthy people, not Alzheimer's disease. Scans already preprocessed in STUDY are not redone.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import adpipe

TASK = "old-vs-young"


def half_study(study: Path, rows: pd.DataFrame, folder: Path) -> tuple[Path, Path]:
    """A manifest of ``rows``, and a copy of the study without its plan, whose maps spare the preprocessing."""
    shutil.copytree(study, folder, ignore=shutil.ignore_patterns("*-vs-*", "cohort.json"))
    rows.to_csv(folder.with_suffix(".csv"), index=False)
    return folder.with_suffix(".csv"), folder


def main(manifest: Path, study: Path, overrides: list[str]) -> None:
    options = {"overrides": overrides, "jobs": 1}
    metrics = adpipe.classify(adpipe.preprocess(manifest, study, **options), tasks=TASK, **options).table(
        "metrics", TASK
    )
    columns = ["features", "classifier", "balanced_accuracy", "balanced_accuracy_low", "balanced_accuracy_high", "auc"]
    print(metrics[columns].round(3).to_string(index=False))

    people = pd.read_csv(manifest, dtype=str)
    people["t1w"] = [manifest.resolve().parent / path for path in people["t1w"]]
    first = people.groupby("diagnosis").cumcount() % 2 == 0
    for training, new in ((people[first], people[~first]), (people[~first], people[first])):
        with tempfile.TemporaryDirectory() as folder:
            training_manifest, trained = half_study(study, training, Path(folder, "trained"))
            adpipe.classify(adpipe.preprocess(training_manifest, trained, **options), tasks=TASK, **options)
            new_manifest, out = half_study(study, new.drop(columns="diagnosis"), Path(folder, "out"))
            table = (
                adpipe.predict(trained / TASK / "model.adpipe", new_manifest, out, jobs=1)
                .table("predictions")
                .merge(new)
            )
        brier = np.mean((table["score"] - (table["diagnosis"] == "old")) ** 2)
        right, flags = (table["predicted"] == table["diagnosis"]).sum(), table[["unlike_training", "in_training"]].sum()
        print(f"Trained on {len(training)}: {right} of {len(new)} right, Brier score {brier:.3f}, {flags.to_dict()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
