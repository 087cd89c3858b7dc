"""Pictures are read back from their SVG, as a reader would see them."""

import re
from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from made_up_study import HOLE_MM
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

from adpipe.atlases.template import MAP_GRID, load_head
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import Volume
from adpipe.report import colours
from adpipe.report.charts import as_svg, draw_intervals, draw_roc
from adpipe.report.group_maps import draw_frequency, draw_surfaces
from adpipe.report.patch_pictures import draw_patches
from adpipe.report.prediction_pictures import draw_standing
from adpipe.report.slices import AXIAL, SAGITTAL, Slice, template_slice
from adpipe.shape.templates import template_surface
from adpipe.workflows.images import read_image


def find(svg, tag):
    return ElementTree.fromstring(svg).findall(f"{{*}}{tag}")


def picture(study, name):
    return (study.report_dir / "subjects" / f"sub-3_{name}.svg").read_text("utf-8")


def pixels(image):
    address = image.get("{http://www.w3.org/1999/xlink}href")
    return np.array(Image.open(BytesIO(b64decode(address.partition(",")[2]))).convert("RGB"), float)


def side_at(svg, x):
    """The letter nearest to a place in the first row of panels."""
    letters = [label for label in find(svg, "text") if label.text in ("L", "R")]
    first_row = [label for label in letters if label.get("y") == letters[0].get("y")]
    return min(first_row, key=lambda label: abs(float(label.get("x")) - x)).text


@pytest.mark.parametrize(("name", "panel"), [("tissues", 1), ("fit", 1), ("before", 0), ("after", 0)])
def test_a_hole_on_the_left_is_shown_in_its_place_above_the_l(scanned, name, panel):
    svg = picture(scanned, name)
    axial = find(svg, "image")[panel]
    row, (hole, intact) = 80 - HOLE_MM[1], (80 + HOLE_MM[0], 80 - HOLE_MM[0])
    assert pixels(axial)[row, hole].max() < 20 and pixels(axial)[row, intact].min() > 100
    assert side_at(svg, float(axial.get("x")) + float(axial.get("width")) * hole / 160) == "L"


def test_a_left_hippocampus_is_outlined_above_the_l(scanned):
    svg = picture(scanned, "structures")
    outline = find(svg, "path")[0]
    x, _, scale = map(float, re.findall(r"[\d.]+", outline.get("transform")))
    assert outline.get("stroke") == colours.YELLOW
    assert side_at(svg, x + scale * int(re.match(r"M(\d+)", outline.get("d"))[1])) == "L"


def test_shrinkage_on_the_left_is_blue_on_the_left(scanned):
    red, _, blue = np.moveaxis(pixels(find(picture(scanned, "change"), "image")[1]), -1, 0)
    assert (blue - red)[90:110, 20:30].min() > 60 and abs(blue - red)[90:110, 130:140].max() < 10


def test_a_left_patch_is_drawn_above_the_l_at_its_size():
    patch = {"order": 1, "map": "gm", "width": 11, "x_mm": -40, "y_mm": -20, "z_mm": 0, "region": "left insula"}
    svg = draw_patches([patch]).svg()
    coronal, box = find(svg, "image")[1], [box for box in find(svg, "rect") if box.get("stroke")][1]
    assert side_at(svg, float(box.get("x"))) == "L" and "1. left insula" in svg
    assert float(box.get("width")) / float(coronal.get("width")) == pytest.approx(22 / 160, rel=1e-3)


def painted(figure):
    """A figure's red and blue, from the left and the top, and the places of its letters L and R."""
    (canvas := FigureCanvasAgg(figure)).draw()
    red, _, blue, _ = np.moveaxis(np.asarray(canvas.buffer_rgba(), float), -1, 0)
    letters = {
        text.get_window_extent().x0: text.get_text() for text in figure.findobj(Text) if text.get_text() in ("L", "R")
    }
    return red, blue, lambda x: letters[min(letters, key=lambda place: abs(place - x))]


def test_the_frequency_map_always_shows_its_peak_and_on_its_side(tmp_path):
    shares = np.linalg.norm(MAP_GRID.points_mm() - [-30, 0, 40], axis=-1) < 5
    figure = draw_frequency({"gm": save_volume(Volume(shares.astype("f4"), MAP_GRID), tmp_path / "f.nii.gz")})
    red, blue, side = painted(figure)
    yellow = np.argwhere((red - blue)[:, : int(0.8 * red.shape[1])] > 100)[:, 1]  # Short of the colour bar.
    assert "z=40" in {text.get_text() for text in figure.findobj(Text)} and side(np.median(yellow)) == "L"


def test_a_dent_in_the_left_hippocampus_is_beside_the_l_in_every_view(tmp_path):
    parts = {"hippocampus_left": (-1, 0.01), "hippocampus_right": (0, 1)}
    rows = [(name, *cells) for name, cells in parts.items() for _ in template_surface(name).vertices]
    pd.DataFrame(rows, columns=["structure", "difference_mm", "p_corrected"]).to_csv(tmp_path / "map.tsv", sep="\t")
    red, blue, side = painted(
        draw_surfaces(tmp_path / "map.tsv", "ill less well", 0.05, ["difference_mm", "p_corrected"])
    )
    places = np.argwhere((blue - red)[: int(0.75 * len(red))] > 30)[:, 1]  # Above the colour bar.
    centres = [places[4 * places // red.shape[1] == view].mean() for view in range(4)]
    assert set(map(side, centres)) == {"L"}
    assert [centre % 300 < 150 for centre in centres] == [True, False, True, False]


@pytest.mark.parametrize(("part", "front"), [(Slice(AXIAL, -40), np.s_[:35]), (Slice(SAGITTAL, 30), np.s_[125:, 160:])])
def test_the_template_is_shown_without_its_face(part, front):
    assert part.of(load_head())[front].max() > 100 and not template_slice(part)[front].any()


def test_the_quick_reader_agrees_with_the_careful_one(tmp_path):
    values = np.random.default_rng(0).random(MAP_GRID.shape)
    path = save_volume(Volume(values, MAP_GRID), tmp_path / "a.nii.gz", byte_step=1 / 170)
    assert read_image(path).grid.matches(MAP_GRID)
    np.testing.assert_allclose(read_image(path).data, load_volume(path).data, rtol=1e-6)


def test_a_dot_stands_at_its_value_on_the_axis():
    row = {"heading": "", "label": "", "role": "other", "balanced_accuracy": 0.7}
    [axes] = draw_intervals([row | {"balanced_accuracy_low": 0.15, "balanced_accuracy_high": 0.9}]).axes
    assert list(axes.lines[-1].get_xdata()) == [0.15, 0.7, 0.9] and axes.get_xlim() == (0.1, 1)


def test_text_in_a_figure_stays_text():
    name = "</text>&$x$"
    chart = as_svg(draw_roc, [[(name, [("1-NN", [(1, 1)])])]], [])
    picture = draw_standing(0.5, [f"{name}\x01", "CN"], [[0.9], [0.1]]).svg()
    assert name in ElementTree.fromstring(chart).itertext() and f"{name} " in ElementTree.fromstring(picture).itertext()
