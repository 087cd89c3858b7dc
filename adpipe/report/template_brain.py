"""The template without its head, as the ground for other pictures."""

from functools import cache

import numpy as np

from adpipe.atlases.template import HEAD_LEVELS, load_brain_mask, load_head
from adpipe.report.drawing import embedded
from adpipe.report.slices import Slice, grey

GREY_MATTER, WHITE_MATTER = np.divide(HEAD_LEVELS[1:], HEAD_LEVELS[-1])


def template_slice(part: Slice) -> np.ndarray:
    """White matter is at 1."""
    return part.of(load_head()) * part.of(load_brain_mask()) / HEAD_LEVELS[-1]


@cache
def dimmed_template(part: Slice) -> str:
    """Embedded, and dark enough for marks to stand out."""
    return embedded(0.72 * grey(template_slice(part)))
