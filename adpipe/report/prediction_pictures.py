"""The pictures of one prediction. They are drawn for every person, so Matplotlib would double the time of `predict`."""

from collections.abc import Sequence

import numpy as np

from adpipe.report import colours, words
from adpipe.report.drawing import Drawing
from adpipe.report.patch_pictures import add_views
from adpipe.report.words import Row, shortened

_BINS = np.linspace(0, 1, 41)
_LEFT, _WIDTH, _BAND = 170, 730, 74
_THROUGH_MM = (-26, -20, -16)  # The same for everybody, so that the template is sliced once.
_TINTS = colours.ORANGE, colours.SKY


def draw_standing(score: float, groups: Sequence[str], held_out: Sequence[Sequence[float]]) -> Drawing:
    """Mark a person's probability over histograms of those of the positive and the negative training group."""
    drawing = Drawing()
    floor = top = drawing.take(2 * _BAND + 84) + 34
    for name, found, colour in zip(groups, held_out, _TINTS, strict=True):
        floor, counts = floor + _BAND, np.histogram(found, _BINS)[0]
        drawing.text(_LEFT - 16, floor - 34, shortened(name, 18), "end", 14, font_weight="bold", fill=colour)
        drawing.text(_LEFT - 16, floor - 17, f"{len(found)} in training", "end", 12)
        drawing.rect(_LEFT, floor, _WIDTH, 1, colours.GREY)
        for start, height in zip(_BINS[:-1][counts > 0], (_BAND - 12) * counts[counts > 0] / counts.max(), strict=True):
            drawing.rect(_LEFT + _WIDTH * start + 1, floor - height, _WIDTH * _BINS[1] - 2, height, colour)
    for share in _BINS[::10]:
        drawing.text(_LEFT + _WIDTH * share, floor + 17, f"{share:.0%}", "middle", 12)
    drawing.text(_LEFT + _WIDTH / 2, floor + 37, f"Probability of {shortened(groups[0], 18)}", "middle")
    x, label = _LEFT + _WIDTH * score, f"This person: {words.probability(score)}"
    drawing.rect(x - 1, top, 2.5, 2 * _BAND, "#fff")
    drawing.text(min(x, drawing.width - 84), top - 10, label, "middle", font_weight="bold")
    return drawing


def draw_drivers(patches: Sequence[Row], groups: Sequence[str]) -> Drawing:
    """Show the patches that moved one person's prediction, coloured by the group that they moved it towards."""
    drawing = Drawing()
    add_views(drawing, patches, [_TINTS[patch["contribution"] < 0] for patch in patches], _THROUGH_MM)
    drawing.key({f"Towards {shortened(group, 30)}": tint for group, tint in zip(groups, _TINTS, strict=True)})
    return drawing
