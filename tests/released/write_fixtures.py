"""Writes format1.tar.xz with adpipe 0.1.0, from simulated data.

PYTHONPATH=CHECKOUT python write_fixtures.py CHECKOUT, where CHECKOUT holds commit 3d9f7e5.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SETTINGS = """\
validation: {repeats: 2}
features: {sets: [gm, dm, joint, gm+shape], patches: {widths: [23], max_overlap: 0.2}}
classify: {wrapper: {min_patches: 4, max_patches: 6}}
shape: {structures: [amygdala_left], repeats: 2, permutations: 100}
"""


def write_maps(folder):
    """28 people with maps and segmentations, of whom the last 4 are kept for prediction."""
    from map_cohorts import LEFT_HIPPOCAMPUS_MM, RIGHT_VENTRICLE_MM, write_manifest

    from adpipe.atlases.template import ATLAS_IDS, MAP_GRID, load_atlas
    from adpipe.geometry.files import save_volume
    from adpipe.geometry.volume import bounding_box

    rng, ill, atlas = np.random.default_rng(0), np.arange(28) % 2 == 0, load_atlas()
    labels = atlas.with_data(np.uint8(18) * (atlas.data == ATLAS_IDS[18]))
    labels = labels.cropped(bounding_box(labels.data > 0, 4))
    sizes = rng.uniform(0.92, 1.08, (28, 3)) * np.where(ill, 0.96, 1)[:, None]
    table = pd.DataFrame({"subject": [f"{n:03}" for n in range(28)], "diagnosis": np.where(ill, "ill", "CN")})
    table = table.assign(age=rng.integers(60, 85, 28), site=np.where(np.arange(28) % 4 < 2, "north", "south"))
    folder.mkdir()
    for n, size in enumerate(sizes):
        labels.data[0, 0, 0] = 100 + n  # Or they would all count as one scan.
        table.loc[n, "labels"] = save_volume(labels.moved(np.diag([*size, 1])), folder / f"{n}_aseg.nii.gz").name
    effects = {"gm": [(-2.5 * ill, [LEFT_HIPPOCAMPUS_MM], 18)], "dm": [(2.0 * ill, [RIGHT_VENTRICLE_MM], 18)]}
    table = pd.read_csv(write_manifest(folder, table, effects, MAP_GRID.with_spacing(14)), dtype=str)
    table[:24].to_csv(folder / "manifest.csv", index=False)
    table.loc[27, "dm"] = None
    table[24:].to_csv(folder / "new.csv", index=False)
    table[:8].drop(columns=["gm", "dm", "age", "site"]).to_csv(folder / "labels.csv", index=False)
    (folder / "settings.yaml").write_text(SETTINGS)


def write_scans(folder):
    """Tiny scans for the tests' stand-in imaging: A is a pair, B has one visit, C fails, and D's pair is refused."""
    from adpipe.geometry.files import save_volume
    from adpipe.geometry.volume import Grid, Volume

    rows = [("A", 0, 1), ("A", 365, 1), ("B", 0, 1), ("C", 0, -1), ("D", 0, 1), ("D", 400, -4), ("E", 0, 1)]
    for index, (subject, days, order) in enumerate(rows):
        values = np.random.default_rng(index).random((4, 4, 4), "f4")
        values[0, 0, 0] = order
        save_volume(Volume(values, Grid(values.shape, np.eye(4))), folder / f"{subject}{days}.nii.gz")
    table = pd.DataFrame([(s, d, f"{s}{d}.nii.gz") for s, d, _ in rows], columns=["subject", "days", "t1w"])
    table.to_csv(folder / "scans.csv", index=False)


def main(checkout):
    sys.path.append(str(checkout / "benchmarks"))
    with tempfile.TemporaryDirectory(prefix="format1-") as name:
        top = Path(name)
        write_maps(top / "inputs")
        write_scans(top / "inputs")
        for command in (
            "run inputs/manifest.csv study --config inputs/settings.yaml --jobs 1",
            "predict study/ill-vs-CN/model.adpipe inputs/new.csv predictions --jobs 1",
            "run inputs/labels.csv pairwise --config feng --config inputs/settings.yaml --set shape.repeats=1 --jobs 1",
            "preprocess inputs/scans.csv scans --config fast --jobs 1",
            "exclude scans E --reason moved",
        ):
            subprocess.run([sys.executable, checkout / "tests/cli/standins.py", *command.split()], cwd=top)
        with tarfile.open(Path(__file__).with_name("format1.tar.xz"), "w:xz") as archive:
            for path in sorted(top.iterdir()):
                archive.add(path, path.name, filter=lambda member: None if "/logs/" in member.name else member)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
