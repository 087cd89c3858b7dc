"""Say what an input holds and what is wrong with it, without processing anything."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import pandas as pd

from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.config.shape import MIN_GROUP
from adpipe.datasets.cells import TABLE_SUFFIXES
from adpipe.datasets.duplicates import find_duplicates
from adpipe.datasets.export import manifest_bytes
from adpipe.datasets.groups import compare_groups
from adpipe.datasets.headers import header_problem, scan_problem
from adpipe.datasets.read import read_cohort
from adpipe.datasets.records import DAYS_PER_MONTH, Cohort, Scan, Subject, some
from adpipe.datasets.series import longest_part, why_apart
from adpipe.datasets.table import subjects_table
from adpipe.datasets.tasks import Task, resolve_tasks, shortage, task_groups
from adpipe.errors import InputError
from adpipe.study.files import write_bytes

_BASELINE_CPU_S = 6
_FOLLOWUP_CPU_S = {"ants": 8, "gauss-newton": 5}
_VISIT_CPU_S = 5
_SUBJECT_MB, _VISIT_MB = 30, 1


def check(input: Path, config: Config, *, tasks: Sequence[str], write_manifest: Path | None) -> tuple[str, int]:
    """The text to show, and the exit status: 1 if a subject would fail, 2 if a task asked for cannot be run."""
    if write_manifest:
        _require_new_table(write_manifest)
    cohort = read_cohort(input, config.cohort)
    problems = {subject.id: text for subject in cohort.subjects if (text := subject.problem or header_problem(subject))}
    usable = [subject for subject in cohort.subjects if subject.id not in problems]
    duplicates = find_duplicates(usable)
    table = subjects_table(cohort)
    with_dm = {subject.id for subject in usable if subject.followup or subject.baseline.dm}
    with_shape = {subject.id for subject in usable if subject.baseline.t1w or subject.baseline.labels}
    task_lines, refusals = _tasks(table[~table["subject"].isin(problems)], tasks, config, with_dm, with_shape)
    sections = {
        "Subjects": [line for subject in cohort.subjects for line in _subject(subject)],
        f"Found in {input} ({cohort.kind})": _totals(cohort, table),
        "Notes": cohort.notes,
        "Tasks": task_lines + refusals,
        "The same scan under several subjects (duplicates; validation will not use both)": map(some, duplicates),
        f"Will fail ({len(problems)})": [f"{subject}: {problem}" for subject, problem in problems.items()],
        "Estimate for preprocessing": [_estimate(usable, config)],
        "Manifest": [_write(cohort, write_manifest)] if write_manifest else [],
    }
    blocks = ("\n  ".join([title, *shown]) for title, lines in sections.items() if (shown := list(lines)))
    return "\n\n".join(blocks), 2 if tasks and refusals else 1 if problems else 0


def _require_new_table(path: Path) -> None:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path} cannot be a manifest. End its name in .csv, .tsv or .xlsx.")
    if path.exists():
        raise InputError(
            f"{path} exists, and may hold your edits. Remove it, or write the manifest under another name."
        )


def _write(cohort: Cohort, path: Path) -> str:
    try:
        write_bytes(manifest_bytes(cohort, path), path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error
    return f"Written to {path}. Edit it if need be, and give it as the input."


def _scan(scan: Scan) -> str:
    files = ", ".join(path.name if column == "t1w" else f"{column} {path.name}" for column, path in scan.files.items())
    session = f"{scan.session}, " if scan.session else ""
    strength = f", {scan.field_strength:g} T" if scan.field_strength else ""
    return f"{session}{files or 'no file'}{strength}" + (f" [{scan.choice}]" if scan.choice else "")


def _use(scan: Scan, rated: Sequence[Scan], damage: Mapping[int, str]) -> str:
    """Say whether a scan is one of the ``rated``, and if not, why."""
    if any(scan is other for other in rated):
        return "used for the rates" + " (with the repeats of that day)" * (sum(scan.days == s.days for s in rated) > 1)
    reason = damage.get(id(scan)) or scan.unused
    if not reason and rated and rated[0].part != scan.part:
        reason = why_apart(scan, rated)
    return f"not used for the rates. {reason or 'No other usable visit was made on its scanner.'}"


def _subject(subject: Subject) -> list[str]:
    """A line for each visit, which says what it is used for."""
    first, *later = subject.visits or (subject.baseline,)
    damage = {id(scan): text for scan in later if scan.part and (text := scan_problem(scan))}
    rated = longest_part([scan for scan in subject.visits if id(scan) not in damage])
    rated = rated if len(rated) > 1 else []
    lines = [f"{subject.id} ({subject.baseline.diagnosis or 'no diagnosis'}): {_scan(subject.baseline)}"]
    if rated:
        lines[0] += f"; the baseline, {_use(first, rated, damage)}"
    for scan in later if not subject.problem else ():
        months = ((scan.days or 0) - (first.days or 0)) / DAYS_PER_MONTH
        kind = "follow-up" if scan == subject.followup else "visit"
        when = "undated visit" if scan.days is None else f"{kind} after {months:.1f} months"
        lines.append(f"  {when}: {_scan(scan)}; {_use(scan, rated, damage)}")
    return lines + [f"  {subject.pairing_note}"] * bool(subject.pairing_note)


def _totals(cohort: Cohort, table: pd.DataFrame) -> list[str]:
    months = [12 * (subject.interval_years or 0) for subject in cohort.subjects if subject.followup]
    spread = f", after {min(months):.1f} to {max(months):.1f} months (median {median(months):.1f})" if months else ""
    counts = table["diagnosis"].fillna("none").value_counts().sort_index()
    scans = sum(scan.has_data for subject in cohort.subjects for scan in subject.visits)
    given = Counter(column for subject in cohort.subjects for column in subject.baseline.files)
    return [
        f"subjects: {len(cohort.subjects)}, with {scans} visits",
        f"with a follow-up: {len(months)}{spread}",
        *(f"with their own {column}: {count}" for column in ("gm", "dm", "labels") if (count := given[column])),
        f"diagnoses: {some((f'{label} {count}' for label, count in counts.items()), 20)}",
    ]


def _tasks(
    table: pd.DataFrame, requested: Sequence[str], config: Config, with_dm: set[str], with_shape: set[str]
) -> tuple[list[str], list[str]]:
    """A description of each task, and what would stop the analysis."""
    lines: list[str] = []
    refusals = []
    for min_group in (0, config.validation.min_group):  # A task that is too small is still described.
        try:
            tasks = resolve_tasks(table, requested, config, min_group=min_group)
        except InputError as error:
            refusals = list(error.args)
        else:
            lines = lines or [line for task in tasks for line in _task(table, task, config, with_dm, with_shape)]
    return lines, refusals


def _task(table: pd.DataFrame, task: Task, config: Config, with_dm: set[str], with_shape: set[str]) -> list[str]:
    groups, left_out = task_groups(table, task, config.cohort)
    members = table.set_index("subject").loc[groups.index, ["age", "sex", "site"]].assign(group=groups)
    labels, reasons = task.groups, defaultdict(list)
    for subject, why in left_out.items():
        reasons[why].append(subject)
    paired = groups.index.isin(with_dm)
    lacking = groups.index[~paired]
    needs_dm = any("dm" in sources_of(name) for name in config.features.sets)
    enough = not shortage(task, groups[paired], config.validation.min_group)
    if needs_dm and enough and len(lacking):
        reasons["no follow-up or dm; --set features.sets=gm classifies them too"] = list(lacking)
    sizes = ", ".join(f"{(groups == label).sum()} {label}" for label in labels)
    lines = [
        f"{task.name}: " + (sizes or f"{len(groups)} subjects, from {groups.min():g} to {groups.max():g}"),
        *(f"  {line}" for line in compare_groups(members.drop(columns=task.column, errors="ignore"), labels)),
        *(f"  left out, {why} ({len(subjects)}): {some(subjects)}" for why, subjects in reasons.items()),
    ]
    shaped = groups[groups.index.isin(with_shape)]
    few = [f"{count} in {label}" for label in labels if (count := (shaped == label).sum()) < MIN_GROUP]
    if with_shape and few:
        lines.append(f"  shape needs at least {MIN_GROUP} subjects a group, and has {' and '.join(few)}")
    return lines


def _estimate(subjects: Sequence[Subject], config: Config) -> str:
    baselines = sum(bool(subject.baseline.t1w) for subject in subjects)
    followups = sum(bool(subject.followup) for subject in subjects)
    further = sum(max(len(subject.series) - len(subject.scans), 0) for subject in subjects)
    seconds = baselines * _BASELINE_CPU_S + followups * _FOLLOWUP_CPU_S[config.longitudinal.method]
    minutes = (seconds + further * _VISIT_CPU_S) / 60
    if not baselines:
        return "No scan needs processing."
    time = f"{minutes / 60:.1f} CPU hours" if minutes >= 120 else f"{max(minutes, 1):.0f} CPU minutes"
    megabytes = baselines * _SUBJECT_MB + further * _VISIT_MB
    disk = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes} MB"
    return f"About {time} (divide by --jobs) and {disk} of disk."
