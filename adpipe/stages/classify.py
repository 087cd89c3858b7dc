"""`adpipe classify`: validation, the final model, and the files that hold them."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from adpipe.config import Config
from adpipe.datasets.records import some
from adpipe.errors import InputError
from adpipe.features.model import fit_classifier
from adpipe.features.model_file import Model, describe_training, save_model
from adpipe.features.selection import Measurements, Pools, Selection, Training, select
from adpipe.features.validation import gram_matrix
from adpipe.geometry.files import save_volume
from adpipe.learning.classifiers import RIVALS
from adpipe.learning.metric_base import MAX_PAIRWISE_SAMPLES
from adpipe.stages import feature_tables, protocols, score_tables
from adpipe.stages.analysis import Analysis, announce, plan_analyses
from adpipe.stages.classify_summary import scale_warnings, task_summary, validation_warnings
from adpipe.stages.model_settings import algorithm_versions, model_settings
from adpipe.stages.patches import measure, patch_pools, pool_table, results_stamp
from adpipe.stages.protocols import LEAVE_SITE_OUT, NESTED, PUBLISHED, Validation
from adpipe.stages.scoreboard import show_scores
from adpipe.stages.shi_tables import shi_tables
from adpipe.study.files import atomic, read_json, read_table, write_json, write_table
from adpipe.study.layout import Study

log = logging.getLogger(__name__)

_SUMMARY, _MODEL = "classification.json", "model.adpipe"
_OPTIONAL = ("permutations.tsv", "site_metrics.tsv", "shi_tables.tsv", "selection_frequency_*.nii.gz")
_CALIBRATION_REPEATS = 5


def _validate(
    analysis: Analysis, data: Measurements, pools: list[Pools], everybody: Selection, jobs: int
) -> tuple[Validation, dict[str, Validation]]:
    """Nested validation, which calibrates the model even if it is not reported; and what is reported, by protocol."""
    settings = analysis.config.validation
    repeats = settings.repeats if settings.protocol == NESTED else _CALIBRATION_REPEATS
    nested = protocols.nested(analysis, data, pools, repeats=repeats, jobs=jobs)
    reported: dict[str, Validation] = {NESTED: nested} if settings.protocol == NESTED else {}
    if settings.protocol == PUBLISHED or settings.also_published:
        reported[PUBLISHED] = protocols.published(analysis, data, everybody, jobs=jobs)
    if settings.leave_site_out:
        reported[LEAVE_SITE_OUT] = protocols.leave_site_out(analysis, data, jobs=jobs)
    return nested, reported


def _final_model(analysis: Analysis, data: Measurements, everybody: Selection, nested: Validation) -> Model:
    config = analysis.config
    return Model(
        positive=analysis.task.positive,
        negative=analysis.task.negative,
        simulated=analysis.study.simulated,
        settings=model_settings(config),
        algorithms=algorithm_versions(config.features.sets),
        training=describe_training(data),
        classifiers=[
            fit_classifier(name, everybody, nested.results[name, "ml-tps"], config) for name in config.features.sets
        ],
    )


def _score_tables(
    analysis: Analysis, reported: dict[str, Validation], shuffles: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    tables = {
        "metrics.tsv": score_tables.metrics_table(reported, shuffles),
        "predictions.tsv": score_tables.predictions_table(analysis, reported),
        "comparisons.tsv": score_tables.comparisons_table(reported),
        "roc.tsv": score_tables.roc_table(reported),
    }
    if shuffles is not None:
        tables["permutations.tsv"] = shuffles
    if LEAVE_SITE_OUT in reported:
        tables["site_metrics.tsv"] = score_tables.sites_table(analysis, reported[LEAVE_SITE_OUT])
    if PUBLISHED in reported and len(paper := shi_tables(tables["metrics.tsv"], analysis.config.features.sets)):
        tables["shi_tables.tsv"] = paper
    return tables


def _feature_tables(
    analysis: Analysis, data: Measurements, pools: Pools, everybody: Selection, nested: Validation
) -> dict[str, pd.DataFrame]:
    selected, patches = feature_tables.selected_table(pools, everybody), pool_table(pools)
    return {
        "patches.tsv": patches.assign(selected=patches["patch"].isin(selected["patch"])),
        "selected_patches.tsv": selected,
        "selection_frequency.tsv": feature_tables.frequency_table(nested),
        "features.tsv": feature_tables.features_table(analysis, data, everybody),
    }


def _classify_task(analysis: Analysis, data: Measurements, jobs: int) -> None:
    config, folder = analysis.config, analysis.folder
    pools = patch_pools(analysis, data, jobs=jobs)
    if "voxel-svm" in config.classify.classifiers:
        data = replace(data, grams={source: gram_matrix(rows) for source, rows in data.maps.items()})
    everybody = next(select(data, [Training(np.arange(len(analysis.truth)), analysis.truth, pools[-1])], config))
    nested, reported = _validate(analysis, data, pools, everybody, jobs)
    shuffles = protocols.permutation_table(analysis, data, jobs=jobs) if config.validation.permutations else None
    tables = _score_tables(analysis, reported, shuffles) | _feature_tables(analysis, data, pools[-1], everybody, nested)
    maps = {f"selection_frequency_{name}_{source}.nii.gz": (name, source) for name, source in nested.folds[0].patches}
    model = _final_model(analysis, data, everybody, nested)
    warnings = scale_warnings(analysis, data) + validation_warnings(analysis, nested, reported)

    with results_stamp(analysis).renewing():
        for path in [path for pattern in _OPTIONAL for path in folder.glob(pattern)]:
            path.unlink()
        for name, table in tables.items():
            write_table(table, folder / name)
        for name, key in maps.items():
            with atomic(folder / name) as partial:
                save_volume(feature_tables.frequency_map(nested, *key), partial)
        with atomic(folder / _MODEL) as partial:
            save_model(model, partial)
        write_json(task_summary(analysis, everybody, warnings, [*tables, *maps, _MODEL]), folder / _SUMMARY)
    for warning in warnings:
        log.warning("%s", warning)


def _is_fresh(analysis: Analysis) -> bool:
    stamp, summary = results_stamp(analysis), analysis.folder / _SUMMARY
    return stamp.is_fresh(summary) and stamp.is_fresh(*(analysis.folder / name for name in read_json(summary)["files"]))


def _require_feasible(analysis: Analysis) -> None:
    if analysis.config.validation.leave_site_out:
        protocols.splits_by_site(analysis)
    rivals = [name for name in analysis.config.classify.classifiers if name in RIVALS]
    if rivals and len(analysis.truth) > MAX_PAIRWISE_SAMPLES:
        raise InputError(
            f"{analysis.task.name} has {len(analysis.truth):,} subjects, past the limit of {MAX_PAIRWISE_SAMPLES:,} "
            f"for {some(rivals)}. Take them out of classify.classifiers."
        )


def classify(study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> None:
    analyses = plan_analyses(study, config, tasks=tasks, jobs=jobs)
    for analysis in analyses:
        _require_feasible(analysis)
    for analysis in analyses:
        announce(analysis)
        if _is_fresh(analysis):
            log.info("The results are up to date.")
        else:
            with threadpool_limits(1, "blas"), measure(analysis, jobs=jobs) as data:  # One thread: the same digits.
                _classify_task(analysis, data, jobs)
        show_scores(analysis.task.name, read_table(analysis.folder / "metrics.tsv"), simulated=study.simulated)
