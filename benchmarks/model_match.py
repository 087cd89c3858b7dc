"""Does a model that an earlier adpipe trained still serve the scans that this one measures?

    python benchmarks/model_match.py EARLIER_CHECKOUT MANIFEST FOLDER [TASK] [KEY=VALUE ...]

Both versions preprocess MANIFEST, into FOLDER, where a second run finds the work done. The earlier version trains a
model on each half of the people. Each model then scores the other half twice: from the earlier version's measurements,
covariates included, and from this one's. The script ends with the lines for `STILL_MATCH` in
adpipe/analyses/compatibility.py, for each measurement that passes.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import adpipe
from adpipe.analyses.compatibility import VersionMatch, with_model_settings
from adpipe.analyses.predict import read_person
from adpipe.api.migrations import require_inventory
from adpipe.config.analysis import sources_of
from adpipe.features.model_file import load_model
from adpipe.study.layout import StudyFolder
from adpipe.workflows.local import run_on_demand
from adpipe.workflows.steps import SHAPE

# A match may change one label in twenty, shift the mean probability by as much, and cost a little AUC. The flag for
# "unlike the training set" must stay as rare as it was, or users would learn to ignore it.
LEAST = {"same_label": 0.95, "correlation": 0.9, "auc_gain": -0.02}
MOST = {"shift": 0.05, "more_unlike": 0.05}


def scores(model, classifier, inventory, subjects):
    """Each subject's probability, and whether a map of theirs is unlike the training set's."""
    config, sources = with_model_settings(inventory.config(), model), sources_of(classifier.features)
    if "shape" in sources:
        run_on_demand(SHAPE, inventory, config, jobs=1)
    table, rows = inventory.table.set_index("subject"), {}
    for subject in subjects:
        results = inventory.usable.get(subject)
        if results and all(results.feature_file(source) for source in sources):
            X, sums, _ = read_person(model, classifier, results, table.loc[[subject]], config)
            known = model.training.references
            unlike = any(known[name].distance(sums[name]) > known[name].far for name in sums)
            score = classifier.probabilities(classifier.completed(X))[0, 0]
            rows[subject] = score, unlike, table["diagnosis"][subject] == model.task.positive
    return pd.DataFrame.from_dict(rows, "index", columns=["score", "unlike", "y"])


def main(checkout, manifest, folder, task="old-vs-young", *overrides):
    folder, settings = Path(folder).resolve(), [word for each in overrides for word in ("--set", each)]
    folder.mkdir(parents=True, exist_ok=True)

    def earlier(*words):
        command = [sys.executable, "-m", "adpipe", *map(str, words)]
        status = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(Path(checkout).resolve())})
        assert status.returncode < 2

    earlier("preprocess", Path(manifest).resolve(), "earlier", *settings)
    adpipe.preprocess(manifest, folder / "present", overrides=overrides)
    shutil.rmtree(folder / "migrated", ignore_errors=True)
    shutil.copytree(folder / "earlier", folder / "migrated")
    adpipe.exclude(folder / "migrated", [])
    studies = [require_inventory(StudyFolder(folder / name)) for name in ("migrated", "present")]
    people, found = studies[0].table.query("status == 'ok'"), {}
    first = people.groupby("diagnosis").cumcount() % 2 == 0
    for trained, tested in ((people[first], people[~first]), (people[~first], people[first])):
        earlier("exclude", "earlier", *trained["subject"], "--undo")
        earlier("exclude", "earlier", *tested["subject"])
        earlier("classify", "earlier", "--task", task, "--set", "validation.repeats=5", *settings)
        earlier("exclude", "earlier", *tested["subject"], "--undo")
        model = load_model(folder / "earlier" / task / "model.adpipe")
        for classifier in model.classifiers:
            then, now = (scores(model, classifier, study, tested["subject"]) for study in studies)
            found.setdefault(classifier.features, []).append(then.join(now.add_suffix("_now"), how="inner"))

    for features, table in ((name, pd.concat(halves)) for name, halves in found.items()):
        aucs = [roc_auc_score(table["y"], table[column]) for column in ("score", "score_now")]
        figures = {
            "same_label": np.mean((table["score"] > 0.5) == (table["score_now"] > 0.5)),
            "correlation": table["score"].corr(table["score_now"]),
            "auc_gain": aucs[1] - aucs[0],
            "shift": abs(np.mean(table["score_now"] - table["score"])),
            "more_unlike": table["unlike_now"].mean() - table["unlike"].mean(),
        }
        passes = all(figures[name] >= limit for name, limit in LEAST.items())
        passes &= all(figures[name] <= limit for name, limit in MOST.items())
        listed = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
        verdict = "MATCH" if passes else "NO MATCH"
        print(f"{features}, {len(table)} people: AUC {aucs[0]:.3f} to {aucs[1]:.3f}, {listed}: {verdict}")
        if passes and len(sources_of(features)) == 1:
            results = studies[1].usable[table.index[0]]
            step, output = results.provider(features, model.settings["features"]["maps"]["modulated"])
            measured = {each.name: each.version for each in results.lineage(features) if each.role != "import"}
            versions = {name: model.algorithms[name] for name in measured}
            print(f"    {VersionMatch(f'{step.name}.{output}', versions, measured)},")


if __name__ == "__main__":
    main(*sys.argv[1:])
