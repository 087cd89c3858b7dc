"""A task's out-of-fold scores as tables."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from adpipe.analyses.papers.shi import shi_tables
from adpipe.analyses.patch_folds import LINEAR_SVMS, headline_classifier
from adpipe.analyses.protocols import LEAVE_SITE_OUT, NESTED, PUBLISHED
from adpipe.analyses.results import BASELINES
from adpipe.analyses.sample import Sample
from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.learning.scores import compare, metric_names, metrics, summarise
from adpipe.learning.target import Target
from adpipe.learning.validation import Key, Validation, confusion_table, predictions_table, roc_table

KEY = ["features", "classifier", "protocol"]
_DIFFERENCE = ["difference", "difference_low", "difference_high", "p"]


def _metrics_table(validations: Mapping[str, Validation], shuffles: pd.DataFrame | None) -> pd.DataFrame:
    rows = []
    for protocol, run in validations.items():
        for (features, classifier), result in run.results.items():
            row: dict[str, Any] = dict(zip(KEY, (features, classifier, protocol), strict=True)) | summarise(result)
            row |= run.target.sizes()
            row["repeats"], row["patches"] = len(result.score), np.nan
            if classifier not in LINEAR_SVMS and features not in BASELINES:
                row["patches"] = np.mean([fold.fitted.counts[features] for fold in run.folds])
            if shuffles is not None and protocol == NESTED:
                null = shuffles["balanced_accuracy" if run.target.groups else "r"][
                    (shuffles[KEY[:2]] == [features, classifier]).all(axis=1)
                ]
                row["permutation_p"] = np.mean(null >= null.iloc[0] - 1e-12)
            rows.append(row)
    return pd.DataFrame(rows)


def _worth_comparing(keys: list[Key], headline: str) -> Iterator[tuple[Key, Key]]:
    """Pair the headline's rule with each rival, smaller feature set and baseline; and published with nested."""
    for first, second in permutations(keys, 2):
        if first[2] != second[2]:
            wanted = first[:2] == second[:2] and (first[2], second[2]) == (PUBLISHED, NESTED)
        else:
            smaller = second[1] == headline and set(sources_of(second[0])) < set(sources_of(first[0]))
            wanted = first[1] == headline and first[0] not in BASELINES
            wanted &= first[0] == second[0] or smaller or second[0] in BASELINES
        if wanted:
            yield first, second


def _sites_table(sample: Sample, run: Validation) -> pd.DataFrame:
    """Tabulate each held-out site's metrics. Those that need a group which the site lacks are empty."""
    rows = []
    for key, result in run.results.items():
        for split in run.splits:
            held_out = Target([], result.y[split.test], run.target.groups)
            row = dict(zip(KEY, (*key, LEAVE_SITE_OUT), strict=True), site=sample.table["site"].iloc[split.test[0]])
            scores = metrics(held_out.y, result.score[0, split.test])
            rows.append(row | held_out.sizes() | dict(zip(metric_names(result.y), scores, strict=True)))
    return pd.DataFrame(rows)


def score_tables(
    sample: Sample, config: Config, reported: Mapping[str, Validation], shuffles: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """Make the tables of scores, by file name, from the validation of each reported protocol."""
    results = {(*key, protocol): result for protocol, run in reported.items() for key, result in run.results.items()}
    compared = _worth_comparing(list(results), headline_classifier(sample.target.y))
    pairs = [(*a, *b, *compare(results[a], results[b]).values()) for a, b in compared]
    tables = {
        "metrics.tsv": _metrics_table(reported, shuffles),
        "predictions.tsv": predictions_table(results, KEY, sample.target).astype({"score": "f4"}),
        "comparisons.tsv": pd.DataFrame(pairs, columns=[*KEY, *(f"versus_{name}" for name in KEY), *_DIFFERENCE]),
    }
    if sample.task.column not in tables["predictions.tsv"]:
        tables["predictions.tsv"][sample.task.column] = tables["predictions.tsv"]["diagnosis"]
    if sample.task.groups:
        tables |= {"roc.tsv": roc_table(results, KEY), "confusion.tsv": confusion_table(results, KEY, sample.target)}
    if shuffles is not None:
        tables["permutations.tsv"] = shuffles
    if LEAVE_SITE_OUT in reported:
        tables["site_metrics.tsv"] = _sites_table(sample, reported[LEAVE_SITE_OUT])
    if PUBLISHED in reported and len(sample.task.groups) == 2:
        paper = shi_tables(tables["metrics.tsv"], config.features.sets)
        tables |= {"shi_tables.tsv": paper} if len(paper) else {}
    return tables
