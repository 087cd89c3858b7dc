"""What the report shows of one task's corrected statistics."""

from pathlib import Path
from typing import Any

import numpy as np

from adpipe.analyses.results import Statistics, Tested
from adpipe.report import words
from adpipe.report.site import Site, as_rows
from adpipe.report.words import Row, where
from adpipe.study.digests import file_digest
from adpipe.study.files import read_table

_PEAKS_DRAWN = 3  # They fill one row.


def _rows(path: Path) -> list[Row]:
    return as_rows(read_table(path, text=["term"]))


def _map(site: Site, folder: Path, summary: Statistics, part: Row, cluster_rows: list[Row]) -> Row:
    name, test, settings = part["name"], part["test"], summary.settings
    clusters, stem = where(cluster_rows, map=name, test=test), name if test == "main" else f"{name}_{test}"
    if not clusters:
        return {"found": []}
    kinds = "f" if part["is_f"] else "t", f"p_{settings['stats.correction']}"
    paths, values = [folder / "stats" / f"{stem}_{kind}.nii.gz" for kind in kinds], folder / "peak_values.tsv"
    shown = {
        "alpha": settings["stats.alpha"],
        "label": "F" if part["is_f"] else "t",
        "title": words.shortened(f"{part['title']}: {part['question']}", 80),
        "peak_mm": [clusters[0][f"{axis}_mm"] for axis in "xyz"],
    }
    axes = {"groups": summary.task.groups, "outcome": summary.task.column, "moderator": part["design"].interaction}
    peaks, prefix = clusters[:_PEAKS_DRAWN], f"figures/{folder.name}_stats_{stem}"
    shows = [*map(file_digest, (*paths, values)), shown, axes]
    note = f"Family-wise p < {shown['alpha']:g} {words.CORRECTIONS[settings['stats.correction']]}, two-sided."
    notes = [part["who"], note]
    figures = {
        kind: site.figure(f"{prefix}_{kind}", f"statistic_maps:draw_{kind}", *paths, shown, notes=notes, shows=shows)
        for kind in ("slices", "glass")
    }
    figures["peaks"] = site.figure(
        f"{prefix}_peaks", "statistic_maps:draw_peaks", values, peaks, axes, notes=notes[:1], shows=shows
    )
    return {"found": clusters, "figures": figures}


def _surfaces(site: Site, folder: Path, summary: Statistics, part: Row) -> Row:
    path, term, alpha = folder / "surface_stats.tsv", part["terms"][0], summary.settings["stats.alpha"]
    p, table = f"p_{summary.settings['stats.correction']}", read_table(path, text=["term"])
    table = table[table["term"] == term]
    signs = np.sign(table["effect"]) * (table[p] < alpha)
    found = [
        {"structure": name, "inward": (each < 0).mean(), "outward": (each > 0).mean()}
        for name, each in signs.groupby(table["structure"], sort=False)
        if each.any()
    ]
    if not found:
        return {"found": []}
    inputs = f"Effect of {words.shortened(term, 40)}", alpha, ("effect", p), term
    name, shows = f"figures/{folder.name}_stats_shape_{part['test']}", [file_digest(path), inputs]
    return {
        "found": found,
        "figure": site.figure(name, "group_maps:draw_surfaces", path, *inputs, notes=[part["who"]], shows=shows),
    }


def _part(summary: Statistics, tested: Tested, test: str) -> Row:
    """Word one test of one measure."""
    terms, task = tested.design.terms[test], summary.task
    question = " against ".join(task.groups) or f"the effect of {words.covariate(task.column)}"
    if test != "main":
        question = f"the interaction of {task.column} with {words.covariate(tested.design.interaction or '')}"
    title = words.capital(words.measure(tested.name, tested.kind))
    who = words.sample(tested.design.counts, tested.design.subjects, task.column)
    wording = {"title": title, "question": question, "who": who}
    return dict(tested) | {"test": test, "terms": terms, "is_f": len(terms) > 1} | wording


def statistics_view(site: Site, folder: Path) -> dict[str, Any]:
    """Gather a part for each test of each measure, with what it ``found``, and bring their figures up to date."""
    summary = Statistics.read(folder)
    clusters, regions = _rows(folder / "clusters.tsv"), _rows(folder / "region_stats.tsv")
    parts = [_part(summary, tested, test) for tested in summary.tested for test in tested.design.terms]
    for part in parts:
        if part["kind"] == "map":
            part |= _map(site, folder, summary, part, clusters)
        elif part["kind"] == "surfaces":
            part |= _surfaces(site, folder, summary, part)
        else:
            rows = where(regions, table=part["name"], term=part["terms"][0])
            part |= {"rows": rows, "found": [row for row in rows if row["p_fwe"] < summary.settings["stats.alpha"]]}
    designs: dict[str, list[Tested]] = {}  # The methods state each distinct design once.
    for tested in summary.tested:
        designs.setdefault(tested.design.model_dump_json(exclude={"left_out"}), []).append(tested)
    return dict(summary) | {
        "parts": parts,
        "designs": list(designs.values()),
        "alpha": summary.settings["stats.alpha"],
        "correction": words.CORRECTIONS[summary.settings["stats.correction"]],
        "files": site.links(folder, summary.files),
    }
