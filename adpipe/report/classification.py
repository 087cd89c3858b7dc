"""What the overview shows of one task's patches and classifiers."""

from collections import Counter
from pathlib import Path
from typing import Any

from adpipe.analyses.results import Classification
from adpipe.config.analysis import sources_of
from adpipe.report import words
from adpipe.report.patch_pictures import VOXEL_MM
from adpipe.report.site import Site, read_rows
from adpipe.report.words import Panels, Row, where
from adpipe.study.digests import file_digest

_CURVES = ("ml-tps", "knn", "logistic", "rbf-svm", "voxel-svm")  # Shape has no voxel SVM: last, it shifts no colour.
_BEST_OF_POOL = 6  # One row of tiles.


def _interval_rows(metrics: list[Row], headline: Row) -> list[Row]:
    return [
        row
        | {
            "heading": words.capital(words.features(row["features"])),
            "label": words.capital(words.name(row["classifier"])),
            "role": "headline" if row is headline else "other" if row["classifier"] == "ml-tps" else "baseline",
        }
        for row in metrics
    ]


def _roc_panels(metrics: list[Row], roc: list[Row]) -> Panels:
    """A panel for each feature set: ML-TPS, its plainest rivals, and the covariates."""

    def curve(row: Row) -> tuple[str, list[tuple[float, float]]]:
        points = where(roc, {key: row[key] for key in ("features", "classifier", "protocol")})
        label = words.features("covariates") if row["features"] == "covariates" else words.name(row["classifier"])
        return f"{words.capital(label)}, AUC {row['auc']:.2f}", [
            (point["false_positive_rate"], point["sensitivity"]) for point in points
        ]

    def shown(features: str) -> list[Row]:
        rows = where(metrics, features=features) + where(metrics, features="covariates")
        return [row for name in _CURVES for row in where(rows, classifier=name)]

    sets = dict.fromkeys(row["features"] for row in metrics if row["features"] != "covariates")
    return [(words.capital(words.features(name)), list(map(curve, shown(name)))) for name in sets]


def _patch_figure(site: Site, folder: Path, patches: list[Row]) -> dict[str, str | None]:
    placed = [patch for patch in patches if patch["region"]]
    return (
        {"patches": site.figure(f"figures/{folder.name}_patches", "patch_pictures:draw_patches", placed)}
        if placed
        else {}
    )


def _figures(site: Site, folder: Path, metrics: list[Row], headline: Row) -> dict[str, str | None]:
    prefix, shown = f"figures/{folder.name}", where(metrics, protocol=headline["protocol"])
    notes = [words.OPTIMISTIC] * (headline["protocol"] == "published")
    figures = {
        "accuracy": site.figure(
            f"{prefix}_accuracy", "charts:draw_intervals", _interval_rows(shown, headline), notes=notes
        ),
        "roc": site.figure(
            f"{prefix}_roc", "charts:draw_roc", _roc_panels(shown, read_rows(folder / "roc.tsv")), notes=notes
        ),
    }
    features = headline["features"]
    maps = {source: folder / f"selection_frequency_{features}_{source}.nii.gz" for source in sources_of(features)}
    if maps := {source: path for source, path in maps.items() if path.exists()}:
        shows = {source: file_digest(path) for source, path in maps.items()}
        figures["frequency"] = site.figure(f"{prefix}_frequency", "group_maps:draw_frequency", maps, shows=shows)
    return figures


def classification_view(site: Site, folder: Path) -> dict[str, Any]:
    summary, metrics = Classification.read(folder), read_rows(folder / "metrics.tsv")
    [headline] = where(metrics, summary.headline)
    patches = where(read_rows(folder / "selected_patches.tsv"), features=headline["features"])

    def optional(name: str) -> list[Row]:
        return read_rows(folder / name) if name in summary.files else []

    return dict(summary) | {
        "files": site.links(folder, summary.files),
        "metrics": metrics,
        "best": headline,
        "counts": Counter(summary.subjects.values()),
        "comparisons": read_rows(folder / "comparisons.tsv"),
        "patches": [patch | {"width_mm": patch["width"] and patch["width"] * VOXEL_MM} for patch in patches],
        "regions": where(read_rows(folder / "selection_frequency.tsv"), features=headline["features"]),
        "sites": where(optional("site_metrics.tsv"), features=headline["features"], classifier=headline["classifier"]),
        "paper": optional("shi_tables.tsv"),
        "figures": _figures(site, folder, metrics, headline) | _patch_figure(site, folder, patches),
    }


def pool_view(site: Site, folder: Path) -> dict[str, Any]:
    """The best patches of a task that has not been classified yet."""
    pool = read_rows(folder / "patches.tsv")
    best = sorted(pool, key=lambda patch: patch["mean_p"])[:_BEST_OF_POOL]
    patches = [patch | {"order": order, "width_mm": patch["width"] * VOXEL_MM} for order, patch in enumerate(best, 1)]
    return {"size": len(pool), "patches": patches, "figures": _patch_figure(site, folder, patches)}
