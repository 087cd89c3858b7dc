"""A page for each person whom a model was applied to."""

from collections import defaultdict
from typing import Any

import numpy as np

from adpipe.datasets.records import file_label
from adpipe.report.prediction_pictures import BINS, draw_drivers, draw_standing
from adpipe.report.site import Site, read_rows
from adpipe.report.words import Row
from adpipe.study.files import read_json

SUMMARY = "prediction.json"

_MAPPED_DRIVERS = 6
_SIDES = ("positive", "negative")


def _write_page(site: Site, person: Row, drivers: list[Row], model: dict[str, Any]) -> str:
    name, groups = f"predictions/sub-{file_label(person['subject'])}", [model[side] for side in _SIDES]
    classifier = model["classifiers"][person["features"]]
    held_out = [np.array(classifier[f"{side}_probabilities"]) for side in _SIDES]
    counts = [np.histogram(group, BINS)[0].tolist() for group in held_out]
    drivers = [driver | {"order": order} for order, driver in enumerate(drivers, 1)]
    placed = [driver for driver in drivers if driver["region"] and driver["contribution"]][:_MAPPED_DRIVERS]
    figures = {"standing": site.figure(f"{name}_standing", draw_standing, person["score"], groups, counts)}
    if placed:
        figures["drivers"] = site.figure(f"{name}_drivers", draw_drivers, placed, groups)
    return site.page(
        "prediction.html",
        site.study.report_dir / f"{name}.html",
        person=person,
        model=model,
        validation=classifier["validation"],
        above=[float(np.mean(group < person["score"])) for group in held_out],
        drivers=drivers,
        figures=figures,
        subject_page=site.address(site.study.subject_page(person["subject"])),
    )


def write_prediction_pages(site: Site, present: set[str]) -> dict[str, Any]:
    """Returns what the overview shows. Only those ``present`` in the study, and not failed, get a page."""
    root = site.study.root
    model, people, drivers = read_json(root / SUMMARY), read_rows(root / "predictions.tsv"), defaultdict(list)
    for driver in read_rows(root / "drivers.tsv"):
        drivers[driver["subject"]].append(driver)
    for person in people:
        has_page = person["score"] is not None and person["subject"] in present
        person["page"] = _write_page(site, person, drivers[person["subject"]], model) if has_page else None
    return {"model": model, "people": people}
