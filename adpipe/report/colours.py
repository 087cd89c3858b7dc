"""Okabe and Ito's colours, which colour-blind readers can tell apart, and scales that also vary in lightness."""

from dataclasses import dataclass

import numpy as np
from PIL import ImageColor

BLUE, VERMILION, GREEN, PURPLE = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, YELLOW = "#e69f00", "#56b4e9", "#f0e442"
INK, GREY, FAINT = "#1d2733", "#6b7683", "#e4e8ec"


DIVERGING = ("#08458c", "#4393c3", "#f2f2f2", "#f09a2c", "#b34700")
FROM_WHITE = ("#f2f2f2", "#c56bb0", "#4d1470")


@dataclass(frozen=True)
class Scale:
    colours: tuple[str, ...]
    low: float
    high: float
    label: str

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Colour values, as RGB from 0 to 255 on a new last axis."""
        stops = np.linspace(self.low, self.high, len(self.colours))
        channels = np.transpose([ImageColor.getrgb(colour) for colour in self.colours])
        return np.stack([np.interp(values, stops, channel) for channel in channels], -1)
