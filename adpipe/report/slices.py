"""Slices of a brain, side by side on black. The subject's left is always on the picture's left, and is marked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from adpipe.atlases.template import HEAD_LEVELS, load_brain_mask, load_head
from adpipe.geometry.volume import Volume, move
from adpipe.report.colours import Scale
from adpipe.report.drawing import Drawing, embedded

SAGITTAL, CORONAL, AXIAL = range(3)
WHOLE_BRAIN_MM = ((-80, 80), (-112, 80), (-74, 88))

_BRIGHTEST = 1.2  # Of white matter.
_STEPS_A_PIXEL = 4  # Outlines are stored as small whole steps, a third of the size of decimals.
_LEAST_POINTS = 8  # A shorter contour is a speck.
_GAP, _LINE = 6, 15


@dataclass(frozen=True)
class Slice:
    """The part of a plane that lies in a box. World axes rise to the picture's right and top."""

    axis: int
    at_mm: float
    box_mm: tuple[tuple[int, int], ...] = WHOLE_BRAIN_MM
    step_mm: float = 1

    @property
    def axes(self) -> list[int]:
        """The world axes across and up the picture."""
        return [axis for axis in range(3) if axis != self.axis]

    @property
    def size_mm(self) -> np.ndarray:
        return np.ptp(self.box_mm, axis=1)[self.axes]

    @property
    def title(self) -> str:
        side = "" if self.axis != SAGITTAL or not self.at_mm else " (left)" if self.at_mm < 0 else " (right)"
        return f"{'xyz'[self.axis]} = {self.at_mm:g}{side}"

    def of(self, volume: Volume, *, nearest: bool = False) -> np.ndarray:
        """Sample a volume at the pixels' centres, the top row first."""
        across, up = (np.arange(*self.box_mm[axis], self.step_mm) + self.step_mm / 2 for axis in self.axes)
        points_mm = np.full((len(up), len(across), 3), self.at_mm, "f4")
        points_mm[..., self.axes] = np.stack(np.meshgrid(across, up[::-1]), -1)
        voxels = np.moveaxis(move(np.linalg.inv(volume.grid.affine), points_mm), -1, 0)
        return ndimage.map_coordinates(volume.data, voxels, "f4", order=int(not nearest))


def template_slice(part: Slice) -> np.ndarray:
    """Slice the template without its head, with white matter at 1."""
    return part.of(load_head()) * part.of(load_brain_mask()) / HEAD_LEVELS[-1]


def grey(brain: np.ndarray) -> np.ndarray:
    """Scale a slice whose white matter is at 1 to grey levels from 0 to 255."""
    return brain * (255 / _BRIGHTEST)


def tinted(brain: np.ndarray, values: np.ndarray, scale: Scale, opacity: np.ndarray) -> np.ndarray:
    return grey(brain)[..., None] * (1 - opacity[..., None]) + scale(values) * opacity[..., None]


def _path(line: np.ndarray) -> str:
    steps = np.rint((line + 0.5) * _STEPS_A_PIXEL).astype(int)
    steps[1:] -= steps[:-1].copy()
    return "M{} {}l{}".format(*steps[0], " ".join(map(str, steps[1:].ravel().tolist())).replace(" -", "-"))


@dataclass(frozen=True)
class Panel:
    """A slice's place in a drawing."""

    drawing: Drawing
    slice: Slice
    x: float
    y: float
    zoom: float
    """Pixels of the drawing to a millimetre."""

    def show(self, pixels: np.ndarray) -> None:
        self.show_embedded(embedded(pixels))

    def show_embedded(self, address: str) -> None:
        """Show an `embedded` picture, with its position and its two sides beneath it."""
        width, height = self.slice.size_mm * self.zoom
        self.drawing.image(self.x, self.y, width, height, address)
        self.caption(self.slice.title)
        for side, share in zip("PA" if self.slice.axis == SAGITTAL else "LR", (0.14, 0.86), strict=True):
            self.drawing.text(self.x + share * width, self.y + height + _LINE, side, "middle", font_weight="bold")

    def caption(self, text: str, line: int = 1) -> None:
        width, height = self.slice.size_mm * self.zoom
        self.drawing.text(self.x + width / 2, self.y + height + _LINE * line, text, "middle", 12)

    def outline(self, values: np.ndarray, colour: str, width: float = 1.0) -> None:
        """Draw the contour where the slice's ``values`` cross one half."""
        lines = map(np.asarray, contour_generator(z=values).lines(0.5))
        if path := "".join(_path(line) for line in lines if len(line) >= _LEAST_POINTS):
            unit = self.zoom * self.slice.step_mm / _STEPS_A_PIXEL
            place = f"translate({self.x:.1f} {self.y:.1f}) scale({unit:.5f})"
            style = {"stroke": colour, "stroke_width": width / unit, "stroke_linejoin": "round"}
            self.drawing.add("path", d=path, fill="none", transform=place, **style)

    def place(self, point_mm: Sequence[float]) -> tuple[float, float]:
        """Project a point in millimetres along the slice's axis, to pixels of the drawing."""
        across, up = self.slice.axes
        box = self.slice.box_mm
        return self.x + self.zoom * (point_mm[across] - box[across][0]), self.y + self.zoom * (
            box[up][1] - point_mm[up]
        )


def add_row(drawing: Drawing, slices: Sequence[Slice], *, columns: int | None = None) -> list[Panel]:
    """A band of panels that fills the width, or would if it had ``columns`` of them."""
    widths_mm, heights_mm = np.transpose([part.size_mm for part in slices])
    columns = columns or len(slices)
    zoom = (drawing.width - _GAP * (columns + 1)) / (columns * widths_mm.mean())
    floor = drawing.take(zoom * heights_mm.max() + _GAP + 2 * _LINE) + _GAP + zoom * heights_mm.max()
    rights = np.cumsum(zoom * widths_mm + _GAP)
    places = zip(slices, rights - zoom * widths_mm, floor - zoom * heights_mm, strict=True)
    return [Panel(drawing, part, x, y, zoom) for part, x, y in places]
