"""The SVG of pictures that are drawn for every subject: in milliseconds, where nilearn takes half a second a row."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from adpipe.report.colours import Scale

_WIDTH = 960
"""Of a figure that spans the page, in pixels."""


def _element(parent: ElementTree.Element, tag: str, attributes: dict[str, Any]) -> ElementTree.Element:
    return ElementTree.SubElement(
        parent,
        tag,
        {
            name.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
            for name, value in attributes.items()
        },
    )


class Drawing:
    """A picture on black. Pixels run right and down. Keywords are SVG attributes, with _ for -."""

    def __init__(self) -> None:
        self.width, self.height = _WIDTH, 0.0
        names = {"xmlns": "http://www.w3.org/2000/svg", "xmlns:xlink": "http://www.w3.org/1999/xlink"}
        self._root = ElementTree.Element("svg", names | {"font-family": "Helvetica, Arial, sans-serif"})
        _element(self._root, "rect", {"width": "100%", "height": "100%", "fill": "#000"})
        # Every path is an outline. A page hides them by showing the same file as name.svg#plain.
        self.add("style").text = "#plain:target ~ path { display: none }"
        self.add("g", id="plain")

    def add(self, tag: str, **attributes: Any) -> ElementTree.Element:
        return _element(self._root, tag, attributes)

    def take(self, height: float) -> float:
        """Grow by a band of this height, and return its top."""
        self.height += height
        return self.height - height

    def text(self, x: float, y: float, text: str, anchor: str = "start", size: int = 13, **style: Any) -> None:
        element = self.add("text", x=x, y=y, text_anchor=anchor, font_size=size, **({"fill": "#d5dae0"} | style))
        element.text = text

    def rect(self, x: float, y: float, width: float, height: float, fill: str = "none", **style: Any) -> None:
        self.add("rect", x=x, y=y, width=width, height=height, fill=fill, **style)

    def image(self, x: float, y: float, width: float, height: float, address: str) -> None:
        self.add("image", x=x, y=y, width=width, height=height, preserveAspectRatio="none", **{"xlink:href": address})

    def key(self, colours: Mapping[str, str]) -> None:
        """Add a band that names colours."""
        x, y = 12.0, self.take(30) + 15
        for label, colour in colours.items():
            self.rect(x, y - 2, 20, 4, colour)
            self.text(x + 27, y + 4.5, label)
            x += 52 + 6.5 * len(label)

    def colour_bar(self, scale: Scale, width: float = 280) -> None:
        """Add a band that shows a scale."""
        x, y = self.width / 2, self.take(48) + 10
        self.image(x, y, width, 12, embedded(scale(np.linspace(scale.low, scale.high, 128))[None]))
        self.text(x - 20, y + 11, scale.label, "end")
        for share, value in zip((0, 0.5, 1), np.linspace(scale.low, scale.high, 3), strict=True):
            self.text(x + share * width, y + 27, f"{value:.3g}", "middle", 12)

    def svg(self, *notes: str) -> str:
        """Finish the picture, with ``notes`` at its foot."""
        for note in notes:
            self.text(12, self.take(22) + 13, note, size=12, font_style="italic")
        width, height = round(self.width), round(self.height)
        self._root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
        return ElementTree.tostring(self._root, "unicode")


def embedded(pixels: np.ndarray) -> str:
    """Encode grey or RGB values from 0 to 255 as the address of a JPEG held in the figure itself."""
    file = BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype("u1")).save(file, "JPEG", quality=88, subsampling=0, optimize=True)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
