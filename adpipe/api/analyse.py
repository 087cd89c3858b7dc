"""The analyses of a preprocessed study, one or all."""

import logging
from collections.abc import Sequence

from adpipe.analyses.analysis import CLASSIFY, COMPARE_SHAPES, Analysis
from adpipe.api.preprocess import summarise
from adpipe.config import Config
from adpipe.datasets.records import some
from adpipe.datasets.tasks import resolve_tasks
from adpipe.errors import InputError
from adpipe.study.layout import StudyFolder
from adpipe.workflows.steps import SHAPE
from adpipe.workflows.tables import write_tables

log = logging.getLogger(__name__)


def analyse(analysis: Analysis, study: StudyFolder, config: Config, tasks: Sequence[str], jobs: int) -> list[str]:
    """Run one analysis on those who are preprocessed, and return the subjects who failed in it."""
    inventory = write_tables(study)
    if pending := [subject for subject, state in inventory.states.items() if state.status == "pending"]:
        log.warning("Left out, since they are not preprocessed yet: %s. `adpipe preprocess` does them.", some(pending))
    return analysis.run(inventory, config, tasks=tasks, jobs=jobs)


def analyse_all(study: StudyFolder, config: Config, tasks: Sequence[str], jobs: int) -> list[str]:
    """Write the tables, and run each analysis for which there are features. Returns all who have failed.

    Failed subjects can leave one task too small. Its refusal waits until the other tasks have their results.
    """
    inventory = write_tables(study)
    analyses = [each for each in (CLASSIFY, COMPARE_SHAPES) if each.applies_to(inventory, config)] or [CLASSIFY]
    failed, refusals = summarise(inventory), list[str]()
    for analysis in analyses:
        for task in resolve_tasks(inventory.table, tasks, config, min_group=0):
            try:
                failed += analysis.run(inventory, config, tasks=[task.name], jobs=jobs)
            except InputError as error:
                if analysis is analyses[0]:
                    refusals += error.args
                else:  # Shape needs larger groups than classification.
                    log.warning("Shapes were not compared. %s", error)
                    failed += [id for id, results in inventory.usable.items() if results.findings(SHAPE.name).faults]
    if refusals:
        raise InputError(*dict.fromkeys(refusals))
    return failed
