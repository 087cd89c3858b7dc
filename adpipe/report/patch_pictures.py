"""Patches on the template: Shi's Figure 2."""

from collections.abc import Sequence
from functools import cache
from textwrap import wrap

import numpy as np

from adpipe.atlases.template import MAP_GRID
from adpipe.report import colours, words
from adpipe.report.drawing import Drawing, embedded
from adpipe.report.slices import CORONAL, Panel, Slice, add_row, grey, template_slice
from adpipe.report.words import Row
from adpipe.workflows.steps import FEATURES

VOXEL_MM = float(MAP_GRID.spacing_mm[0])

_MAP_COLOURS = (colours.YELLOW, colours.VERMILION, colours.SKY, colours.GREEN, colours.PURPLE)
_TILES_A_ROW, _MAX_TILES = 6, 30
_TAG = 16


@cache
def dimmed_template(part: Slice) -> str:
    """Embed a slice of the template, dark enough for marks to stand out."""
    return embedded(0.72 * grey(template_slice(part)))


def _colour(source: str) -> str:
    return _MAP_COLOURS[list(FEATURES).index(source) % len(_MAP_COLOURS)]


def _centre_mm(patch: Row) -> list[float]:
    return [patch["x_mm"], patch["y_mm"], patch["z_mm"]]


def _mark(panel: Panel, patch: Row, colour: str) -> tuple[float, float]:
    """A cube seen along the slice's axis, dashed if the slice misses it. Returns its top left corner."""
    centre_mm, half_mm = np.array(_centre_mm(patch)), patch["width"] * VOXEL_MM / 2
    corners_mm = np.clip([centre_mm - half_mm, centre_mm + half_mm], *np.transpose(panel.slice.box_mm))
    (left, bottom), (right, top) = map(panel.place, corners_mm)
    is_cut = abs(centre_mm[panel.slice.axis] - panel.slice.at_mm) <= half_mm
    style = {"fill_opacity": 0.08 * is_cut, "stroke_dasharray": "none" if is_cut else "4 3"}
    panel.drawing.rect(left, top, right - left, bottom - top, colour, stroke=colour, stroke_width=1.4, **style)
    return left, top


def add_views(drawing: Drawing, patches: Sequence[Row], tints: Sequence[str], through_mm: Sequence[float]) -> None:
    """Add sagittal, coronal and axial views of patches, each numbered by its ``order`` where there is room."""
    for panel in add_row(drawing, [Slice(axis, at_mm) for axis, at_mm in enumerate(through_mm)]):
        panel.show_embedded(dimmed_template(panel.slice))
        marks = [(_mark(panel, patch, tint), patch["order"], tint) for patch, tint in zip(patches, tints, strict=True)]
        taken: list[tuple[float, float]] = []
        for (x, y), order, tint in marks:
            if all(max(abs(x - other_x), abs(y - other_y)) >= _TAG for other_x, other_y in taken):
                drawing.rect(x, y, _TAG, _TAG, tint)
                drawing.text(x + _TAG / 2, y + 12, str(order), "middle", 12, fill="#000", font_weight="bold")
                taken.append((x, y))


def draw_patches(patches: Sequence[Row]) -> Drawing:
    """Show three views of the first few patches, and then each patch on a slice of its own, with its regions."""
    drawing = Drawing()
    first = patches[:_TILES_A_ROW]
    add_views(drawing, first, [_colour(patch["map"]) for patch in first], _centre_mm(first[0]))
    for start in range(0, len(patches[:_MAX_TILES]), _TILES_A_ROW):
        row = patches[start : start + _TILES_A_ROW]
        panels = add_row(drawing, [Slice(CORONAL, patch["y_mm"]) for patch in row], columns=_TILES_A_ROW)
        drawing.take(40)
        for panel, patch in zip(panels, row, strict=True):
            panel.show_embedded(dimmed_template(panel.slice))
            _mark(panel, patch, _colour(patch["map"]))
            names = ", ".join(words.regions(patch["region"])[:2]).replace("cerebral ", "")
            for line, text in enumerate(wrap(f"{patch['order']}. {names}", 26, max_lines=3, placeholder="…"), 2):
                panel.caption(text, line)
    used = dict.fromkeys(patch["map"] for patch in patches)
    drawing.key({words.capital(words.features(source)): _colour(source) for source in used})
    return drawing
