"""T1 brain MRI to grey-matter, deformation and shape features, with leak-free classification."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adpipe.api.commands import (
        add_atlas,
        classify,
        compare_shapes,
        demo,
        exclude,
        extract_patches,
        norms,
        predict,
        preprocess,
        run,
        stats,
    )
    from adpipe.api.study import Study
    from adpipe.config.loading import load_config
    from adpipe.errors import InputError
    from adpipe.learning.mltps import MLTPS
    from adpipe.shape.distance import surface_distance

__version__ = "0.2.0"
__all__ = ["MLTPS", "InputError", "Study", "load_config", "surface_distance"]
__all__ += ["classify", "compare_shapes", "demo", "exclude", "extract_patches", "predict", "preprocess", "run", "stats"]
__all__ += ["add_atlas", "norms"]

# Nipype asks a web service for its newest version unless these are set before it is imported.
os.environ["NIPYPE_NO_ET"] = os.environ["NO_ET"] = "1"

_HOMES = dict.fromkeys(__all__, "adpipe.api.commands") | {
    "MLTPS": "adpipe.learning.mltps",
    "load_config": "adpipe.config.loading",
    "surface_distance": "adpipe.shape.distance",
}


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that the command line starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'adpipe' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
