"""Plain names for the codes in the tables, and numbers as readers expect them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from adpipe.analyses.results import FoldConfounds
from adpipe.config.analysis import sources_of
from adpipe.workflows.steps import FEATURES

Row = dict[str, Any]
"""Of a table. An empty cell is None."""

Panels = Sequence[tuple[str, Sequence[tuple[str, Sequence[Sequence[float]]]]]]
"""Each panel's title, and its curves with their labels."""

ALPHA = 0.05
MISSING = "\N{EN DASH}"
SIMULATED = "Simulated cohort: this says nothing about any disease."
OPTIMISTIC = "Published protocol: optimistic, since test subjects helped to choose the features."
CORRECTIONS = {"tfce": "by threshold-free cluster enhancement", "peak": "by peak"}

_NUMBER = re.compile(r"[-+.]?\d")
_PAIRED = ("hippocampus", "amygdala", "ventricle")
_NAMES = {
    "knn": "1-NN",
    "ml-tps": "ML-TPS",
    "rbf-svm": "Gaussian SVM",
    "voxel-svm": "voxel SVM",
    "region-svm": "regional SVM",
    "patch-svm": "patch SVM",
    "mm-lmnn": "multi-metric LMNN",
    "logistic": "logistic regression",
    "ridge": "ridge regression",
    "random-forest": "random forest",
    "svm-linear": "linear SVM",
    "svm-rbf": "radial SVM",
    "isomap": "Isomap",
    "laplacian": "Laplacian eigenmaps",
    "volume": "volume alone",
    "all": "all structures",
    "published": "published (optimistic)",
    "leave-site-out": "leave one site out",
    **{code: code.upper() for code in ("nca", "itml", "lmnn", "plml", "mmc", "lda", "pca", "mds", "30-nn", "60-nn")},
    **{f"{kind}_{side}": f"{side} {kind}" for kind in _PAIRED for side in ("left", "right")},
}
_COVARIATES = {
    "tiv_ml": "head size",
    "interval_years": "scan interval",
    "quality": "scan quality",
    "tiv_method": "skull stripping",
    "mask_source": "the source of the brain mask",
    "voxel_mm": "voxel size",
    "field_strength": "field strength",
}


def name(code: str) -> str:
    """Spell out the code of a classifier, protocol, structure or embedding."""
    return _NAMES.get(code, code)


def region(code: str) -> str:
    """Spell out a region of rates.tsv."""
    return {"brain": "whole brain", "hippocampus": "hippocampi", "ventricle": "lateral ventricles"}.get(
        code, name(code)
    )


def regions(cell: str) -> list[str]:
    """Spell out a ``region`` cell: the regions that a cube covers, or the column of a regional measure."""
    for ending, kind in (("_change_pct_per_year", "change"), ("_ml", "volume"), ("_mm", "")):
        if cell.endswith(ending):
            stem = cell.removesuffix(ending)
            what = {"gm": "grey matter", "wm": "white matter"}.get(stem) or region(stem).replace("_", " ")
            return [f"{what}, {kind}" if kind else what]
    return cell.split("; ")


def _source(code: str) -> str:
    """The title of a feature, of its sums over the atlas, or of a table of regions."""
    feature = FEATURES.get(code.removesuffix("_regions"))
    if not feature:
        return code.replace("_", " ")
    return feature.title if code == feature.name else f"regional {feature.title}"


def features(feature_set: str) -> str:
    if feature_set == "covariates":
        return "covariates alone"
    if feature_set == "hippocampus":
        return "hippocampal size + covariates"
    return " + ".join(map(_source, sources_of(feature_set)))


def measure(code: str, kind: str) -> str:
    """Name a map, the surfaces or a regional table. A supplied map's regions are filed under the map's name."""
    if code not in FEATURES:
        return code.replace("_", " ")
    return FEATURES[code].title + " by region" * (kind == "regions")


def covariate(column: str) -> str:
    return _COVARIATES.get(column, column)


def sizes(counts: Mapping[str, int], groups: Iterable[str]) -> str:
    """List the groups' sizes, as in "50 AD and 49 CN". A name such as 0.5 is quoted, lest it run into its size."""
    return listed(f"{counts[name]} “{name}”" if _NUMBER.match(name) else f"{counts[name]} {name}" for name in groups)


def sample(counts: Mapping[str, int], subjects: int = 0, outcome: str = "") -> str:
    """Say who a figure shows: each group with its size or, without groups, so many ``subjects`` with an ``outcome``."""
    if counts:
        return f"Groups: {listed(f'{shortened(group, 40)} (n = {count})' for group, count in counts.items())}."
    return f"{subjects} subjects, by {shortened(covariate(outcome), 40)}."


def removed_in_folds(done: FoldConfounds) -> str:
    """Say which covariates how many training folds regressed out of which features."""
    alike: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for feature, counts in done.removed.items():
        alike.setdefault(tuple(counts.items()), []).append(features(feature))
    sentences = []
    for removed, names in alike.items():
        parts = [
            f"{listed(covariate(name) for name, count in removed if count == folds)} in "
            f"{'all' if folds == done.folds else f'{folds} of'} {done.folds} training folds"
            for folds in sorted({count for _, count in removed}, reverse=True)
        ]
        if parts:
            sentences.append(f"From {listed(names)}, we regressed out {'; '.join(parts)}.")
        else:
            sentences.append(f"No training fold removed any covariate from {listed(names)}.")
    return " ".join(sentences)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def shortened(text: str, limit: int) -> str:
    """Fit a user's text into a figure. XML bars control codes."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def listed(items: Iterable[object]) -> str:
    *others, last = [str(item) for item in items] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def number(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None else f"{round(value, digits) + 0:,.{digits}f}"


def significant(value: float) -> str:
    """Format a value of unknown scale to three digits, or as a whole number."""
    return number(value, 0) if abs(value) >= 100 else f"{value:#.3g}"


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if share is None else f"{100 * share:.{digits}f}%"


def probability(share: float) -> str:
    """Format a probability, without rounding it to 0% or 100%: no model is certain."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else percent(share, 0)


def points(difference: float | None) -> str:
    """Format a difference of shares as signed percentage points."""
    return MISSING if difference is None else f"{round(100 * difference, 1) + 0:+.1f}"


def p_value(p: float | None) -> str:
    return MISSING if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def where(rows: Iterable[Row], like: Mapping[str, Any] | None = None, **cells: Any) -> list[Row]:
    """The rows that hold these cells."""
    wanted = {**(like or {}), **cells}.items()
    return [row for row in rows if all(row[column] == value for column, value in wanted)]
