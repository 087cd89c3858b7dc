"""Imported once, before the subjects' processes are forked, so that no subject pays for it."""

import os

from adpipe.workflows.resources import ONE_THREAD

os.environ.update(ONE_THREAD)  # Before NumPy loads.

import networkx  # noqa: F401  Nipype would import it in each process.
import nipype.pipeline.plugins  # noqa: F401

from adpipe.imaging import anatomy, regions
from adpipe.workflows import parcels, scans, subject  # noqa: F401

anatomy.preload()
regions.preload()
