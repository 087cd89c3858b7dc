"""Writing the tables that all subjects share."""

import logging

from adpipe.datasets.records import some
from adpipe.study.digests import file_digest
from adpipe.study.files import write_bytes, write_table, write_text
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import tables_lock
from adpipe.workflows.inventory import Inventory

log = logging.getLogger(__name__)


def _replace_subjects(study: StudyFolder, text: str) -> None:
    """Write subjects.tsv. An edit by hand has no effect, so the user is told, and it is kept aside."""
    path, written = study.subjects_file, study.state_dir / "subjects-written"
    if path.exists() and written.exists() and written.read_text() != file_digest(path):
        kept = write_bytes(path.read_bytes(), study.logs_dir / f"subjects-edited-{file_digest(path)[:8]}.tsv")
        log.warning(
            "Your edits to %s are not used, since adpipe rewrites it; they are kept in %s. Correct the input and "
            "run `adpipe preprocess` again, or leave a subject out with `adpipe exclude`.",
            path,
            kept,
        )
    written.unlink(missing_ok=True)
    write_text(file_digest(write_text(text, path)), written)


def write_tables(study: StudyFolder) -> Inventory:
    """Write subjects.tsv, visits.tsv, rates.tsv and the regional tables, and return the inventory that they show."""
    with tables_lock(study):
        inventory = Inventory(study)
        for group in inventory.duplicates:
            log.warning("%s have the same scan. Validation will not use both; correct the input.", some(group))
        for name, table in (inventory.regional_tables() | inventory.longitudinal_tables()).items():
            write_table(table, study.root / f"{name}.tsv")
        _replace_subjects(study, inventory.subjects_text)
    return inventory
