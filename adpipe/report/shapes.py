"""What the report shows of one task's shape analysis."""

from pathlib import Path
from typing import Any

import numpy as np

from adpipe.analyses.results import ShapeComparison
from adpipe.report import words
from adpipe.report.site import Site, read_rows
from adpipe.report.words import ALPHA, Panels, Row, where
from adpipe.study.digests import file_digest
from adpipe.study.files import read_table

_KEYS = ("method", "structure", "features", "classifier")
_LOWEST_POINT = "These are test errors, so a curve's lowest point is optimistic."


def _keys(row: Row) -> Row:
    return {key: row[key] for key in _KEYS}


def _label(row: Row) -> str:
    shape = f"Shape ({words.name(row['features'])}, {words.name(row['classifier'])})"
    return "Volume alone" if row["features"] == "volume" else shape


def _headline(nested: list[Row]) -> Row:
    """Pick the leading row by the settings' order. Picking it by its score would be optimistic."""
    together = [row for row in where(nested, structure="all") if row["features"] != "volume"]
    return (where(together, classifier="lda") or together)[0]


def _error_panels(curves: list[Row], method: str) -> Panels:
    """A panel for each structure and embedding, with the volume and then a curve for each classifier."""
    panels: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = {}
    for row in where(curves, method=method):
        panel = panels.setdefault((row["structure"], row["features"]), {})
        panel.setdefault(words.capital(words.name(row["classifier"])), []).append((row["dimension"], row["error"]))
    return [
        (
            f"{words.capital(words.name(structure))}, {words.name(features)}",
            [("Volume alone", panels[structure, "volume"]["LDA"]), *by_classifier.items()],
        )
        for (structure, features), by_classifier in panels.items()
        if features != "volume"
    ]


def _figures(site: Site, folder: Path, summary: ShapeComparison, shown: list[Row], best: Row) -> dict[str, str | None]:
    prefix, groups = f"figures/{folder.name}_shape", (summary.positive, summary.negative)
    intervals = [
        row
        | {
            "heading": words.capital(words.name(row["structure"])),
            "label": _label(row),
            "role": "headline" if row is best else "baseline" if row["features"] == "volume" else "other",
        }
        for row in shown
    ]
    roc = read_rows(folder / "shape_roc.tsv")
    curves = [
        (
            f"{_label(row)}, AUC {row['auc']:.2f}",
            [(at["false_positive_rate"], at["sensitivity"]) for at in where(roc, _keys(row))],
        )
        for row in where(shown, structure="all")
    ]
    panels = _error_panels(read_rows(folder / "shape_curves.tsv"), best["method"])
    path = folder / "shape_map.tsv"
    surface = " minus ".join(words.shortened(group, 20) for group in groups), ALPHA, ("difference_mm", "p_corrected")
    who = words.sample({group: summary.counts[group] for group in groups})
    mapped = who if isinstance(summary.map_test, str) else words.sample(summary.map_test.counts)
    return {
        "accuracy": site.figure(f"{prefix}_accuracy", "charts:draw_intervals", intervals, notes=[who]),
        "roc": site.figure(f"{prefix}_roc", "charts:draw_roc", [("All structures", curves)], notes=[who]),
        "errors": site.figure(f"{prefix}_errors", "charts:draw_errors", panels, notes=[who, _LOWEST_POINT]),
        "map": site.figure(
            f"{prefix}_map",
            "group_maps:draw_surfaces",
            path,
            *surface,
            notes=[mapped],
            shows=[file_digest(path), surface],
        ),
    }


def _differences(folder: Path) -> list[Row]:
    """For each structure, the shares of its vertices that lie significantly further in and further out."""
    table = read_table(folder / "shape_map.tsv")
    signs = np.sign(table["difference_mm"]) * (table["p_corrected"] < ALPHA)
    return [
        {"structure": name, "inward": (part < 0).mean(), "outward": (part > 0).mean()}
        for name, part in signs.groupby(table["structure"], sort=False)
    ]


def shape_view(site: Site, folder: Path) -> dict[str, Any]:
    summary, metrics = ShapeComparison.read(folder), read_rows(folder / "shape_metrics.tsv")
    nested = where(metrics, method=summary.settings["method"], protocol="nested")
    best = _headline(nested)
    shown = [
        row
        for row in nested
        if row["features"] == "volume" or (row["features"], row["classifier"]) == (best["features"], best["classifier"])
    ]
    papers = {name: f"shape_feng_{name}.tsv" for name in ("table2", "section31")}
    return dict(summary) | {
        "files": site.links(folder, [name for name in summary.files if name.endswith(".tsv")]),
        "metrics": metrics,
        "best": best,
        "volume": where(nested, structure="all", features="volume")[0],
        "differences": _differences(folder),
        "paper": {name: read_rows(folder / file) for name, file in papers.items() if file in summary.files},
        "figures": _figures(site, folder, summary, shown, best),
    }
