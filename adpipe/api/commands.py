"""The commands, as functions. The command line only calls these."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

from adpipe.analyses import norms as centiles
from adpipe.analyses import own_atlases
from adpipe.analyses.analysis import CLASSIFY, COMPARE_SHAPES, PATCHES, STATISTICS, Analysis, stored_tasks
from adpipe.api import cluster
from adpipe.api.analyse import analyse, analyse_all
from adpipe.api.migrations import read_inventory
from adpipe.api.preprocess import adopt_plan, choose_subjects, new_plan, process_subjects, summarise
from adpipe.api.report import update_report
from adpipe.api.session import Overrides, Place, Sources, as_preprocessed, listed, open_study, working_on
from adpipe.api.study import Study
from adpipe.config import Config
from adpipe.config.loading import differences
from adpipe.datasets.read import read_cohort
from adpipe.datasets.records import Cohort
from adpipe.datasets.table import subjects_table
from adpipe.datasets.tasks import resolve_tasks
from adpipe.errors import InputError
from adpipe.study.dataset import require_apart, require_study
from adpipe.study.files import write_table
from adpipe.study.layout import NO_REASON, StudyFolder
from adpipe.workflows.inventory import exclusions
from adpipe.workflows.plan import Plan
from adpipe.workflows.resources import usable_cpus
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.tables import write_tables

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable)
Names = str | Sequence[str]

_PARAMETERS = {
    "model": "str or Path\n    A task's model.adpipe.",
    "input": "str or Path\n    A manifest, a BIDS folder, or an ADNI, OASIS or MIRIAD download.",
    "study": "str, Path or Study\n    The folder of the results.",
    "out": "str or Path\n    A new folder, or one of earlier predictions.",
    "subjects": "str or sequence of str\n    Their ids.",
    "controls": 'str\n    The reference group, or several joined as "A+B".',
    "image": "str or Path\n    A label image in MNI space, on any grid.",
    "names": "str or Path, optional\n    A table with the columns index and name. By default, one beside the image.",
    "name": "str, optional\n    Of the tables' folder under atlases/. By default, the image's.",
    "reason": "str\n    Shown in subjects.tsv and the report.",
    "undo": "bool\n    Take the subjects back in.",
    "tasks": 'str or sequence of str\n    Such as "AD-vs-CN", positive first. By default, each group against CN.',
    "participants": "str or sequence of str\n    Work on these subjects only.",
    "shard": "(int, int), optional\n    (I, N) works on every Nth subject, from the Ith. I counts from 0.",
    "add": "bool\n    Keep the study's subjects whom the input does not list.",
    "config": 'str, Path or a sequence of them\n    Presets, such as "fast", or YAML files. Later ones win.',
    "overrides": 'mapping, or sequence of str\n    Single settings, as {"validation.repeats": 10} or ["seed=1"].',
    "jobs": "int, optional\n    The CPUs to use; by default, all that this process may. It never changes a result.",
    "slurm": "bool\n    Submit the work to SLURM, and return at once.",
}
_ENDING = """
Returns
-------
Study
    The folder's tables and maps. Its ``failed`` lists the subjects who failed; the others are complete.

Raises
------
InputError
    For a fault in the input, the settings or the request. It names the cause and the remedy.
"""


def _documented(function: F) -> F:
    """Complete a command's docstring with its parameters, which mean the same in every command."""
    parameters = "\n".join(f"{name} : {_PARAMETERS[name]}" for name in list(function.__annotations__)[:-1])
    function.__doc__ = f"{function.__doc__}\n\nParameters\n----------\n{parameters}\n{_ENDING}"
    return function


def _read_input(
    input: Place, study: StudyFolder, config: Config, *, add: bool = False, tasks: Sequence[str] | None = None
) -> tuple[Plan, Sequence[str]]:
    """Give the plan for an input and its reader's notes. Refuses a bad input, or any of ``tasks``, before any write."""
    require_apart(Path(input), study)
    cohort = read_cohort(Path(input), config.cohort)
    plan = new_plan(cohort, config, read_inventory(study), add=add)
    if tasks is not None:
        table = subjects_table(Cohort(tuple(job.subject for job in plan.jobs)))
        resolve_tasks(table, tasks, config, min_group=config.validation.min_group)
    return plan, cohort.notes


@_documented
def preprocess(
    input: Place,
    study: Place,
    *,
    participants: Names = (),
    shard: tuple[int, int] | None = None,
    add: bool = False,
    config: Sources = (),
    overrides: Overrides = (),
    jobs: int | None = None,
    slurm: bool = False,
) -> Study:
    """Turn scans into maps, volumes and rates, and write the quality pages. What is up to date is skipped."""
    (folder, settings), jobs = open_study(study, config, overrides), jobs or usable_cpus()
    plan, notes = _read_input(input, folder, settings, add=add)
    subjects = choose_subjects(plan.subjects, listed(participants), shard)
    with working_on(folder, "preprocess", jobs, shared=bool(slurm or participants or shard), reports=not slurm):
        if add:  # Another command may have added subjects while this one waited for the lock.
            plan, _ = _read_input(input, folder, settings, add=True)
        adopt_plan(plan, folder, settings, notes)
        if slurm:
            return Study(study, cluster.submit("preprocess", folder, settings, subjects))
        failed = process_subjects(folder, subjects, settings, jobs)
        summarise(write_tables(folder))
    return Study(study, failed)


