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
from adpipe.workflows import local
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
    measures = {"quality": 0.9, "gm_ml": float(scan.data.sum()) + config.bias_cutoff_mm}
    return SimpleNamespace(**images(scan, SEGMENTATION.outputs), measures=measures, regional_gm_ml={"Left lobe": 1.5})


def measure_change(baseline, followup, *, structures, interval_years, **rest):
    misbehave(followup)
    rate = float((followup.data - structures.data).sum()) / interval_years
    measures = {"brain_change_pct_per_year": rate, "scanner_drift_pct": np.nan}
    return SimpleNamespace(**images(followup, CHANGE.outputs), measures=measures)


def run_subject(*arguments):
    from adpipe.imaging import anatomy, change
    from adpipe.workflows import subject

    anatomy.analyse_scan, change.measure_change = analyse_scan, measure_change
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
    main()
