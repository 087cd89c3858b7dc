"""CPU time and memory of `adpipe classify` on simulated GM and DM maps, beside scikit-learn's forward selection.

python benchmarks/classify_speed.py SUBJECTS REPEATS [JOBS]
"""

import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from map_cohorts import LEFT_HIPPOCAMPUS_MM, RIGHT_VENTRICLE_MM, write_manifest
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.neighbors import KNeighborsClassifier

from adpipe.atlases.template import MAP_GRID


def memory_mb(process: Path) -> float:
    """Of a process and its descendants, with shared pages counted once (Linux)."""
    with contextlib.suppress(OSError, IndexError):
        own = int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
        children = [pid for file in process.glob("task/*/children") for pid in file.read_text().split()]
        return own + sum(memory_mb(Path("/proc", pid)) for pid in children)
    return 0


def adpipe(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    before, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0.0
    with subprocess.Popen([Path(sys.executable).with_name("adpipe"), *map(str, arguments)]) as process:
        while process.poll() is None:
            peak = max(peak, memory_mb(Path("/proc", str(process.pid))))
            time.sleep(0.5)
    if process.returncode:
        raise SystemExit(process.returncode)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def scikit_learn_step_s() -> float:
    """One step over 2,000 candidates, on a training fold of 217 subjects."""
    X, start = np.random.default_rng(0).normal(size=(145, 2000)), time.process_time()
    SequentialFeatureSelector(KNeighborsClassifier(1), n_features_to_select=1).fit(X, np.arange(145) % 2)
    return time.process_time() - start


def main(subjects: int = 217, repeats: int = 100, jobs: int = 1) -> None:
    patient, rng = np.arange(subjects) % 7 < 3, np.random.default_rng(0)
    table = pd.DataFrame({"subject": range(subjects), "diagnosis": np.where(patient, "atrophy", "CN")})
    table = table.assign(age=rng.integers(60, 90, subjects), sex=rng.choice(["M", "F"], subjects))
    table["site"] = rng.choice(list("ABCDE"), subjects)
    effects = {"gm": [(-4 * patient, [LEFT_HIPPOCAMPUS_MM], 7)], "dm": [(2 * patient, [RIGHT_VENTRICLE_MM], 9)]}
    usual = subjects <= 500  # Larger cohorts are written at 6 mm, to save time; they too are analysed at 2 mm.
    with tempfile.TemporaryDirectory() as folder:
        study, grid = Path(folder, "study"), MAP_GRID if usual else MAP_GRID.with_spacing(6)
        adpipe("preprocess", write_manifest(Path(folder, "maps"), table, effects, grid), study, "--jobs", jobs)

        def classify(preset: str, count: int) -> float:
            settings = "--config", preset, "--set", f"validation.repeats={count}"
            seconds, megabytes = adpipe("classify", study, "--jobs", jobs, *settings)
            print(f"{preset}, {count} repeats: {seconds:.1f} CPU s, {megabytes:.0f} MB", flush=True)
            return seconds

        fold_s = classify("default", repeats) / (3 * repeats)
        print(f"A fold, with its share of reading and writing: {fold_s:.2f} CPU s")
        if usual:
            step_s, one, three = scikit_learn_step_s(), classify("shi", 1), classify("shi", 3)
            print(f"One step of scikit-learn: {step_s:.1f} CPU s, or {step_s / fold_s:.0f} whole folds")
            print(f"shi, projected to 100 repeats: {(one + 99 * (three - one) / 2) / 60:.0f} CPU minutes")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
