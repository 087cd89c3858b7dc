"""The pictures of one subject. All are drawn from skull-stripped images, so none can show a face."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from adpipe.atlases.template import HEAD_LEVELS, STRUCTURES
from adpipe.geometry.files import load_displacement
from adpipe.geometry.volume import Volume, box_grid, move
from adpipe.report import colours
from adpipe.report.colours import Scale
from adpipe.report.drawing import Drawing
from adpipe.report.figure import StoredFigure
from adpipe.report.slices import AXIAL, CORONAL, SAGITTAL, Slice, add_row, grey, template_slice, tinted
from adpipe.report.visit_pictures import visit_pictures
from adpipe.workflows.images import read_image
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import CHANGE, SEGMENTATION, SERIES
from adpipe.workflows.visits import Visits

_ACROSS = [Slice(AXIAL, z) for z in (-16, 6, 28, 50)]
_UPRIGHT = [Slice(CORONAL, y) for y in (-60, -20, 20)] + [Slice(SAGITTAL, -26)]
_EACH_WAY = [Slice(AXIAL, -16), Slice(AXIAL, 12), Slice(CORONAL, -20), Slice(SAGITTAL, -26)]
_DEEP_MM = ((-50, 50), (-70, 30), (-42, 40))
_DEEP_CORONAL = [Slice(CORONAL, y, _DEEP_MM, 0.5) for y in (-30, -18, -4)]
_DEEP_OTHER = [Slice(axis, at, _DEEP_MM, 0.5) for axis, at in ((SAGITTAL, -26), (SAGITTAL, 26))]
_DEEP_OTHER += [Slice(AXIAL, -18, ((-50, 50), (-58, 24), (0, 0)), 0.5)]

_STRUCTURE_COLOURS = {"hippocampus": colours.YELLOW, "amygdala": colours.VERMILION, "ventricle": colours.SKY}
_VOLUME_CHANGE = Scale(colours.DIVERGING, -6, 6, "Volume change, % a year; below 0 is shrinkage")
_MOVEMENT = Scale(colours.FROM_WHITE, 0, 0.4, "Deformation magnitude, mm a year")
_SIGMA_VOXELS = 0.85  # 4 mm FWHM: voxel by voxel, a Jacobian is mostly noise.
_INSIDE_BRAIN_MM = box_grid(np.array([-45, -70, -20]), np.array([45, 40, 50]), 10).points_mm().reshape(-1, 3)


@dataclass
class _Artist:
    """The pictures of one subject's files. An image is read when a picture first needs it."""

    files: dict[str, Path]

    def _read(self, output: str) -> Volume:
        return read_image(self.files[output])

    @cached_property
    def _to_template(self) -> np.ndarray:
        """The affine nearest the warp: it sets every head upright, and leaves its anatomy as it is."""
        field = load_displacement(self.files["template_to_scan"])
        voxels = np.rint(move(np.linalg.inv(field.grid.affine), _INSIDE_BRAIN_MM)).astype(int)
        template_mm = move(field.grid.affine, voxels)
        scan_mm = template_mm + field.data[tuple(voxels.T)]
        rows = np.linalg.lstsq(np.column_stack([scan_mm, np.ones(len(scan_mm))]), template_mm)[0]
        return from_matvec(rows[:3].T, rows[3])

    def _upright(self, output: str) -> Volume:
        return self._read(output).moved(self._to_template)

    @cached_property
    def _brain(self) -> Volume:
        return self._upright("brain")

    @cached_property
    def _warped(self) -> Volume:
        return self._read("brain_warped")

    def tissues(self) -> Drawing:
        drawing, gm, wm = Drawing(), self._upright("gm"), self._upright("wm")
        for panel in add_row(drawing, _ACROSS) + add_row(drawing, _UPRIGHT):
            white = panel.slice.of(wm)
            panel.show(grey(panel.slice.of(self._brain)))
            panel.outline(white + panel.slice.of(gm), colours.ORANGE)
            panel.outline(white, colours.BLUE)
        drawing.key({"Edge of grey matter": colours.ORANGE, "Edge of white matter": colours.BLUE})
        return drawing

    def fit(self) -> Drawing:
        drawing = Drawing()
        for panel in add_row(drawing, _EACH_WAY):
            panel.show(grey(panel.slice.of(self._warped)))
            panel.outline(template_slice(panel.slice) / (1 + HEAD_LEVELS[1] / HEAD_LEVELS[2]), colours.VERMILION)
        drawing.key({"The template's white matter": colours.VERMILION})
        return drawing

    def structures(self) -> Drawing:
        drawing, labels = Drawing(), self._upright("structures")
        for panel in add_row(drawing, _DEEP_CORONAL) + add_row(drawing, _DEEP_OTHER):
            panel.show(grey(panel.slice.of(self._brain)))
            found = panel.slice.of(labels, nearest=True)
            for kind, colour in _STRUCTURE_COLOURS.items():
                inside = np.isin(found, [label for name, label in STRUCTURES.items() if name.startswith(kind)])
                panel.outline(ndimage.gaussian_filter(inside.astype("f4"), 1), colour, 1.4)
        drawing.key({kind.capitalize(): colour for kind, colour in _STRUCTURE_COLOURS.items()})
        return drawing

    def visit(self, output: str, title: str) -> Drawing:
        drawing, brain = Drawing(), self._read(output)  # The halfway space already faces as the template does.
        for panel in add_row(drawing, _EACH_WAY[1:]):
            panel.show(grey(panel.slice.of(brain)))
        drawing.text(12, drawing.take(28) + 16, title, size=15, font_weight="bold")
        return drawing

    def change(self) -> Drawing:
        drawing, log_jacobian, magnitude = Drawing(), self._read("log_jacobian"), self._read("magnitude")
        percent = log_jacobian.with_data(100 * np.expm1(ndimage.gaussian_filter(log_jacobian.data, _SIGMA_VOXELS)))
        for volume, scale in ((percent, _VOLUME_CHANGE), (magnitude, _MOVEMENT)):
            for panel in add_row(drawing, _EACH_WAY):
                brain, values = panel.slice.of(self._warped), panel.slice.of(volume)
                opacity = np.interp(abs(values), [0, scale.high / 2], [0.3, 0.9]) * np.minimum(20 * brain, 1)
                panel.show(tinted(brain, values, scale, opacity))
            drawing.colour_bar(scale)
        return drawing


