"""The function of the shape step, and the reader of its fits."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from adpipe.config import Config
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume
from adpipe.shape.templates import Fit, fit_structures, template_surface
from adpipe.workflows.step import Findings

ALGORITHM_VERSION = 1
_REMEDY = "Look at the segmentation, and correct it or give another in the manifest's labels column."


def fit_shapes(config: Config, labels: Path) -> tuple[dict, Findings]:
    """Carry the template surfaces into a segmentation by LDDMM. A structure that fails is named among the faults."""
    try:
        fits, faults = fit_structures(load_volume(labels), config.shape.structures, config.shape.matching)
    except ScanError as error:
        fits, faults = {}, dict.fromkeys(config.shape.structures, str(error))
    outputs: dict[str, Any] = {
        name: template_surface(name).with_vertices(fit.vertices).moved(fit.to_scan) for name, fit in fits.items()
    }
    outputs["fits"] = {f"{name}.{key}": part for name, fit in fits.items() for key, part in asdict(fit).items()}
    refusal = f"{labels.name}: {'; '.join(dict.fromkeys(faults.values()))}. {_REMEDY}" if faults else ""
    return outputs, Findings(faults=faults, refusal=refusal)


def read_fits(path: Path, structures: Sequence[str]) -> dict[str, Fit]:
    """Read the fits of some structures from the step's ``fits`` output."""
    with np.load(path) as arrays:
        return {name: Fit(**{key: arrays[f"{name}.{key}"][()] for key in Fit.__annotations__}) for name in structures}
