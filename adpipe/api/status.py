"""What is done, failed, pending and stale. It only reads, so it can watch a command or a cluster at work."""

from collections.abc import Collection, Sequence

import pandas as pd

from adpipe.analyses import norms, own_atlases, predictions
from adpipe.analyses.analysis import ANALYSES, stored_tasks
from adpipe.api.migrations import holds_inputs
from adpipe.study.digests import file_signature
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.plan import UNREADABLE, identify_inputs
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import STEPS

SIMULATED_NOTICE = "This cohort is SIMULATED from the template. Its results say nothing about Alzheimer's disease."
_NOT_NEEDED = "-"


def _outdated(inventory: Inventory, results: SubjectResults) -> dict[str, str]:
    """Say why `preprocess` would redo each step that the study still uses: a newer algorithm, or a changed input."""
    reasons: dict[str, str] = {}
    for name in (name for name in results.requests if results.freshness[name] == "done"):
        step, subject, result = STEPS[name], results.job.subject, results.stored[name]
        sources = [source.partition(".")[0] for source in results.requests[name].needs.values()]
        if inventory.plan.versions.get(name, step.version) != step.version:
            reasons[name] = "Measured by an earlier adpipe."
        elif identify_inputs(step, subject, file_signature) not in (result.signature, UNREADABLE) and not holds_inputs(
            step, subject, result.content
        ):
            reasons[name] = "An input file has changed."
        elif inherited := [reasons[source] for source in sources if source in reasons]:
            reasons[name] = inherited[0]
    return reasons


def _cell(inventory: Inventory, results: SubjectResults, names: Sequence[str], outdated: Collection[str]) -> str:
    """Give one word for some of a subject's steps."""
    status, found = inventory.states[results.id].status, {results.freshness[name] for name in names}
    if status == "excluded" or results.job.subject.problem or (status == "failed" and found != {"done"}):
        return status
    if found != {"done"}:
        return "stale" if "stale" in found else "pending"
    if any(name in outdated for name in names):
        return "stale"
    if any(results.findings(name).faults for name in names):
        return "failed"
    findings = [results.findings(name) for name in names]
    is_refused = any(each.refusal or (each.series.visits and not each.series.used) for each in findings)
    return "refused" if is_refused else "done"


def subject_status(inventory: Inventory) -> pd.DataFrame:
    """Tabulate each subject's stages. The baseline's steps share the column ``preprocess``; the rest have their own."""
    own = [
        step for step in STEPS.values() if step.role == "on demand" or (step.scope, step.role) == ("subject", "imaging")
    ]
    for step in (step for step in own if step.role == "on demand"):
        inventory.as_last_run(step)
    rows = []
    for subject, results in inventory.subjects.items():
        state = inventory.states[subject]
        outdated = _outdated(inventory, results) if state.status == "ok" else {}
        names = results.requests if state.status in ("ok", "pending") else results.job.requests
        cells = [_cell(inventory, results, [name for name in names if STEPS[name] not in own], outdated)]
        cells += [
            _cell(inventory, results, [step.name], outdated) if step.name in names else _NOT_NEEDED for step in own
        ]
        reasons = [state.reason, *(results.findings(name).refusal for name in names.keys() - results.job.requests)]
        if outdated:
            reasons += [
                *dict.fromkeys(outdated.values()),
                "The results are still used; `adpipe preprocess` redoes them.",
            ]
        rows.append([subject, *cells, " ".join(filter(None, reasons))])
    return pd.DataFrame(rows, columns=["subject", "preprocess", *(step.name for step in own), "reason"])


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def status_text(inventory: Inventory) -> str:
    """Write a row for each subject, their totals, and a row for each task."""
    table, totals, tasks = subject_status(inventory), [], []
    for stage in table.columns[1:-1]:
        if len(counts := table[stage][table[stage] != _NOT_NEEDED].value_counts(sort=False)):
            totals.append([f"{stage}:", ", ".join(f"{count} {state}" for state, count in counts.items())])
    for task in stored_tasks(inventory):
        tasks.append([task])
        for analysis in ANALYSES.values():
            result, freshness = analysis.stored(inventory, task)
            tasks[-1].append(freshness if result or analysis.applies_to(inventory, inventory.config()) else _NOT_NEEDED)
    parts = [_aligned([list(table), *table.to_numpy().tolist()]), _aligned(totals)]
    if tasks:
        parts.append(_aligned([["task", *ANALYSES], *tasks]))
    if (centiles := norms.stored(inventory))[0]:
        parts.append(f"norms: {centiles[1]}")
    parts += [
        f"atlas {name}: {own_atlases.freshness(inventory, name)}" for name in own_atlases.stored_atlases(inventory)
    ]
    if (predicted := predictions.freshness(inventory)) != "pending" or inventory.plan.for_prediction:
        parts.append(f"predictions: {predicted}")
    elif not tasks:
        parts.append("No task has been analysed yet.")
    return "\n\n".join([*parts, SIMULATED_NOTICE] if inventory.study.simulated else parts)
