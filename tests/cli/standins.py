"""Instant imaging, for testing all that surrounds it. A scan's first voxel says how its subject should go wrong."""

import errno
import itertools
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from adpipe.cli import main
from adpipe.errors import PairError, ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.imaging.mismatch import MismatchError
from adpipe.imaging.quality import Quality
from adpipe.imaging.survey import Survey
from adpipe.workflows import local, startup
from adpipe.workflows.isolation import Isolator
from adpipe.workflows.steps import CHANGE, SEGMENTATION

NOT_A_BRAIN, CRASH, HANG, OTHER_PERSON = -1, -2, -3, -4
FIELDS = ("template_to_scan", "scan_to_template", "displacement")


def images(scan, names):
    field = Displacement(np.stack(3 * [scan.data], -1), scan.grid)
    return {name: field if name in FIELDS else scan for name in names}


def misbehave(scan):
    order = scan.data[0, 0, 0]
    if order == NOT_A_BRAIN:
        raise ScanError("This is not a brain.")
    if order == OTHER_PERSON:
        raise PairError("The visits show two people.")
    if order == CRASH:
        os.kill(os.getpid(), signal.SIGSEGV)
    if order == HANG:
        Path(os.environ["HANGING"]).touch()
        time.sleep(600)


def analyse_scan(scan, mask, config):
    misbehave(scan)
    measures = {"quality": 0.9, "gm_ml": float(scan.data.sum()) + config.bias_cutoff_mm, "wm_ml": 400.0}
    survey = Survey(scan, scan, scan, 1, np.eye(4), False, Quality(*range(8))).arrays()
    return SimpleNamespace(**images(scan, SEGMENTATION.outputs) | {"survey": survey}, measures=measures)


def measure_regions(gm, *rest):
    return SimpleNamespace(labels=gm, thickness=gm, volumes_ml={"left insula": 1.5}, thickness_mm={}, notes={})


def measure_change(baseline, followup, *, structures, interval_years, **rest):
    misbehave(followup)
    rate = float((followup.data - structures.data).sum()) / interval_years
    measures = {"brain_change_pct_per_year": rate, "scanner_drift_pct": np.nan}
    visits = [open_visit(baseline), open_visit(followup)]
    found = {"measures": measures, "visits": visits, "comparison": compare_visits(visits)}
    return SimpleNamespace(**images(followup, CHANGE.outputs), **found)


def open_visit(scan, **rest):
    if scan.data[0, 0, 0] != OTHER_PERSON:
        misbehave(scan)
    return SimpleNamespace(scan=scan, quality=SimpleNamespace(overall=0.8))


def compare_visits(visits, *rest):
    visits = list(visits)
    orders = [visit.scan.data[0, 0, 0] for visit in visits]
    if OTHER_PERSON in orders:
        raise MismatchError("The visits show two people.", orders.index(OTHER_PERSON))
    fit = SimpleNamespace(contrast_pct=np.zeros(len(visits)))
    return SimpleNamespace(scans=[visit.scan for visit in visits], deformations=fit)


def measure_trajectory(found, anchor, names):
    """A first voxel above 1 is the brain's size."""
    pct = 100 * np.log([max(scan.data[0, 0, 0], 1) for scan in found.scans])
    stacked = found.scans[0].with_data(np.stack([scan.data for scan in found.scans], -1))
    changes_pct = {"brain": pct - pct[0], "left lobe": 2 * (pct - pct[0])}
    return SimpleNamespace(changes_pct=changes_pct, brains=stacked, gm_modulated=stacked)


def run_subject(*arguments):
    from adpipe.imaging import anatomy, change, comparison, regions, trajectory, visits
    from adpipe.workflows import subject

    anatomy.analyse_scan, change.measure_change = analyse_scan, measure_change
    visits.open_visit, comparison.compare_visits = open_visit, compare_visits
    trajectory.measure_trajectory, trajectory.diagnostics = measure_trajectory, lambda found: [{}] * len(found.scans)
    regions.measure_regions = measure_regions
    subject.run_subject(*arguments)


def preprocess_until(fault, nth_write, *words):
    """Do everything in this process, which is killed, or finds the disk full, from its nth write on."""
    writes = itertools.count()

    def watch(event, arguments):
        if event == "os.rename" and next(writes) >= nth_write:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(watch)
    Isolator.call = lambda self, function, *arguments, name: run_subject(*arguments)
    main(["preprocess", *map(str, words)])


if __name__ == "__main__":
    import standins  # The subjects' processes do not import the main script.

    local._run_subject = standins.run_subject
    startup.can_fork = lambda: True  # As on the command line, although NumPy is loaded.
    main()
