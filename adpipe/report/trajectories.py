"""The report's view of the groups over time."""

from pathlib import Path
from typing import Any

from adpipe.analyses.results import Trajectories
from adpipe.report.site import Site, as_rows
from adpipe.report.words import sample, where
from adpipe.study.digests import file_digest
from adpipe.study.files import read_table
from adpipe.workflows.visits import VOLUMES

_DRAWN = ("brain", "hippocampus_left", "hippocampus_right", "ventricle")


def trajectories_view(site: Site, folder: Path) -> dict[str, Any]:
    """Gather each region's rates and trial sizes, and bring their figure up to date."""
    summary, points = Trajectories.read(folder), folder / "trajectory_points.tsv"
    rates, trials = (as_rows(read_table(folder / name, text=["term", "visit_months"])) for name in summary.files[:2])
    regions = [
        {"name": name, "rates": where(rates, region=name), "trials": where(trials, region=name)}
        for name in dict.fromkeys(row["region"] for row in rates)
    ]
    lines = [row for row in where(rates, kind="group") if row["region"] in _DRAWN]
    name, shows = f"figures/{folder.name}_trajectories", [file_digest(points), lines]
    who = sample(summary.design.counts, summary.design.subjects, summary.task.column)
    return dict(summary) | {
        "main": [region for region in regions if region["name"] in VOLUMES],
        "others": [region for region in regions if region["name"] not in VOLUMES],
        "figure": site.figure(name, "trajectory_charts:draw_trajectories", points, lines, notes=[who], shows=shows)
        if lines
        else None,
        "files": site.links(folder, summary.files),
    }