@_documented
def run(
    input: Place,
    study: Place,
    *,
    tasks: Names = (),
    add: bool = False,
    config: Sources = (),
    overrides: Overrides = (),
    jobs: int | None = None,
    slurm: bool = False,
) -> Study:
    """Preprocess, classify, compare shapes and test where the groups differ. What is up to date is skipped."""
    (folder, settings), jobs = open_study(study, config, overrides), jobs or usable_cpus()
    plan, notes = _read_input(input, folder, settings, add=add, tasks=listed(tasks))
    with working_on(folder, "run", jobs, shared=slurm, reports=not slurm):
        if add:  # Another command may have added subjects while this one waited for the lock.
            plan, _ = _read_input(input, folder, settings, add=True)
        adopt_plan(plan, folder, settings, notes)
        if slurm:
            return Study(study, cluster.submit("run", folder, settings, plan.subjects, listed(tasks)))
        process_subjects(folder, plan.subjects, settings, jobs)
        return Study(study, analyse_all(folder, settings, listed(tasks), jobs))


def run_group_level(
    input: Place, study: Place, *, tasks: Names, config: Sources, overrides: Overrides, jobs: int
) -> Study:
    """Analyse those who have been preprocessed, with the input's present diagnoses: a BIDS App's group level."""
    require_study(StudyFolder(Path(study)))
    folder, settings = open_study(study, config, overrides)
    with working_on(folder, "group", jobs):
        settings = as_preprocessed(settings, folder)
        plan, notes = _read_input(input, folder, settings, tasks=listed(tasks))
        adopt_plan(plan, folder, settings, notes)
        return Study(study, analyse_all(folder, settings, listed(tasks), jobs))


@_documented
def demo(study: Place, *, config: Sources = (), overrides: Overrides = (), jobs: int | None = None) -> Study:
    """Simulate a small three-visit cohort from the template, and run every stage on it."""
    from adpipe.api.demo import DEMO_SETTINGS, simulate_into

    (folder, settings), jobs = open_study(study, config, overrides, DEMO_SETTINGS), jobs or usable_cpus()
    if not folder.simulated and (read_inventory(folder) or folder.source_dir.exists()):
        raise InputError(f"{study} holds data of your own, which the demo would replace. Give a new folder.")
    with working_on(folder, "demo", jobs):
        plan, notes = _read_input(simulate_into(folder, settings.seed, jobs), folder, settings, tasks=())
        adopt_plan(plan, folder, settings, notes)
        process_subjects(folder, plan.subjects, settings, jobs)
        return Study(study, analyse_all(folder, settings, (), jobs))


def _analyse(
    analysis: Analysis,
    study: Place,
    tasks: Names,
    config: Sources,
    overrides: Overrides,
    jobs: int | None,
    slurm: bool = False,
) -> Study:
    require_study(StudyFolder(Path(study)))
    (folder, settings), jobs = open_study(study, config, overrides), jobs or usable_cpus()
    with working_on(folder, analysis.name, jobs, shared=slurm, reports=not slurm):
        settings = as_preprocessed(settings, folder)
        if slurm:
            return Study(study, cluster.submit("shape", folder, settings, [], listed(tasks)))
        return Study(study, analyse(analysis, folder, settings, listed(tasks), jobs))


@_documented
def extract_patches(
    study: Place, *, tasks: Names = (), config: Sources = (), overrides: Overrides = (), jobs: int | None = None
) -> Study:
    """Draw the splits, and find the patches in which the groups differ: in each training fold, and in everybody."""
    return _analyse(PATCHES, study, tasks, config, overrides, jobs)


@_documented
def classify(
    study: Place, *, tasks: Names = (), config: Sources = (), overrides: Overrides = (), jobs: int | None = None
) -> Study:
    """Select patches, learn the metric, validate on unseen subjects, and save the final model."""
    return _analyse(CLASSIFY, study, tasks, config, overrides, jobs)


@_documented
def compare_shapes(
    study: Place,
    *,
    tasks: Names = (),
    config: Sources = (),
    overrides: Overrides = (),
    jobs: int | None = None,
    slurm: bool = False,
) -> Study:
    """Compare the groups' hippocampi and amygdalae by LDDMM, as `adpipe shape` does."""
    return _analyse(COMPARE_SHAPES, study, tasks, config, overrides, jobs, slurm)


