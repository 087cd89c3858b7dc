"""Imported once, by the server that every subject's process is forked from, so that no subject pays for it."""

import gc
import os

from adpipe.workflows.resources import ONE_THREAD

os.environ.update(ONE_THREAD)  # Before NumPy loads.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"  # OpenMP threads do not survive a fork.

import networkx  # noqa: F401  Nipype would import it in each process.
import nipype.pipeline.plugins  # noqa: F401

from adpipe.imaging import anatomy, regions
from adpipe.workflows import parcels, scans, subject  # noqa: F401

anatomy.preload()
regions.preload()
gc.freeze()  # Keeps the collector from copying the server's pages into each process.
