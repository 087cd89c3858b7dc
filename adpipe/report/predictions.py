"""A page for each person whom a model was applied to, and the view of its external validation."""

from collections import defaultdict
from typing import Any

import numpy as np

from adpipe.analyses.predictions import TABLES
from adpipe.analyses.results import LEADING, AppliedModel
from adpipe.datasets.records import file_label
from adpipe.report import words
from adpipe.report.site import Site, read_rows
from adpipe.report.words import Panels, Row, where

_MAPPED_DRIVERS = 6  # More boxes would hide the brain.


def _write_page(site: Site, person: Row, drivers: list[Row], model: AppliedModel) -> str:
    name, groups = f"predictions/sub-{file_label(person['subject'])}", list(model.groups)
    classifier = model.classifiers[person["features"]]
    held_out = [np.array(classifier.positive_probabilities), np.array(classifier.negative_probabilities)]
    drivers = [driver | {"order": order} for order, driver in enumerate(drivers[:LEADING], 1)]
    placed = [driver for driver in drivers if driver["width"] and driver["contribution"]][:_MAPPED_DRIVERS]
    figures, sides = {}, ["a higher value", "a lower value"]
    if len(groups) == 2:
        draw, sides = "prediction_pictures:draw_standing", groups
        figures["standing"] = site.figure(f"{name}_standing", draw, person["score"], groups, held_out)
    elif groups:  # Contributions are to the nearest group, which a prevalence may keep from being the one predicted.
        shares = dict(zip(groups, model.prevalence or [1] * len(groups), strict=True))
        sides = [max(groups, key=lambda group: person[f"probability_{group}"] / shares[group]), "another group"]
    if placed:
        figures["drivers"] = site.figure(f"{name}_drivers", "prediction_pictures:draw_drivers", placed, sides)
    return site.page(
        "prediction.html",
        site.study.report_dir / f"{name}.html",
        person=person,
        model=model,
        validation=classifier.validation,
        above=[float(np.mean(group < person["score"])) for group in held_out if len(group)],
        sides=sides,
        drivers=drivers,
        figures=figures,
        subject_page=site.address(site.study.subject_page(person["subject"])),
    )


def _tested(metrics: Row, confusion: list[Row], model: AppliedModel) -> str:
    """Say on whom one model was validated."""
    cells = where(confusion, features=metrics["features"])
    counts = {group: round(sum(cell["subjects"] for cell in where(cells, diagnosis=group))) for group in model.groups}
    return f"The {words.features(metrics['features'])} model. {words.sample(counts, metrics['subjects'], model.column)}"


def _validation(site: Site, model: AppliedModel, people: list[Row], is_stale: bool) -> dict[str, Any] | None:
    """Write the page of the external validation, if there is one, and give its address and metrics."""
    found = {name: read_rows(path) if (path := site.study.root / name).exists() else [] for name in TABLES[2:]}
    if not (metrics := found["metrics.tsv"]):
        return None

    def panel(row: Row, curves: dict[str, list[Row]], x: str, y: str) -> Panels:
        lines = [(label, [(point[x], point[y]) for point in points]) for label, points in curves.items() if points]
        return [(words.capital(words.features(row["features"])), lines)] if lines else []

    roc: list = []
    calibration: list = []
    for row in metrics if found["roc.tsv"] else ():
        curve, bins = (where(found[name], features=row["features"]) for name in ("roc.tsv", "calibration.tsv"))
        roc += panel(row, {f"AUC {words.number(row['auc'])}": curve}, "false_positive_rate", "sensitivity")
        groups = {words.shortened(group, 30): where(bins, group=group) for group in model.groups}
        calibration += panel(row, groups, "probability", "observed")
    figures, notes = {}, [_tested(row, found["confusion.tsv"], model) for row in metrics]
    if roc:
        figures["roc"] = site.figure("figures/external_roc", "charts:draw_roc", roc, notes=notes)
        figures["calibration"] = site.figure(
            "figures/external_calibration", "charts:draw_calibration", calibration, notes=notes
        )
    known = [person for person in people if person["score"] is not None and person["diagnosis"] is not None]
    if not model.groups:
        points = [(float(person["diagnosis"]), person["score"]) for person in known if not person["in_training"]]
        draw = "charts:draw_agreement"
        figures["agreement"] = site.figure("figures/external_agreement", draw, points, model.column, notes=notes)
    trained = sum(bool(person["in_training"]) for person in known)
    view = {"metrics": metrics, "confusion": found["confusion.tsv"], "figures": figures, "trained": trained}
    path = site.study.report_dir / "results" / "external.html"
    return {"metrics": metrics, "page": site.page("external.html", path, found=view, model=model, is_stale=is_stale)}


def write_prediction_pages(site: Site, present: set[str], is_stale: bool) -> dict[str, Any]:
    """Write a page for each of those ``present`` who has a prediction, and return what the overview shows."""
    root = site.study.root
    model, people, drivers = AppliedModel.read(root), read_rows(root / "predictions.tsv"), defaultdict(list)
    for driver in read_rows(root / "drivers.tsv"):
        drivers[driver["subject"]].append(driver)
    for person in people:
        has_page = person["score"] is not None and person["subject"] in present
        person["page"] = _write_page(site, person, drivers[person["subject"]], model) if has_page else None
    return {
        "model": model,
        "people": people,
        "validation": _validation(site, model, people, is_stale),
        "files": site.links(root, TABLES),
    }
