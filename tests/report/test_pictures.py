"""Pictures are read back from their SVG, as a reader would see them."""

import re
from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from made_up_study import HOLE_MM
from PIL import Image, ImageColor

from adpipe.atlases.template import MAP_GRID, load_head
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import Volume
from adpipe.report import colours
from adpipe.report.charts import draw_intervals
from adpipe.report.drawing import Drawing
from adpipe.report.patch_pictures import draw_frequency, draw_patches
from adpipe.report.slices import AXIAL, SAGITTAL, Slice, read_image
from adpipe.report.surface_picture import draw_surfaces
from adpipe.report.template_brain import template_slice
from adpipe.shape.gifti import save_surface
from adpipe.shape.templates import template_surface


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


def test_the_frequency_map_always_shows_its_peak(tmp_path):
    shares = np.linalg.norm(MAP_GRID.points_mm() - [-30, 0, 40], axis=-1) < 3
    svg = draw_frequency({"gm": save_volume(Volume(shares.astype("f4"), MAP_GRID), tmp_path / "f.nii.gz")}).svg()
    red, _, blue = max((pixels(image)[80, 50] for image in find(svg, "image")[:-1]), key=np.ptp)
    assert "z = 40" in svg and red - blue > 100


def test_a_dent_in_the_left_hippocampus_is_above_the_l_in_every_view(tmp_path):
    (tmp_path / "shape_surfaces").mkdir()
    parts = {"hippocampus_left": (-1, 0.01), "hippocampus_right": (0, 1)}
    rows = [(name, *cells) for name, cells in parts.items() for _ in template_surface(name).vertices]
    table = pd.DataFrame(rows, columns=["structure", "difference_mm", "p_corrected"])
    table.to_csv(tmp_path / "shape_map.tsv", sep="\t")
    for name in parts:
        save_surface(template_surface(name), tmp_path / "shape_surfaces" / f"{name}.surf.gii", space="mni")
    svg = draw_surfaces(tmp_path, list(parts), "ill", "well").svg()
    blue = [face for face in find(svg, "polygon") if np.ptp(ImageColor.getrgb(face.get("fill"))) > 20]
    places = np.array([float(face.get("points").partition(",")[0]) for face in blue])
    assert {side_at(svg, places[places // 240 == view].mean()) for view in range(4)} == {"L"}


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
    svg = draw_intervals([row | {"balanced_accuracy_low": 0.15, "balanced_accuracy_high": 0.9}]).svg()
    ticks = {label.text: label.get("x") for label in find(svg, "text")}
    assert find(svg, "circle")[0].get("cx") == ticks["70%"] and "10%" in ticks


def test_text_in_a_figure_stays_text():
    drawing = Drawing()
    drawing.text(0, 0, "</text><script>&\x01病")
    assert [label.text for label in find(drawing.svg(), "text")] == ["</text><script>& 病"]
