"""Maps of a group, on the template and on the surfaces, by nilearn and Matplotlib."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LightSource, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from adpipe.atlases.template import MAP_GRID, load_brain_mask, load_head
from adpipe.geometry.sampling import resample
from adpipe.geometry.volume import Volume
from adpipe.report import words
from adpipe.report.charts import WIDTH_INCHES
from adpipe.report.colours import DIVERGING
from adpipe.shape.templates import template_surface
from adpipe.study.files import read_table

_LEVELS_MM = (-30, -16, 0, 16, 32, 50)  # From the hippocampi to the upper parietal lobes.
_VIEWS = {"From above": (90, -90, "LR"), "From below": (-90, 90, "RL")}
"""Elevation, azimuth and sides. Both put the front at the top, and neither is a mirror image."""
_INWARDS_MM, _FORWARDS_MM = 9, 13  # The two sides come closer, and each amygdala moves off its hippocampus's head.


def template_brain() -> Volume:
    """Give the template without its skull."""
    head = load_head()
    return head.with_data(head.data * resample(load_brain_mask(), head.grid).data)


def draw_frequency(maps: Mapping[str, Path]) -> Figure:
    """Show a row of axial slices for each kind of map. One of them goes through the place most often selected."""
    from nilearn.plotting import plot_stat_map  # It takes a second to import, which the surfaces do without.

    figure, brain = Figure((WIDTH_INCHES, 2.8 * len(maps)), facecolor="black"), resample(template_brain(), MAP_GRID)
    for axes, (source, path) in zip(figure.subplots(len(maps), squeeze=False)[:, 0], maps.items(), strict=True):
        shares, levels_mm = nib.Nifti1Image.from_filename(path).get_fdata(), np.array(_LEVELS_MM)
        name = words.capital(words.features(source))
        title = f"{name}: training folds in which a selected patch covers the voxel, %"
        axes.set_title(title if shares.any() else f"{name}: never selected", color="white")
        if not shares.any():
            axes.set_axis_off()
            continue
        by_level = shares.max(axis=(0, 1))
        peaks = np.flatnonzero(by_level == by_level.max())
        peak_mm = (MAP_GRID.affine @ [0, 0, peaks[len(peaks) // 2], 1])[2]
        levels_mm[abs(levels_mm - peak_mm).argmin()] = peak_mm
        images = [nib.Nifti1Image(values, MAP_GRID.affine) for values in (100 * shares, brain.data)]
        look = {
            "cmap": "viridis",
            "vmin": 0,
            "vmax": 100,
            "transparency": 0.8,
            "black_bg": True,
            "dim": 0,
            "cbar_tick_format": "%.3g",
        }
        plot_stat_map(*images, cut_coords=levels_mm.tolist(), display_mode="z", axes=axes, threshold=1e-6, **look)
    return figure


def draw_surfaces(path: Path, label: str, alpha: float, columns: Sequence[str], term: str | None = None) -> Figure:
    """Show a table of vertices' effect everywhere, and then only where it survives correction.

    ``columns`` names the effect in mm and the corrected p. ``term`` picks the rows, in a table of several.
    """
    table, triangles, corners = read_table(path, text=["term"]), [], []
    table = table[table["term"] == term].reset_index() if term else table
    effect_mm, p = (table[name] for name in columns)
    for name, rows in table.groupby("structure", sort=False):
        mesh = template_surface(name)
        shift_mm = [_INWARDS_MM * (1 if "left" in name else -1), _FORWARDS_MM * ("amygdala" in name), 0]
        triangles.append((mesh.vertices + shift_mm)[mesh.faces])
        corners.append(rows.index.to_numpy()[mesh.faces])
    triangles_mm, reach_mm = np.vstack(triangles), max(np.ceil(5 * effect_mm.abs().max()) / 5, 0.2)
    low, high = triangles_mm.min(axis=(0, 1)), triangles_mm.max(axis=(0, 1))
    scale = ScalarMappable(Normalize(-reach_mm, reach_mm), LinearSegmentedColormap.from_list("", DIVERGING))
    figure, halves = (
        Figure((WIDTH_INCHES, 3.8)),
        {"Everywhere": True, f"Where corrected p < {alpha:g}": p < alpha},
    )
    for half, (title, is_shown) in enumerate(halves.items()):
        shown_mm = np.where(is_shown, effect_mm, 0)
        colours = scale.to_rgba(shown_mm[np.vstack(corners)].mean(axis=1))
        figure.text(0.25 + half / 2, 0.97, title, ha="center", weight="bold")
        for column, (view, (elevation, azimuth, sides)) in enumerate(_VIEWS.items(), 2 * half):
            axes: Any = figure.add_axes(
                (column / 4, 0.2, 0.25, 0.78), projection="3d", proj_type="ortho", elev=elevation, azim=azimuth
            )
            light = LightSource(0, 0.85 * elevation)
            faces = Poly3DCollection(triangles_mm, shade=True, lightsource=light, facecolors=colours, antialiased=False)
            axes.add_collection3d(faces).set_rasterized(True)
            axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
            axes.set_box_aspect(high - low, zoom=1.3 * min(1, 1.4 * (high - low)[0] / (high - low)[1]))
            axes.set_axis_off()
            figure.text((column + 0.5) / 4, 0.21, view, ha="center")
            for side, offset in zip(sides, (0.15, 0.85), strict=True):
                figure.text((column + offset) / 4, 0.21, side, ha="center", weight="bold")
    label += ", mm; below 0 is inward"
    figure.colorbar(scale, figure.add_axes((0.35, 0.13, 0.3, 0.035)), orientation="horizontal", label=label)
    return figure
