"""A page for each person whom a model was applied to."""

from collections import defaultdict
from typing import Any

import numpy as np

from adpipe.analyses.results import AppliedModel
from adpipe.datasets.records import file_label
from adpipe.report.site import Site, read_rows
from adpipe.report.words import Row

_MAPPED_DRIVERS = 6  # More boxes would hide the brain.


def _write_page(site: Site, person: Row, drivers: list[Row], model: AppliedModel) -> str:
    name, groups = f"predictions/sub-{file_label(person['subject'])}", [model.positive, model.negative]
    classifier = model.classifiers[person["features"]]
    held_out = [np.array(classifier.positive_probabilities), np.array(classifier.negative_probabilities)]
    drivers = [driver | {"order": order} for order, driver in enumerate(drivers, 1)]
    placed = [driver for driver in drivers if driver["region"] and driver["contribution"]][:_MAPPED_DRIVERS]
    figures = {
        "standing": site.figure(
            f"{name}_standing", "prediction_pictures:draw_standing", person["score"], groups, held_out
        )
    }
    if placed:
        figures["drivers"] = site.figure(f"{name}_drivers", "prediction_pictures:draw_drivers", placed, groups)
    return site.page(
        "prediction.html",
        site.study.report_dir / f"{name}.html",
        person=person,
        model=model,
        validation=classifier.validation,
        above=[float(np.mean(group < person["score"])) for group in held_out],
        drivers=drivers,
        figures=figures,
        subject_page=site.address(site.study.subject_page(person["subject"])),
    )


def write_prediction_pages(site: Site, present: set[str]) -> dict[str, Any]:
    """Write a page for each of those ``present`` who has a prediction, and return what the overview shows."""
    root = site.study.root
    model, people, drivers = AppliedModel.read(root), read_rows(root / "predictions.tsv"), defaultdict(list)
    for driver in read_rows(root / "drivers.tsv"):
        drivers[driver["subject"]].append(driver)
    for person in people:
        has_page = person["score"] is not None and person["subject"] in present
        person["page"] = _write_page(site, person, drivers[person["subject"]], model) if has_page else None
    return {"model": model, "people": people}
