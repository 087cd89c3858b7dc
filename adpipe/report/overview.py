"""The whole report, from the files in a study."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from adpipe.analyses import predictions
from adpipe.analyses.analysis import ANALYSES, CLASSIFY, COMPARE_SHAPES, PATCHES, STATISTICS, TRAJECTORIES, stored_tasks
from adpipe.analyses.results import AppliedModel
from adpipe.report import classification, quality, shapes, statistics, trajectories
from adpipe.report.centiles import Centiles
from adpipe.report.citations import Citations
from adpipe.report.cohort import describe_groups
from adpipe.report.predictions import write_prediction_pages
from adpipe.report.site import Site, as_rows
from adpipe.report.subject_pictures import subject_figures
from adpipe.report.words import Row
from adpipe.study.digests import digest
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.results import SubjectResults, SubjectState
from adpipe.workflows.steps import SHAPE, STEPS


class _Page(NamedTuple):
    """The page of one analysis. Its file and its template take their names from ``stem``."""

    title: str
    stem: str
    view: Callable[[Site, Path], dict[str, Any]]


_PAGES = {
    PATCHES.name: _Page("Patches", "pool", classification.pool_view),
    CLASSIFY.name: _Page("Accuracy and regions", "classification", classification.classification_view),
    TRAJECTORIES.name: _Page("Change over time", "trajectories", trajectories.trajectories_view),
    STATISTICS.name: _Page("Corrected statistics", "statistics", statistics.statistics_view),
    COMPARE_SHAPES.name: _Page("Shape", "shape", shapes.shape_view),
}


def _subjects(inventory: Inventory) -> list[Row]:
    """List the rows of subjects.tsv, and a row for each subject who is still waiting."""
    ended = {row["subject"]: row for row in as_rows(inventory.table)}
    for subject, visits in ((subject, inventory.visits[subject]) for subject in inventory.measured):
        ended[subject]["failed_visits"] = sum(row["status"] == "failed" for row in visits.rows(SubjectState("ok")))
    return [
        ended.get(id, {"subject": id, "diagnosis": results.job.subject.baseline.diagnosis, "status": "pending"})
        for id, results in inventory.subjects.items()
    ]


def _images_key(results: SubjectResults) -> str:
    """Digest what a subject's page shows. A reader's verdict on them lapses when this changes."""
    return digest([results.keys.get(name) for name in results.job.requests if STEPS[name].role != "on demand"])[:12]


def _write_subject_pages(
    site: Site, inventory: Inventory, rows: list[Row], medians: dict[quality.Measure, float], edition: str
) -> Counter[str]:
    """Write pages that link to their neighbours in the quality table. Returns the usable subjects of each step."""
    study, steps = site.study, Counter[str]()
    rows = [row for row in rows if row["status"] != "pending"]
    for row in rows:
        row["page"] = site.address(study.subject_page(row["subject"]))
    centiles = site.attempt("the centiles", partial(Centiles.read, site, inventory))
    for place, (previous, row, following) in enumerate(zip([None, *rows], rows, [*rows[1:], None], strict=False), 1):
        results = inventory.measured.get(row["subject"])
        figures = subject_figures(results) if results else {}
        done = [name for name in results.job.requests if results.stored[name].files] if results else []
        steps.update(done if row["status"] == "ok" else ())
        site.page(
            "subject.html",
            study.subject_page(row["subject"]),
            row=row,
            medians=medians,
            centiles=centiles and centiles.view(row["subject"]),
            steps=done,
            visits=list(inventory.visits[row["subject"]].rows(inventory.states[row["subject"]])) if results else [],
            figures={name: site.show(figure) for name, figure in figures.items()},
            previous=previous,
            following=following,
            place=place,
            total=len(rows),
            edition=edition,
            quality=quality.MEASURES[0],
        )
    return steps


def _task(site: Site, inventory: Inventory, name: str) -> dict[str, Any]:
    """Gather a task's views. An analysis's is absent if it has not run, and None if its files cannot be read."""
    folder = site.study.task_dir(name)
    task: dict[str, Any] = {"name": name, "reruns": [], "stale": {}}
    stored = {analysis: analysis.stored(inventory, name) for analysis in ANALYSES.values()}
    for analysis, (result, freshness) in stored.items():
        if result is None or any(analysis in later.builds_on and found[0] for later, found in stored.items()):
            continue
        task["reruns"].append(command := analysis.rerun(inventory, result))
        if freshness != "done":
            task["stale"][analysis.name] = command
        if None not in result.files.values() or result.key:  # A replacement that was cut short has nothing to show.
            view = partial(_PAGES[analysis.name].view, site, folder)
            task[analysis.name] = site.attempt(f"the results of {analysis.name} for {name}", view)
    shown = [analysis for analysis in _PAGES if task.get(analysis)]
    paths = {each: site.study.report_dir / "results" / f"{folder.name}_{_PAGES[each].stem}.html" for each in shown}
    task["pages"] = {each: {"title": _PAGES[each].title, "address": site.address(paths[each])} for each in shown}
    for each, path in paths.items():
        write = partial(site.page, "analysis.html", path, task=task, name=each, part=f"{_PAGES[each].stem}.html")
        site.attempt(path.name, write)
    return task


def write_report(inventory: Inventory) -> None:
    """Write every page, and each figure that is not current."""
    study = inventory.study
    has_predictions = (study.root / AppliedModel.file).exists()
    # A model trained on the demo says nothing about real people either.
    site = Site(study, simulated=study.simulated or (has_predictions and AppliedModel.read(study.root).simulated))
    faults = {id: results.findings(SHAPE.name).refusal for id, results in inventory.as_last_run(SHAPE).items()}
    rows, medians = quality.assess(_subjects(inventory), {id: why for id, why in faults.items() if why})
    for row in rows:
        row["images"] = _images_key(inventory.subjects[row["subject"]])
    # An order that a reader gave the table holds for as long as it has the same people and measures.
    edition = digest(sorted((row["label"], row["status"] == "pending", row["measures"]) for row in rows))[:12]
    steps = _write_subject_pages(site, inventory, rows, medians, edition)
    tasks = [_task(site, inventory, name) for name in stored_tasks(inventory)]
    # The methods describe today's algorithms, so they must not speak for what an earlier one made.
    earlier = [name for name in steps if inventory.plan.versions.get(name, STEPS[name].version) != STEPS[name].version]
    values: dict[str, Any] = {"rows": rows, "medians": medians, "tasks": tasks, "steps": steps, "earlier": earlier}
    if has_predictions:
        present = {row["subject"] for row in rows if "page" in row}
        values["predictions_are_stale"] = stale = predictions.freshness(inventory) != "done"
        values["predictions"] = site.attempt("the predictions", partial(write_prediction_pages, site, present, stale))
    imaging = inventory.plan.config
    methods = site.attempt(
        "the methods", lambda: Markup(site.render("methods.html", imaging=imaging, cite=Citations(), **values))
    )
    rule = {"outlier_z": quality.OUTLIER_Z, "min_subjects": quality.MIN_SUBJECTS}
    site.page("quality.html", study.report_dir / "quality.html", edition=edition, **values, **rule)
    site.page("memory.html", study.report_dir / "memory.html")
    site.page("methods_page.html", study.report_dir / "methods.html", methods=methods)
    site.page("overview.html", study.report_file, cohort=describe_groups(rows), **values)
    site.remove_leftovers()
