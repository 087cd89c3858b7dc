"""Figures of a corrected map: slices, a glass brain, and the values at its peaks."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from nilearn.plotting import plot_glass_brain, plot_stat_map
from pandas import DataFrame
from pandas.api.types import is_numeric_dtype

from adpipe.atlases.template import MAP_GRID
from adpipe.report import words
from adpipe.report.charts import WIDTH_INCHES
from adpipe.report.colours import BLUE, GREEN, INK, ORANGE, PURPLE, VERMILION, Scale
from adpipe.report.group_maps import template_brain
from adpipe.report.words import Row
from adpipe.study.files import read_table

# Strong colours throughout, so that no finding fades into a grey brain or a white page.
_LESS, _MORE = ("#0b2a7a", "#1f6fd0", "#5cc8f5"), ("#ffc933", "#f07818", "#9c1c00")
_COLOURS = (VERMILION, BLUE, GREEN, PURPLE, ORANGE, INK)
_LEVELS = 6


def _corrected(statistic: Path, p: Path, shown: Row) -> tuple[nib.Nifti1Image, dict[str, Any]]:
    """Give the statistic where it survives correction, and how nilearn should colour it."""
    values, p_values = (nib.Nifti1Image.from_filename(path).get_fdata() for path in (statistic, p))
    values = values * (p_values < np.float32(shown["alpha"]))
    reach, is_signed = np.ceil(np.abs(values).max()), shown["label"] == "t"
    least, lowest = 0.999 * np.abs(values[values != 0]).min(), -reach * is_signed
    levels = np.linspace(lowest, reach, 256)  # The colours are spent on the range that is shown.
    less, more = Scale(_LESS, -reach, -least, "")(levels), Scale(_MORE, least, reach, "")(levels)
    colours = ListedColormap(np.where(levels[:, None] < 0, less, more) / 255)
    look = {"cmap": colours, "vmin": lowest, "vmax": reach, "symmetric_cbar": is_signed}
    look |= {"threshold": least, "cbar_tick_format": "%.1f", "radiological": False}
    return nib.Nifti1Image(values, MAP_GRID.affine), look


def draw_slices(statistic: Path, p: Path, shown: Row) -> Figure:
    """Show three planes through the strongest peak, and axial slices spread over all that was found."""
    (image, look), figure = _corrected(statistic, p, shown), Figure((WIDTH_INCHES, 6.6))
    above, below = figure.add_axes((0, 0.4, 1, 0.54)), figure.add_axes((0, 0, 1, 0.38))
    figure.text(0, 0.96, f"{shown['title']} ({shown['label']})", weight="bold")
    look |= {"black_bg": False, "dim": 0, "draw_cross": False, "resampling_interpolation": "nearest"}
    brain = template_brain()
    background = nib.Nifti1Image(brain.data, brain.grid.affine)
    plot_stat_map(image, background, cut_coords=shown["peak_mm"], axes=above, **look)
    heights_mm = MAP_GRID.points_mm()[image.get_fdata() != 0][:, 2]
    levels_mm = np.unique(np.quantile(heights_mm, (np.arange(_LEVELS) + 0.5) / _LEVELS, method="nearest"))
    plot_stat_map(
        image, background, cut_coords=levels_mm.tolist(), display_mode="z", axes=below, colorbar=False, **look
    )
    return figure


def draw_glass(statistic: Path, p: Path, shown: Row) -> Figure:
    """Project the strongest finding along each line of sight onto an outline of the brain."""
    (image, look), figure = _corrected(statistic, p, shown), Figure((WIDTH_INCHES, 3.4))
    figure.text(0, 0.95, f"{shown['title']} ({shown['label']})", weight="bold")
    look |= {"display_mode": "lyrz", "plot_abs": False, "colorbar": True, "resampling_interpolation": "nearest"}
    plot_glass_brain(image, axes=figure.add_axes((0, 0, 1, 0.92)), **look)
    return figure


def _draw_people(axes: Axes, people: DataFrame, across: str, levels: Sequence[str], series: dict[str, Any]) -> None:
    """Plot the adjusted values against a column: a swarm and a mean for each of its ``levels``, or else a line."""
    rng = np.random.default_rng(0)
    for index, ((label, chosen), colour) in enumerate(zip(series.items(), cycle(_COLOURS))):
        x, y = people.loc[chosen, across], people.loc[chosen, "adjusted"]
        if levels:
            width = 0.7 / len(series)
            x = x.astype(str).map(list(levels).index) + width * (index - (len(series) - 1) / 2)
            means = y.groupby(x).mean()
            axes.hlines(means, means.index - width / 2, means.index + width / 2, color=INK, linewidth=2, zorder=3)
            x = x + rng.uniform(-0.35, 0.35, len(x)) * width
        elif x.nunique() > 1:
            ends = [x.min(), x.max()]
            axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color=colour if label else INK, linewidth=2)
        axes.scatter(x, y, 16, colour if label else BLUE, alpha=0.7, linewidths=0, label=words.shortened(label, 18))
    if levels:
        axes.set_xticks(range(len(levels)), [words.shortened(level, 30 // len(levels) + 2) for level in levels])
        axes.xaxis.grid(False)


def draw_peaks(path: Path, clusters: Sequence[Row], names: Row) -> Figure:
    """Plot each subject's value at some peaks. ``names`` has the ``groups``, ``outcome`` and ``moderator``."""
    groups, figure = names["groups"], Figure((WIDTH_INCHES / 3 * len(clusters) + 0.6, 3.9), layout="constrained")
    table = read_table(path, text=["outcome"] if groups else [])
    for axes, cluster in zip(figure.subplots(1, len(clusters), squeeze=False)[0], clusters, strict=True):
        keys = ["map", "test", "cluster"]
        people = table[(table[keys] == [cluster[key] for key in keys]).all(axis=1)]
        across, levels, series, moderator = "outcome", groups, {"": people.index}, people["moderator"]
        if cluster["test"] != "main" and groups:
            across, series = "moderator", {group: people["outcome"] == group for group in groups}
            levels = [] if is_numeric_dtype(moderator) else sorted(set(moderator))
        elif cluster["test"] != "main":
            if is_numeric_dtype(moderator):
                moderator = (moderator > moderator.mean()).map({False: "low", True: "high"})
            series = {f"{names['moderator']} {level}": moderator == level for level in sorted(set(moderator))}
        _draw_people(axes, people, across, levels, series)
        place = ", ".join(f"{cluster[f'{axis}_mm']:g}" for axis in "xyz")
        axes.set_title(f"{words.capital(cluster['peak_region'])}\nCluster {cluster['cluster']}, at {place} mm")
        axes.set_xlabel(words.shortened(words.covariate(names[across]), 30))
        if len(series) > 1:
            axes.legend()
    figure.axes[0].set_ylabel(f"{words.capital(words.features(clusters[0]['map']))}, adjusted")
    return figure
