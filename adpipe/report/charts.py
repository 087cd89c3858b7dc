"""The charts, by Matplotlib. Only a figure that is not current imports this."""

from collections.abc import Callable, Sequence
from io import StringIO
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from adpipe.report import words
from adpipe.report.colours import BLUE, FAINT, GREEN, GREY, INK, ORANGE, PURPLE, VERMILION
from adpipe.report.words import Panels, Row

WIDTH_INCHES = 12
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # Text stays text, so a figure can be edited for a paper.
    "svg.hashsalt": "adpipe",  # The same results give the same file.
    "text.parse_math": False,  # A group may have a $ in its name.
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "grid.color": FAINT,
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left", "ytick.left"], False),
}
# The first is a reference. The dashes tell the others apart without colour.
_CURVES = list(
    zip((GREY, BLUE, VERMILION, GREEN, PURPLE, ORANGE, INK), (":", "-", "--", ":", "-.", "--", ":"), strict=True)
)


def as_svg(draw: Callable[..., Figure], inputs: Sequence[Any], notes: Sequence[str]) -> str:
    """Draw a figure in adpipe's style, with ``notes`` at its foot, which travel with it when it is pasted elsewhere."""
    with style.context(["default", _STYLE]), StringIO() as text:
        figure = draw(*inputs)
        if notes:
            left, foot = figure.get_tightbbox().p0 / figure.get_size_inches()
            figure.text(left, foot - 0.02, "\n".join(notes), va="top", style="italic", backgroundcolor="white")
        figure.savefig(text, format="svg", bbox_inches="tight", metadata={"Date": None})
        return text.getvalue()


def draw_intervals(rows: Sequence[Row], chance: float = 0.5, metric: str = "balanced_accuracy") -> Figure:
    """Plot a metric of rows, each with a ``heading``, a ``label`` and a ``role``: headline, baseline or other."""
    figure, title = (
        Figure((WIDTH_INCHES, 0.3 * len(rows) + 0.1)),
        "Correlation" if metric == "r" else "Balanced accuracy",
    )
    axes = figure.add_axes((0.42, 0, 0.42, 1), xlabel=f"{title}, with its 95% interval; the dashed line is chance")
    lowest = np.floor(10 * min(chance - 0.1, *(row[f"{metric}_low"] for row in rows))) / 10
    axes.set(xlim=(lowest, 1), ylim=(len(rows) - 0.5, -0.5), yticks=[])
    if metric != "r":
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.axvline(chance, color=GREY, linestyle="--", linewidth=1)
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
    for heading, group in groupby(enumerate(rows), lambda item: item[1]["heading"]):
        members = list(group)
        axes.text(-0.98, members[0][0], heading, weight="bold", **beside)
        axes.axhline(members[0][0] - 0.5, -0.98, 1.36, color=FAINT, linewidth=1, clip_on=False)
        for place, row in members:
            colour = {"headline": BLUE, "baseline": GREY}.get(row["role"], INK)
            font: dict[str, Any] = beside | {
                "color": colour,
                "weight": "bold" if row["role"] == "headline" else "normal",
            }
            low, value, high = (row[metric + end] for end in ("_low", "", "_high"))
            axes.plot([low, value, high], [place] * 3, "o-", markevery=[1], color=colour, clip_on=False)
            axes.text(-0.03, place, row["label"], ha="right", **font)
            share = f"{words.percent(value)} ({100 * low:.0f} to {100 * high:.0f})"
            axes.text(1.04, place, f"{value:.2f} ({low:.2f} to {high:.2f})" if metric == "r" else share, **font)
    return figure


def _draw_panels(panels: Panels, *, aspect: float, own_keys: bool, **settings: Any) -> Figure:
    """Plot up to three panels a row, with a key below each or beside the top row. A first curve is the reference."""
    columns, rows = min(len(panels), 3), -(-len(panels) // 3)
    figure = Figure((WIDTH_INCHES / 3 * columns, (3.2 * aspect + (2.1 if own_keys else 0.9)) * rows))
    grid = figure.add_gridspec(rows, columns, left=0.07, right=0.98, bottom=0.02, top=0.98, wspace=0.3)
    for index, (title, curves) in enumerate(panels):
        axes = figure.add_subplot(grid[index], title=title, box_aspect=aspect, anchor="N", **settings)
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        for (label, points), (colour, dashes) in zip(curves, _CURVES, strict=False):
            width, marker = 2.6 if colour == BLUE else 1.6, "o" if len(points) == 1 else ""
            axes.plot(
                *np.transpose(points), label=label, color=colour, ls=dashes, lw=width, marker=marker, clip_on=False
            )
        if own_keys:
            axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
            axes.legend(loc="upper left", bbox_to_anchor=(1.05, 1) if len(panels) == 1 else (-0.05, -0.18))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if not own_keys:
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="lower left", bbox_to_anchor=(0, 1 + 0.08 / rows), ncols=7
        )
    return figure


def draw_roc(panels: Panels) -> Figure:
    """Plot ROC curves, given as (false-positive rate, sensitivity) points."""
    chance = ("Chance", [(1, 1)])
    panels = [(title, [(label, [(0, 0), *points]) for label, points in (chance, *curves)]) for title, curves in panels]
    labels = {"xlabel": "False-positive rate", "ylabel": "Sensitivity"}
    return _draw_panels(panels, aspect=1, own_keys=True, xlim=(0, 1), ylim=(0, 1), **labels)


def draw_calibration(panels: Panels) -> Figure:
    """Plot how often a group was the true one, given as (probability, share) points."""
    panels = [(title, [("Perfect", [(0, 0), (1, 1)]), *curves]) for title, curves in panels]
    labels = {"xlabel": "Probability given", "ylabel": "Share in the group"}
    figure = _draw_panels(panels, aspect=1, own_keys=True, xlim=(0, 1), ylim=(0, 1), **labels)
    for line in (line for axes in figure.axes for line in axes.lines[1:]):
        line.set_marker("o")
    return figure


def draw_agreement(points: Sequence[Sequence[float]], name: str) -> Figure:
    """Plot each subject's (true, predicted) number, and the line on which they would agree."""
    figure, name = Figure((WIDTH_INCHES / 2.6, WIDTH_INCHES / 2.6)), words.shortened(name, 30)
    axes, ends = figure.add_subplot(xlabel=f"True {name}", ylabel=f"Predicted {name}"), [np.min(points), np.max(points)]
    axes.plot(ends, ends, color=GREY, linestyle=":")
    axes.plot(*np.transpose(points), "o", color=BLUE, alpha=0.6, markeredgewidth=0)
    return figure


def draw_errors(panels: Panels) -> Figure:
    """Plot Feng's Figure 2. Each panel's first curve is its baseline: a single point, which is drawn as a level."""
    most, worst = np.max([point for _, curves in panels for _, curve in curves for point in curve], axis=0)
    panels = [
        (title, [(baseline, [(0, error), (most, error)]), *curves])
        for title, ((baseline, [(_, error)]), *curves) in panels
    ]
    limits = {"xlim": (0, most), "ylim": (0, 1.05 * worst + 0.01)}
    return _draw_panels(panels, aspect=0.72, own_keys=False, xlabel="Dimensions", ylabel="Misclassified", **limits)
