"""The chart of the groups over time, by Matplotlib."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from adpipe.report import words
from adpipe.report.charts import WIDTH_INCHES
from adpipe.report.colours import BLUE, GREEN, ORANGE, PURPLE, VERMILION
from adpipe.report.words import Row, where
from adpipe.study.files import read_table

_MOST_PEOPLE = 150  # Of a group. More lines show nothing more, and make a heavy file.


def draw_trajectories(points: Path, rates: Sequence[Row]) -> Figure:
    """Plot each person's changes from trajectory_points.tsv, under the groups' rows of trajectories.tsv."""
    table, regions = read_table(points), list(dict.fromkeys(row["region"] for row in rates))
    figure = Figure((WIDTH_INCHES, 3.8), layout="constrained")
    for axes, region in zip(figure.subplots(1, len(regions), squeeze=False)[0], regions, strict=True):
        styles = zip(cycle((BLUE, VERMILION, GREEN, PURPLE, ORANGE)), cycle(("-", "--", "-.", ":")))
        for row, (colour, dashes) in zip(where(rates, region=region)[::-1], styles, strict=False):
            own = table[(table["region"] == region) & (table["group"] == row["term"])]
            people = [person for _, person in own.groupby("subject")]
            lines = [each[["years", "change_pct"]].to_numpy() for each in people[:: 1 + len(people) // _MOST_PEOPLE]]
            axes.add_collection(LineCollection(lines, color=colour, linewidth=0.7, alpha=0.3))
            years = np.array([0, own["years"].max()])
            axes.fill_between(years, years * row["low"], years * row["high"], color=colour, alpha=0.2, linewidth=0)
            label = f"{words.shortened(row['term'], 30)} ({row['subjects']})"
            axes.plot(years, years * row["change_pct_per_year"], dashes, color=colour, linewidth=2.4, label=label)
        axes.set(title=words.capital(words.region(region)), xlabel="Years")
    first = figure.axes[0]
    first.set_ylabel("Change in volume, %")
    figure.legend(*first.get_legend_handles_labels(), loc="outside upper left", ncols=5)
    return figure