def _svg(draw: Callable[[], Drawing]) -> str:
    return draw().svg()


def subject_figures(results: SubjectResults) -> dict[str, StoredFigure]:
    """List a subject's pictures by name. One who was given as finished maps has none."""
    study, page = results.study, results.study.subject_page(results.id)
    files = {name: step.file(study, results.id, name) for step in (SEGMENTATION, CHANGE) for name in step.outputs}
    artist, pictures = _Artist(files), dict[str, tuple[str, Callable[[], Drawing]]]()
    if results.file(SEGMENTATION, "brain"):
        pictures |= {
            draw.__name__: (SEGMENTATION.name, draw) for draw in (artist.tissues, artist.fit, artist.structures)
        }
    if results.file(CHANGE, "before"):
        pictures["before"] = CHANGE.name, partial(artist.visit, "before", "Baseline")
        pictures["after"] = CHANGE.name, partial(artist.visit, "after", "Follow-up")
        pictures["change"] = CHANGE.name, artist.change
    pictures |= {name: (SERIES.name, draw) for name, draw in visit_pictures(Visits(results)).items()}
    return {
        name: StoredFigure(study, page.with_name(f"{page.stem}_{name}.svg"), results.keys[step], partial(_svg, draw))
        for name, (step, draw) in pictures.items()
    }


def draw_subject(results: SubjectResults) -> None:
    """Draw a subject's pictures, and never raise. The report tries again whatever is missing, and says why."""
    for figure in subject_figures(results).values():
        with suppress(Exception):
            figure.refresh()
