"""Every command and the Python API, called as a user would, at the usual size and at ten times it.

python benchmarks/commands.py [ROW ...] [--times 1 10] [--subjects 217] [--inputs FOLDER]

A row's prerequisites run first, and are not shown unless they were asked for. Settings are the defaults, but that
validation has 2 repeats above the usual size. The inputs are simulated.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from command_inputs import Inputs
from measure import ADPIPE, measure

STUDY = """
import adpipe
study = adpipe.Study({study!r})
study.status(), study.table("subjects"), study.table("metrics", "simulated-vs-CN")
sum(image.get_fdata(caching="unchanged").sum() for image in study.maps("gm").values())
"""
PREDICT = """
import adpipe
adpipe.predict({model!r}, {manifest!r}, {out!r}).table("predictions")
"""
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
for length in np.linspace(18, 22, {pairs}):
    surface_distance((points * (20, 8, 6), faces), (points * (length, 8, 5), faces))
"""


class Row(NamedTuple):
    words: Callable[[], tuple]
    """Gives the command, and makes its inputs on the way."""
    needs: str = ""


def rows_for(inputs: Inputs, folder: Path, times: int) -> dict[str, Row]:
    """List the rows in the order in which they run."""
    study, model = folder / "study", folder / "study/simulated-vs-CN/model.adpipe"
    repeats = ("--set", "validation.repeats=2", "--set", "shape.repeats=2") if times > 1 else ()

    def adpipe(*words, needs=""):
        return Row(lambda: (*ADPIPE, *(word() if callable(word) else word for word in words)), needs)

    def python(code, needs="", **values):
        def words():
            given = {name: str(value()) if callable(value) else value for name, value in values.items()}
            return sys.executable, "-c", code.format(**given)

        return Row(words, needs)

    rows = {
        "help": adpipe("--help"),
        "completion": adpipe("completion", "bash"),
        "config": adpipe("config"),
        "check": adpipe("check", inputs.maps),
        "preprocess-scans": adpipe("preprocess", inputs.scans, folder / "scans"),
        "preprocess-maps": adpipe("preprocess", inputs.maps, study),
        "extract-patches": adpipe("extract-patches", study, *repeats, needs="preprocess-maps"),
        "classify": adpipe("classify", study, *repeats, needs="extract-patches"),
        "shape": adpipe("shape", study, *repeats, needs="preprocess-maps"),
        "stats": adpipe("stats", study, needs="shape"),
        "run-again": adpipe("run", inputs.maps, study, *repeats, needs="classify stats"),
        "trajectories": adpipe(
            "stats", lambda: inputs.measured_visits(folder / "visits"), "--set=stats.measures=regions"
        ),
        "norms": adpipe("norms", study, needs="preprocess-maps"),
        "atlas": adpipe("atlas", study, inputs.atlas, needs="preprocess-maps"),
        "status": adpipe("status", study, needs="preprocess-maps"),
        "report": adpipe("report", study, needs="preprocess-maps"),
        "predict": adpipe("predict", model, lambda: inputs.maps("gm", "dm"), folder / "predictions", needs="classify"),
        "python-predict-one": python(
            PREDICT, "classify", model=str(model), manifest=inputs.one_person, out=str(folder / "one")
        ),
        "python-Study": python(STUDY, "classify", study=str(study)),
        "python-MLTPS": python(FIT, rows=145 * times),
        "python-distance": python(MATCH, vertices=600 * times, pairs=1),
        "python-100-distances": python(MATCH, vertices=600 * times, pairs=100),
        "exclude": adpipe("exclude", study, "0", needs="preprocess-maps"),
    }
    return rows | ({"demo": adpipe("demo", folder / "demo")} if times == 1 else {})


def with_prerequisites(names: list[str], rows: dict[str, Row]) -> set[str]:
    return set(names).union(*(with_prerequisites(rows[name].needs.split(), rows) for name in names))


def main() -> None:
    names = list(rows_for(Inputs(Path(), 0, 0), Path(), 1))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"By default, all: {', '.join(names)}")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10], help="Multiples of the usual size")
    parser.add_argument("--subjects", type=int, default=217, help="At the usual size")
    parser.add_argument("--inputs", type=Path, help="Keep the simulated inputs here, for the next run")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no row is called {' or '.join(sorted(unknown))}. Choose among {', '.join(names)}.")
    for times in options.times:
        subjects = options.subjects * times
        print(f"\n{subjects} subjects, {2 * times} scans, {145 * times} rows, {600 * times} vertices", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            inputs = Inputs((options.inputs or Path(scratch)).absolute() / f"inputs-{subjects}", subjects, 2 * times)
            rows = rows_for(inputs, Path(scratch), times)
            shown = [name for name in options.rows or rows if name in rows]
            for name in filter(with_prerequisites(shown, rows).__contains__, rows):
                cost = measure(*rows[name].words())
                if name in shown:
                    figures = f"{cost.cpu_seconds:7.1f} CPU s {cost.seconds:7.1f} s {cost.peak_gb:5.2f} GB"
                    print(f"{name:22} {figures}", flush=True)


if __name__ == "__main__":
    main()
