"""A task's out-of-fold scores as tables."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from adpipe.analyses.papers.shi import shi_tables
from adpipe.analyses.patch_folds import COVARIATES_ALONE, LINEAR_SVMS
from adpipe.analyses.protocols import LEAVE_SITE_OUT, NESTED, PUBLISHED
from adpipe.analyses.sample import Sample
from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.learning.scores import METRICS, compare, metrics, summarise
from adpipe.learning.validation import Key, Validation, predictions_table, roc_table

KEY = ["features", "classifier", "protocol"]
_DIFFERENCE = ["difference", "difference_low", "difference_high", "p"]


def _metrics_table(validations: Mapping[str, Validation], shuffles: pd.DataFrame | None) -> pd.DataFrame:
    rows = []
    for protocol, run in validations.items():
        for (features, classifier), result in run.results.items():
            row: dict[str, Any] = dict(zip(KEY, (features, classifier, protocol), strict=True)) | summarise(result)
            row["positives"], row["negatives"] = run.target.counts.values()
            row["repeats"], row["patches"] = len(result.score), np.nan
            if classifier not in (*LINEAR_SVMS, COVARIATES_ALONE[1]):
                row["patches"] = np.mean([fold.fitted.counts[features] for fold in run.folds])
            if shuffles is not None and protocol == NESTED:
                null = shuffles["balanced_accuracy"][(shuffles[KEY[:2]] == [features, classifier]).all(axis=1)]
                row["permutation_p"] = np.mean(null >= null.iloc[0] - 1e-12)
            rows.append(row)
    return pd.DataFrame(rows)


def _worth_comparing(keys: list[Key]) -> Iterator[tuple[Key, Key]]:
    """Pair ML-TPS with each rival, each smaller feature set and the covariates; and published with nested."""
    for first, second in permutations(keys, 2):
        if first[2] != second[2]:
            wanted = first[:2] == second[:2] and (first[2], second[2]) == (PUBLISHED, NESTED)
        else:
            smaller = second[1] == "ml-tps" and set(sources_of(second[0])) < set(sources_of(first[0]))
            wanted = first[1] == "ml-tps" and (first[0] == second[0] or smaller or second[:2] == COVARIATES_ALONE)
        if wanted:
            yield first, second


def _sites_table(sample: Sample, run: Validation) -> pd.DataFrame:
    """Tabulate each held-out site's metrics. Those that need a group which the site lacks are empty."""
    rows = []
    for key, result in run.results.items():
        for split in run.splits:
            site, y = sample.table["site"].iloc[split.test[0]], result.y[split.test]
            rows.append((*key, LEAVE_SITE_OUT, site, y.sum(), (~y).sum(), *metrics(y, result.score[0, split.test])))
    return pd.DataFrame(rows, columns=[*KEY, "site", "positives", "negatives", *METRICS])


def score_tables(
    sample: Sample, config: Config, reported: Mapping[str, Validation], shuffles: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """Make the tables of scores, by file name, from the validation of each reported protocol."""
    results = {(*key, protocol): result for protocol, run in reported.items() for key, result in run.results.items()}
    pairs = [(*a, *b, *compare(results[a], results[b]).values()) for a, b in _worth_comparing(list(results))]
    tables = {
        "metrics.tsv": _metrics_table(reported, shuffles),
        "predictions.tsv": predictions_table(results, KEY, sample.target).astype({"score": "f4"}),
        "comparisons.tsv": pd.DataFrame(pairs, columns=[*KEY, *(f"versus_{name}" for name in KEY), *_DIFFERENCE]),
        "roc.tsv": roc_table(results, KEY),
    }
    if shuffles is not None:
        tables["permutations.tsv"] = shuffles
    if LEAVE_SITE_OUT in reported:
        tables["site_metrics.tsv"] = _sites_table(sample, reported[LEAVE_SITE_OUT])
    if PUBLISHED in reported and len(paper := shi_tables(tables["metrics.tsv"], config.features.sets)):
        tables["shi_tables.tsv"] = paper
    return tables
