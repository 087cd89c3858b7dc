"""`adpipe classify`: validation, the final model, and the files that hold them."""

import pandas as pd

from adpipe.analyses import patches, protocols
from adpipe.analyses.analysis import PATCHES
from adpipe.analyses.compatibility import model_settings, training_versions
from adpipe.analyses.feature_tables import feature_tables, frequency_map
from adpipe.analyses.patch_folds import headline_classifier
from adpipe.analyses.regions import hippocampus_columns, regional_rows
from adpipe.analyses.results import COVARIATES, Classification, FoldConfounds, Removed
from adpipe.analyses.sample import Sample
from adpipe.analyses.score_tables import score_tables
from adpipe.config import Config
from adpipe.config.analysis import fullest
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task
from adpipe.errors import InputError
from adpipe.features.model import fit_classifier
from adpipe.features.model_file import Model, describe_training, save_model
from adpipe.features.selection import select
from adpipe.geometry.files import save_volume
from adpipe.learning.classifiers import RIVALS
from adpipe.learning.metric_base import MAX_PAIRWISE_SAMPLES
from adpipe.study.files import read_table, write_table
from adpipe.study.store import Draft
from adpipe.workflows.inventory import Inventory

MODEL_FILE = "model.adpipe"


def plan(inventory: Inventory, task: Task, config: Config) -> Sample:
    """Choose the subjects as for the patches, and refuse what the settings ask in vain of them."""
    sample = patches.plan(inventory, task, config)
    if config.validation.leave_site_out:
        protocols.splits_by_site(sample)
    rivals, size = [name for name in config.classify.classifiers if name in RIVALS], len(sample.target.y)
    if rivals and task.groups and size > MAX_PAIRWISE_SAMPLES:
        raise InputError(
            f"{task.name} has {size:,} subjects, past the limit of {MAX_PAIRWISE_SAMPLES:,} "
            f"for {some(rivals)}. Take them out of classify.classifiers."
        )
    return sample


def _as_run(sample: Sample) -> Config:
    """Give the settings the feature sets that the subjects allow, and ML-TPS, which the saved model needs."""
    config, classifiers = sample.config, tuple(dict.fromkeys([*sample.config.classify.classifiers, "ml-tps"]))
    features = config.features.model_copy(update={"sets": tuple(patches.usable_sets(sample.features, config))})
    classify = config.classify.model_copy(update={"classifiers": classifiers})
    return config.model_copy(update={"features": features, "classify": classify})


def compute(sample: Sample, draft: Draft, jobs: int) -> None:
    inventory, task, folder, config = sample.inventory, sample.task, sample.folder, _as_run(sample)
    with patches.comparable_measurements(sample, jobs=jobs) as data:
        if not PATCHES.confirm(inventory, task, sample.config):
            with PATCHES.replacing(inventory, task, sample.config) as pools_draft:
                patches.write_pools(sample, data, pools_draft, jobs)
        pools = patches.read_pools(sample, data)
        if task.groups and "voxel-svm" in config.classify.classifiers:
            _ = [each.gram for each in data.maps.values()]  # Cached here, or every worker would compute them again.
        whole = patches.whole_fold(sample, pools[-1])
        everybody = next(select(data, [whole], config))
        nested, reported = protocols.validate(sample, data, config, pools, everybody, jobs)
        shuffles = protocols.permutation_table(sample, data, config, jobs) if config.validation.permutations else None

    tables: dict[str, pd.DataFrame] = score_tables(sample, config, reported, shuffles)
    tables |= feature_tables(sample, data, pools[-1], everybody, nested)
    for name, table in tables.items():
        write_table(table, draft(folder / name))
    maps = {"selection_frequency_{}_{}.nii.gz".format(*key): key for key in nested.folds[0].fitted.patches}
    for name, key in maps.items():
        save_volume(frequency_map(nested, key), draft(folder / name))
    sets, rule = config.features.sets, headline_classifier(whole.y)
    tabled = regional_rows(inventory.subjects[sample.target.subjects[0]])
    regional_steps = [row.step for name, row in tabled.items() if name in data.sets]
    model = Model(
        task=task,
        simulated=inventory.study.simulated,
        settings=model_settings(config),
        algorithms=training_versions(sample.features, regional_steps, inventory.plan),
        training=describe_training(data, sample.target.families, config.features.confounds.acquisition),
        classifiers=[fit_classifier(name, everybody, whole, nested.results[name, rule], config) for name in sets],
    )
    save_model(model, draft(folder / MODEL_FILE))

    warnings = sample.warnings + sample.confound_warnings(
        [fold.fitted.left_in for fold in nested.folds], config.validation.folds
    )
    if not any(features == COVARIATES for features, _ in nested.results):
        warnings.append("No covariate is given, so confounding could not be checked. Add age, sex and site.")
    if protocols.PUBLISHED in reported:
        warnings.append(
            "The published protocol selects patches on everybody, test subjects included, so it is optimistic."
        )
    designs = {source: (each.adjustment.design, each.left_in) for source, each in everybody.candidates.items()}
    Classification(
        task=task,
        simulated=model.simulated,
        headline={"features": fullest(sets), "classifier": rule, "protocol": config.validation.protocol},
        subjects=dict(zip(sample.target.subjects, sample.target.labels(sample.target.y), strict=True)),
        left_out=sample.left_out,
        covariates_alone=[name for name, values in data.covariates.items() if values.nunique() > 1],
        hippocampus_from=hippocampus_columns(sample.table.drop(columns=task.column, errors="ignore")),
        confounds={
            source: Removed(removed=design.names, harmonised_sites=design.sites, left_in=left_in)
            for source, (design, left_in) in designs.items()
            if source in sample.features
        },
        fold_confounds=FoldConfounds.count([fold.fitted.removed for fold in nested.folds], sample.features),
        warnings=warnings,
        settings=config.model_dump(mode="json", include={"seed", "features", "classify", "validation"}),
        files=[*tables, *maps, MODEL_FILE],
    ).write(folder, draft)


def show(sample: Sample) -> list[str]:
    metrics = read_table(sample.folder / "metrics.tsv")
    sample.show_scores(sample.task.name, metrics, Classification.read(sample.folder).warnings)
    return []