@_documented
def stats(
    study: Place, *, tasks: Names = (), config: Sources = (), overrides: Overrides = (), jobs: int | None = None
) -> Study:
    """Test where the groups differ, or a number has an effect, on maps, regions and surfaces, with corrected p."""
    return _analyse(STATISTICS, study, tasks, config, overrides, jobs)


@_documented
def norms(
    study: Place, *, controls: str = "CN", config: Sources = (), overrides: Overrides = (), jobs: int | None = None
) -> Study:
    """Give everybody z-scores and centiles against the controls. The result is the table "centiles"."""
    require_study(StudyFolder(Path(study)))
    folder, settings = open_study(study, config, overrides)
    with working_on(folder, "norms", jobs or usable_cpus()):
        inventory = write_tables(folder)
        centiles.fit_norms(inventory, controls, tuple(differences(settings, inventory.config(), ("cohort", "task"))))
    return Study(study)


@_documented
def add_atlas(
    study: Place, image: Place, *, names: Place | None = None, name: str | None = None, jobs: int | None = None
) -> Study:
    """Measure your own regions in the study's maps, as `adpipe atlas` does. Later commands keep the tables current."""
    require_study(folder := StudyFolder(Path(study)))
    with working_on(folder, "atlas", jobs or usable_cpus()):
        inventory, name = write_tables(folder), own_atlases.atlas_name(Path(image), name)
        own_atlases.add_atlas(inventory, Path(image), Path(names) if names else None, name)
        own_atlases.update_tables(inventory, name)
    return Study(study)


def _require_current(model: Path) -> None:
    """Refuse a model that still lies in its study, if that study has changed since."""
    place = model.resolve()
    if inventory := read_inventory(StudyFolder(place.parent.parent)):
        result, freshness = CLASSIFY.stored(inventory, place.parent.name)
        if result and freshness == "stale" and f"{place.parent.name}/{place.name}" in result.files:
            remedy = f"Bring it up to date with: {CLASSIFY.command(result, place.parent.parent)}"
            if any(state.status == "pending" for state in inventory.states.values()):
                log.warning("%s may be stale: some of its study's maps are missing, so that cannot be checked.", model)
                return
            raise InputError(
                f"{model} is stale: its study's subjects, diagnoses, maps or settings have changed. {remedy}",
                "To apply it as it is, copy it out of the study.",
            )


@_documented
def predict(
    model: Place, input: Place, out: Place, *, config: Sources = (), overrides: Overrides = (), jobs: int | None = None
) -> Study:
    """Preprocess new people with a model's own settings, and apply it. The result is the table "predictions"."""
    from adpipe.analyses import predict as prediction  # It brings scikit-learn, which preprocessing does without.
    from adpipe.features.model_file import load_model

    require_apart(Path(input), StudyFolder(Path(out)))
    (folder, settings), jobs = open_study(out, config, overrides), jobs or usable_cpus()
    saved = load_model(Path(model))
    reference = centiles.norms_in(Path(model))
    _require_current(Path(model))
    settings = prediction.settings_for(saved, Path(model), settings)
    plan, notes = _read_input(input, folder, settings)
    old = read_inventory(folder)
    if old and (any(stored_tasks(old)) or not (old.plan.for_prediction or old.plan.asks_the_same(plan))):
        raise InputError(f"{out} is a study, whose subjects and settings would be replaced. Give a new folder as OUT.")
    prediction.require_match(saved, Path(model), [SubjectResults(folder, job) for job in plan.jobs], settings)
    with working_on(folder, "predict", jobs):
        adopt_plan(
            plan.model_copy(update={"for_prediction": plan.for_prediction or not old, "departed": []}),
            folder,
            settings,
            notes,
        )
        process_subjects(folder, plan.subjects, settings, jobs)
        summarise(inventory := write_tables(folder))
        centiles.apply_norms(inventory, reference)
        return Study(out, prediction.predict(saved, inventory, settings, jobs=jobs))


@_documented
def exclude(study: Place, subjects: Names, *, reason: str = "", undo: bool = False) -> Study:
    """Leave subjects out of later analyses. Their files are kept."""
    require_study(folder := StudyFolder(Path(study)))
    with working_on(folder, "exclude", 1):
        chosen = choose_subjects(Plan.read(folder).subjects, listed(subjects)) if len(subjects) else []
        reasons = {subject: why for subject, why in exclusions(folder).items() if subject not in chosen}
        if not undo:
            reasons |= dict.fromkeys(chosen, reason or NO_REASON)
        write_table(pd.DataFrame(sorted(reasons.items()), columns=["subject", "reason"]), folder.excluded_file)
        summarise(write_tables(folder))
    return Study(study)


def report(study: Place, *, jobs: int) -> Study:
    """Bring the tables and report.html up to date, as every command that changes a study does."""
    require_study(folder := StudyFolder(Path(study)))
    with working_on(folder, "report", jobs, reports=False):
        write_tables(folder)
        update_report(folder, jobs=jobs)
    return Study(study)
