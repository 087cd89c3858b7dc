"""The study's tables, gathered from the plan and each subject's record."""

import logging
from collections.abc import Mapping

import pandas as pd

from adpipe.datasets.duplicates import merge_groups, sharing_a_scan
from adpipe.datasets.records import some
from adpipe.study.files import write_bytes, write_table, write_text
from adpipe.study.freshness import file_digest
from adpipe.study.layout import Study
from adpipe.study.locks import tables_lock
from adpipe.study.plan import Plan, State, exclusions, subject_state
from adpipe.study.records import Record

log = logging.getLogger(__name__)

_VERDICTS = ["status", "reason", "duplicate_of"]
_MEASURES = [
    "quality",
    "tiv_ml",
    "gm_ml",
    "wm_ml",
    "csf_ml",
    "hippocampus_left_ml",
    "hippocampus_right_ml",
    "brain_change_pct_per_year",
    "hippocampus_change_pct_per_year",
]


def _measures(record: Record) -> dict[str, float | str]:
    """Volumes come from the user's segmentation only where there is no scan."""
    steps = [record.steps[name] for name in ("labels", "anatomy", "change") if name in record.steps]
    return {name: value for step in steps for name, value in step.measures.items()}


def _duplicates(records: Mapping[str, Record]) -> dict[str, str]:
    """For each subject who shares a scan, another who has it. Those of one group point at one another in a ring."""
    prints = {}
    for subject, record in records.items():
        names = record.steps.keys() & {"anatomy", "change", "gm"} or sorted(record.steps)[:1]
        prints[subject] = [record.steps[name].fingerprint for name in names]
    groups = list(sharing_a_scan(prints))
    for group in groups:
        log.warning("%s have the same scan. Validation will not use both; correct the input.", some(group))
    rings = {id(group): sorted(group) for group in merge_groups(groups).values()}.values()
    return {subject: ring[index - 1] for ring in rings for index, subject in enumerate(ring)}


def _subjects_table(plan: Plan, states: Mapping[str, State], usable: Mapping[str, Record]) -> pd.DataFrame:
    given = pd.DataFrame(plan.table).set_index("subject").loc[list(states)]
    duplicate_of = _duplicates({name: record for name, record in usable.items() if states[name].status == "ok"})
    verdicts = [(*state, duplicate_of.get(subject)) for subject, state in states.items()]
    measured = pd.DataFrame([_measures(record) for record in usable.values()], list(usable)).reindex(given.index)
    ours = pd.DataFrame(verdicts, given.index, _VERDICTS).join(measured)
    # A user's own tiv_ml, say, keeps its name where adpipe has measured none.
    table = ours.join(given.rename(columns={name: f"input_{name}" for name in given if name in ours}))
    first = ["diagnosis", *_VERDICTS[:2], *_MEASURES]
    return table.reindex(columns=list(dict.fromkeys([*first, *table]))).reset_index()


def _replace_subjects(study: Study, table: pd.DataFrame) -> None:
    """An edit by hand has no effect, so the user is told, and it is kept aside."""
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
    write_text(file_digest(write_table(table, path)), written)


def write_tables(study: Study) -> dict[str, State]:
    """Write subjects.tsv and the regional volumes, and return every subject's state. Pending subjects get no row."""
    with tables_lock(study):
        plan, excluded = Plan.read(study), exclusions(study)
        states, usable = {}, {}
        for job in plan.jobs:
            subject, record = job.subject.id, study.record(job.subject.id)
            states[subject] = subject_state(study, job, record, excluded)
            if (subject_state(study, job, record, {}) if subject in excluded else states[subject]).status == "ok":
                usable[subject] = record
        ended = {subject: state for subject, state in states.items() if state.status != "pending"}
        regional = [
            {"subject": subject, **record.steps["anatomy"].regional_gm_ml}
            for subject, record in usable.items()
            if "anatomy" in record.steps
        ]
        write_table(pd.DataFrame(regional or {"subject": []}), study.regional_volumes_file)
        _replace_subjects(study, _subjects_table(plan, ended, usable))
    return states
