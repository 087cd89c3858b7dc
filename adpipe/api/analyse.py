"""The analyses of a preprocessed study, one or all."""

import logging
from collections.abc import Sequence

from adpipe.analyses import norms
from adpipe.analyses.analysis import CLASSIFY, COMPARE_SHAPES, STATISTICS, STATS_ANALYSES, Analysis
from adpipe.api.preprocess import summarise
from adpipe.config import Config
from adpipe.datasets.records import some
from adpipe.datasets.tasks import resolve_tasks
from adpipe.errors import InputError
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import SHAPE
from adpipe.workflows.tables import write_tables

log = logging.getLogger(__name__)


def _with_companions(analysis: Analysis, inventory: Inventory, config: Config) -> list[Analysis]:
    """List an analysis, and those that its command also runs on this study."""
    companions = STATS_ANALYSES[1:] if analysis is STATISTICS else ()
    return [analysis, *(each for each in companions if each.applies_to(inventory, config))]


def analyse(analysis: Analysis, study: StudyFolder, config: Config, tasks: Sequence[str], jobs: int) -> list[str]:
    """Run one analysis on those who are preprocessed, and return the subjects who failed in it."""
    inventory = write_tables(study)
    if pending := [subject for subject, state in inventory.states.items() if state.status == "pending"]:
        log.warning("Left out, since they are not preprocessed yet: %s. `adpipe preprocess` does them.", some(pending))
    if analysis is CLASSIFY:
        norms.fit_if_possible(inventory)
    failed = analysis.run(inventory, config, tasks=tasks, jobs=jobs)
    for companion in _with_companions(analysis, inventory, config)[1:]:
        for task in resolve_tasks(inventory.table, tasks, config, min_group=0):
            try:
                failed += companion.run(inventory, config, tasks=[task.name], jobs=jobs)
            except InputError as error:  # As where only a few people came back for a second scan.
                log.warning("No %s were computed. %s", companion.name, error)
    return failed


def analyse_all(study: StudyFolder, config: Config, tasks: Sequence[str], jobs: int) -> list[str]:
    """Write the tables, and run each analysis for which there are features. Returns all who have failed.

    Failed subjects can leave one task too small. Its refusal waits until the other tasks have their results.
    """
    inventory = write_tables(study)
    analyses = [each for each in (CLASSIFY, COMPARE_SHAPES) if each.applies_to(inventory, config)] or [CLASSIFY]
    analyses += _with_companions(STATISTICS, inventory, config)
    failed, refusals = summarise(inventory), list[str]()
    norms.fit_if_possible(inventory)
    for analysis in analyses:
        for task in resolve_tasks(inventory.table, tasks, config, min_group=0):
            try:
                failed += analysis.run(inventory, config, tasks=[task.name], jobs=jobs)
            except InputError as error:
                if analysis is analyses[0]:
                    refusals += error.args
                else:  # The others ask more of a cohort: larger groups, or a design that can be estimated.
                    lack = (
                        "Shapes were not compared"
                        if analysis is COMPARE_SHAPES
                        else f"No {analysis.name} were computed"
                    )
                    log.warning("%s. %s", lack, error)
                    failed += [id for id, results in inventory.usable.items() if results.findings(SHAPE.name).faults]
    if refusals:
        raise InputError(*dict.fromkeys(refusals))
    return failed
