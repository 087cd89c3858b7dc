"""The report, written at the end of each command. A fault in it is a warning: the results are already saved."""

import logging

from adpipe.analyses import norms, own_atlases
from adpipe.analyses.predictions import withdraw_outdated
from adpipe.parallel import parallel_map
from adpipe.report.overview import write_report
from adpipe.report.subject_pictures import draw_subject, subject_figures
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import report_lock
from adpipe.workflows.inventory import Inventory

log = logging.getLogger(__name__)


def update_report(study: StudyFolder, *, jobs: int, quiet: bool = False) -> None:
    """Renew the centiles and the users' atlases' tables, and write the report.

    Of the shards that end together, the first to get the lock does it for them all.
    """
    wanted = study.state_dir / "report-wanted"
    wanted.touch()
    with report_lock(study):
        if wanted.exists():
            wanted.unlink()
            withdraw_outdated(inventory := Inventory(study))
            norms.keep_current(inventory)
            for name in own_atlases.stored_atlases(inventory):
                own_atlases.update_tables(inventory, name)
            # Each subject's own process draws its pictures, so they are missing only after an upgrade or a mishap.
            subjects = inventory.measured.values()
            todo = [each for each in subjects if not all(f.is_current() for f in subject_figures(each).values())]
            list(parallel_map(draw_subject, todo, jobs=jobs, label="Pictures"))
            write_report(inventory)
    if not quiet:
        log.info("The report is %s", study.report_file)


def report_if_possible(study: StudyFolder, *, jobs: int, quiet: bool = False) -> None:
    """Write the report of a study that has subjects, and only warn if that fails."""
    try:
        if study.plan_file.exists():
            update_report(study, jobs=jobs, quiet=quiet)
    except Exception as error:
        log.debug("The report failed", exc_info=True)
        log.warning("The report is not up to date (%s). No result is harmed; `adpipe report` tries again.", error)
