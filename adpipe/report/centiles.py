"""A person's hippocampi, ventricles and signature against the controls' centile curves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adpipe.analyses import norms
from adpipe.datasets.records import file_label
from adpipe.features.norms import Curves
from adpipe.report import colours
from adpipe.report.drawing import Drawing
from adpipe.report.figure import StoredFigure
from adpipe.report.site import Site, as_rows
from adpipe.report.words import Row
from adpipe.study.files import read_table
from adpipe.workflows.inventory import Inventory

SHOWN = {
    "hippocampus_left_ml": "Left hippocampus",
    "hippocampus_right_ml": "Right hippocampus",
    "ventricle_left_ml": "Left ventricle",
    "ventricle_right_ml": "Right ventricle",
    "signature_thickness_mm": "Signature cortex",
}
_CENTILES = (5, 25, 50, 75, 95)
_AGES = 25
_PLOT_WIDTH, _PLOT_HEIGHT, _MARGIN = 140, 190, 42


def _panel(drawing: Drawing, left: float, row: Row, person: pd.Series, curves: Curves) -> None:
    ages = np.linspace(curves.design.knots_years[0], curves.design.knots_years[-1], _AGES)
    alike = pd.DataFrame({"age": ages, **person[["sex", "tiv_ml", "site"]]})
    lines = curves.centile_values(alike, _CENTILES)[..., curves.measures.index(row["measure"])]
    low, high = 0.95 * min(lines.min(), row["value"]), 1.05 * max(lines.max(), row["value"])
    to_x = partial(np.interp, xp=ages[[0, -1]], fp=[left, left + _PLOT_WIDTH])
    to_y = partial(np.interp, xp=[low, high], fp=[_MARGIN + _PLOT_HEIGHT, _MARGIN])
    points = [[f"{x:.1f},{y:.1f}" for x, y in np.column_stack([to_x(ages), to_y(line)])] for line in lines]
    for lower, upper in ((0, 4), (1, 3)):
        drawing.add("polygon", points=" ".join(points[lower] + points[upper][::-1]), fill=colours.SKY, opacity=0.3)
    drawing.add("polyline", points=" ".join(points[2]), fill="none", stroke=colours.SKY, stroke_width=2)
    drawing.rect(left, _MARGIN, _PLOT_WIDTH, _PLOT_HEIGHT, stroke=colours.GREY)
    drawing.add("circle", cx=to_x(person["age"]), cy=to_y(row["value"]), r=5, fill=colours.ORANGE, stroke="#000")
    drawing.text(left + _PLOT_WIDTH / 2, _MARGIN - 14, f"{row['title']}, {row['unit']}", "middle")
    for value in np.linspace(low, high, 4):
        drawing.text(left - 5, to_y(value) + 4, f"{value:.{0 if high > 20 else 1}f}", "end", 11)
    for age in ages[[0, _AGES // 2, -1]]:
        drawing.text(to_x(age), _MARGIN + _PLOT_HEIGHT + 15, f"{age:.0f}", "middle", 11)
    drawing.text(left + _PLOT_WIDTH / 2, _MARGIN + _PLOT_HEIGHT + 31, "Age, years", "middle", 11)


class Centiles:
    """The current centiles of a study, for its subjects' pages."""

    def __init__(self, site: Site, inventory: Inventory, key: str) -> None:
        self.site, self.key, self.norms = site, key, norms.read_norms(inventory)
        self.people = norms.people_table(inventory)
        table = read_table(inventory.study.root / "centiles.tsv")
        table = table[table["measure"].isin(SHOWN)]
        table = table.assign(title=table["measure"].map(SHOWN), unit=table["measure"].str[-2:])
        self.rows: dict[str, list[Row]] = {}
        for row in as_rows(table):
            self.rows.setdefault(row["subject"], []).append(row)

    @classmethod
    def read(cls, site: Site, inventory: Inventory) -> "Centiles | None":
        """Give None if there are none, or they are stale."""
        result, freshness = norms.stored(inventory)
        return cls(site, inventory, result.key) if result and freshness == "done" else None

    def _svg(self, subject: str, rows: list[Row]) -> str:
        drawing = Drawing()
        drawing.take(_MARGIN + _PLOT_HEIGHT + 38)
        for place, row in enumerate(rows):
            curves = next(each for each in self.norms.curves if row["measure"] in each.measures)
            _panel(drawing, _MARGIN + place * (drawing.width - 12) / len(SHOWN), row, self.people.loc[subject], curves)
        drawing.key({"This person": colours.ORANGE, "Median, 25th to 75th, and 5th to 95th centile": colours.SKY})
        return drawing.svg()

    def view(self, subject: str) -> dict[str, Any] | None:
        """Gather what one person's page shows."""
        if not (rows := self.rows.get(subject)):
            return None
        view: dict[str, Any] = {"rows": rows, "controls": self.norms.controls}
        if scored := [row for row in rows if row["z"] is not None]:
            path = self.site.study.report_dir / "subjects" / f"sub-{file_label(subject)}_centiles.svg"
            figure = StoredFigure(self.site.study, path, [self.key, scored], partial(self._svg, subject, scored))
            view["figure"] = self.site.show(figure)
        return view
