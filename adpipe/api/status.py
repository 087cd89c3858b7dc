"""What is done, failed, pending and stale. It only reads, so it can watch a command or a cluster at work."""

from collections.abc import Sequence

import pandas as pd

from adpipe.analyses import predictions
from adpipe.analyses.analysis import ANALYSES, stored_tasks
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import STEPS

SIMULATED_NOTICE = "This cohort is SIMULATED from the template. Its results say nothing about Alzheimer's disease."
_NOT_NEEDED = "-"


def _cell(inventory: Inventory, results: SubjectResults, names: Sequence[str]) -> str:
    """Give one word for some of a subject's steps."""
    status, found = inventory.states[results.id].status, {results.freshness[name] for name in names}
    if status == "excluded" or results.job.subject.problem or (status == "failed" and found != {"done"}):
        return status
    if found != {"done"}:
        return "stale" if "stale" in found else "pending"
    if any(inventory.plan.versions.get(name) not in (None, STEPS[name].version) for name in names):
        return "stale"
    findings = [results.findings(name) for name in names]
    return (
        "failed"
        if any(each.faults for each in findings)
        else "refused"
        if any(each.refusal for each in findings)
        else "done"
    )


def subject_status(inventory: Inventory) -> pd.DataFrame:
    """Tabulate each subject's stages. The baseline's steps share the column ``preprocess``; the rest have their own."""
    own = [step for step in STEPS.values() if step.scope == "subject" or step.role == "on demand"]
    for step in (step for step in own if step.role == "on demand"):
        inventory.as_last_run(step)
    rows = []
    for subject, results in inventory.subjects.items():
        state = inventory.states[subject]
        names = results.requests if state.status in ("ok", "pending") else results.job.requests
        cells = [_cell(inventory, results, [name for name in names if STEPS[name] not in own])]
        cells += [_cell(inventory, results, [step.name]) if step.name in names else _NOT_NEEDED for step in own]
        reasons = [state.reason, *(results.findings(name).refusal for name in names.keys() - results.job.requests)]
        if state.status == "ok" and any(
            inventory.plan.versions[name] != STEPS[name].version for name in results.job.requests
        ):
            reasons.append("Measured by an earlier adpipe. It is still used; `adpipe preprocess` redoes it.")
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
    if (predicted := predictions.freshness(inventory)) != "pending" or inventory.plan.for_prediction:
        parts.append(f"predictions: {predicted}")
    elif not tasks:
        parts.append("No task has been analysed yet.")
    return "\n\n".join([*parts, SIMULATED_NOTICE] if inventory.study.simulated else parts)
