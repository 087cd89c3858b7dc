"""The demo's cohort: simulated people, half of them with shrinking medial temporal lobes, each scanned three times."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe import __version__
from adpipe.geometry.files import save_volume
from adpipe.imaging.simulate import Atrophy, simulate_scan
from adpipe.parallel import parallel_map
from adpipe.study.dataset import mark_simulated
from adpipe.study.digests import digest
from adpipe.study.files import write_table
from adpipe.study.layout import StudyFolder
from adpipe.study.store import Draft, Result, Store

log = logging.getLogger(__name__)

DEMO_SETTINGS = ("validation.repeats=10", "stats.permutations=100")
PEOPLE_PER_GROUP, VISITS = 7, 3
_GROUPS = {  # At the baseline, then each year.
    "atrophy": (Atrophy(-0.3, 0.3), Atrophy(-0.06, 0.1)),
    "CN": (Atrophy(0, 0), Atrophy(-0.01, 0.02)),
}


def _write_scan(job: tuple[Path, int, int, Atrophy]) -> None:
    path, person, visit, atrophy = job
    save_volume(simulate_scan(person=person, visit=visit, atrophy=atrophy), path)


def simulate_cohort(folder: Path, draft: Draft, *, seed: int, jobs: int) -> None:
    """Write the scans and their manifest.tsv."""
    rng = np.random.default_rng(seed)
    rows, scans = [], []
    for number, diagnosis in enumerate(list(_GROUPS) * PEOPLE_PER_GROUP, 1):
        start, yearly = _GROUPS[diagnosis]
        person, pace = int(rng.integers(2**31)), rng.normal(1, 0.15)
        temporal, ventricles = rng.normal(start.medial_temporal, 0.05), rng.normal(start.ventricles, 0.15)
        age, sex = int(rng.integers(65, 85)), "FM"[(number - 1) // 2 % 2]
        followup_days = int(rng.integers(340, 400))
        for visit, days in enumerate(range(0, VISITS * followup_days, followup_days)):
            years = pace * days / 365.25
            atrophy = Atrophy(temporal + years * yearly.medial_temporal, ventricles + years * yearly.ventricles)
            name = f"seed{seed}_sim{number:02}_visit{visit + 1}_T1w.nii.gz"
            rows.append((f"sim{number:02}", f"visit{visit + 1}", days, diagnosis, age, sex, name))
            scans.append((draft(folder / name), person, visit, atrophy))
    list(parallel_map(_write_scan, scans, jobs=jobs, label="Simulating scans"))
    table = pd.DataFrame(rows, columns=["subject", "session", "days", "diagnosis", "age", "sex", "t1w"])
    write_table(table, draft(folder / "manifest.tsv"))


def simulate_into(study: StudyFolder, seed: int, jobs: int) -> Path:
    """Simulate the cohort in a study's sourcedata, once for a seed, and return its manifest."""
    mark_simulated(study, True)
    store, result = Store(study), Result(key=digest(seed, __version__, PEOPLE_PER_GROUP, VISITS))
    if not store.is_current("simulation", result.key):
        log.info("Simulating a cohort from the template, in %s", study.source_dir)
        with store.replacing("simulation", result) as draft:
            simulate_cohort(study.source_dir, draft, seed=seed, jobs=jobs)
    return study.source_dir / "manifest.tsv"
