"""What the report shows of one task's patches and classifiers."""

from collections import Counter
from pathlib import Path
from typing import Any

from adpipe.analyses.results import BASELINES, LEADING, Classification
from adpipe.config.analysis import sources_of
from adpipe.datasets.tasks import Task
from adpipe.report import words
from adpipe.report.patch_pictures import VOXEL_MM
from adpipe.report.site import Site, read_rows
from adpipe.report.words import Panels, Row, where
from adpipe.study.digests import file_digest
from adpipe.study.files import read_table

_CURVES = ("ml-tps", "knn", "logistic", "rbf-svm", "voxel-svm")  # Shape has no voxel SVM: last, it shifts no colour.
_BASELINE_LABELS = dict(zip(BASELINES, ("covariates alone", "hippocampi + covariates"), strict=True))
_BEST_OF_POOL = 6  # One row of tiles.


def _is_model(row: Row, headline: Row) -> bool:
    return row["classifier"] == headline["classifier"] and row["features"] not in BASELINES


def _interval_rows(metrics: list[Row], headline: Row) -> list[Row]:
    return [
        row
        | {
            "heading": words.capital(words.features(row["features"])),
            "label": words.capital(words.name(row["classifier"])),
            "role": "headline" if row is headline else "other" if _is_model(row, headline) else "baseline",
        }
        for row in metrics
    ]


def _roc_panels(metrics: list[Row], roc: list[Row]) -> Panels:
    """A panel for each feature set: ML-TPS, its plainest rivals, and the baselines."""

    def curve(row: Row) -> tuple[str, list[tuple[float, float]]]:
        points = where(roc, {key: row[key] for key in ("features", "classifier", "protocol")})
        label = _BASELINE_LABELS.get(row["features"]) or words.name(row["classifier"])
        return f"{words.capital(label)}, AUC {row['auc']:.2f}", [
            (point["false_positive_rate"], point["sensitivity"]) for point in points
        ]

    def shown(features: str) -> list[Row]:
        rows = where(metrics, features=features) + [row for row in metrics if row["features"] in BASELINES]
        return [row for name in _CURVES for row in where(rows, classifier=name)]

    sets = dict.fromkeys(row["features"] for row in metrics if row["features"] not in BASELINES)
    return [(words.capital(words.features(name)), list(map(curve, shown(name)))) for name in sets]


def _patch_figure(site: Site, folder: Path, patches: list[Row], who: str) -> dict[str, str | None]:
    if not (placed := [patch for patch in patches if patch["width"]]):
        return {}
    name = f"figures/{folder.name}_patches"
    return {"patches": site.figure(name, "patch_pictures:draw_patches", placed, notes=[who])}


def _agreement(folder: Path, headline: Row) -> list[list[float]]:
    """Each subject's true number, and their mean out-of-fold prediction."""
    table, keys = read_table(folder / "predictions.tsv"), ["features", "classifier", "protocol"]
    table = table[(table[keys] == [headline[key] for key in keys]).all(axis=1)].astype({"diagnosis": float})
    return table.groupby("subject")[["diagnosis", "score"]].mean().to_numpy().tolist()


def _figures(
    site: Site, folder: Path, task: Task, metrics: list[Row], headline: Row, who: str
) -> dict[str, str | None]:
    prefix, shown = f"figures/{folder.name}", where(metrics, protocol=headline["protocol"])
    notes = [who] + [words.OPTIMISTIC] * (headline["protocol"] == "published")
    scale = (1 / len(task.groups), "balanced_accuracy") if task.groups else (0, "r")
    rows = _interval_rows(shown, headline)
    figures = {"accuracy": site.figure(f"{prefix}_accuracy", "charts:draw_intervals", rows, *scale, notes=notes)}
    if task.groups:
        panels = _roc_panels(shown, read_rows(folder / "roc.tsv"))
        figures["roc"] = site.figure(f"{prefix}_roc", "charts:draw_roc", panels, notes=notes)
    else:
        points = _agreement(folder, headline)
        figures["agreement"] = site.figure(
            f"{prefix}_agreement", "charts:draw_agreement", points, task.column, notes=notes
        )
    features = headline["features"]
    maps = {source: folder / f"selection_frequency_{features}_{source}.nii.gz" for source in sources_of(features)}
    if maps := {source: path for source, path in maps.items() if path.exists()}:
        shows = {source: file_digest(path) for source, path in maps.items()}
        figures["frequency"] = site.figure(
            f"{prefix}_frequency", "group_maps:draw_frequency", maps, notes=[who], shows=shows
        )
    return figures


def _agreed(regions: list[Row]) -> list[Row]:
    """Pick the regions that most folds selected. Nearly every cube holds white matter, so that comes last."""
    agreed = [row for row in regions if row["frequency"] > 0.5]
    return sorted(agreed, key=lambda row: row["region"].endswith("cerebral white matter"))


def _beats_chance(metrics: list[Row], summary: Classification) -> bool:
    """Tell whether nested validation showed the headline to beat chance. The published protocol does so on noise."""
    groups, nested = summary.task.groups, where(metrics, summary.headline | {"protocol": "nested"})
    return any(row["balanced_accuracy_low"] > 1 / len(groups) if groups else row["r_low"] > 0 for row in nested)


def classification_view(site: Site, folder: Path) -> dict[str, Any]:
    summary, metrics = Classification.read(folder), read_rows(folder / "metrics.tsv")
    [headline] = where(metrics, summary.headline)
    patches = where(read_rows(folder / "selected_patches.tsv"), features=headline["features"])
    shown = patches[:LEADING] if len({patch.get("weight") for patch in patches}) > 1 else patches

    task, counts = summary.task, Counter(summary.subjects.values())
    who = words.sample({group: counts[group] for group in task.groups}, len(summary.subjects), task.column)
    regions = where(read_rows(folder / "selection_frequency.tsv"), features=headline["features"])
    named_by_centre = summary.fold_confounds is None  # Both came after version 0.1.0.

    def optional(name: str) -> list[Row]:
        return read_rows(folder / name) if name in summary.files else []

    return dict(summary) | {
        "files": site.links(folder, summary.files),
        "metrics": metrics,
        "best": headline,
        "counts": counts,
        "beats_chance": _beats_chance(metrics, summary),
        "named_by_centre": named_by_centre,
        "comparisons": read_rows(folder / "comparisons.tsv"),
        "patches": [patch | {"width_mm": patch["width"] and patch["width"] * VOXEL_MM} for patch in shown],
        "selected": len(patches),
        "confusion": where(optional("confusion.tsv"), summary.headline),
        "regions": [] if named_by_centre else regions,
        "agreed": [] if named_by_centre else _agreed(regions),
        "sites": where(optional("site_metrics.tsv"), features=headline["features"], classifier=headline["classifier"]),
        "paper": optional("shi_tables.tsv"),
        "figures": _figures(site, folder, task, metrics, headline, who) | _patch_figure(site, folder, shown, who),
    }


def pool_view(site: Site, folder: Path) -> dict[str, Any]:
    """The best patches of a task that has not been classified yet."""
    pool = read_rows(folder / "patches.tsv")
    best = sorted(pool, key=lambda patch: patch["mean_p"])[:_BEST_OF_POOL]
    patches = [patch | {"order": order, "width_mm": patch["width"] * VOXEL_MM} for order, patch in enumerate(best, 1)]
    people = read_table(folder / "splits.tsv").drop_duplicates("subject")
    who = words.sample(Counter(people.get("diagnosis", [])), len(people), folder.name)
    return {"size": len(pool), "patches": patches, "figures": _patch_figure(site, folder, patches, who)}
