"""Every command and both Python entry points, at the usual size and at ten times it, with peak memory.

python benchmarks/commands.py [SUBJECTS]

Validation is timed at 2 repeats; its cost grows in proportion to them. The inputs are simulated.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from map_cohorts import LEFT_HIPPOCAMPUS_MM, write_manifest
from measure import ADPIPE, measure

from adpipe.atlases.template import ATLAS_IDS, load_atlas
from adpipe.geometry.files import save_volume
from adpipe.geometry.volume import bounding_box
from adpipe.imaging.simulate import Atrophy, simulate_scan

FEW = ("--set", "validation.repeats=2", "--set", "shape.repeats=2")
FIT = """
import numpy as np
from adpipe import MLTPS
table = np.random.default_rng(0).normal(size=({rows}, 12))
MLTPS().fit_transform(table, table[:, 0] ** 2 + table[:, 1] ** 2 > 1.4)
"""
MATCH = """
import numpy as np
from scipy.spatial import ConvexHull
from adpipe import surface_distance
points = np.random.default_rng(0).normal(size=({vertices}, 3))
points /= np.linalg.norm(points, axis=1, keepdims=True)
hull = ConvexHull(points)
inward = np.linalg.det(points[hull.simplices]) < 0
faces = np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)
surface_distance((points * (20, 8, 6), faces), (points * (18, 8, 5), faces))
"""


def write_maps_and_labels(folder, count):
    folder.mkdir()
    rng, atlas = np.random.default_rng(0), load_atlas()
    labels = sum(np.uint8(ours) * (atlas.data == theirs) for ours, theirs in ATLAS_IDS.items())
    labels = atlas.with_data(labels).cropped(bounding_box(labels, 4))
    ill = np.arange(count) % 2
    table = pd.DataFrame({"subject": range(count), "diagnosis": np.where(ill, "simulated", "CN")})
    table["labels"] = [f"{row}_labels.nii.gz" for row in range(count)]
    for name in table["labels"]:
        save_volume(labels.moved(np.diag([*rng.normal(0.93, 0.03, 3), 1])), folder / name)
    loss = [(-2.0 * ill, [LEFT_HIPPOCAMPUS_MM], 8)]
    return write_manifest(folder, table, {"gm": loss, "dm": loss})


def write_scans(folder, count):
    for person in range(count):
        save_volume(simulate_scan(person=person, visit=0, atrophy=Atrophy()), folder / f"{person}.nii.gz")
    (folder / "scans.csv").write_text("subject,t1w\n" + "".join(f"{n},{n}.nii.gz\n" for n in range(count)))
    return folder / "scans.csv"


def commands(folder, subjects, times):
    study, manifest = folder / "study", write_maps_and_labels(folder / "maps", subjects * times)
    model = study / "simulated-vs-CN/model.adpipe"
    yield "--help", (*ADPIPE, "--help")
    yield "config", (*ADPIPE, "config")
    yield "check", (*ADPIPE, "check", manifest)
    yield "preprocess, scans", (*ADPIPE, "preprocess", write_scans(folder, 2 * times), folder / "scans")
    yield "preprocess, maps", (*ADPIPE, "preprocess", manifest, study)
    for name in ("extract-patches", "classify", "shape", "stats"):
        yield name, (*ADPIPE, name, study, *FEW)
    yield "run, nothing to do", (*ADPIPE, "run", manifest, study, *FEW)
    yield "status", (*ADPIPE, "status", study)
    yield "predict", (*ADPIPE, "predict", model, manifest, folder / "predictions")
    yield "MLTPS", (sys.executable, "-c", FIT.format(rows=145 * times))
    yield "surface_distance", (sys.executable, "-c", MATCH.format(vertices=600 * times))


def main(subjects):
    for times in (1, 10):
        print(f"\n{subjects * times} subjects, {2 * times} scans, {145 * times} rows, {600 * times} vertices")
        with tempfile.TemporaryDirectory() as scratch:
            for name, words in commands(Path(scratch), subjects, times):
                cost = measure(*words)
                print(f"{name:20} {cost.seconds:7.2f} s {cost.peak_gb:5.2f} GB", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 217)
