"""`adpipe predict`: a saved model applied to new people."""

import logging
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.datasets.records import some
from adpipe.errors import InputError, ScanError
from adpipe.features.model import Cubes, FinalClassifier
from adpipe.features.model_file import Model, load_model, subject_digest
from adpipe.features.validation import fullest
from adpipe.stages.measurements import map_file, read_map, shape_table
from adpipe.stages.model_settings import algorithm_versions, model_settings, with_model_settings
from adpipe.stages.patches import describe_patches, feature_name
from adpipe.stages.preprocess import preprocess
from adpipe.stages.progress import parallel_map
from adpipe.study.files import write_json, write_table
from adpipe.study.layout import Study

log = logging.getLogger(__name__)

_FLAGS = {
    "unlike_training": "Unlike the training set, so the probability may mislead",
    "unseen_site": "From a site that the model has not seen, or none is given",
    "in_training": "Probably in the training set, so the prediction is no test",
}
_COLUMNS = ["subject", "features", "predicted", "score", "margin", *_FLAGS, "notes", "status", "reason"]
_DRIVERS = ["subject", "patch", "map", "width", "x_mm", "y_mm", "z_mm", "region", "value", "contribution"]
_GROUP_COLUMNS = ["positive_mean", "positive_sd", "negative_mean", "negative_sd"]
_PEOPLE_A_BATCH = 25


@dataclass(frozen=True, eq=False)
class _Prediction:
    row: dict[str, Any]
    drivers: pd.DataFrame = field(default_factory=pd.DataFrame)


def _flags(
    model: Model, classifier: FinalClassifier, person: pd.DataFrame, regions: dict[str, np.ndarray]
) -> dict[str, Any]:
    training, site = model.training, person["site"].iloc[0]
    distances = {source: training.references[source].distance(sums) for source, sums in regions.items()}
    unlike = [source for source, distance in distances.items() if distance > training.references[source].far]
    same_id = subject_digest(person.index[0]) in training.subjects
    same_maps = any(distances[source] < training.references[source].near for source in list(distances)[:1])
    unseen = site not in training.sites if isinstance(site, str) else bool(training.sites)
    covariates = [covariate for part in classifier.inputs for covariate in part.adjustment.design.covariates]
    unknown = dict.fromkeys(covariate.name for covariate in covariates if covariate.missing(person).any())
    notes = {
        f"the {' and '.join(unlike)} map is unlike any in training": bool(unlike),
        f"the site {site} was not in training" if isinstance(site, str) else "no site is given": unseen,
        "a training subject has this id": same_id,
        "a training subject has almost the same map": same_maps,
        f"no usable {', '.join(unknown)}: taken as the training average": bool(unknown),
    }
    flags = dict(zip(_FLAGS, (bool(unlike), unseen, same_id or same_maps), strict=True))
    return flags | {"notes": "; ".join(note for note, holds in notes.items() if holds)}


def _drivers(classifier: FinalClassifier, x: np.ndarray) -> pd.DataFrame:
    parts = []
    for part in classifier.inputs:
        where = (
            describe_patches(part.reader.centres, part.reader.widths)
            if isinstance(part.reader, Cubes)
            else pd.DataFrame()
        )
        parts.append(
            where.assign(patch=[feature_name(part.source, column) for column in part.columns], map=part.source)
        )
    drivers = pd.concat(parts).assign(value=x, contribution=classifier.contributions(x))
    groups = (classifier.samples[np.array(classifier.positive) == positive] for positive in (True, False))
    drivers[_GROUP_COLUMNS] = np.transpose(
        [part for group in groups for part in (group.mean(axis=0), group.std(axis=0))]
    )
    return drivers.sort_values("contribution", key=abs, ascending=False, kind="stable")


def _predict_person(
    person: pd.DataFrame, model: Model, study: Study, config: Config, shape: pd.DataFrame
) -> _Prediction:
    subject, maps = person.index[0], config.features.maps
    has = {source for source in model.training.references if map_file(study, subject, source, maps)}
    has |= {"shape"} if subject in shape.index else set()
    possible = {option.features: option for option in model.classifiers if set(sources_of(option.features)) <= has}
    if not possible:
        needs = " or ".join(option.features for option in model.classifiers)
        raise ScanError(f"The model needs {needs} features, which {subject} lacks. Give the scans or maps they need.")
    classifier, rows, regions = possible[fullest(list(possible))], {}, {}
    for source in sources_of(classifier.features):
        if source == "shape":
            row = shape.loc[subject].to_numpy(float)
        else:
            row, regions[source] = read_map(subject, study=study, source=source, config=maps)
        rows[source] = row[None]
    X = classifier.read(rows, person)
    score = classifier.probabilities(X)[0]
    result = {
        "features": classifier.features,
        "predicted": model.positive if score > 0.5 else model.negative,
        "score": score,
        "margin": classifier.margins(X)[0],
    }
    return _Prediction(
        result | _flags(model, classifier, person, regions), _drivers(classifier, X[0]).assign(subject=subject)
    )


def _predict_people(
    people: pd.DataFrame, *, model: Model, study: Study, config: Config, shape: pd.DataFrame
) -> list[_Prediction]:
    predictions = []
    for subject, status, reason in people[["status", "reason"]].itertuples():
        prediction = _Prediction({})
        try:
            if status == "ok":
                prediction = _predict_person(people.loc[[subject]], model, study, config, shape)
        except ScanError as error:
            status, reason = "failed", str(error)
        prediction.row.update(subject=subject, status=status, reason=reason)
        predictions.append(prediction)
    return predictions


def _model_summary(model: Model) -> dict[str, Any]:
    summary = model.model_dump(include={"adpipe_version", "positive", "negative", "simulated", "settings"})
    summary["classifiers"] = {}
    for classifier in model.classifiers:
        positive = np.array(classifier.positive)
        summary["classifiers"][classifier.features] = {
            "validation": classifier.validation,
            "positive_probabilities": np.sort(classifier.held_out[positive]).round(4),
            "negative_probabilities": np.sort(classifier.held_out[~positive]).round(4),
        }
    return summary


def _settings(model: Model, path: Path, config: Config) -> Config:
    try:
        carried = with_model_settings(config, model.settings)
    except ValueError as error:
        raise InputError(f"{path} carries settings that this adpipe does not know. Upgrade adpipe.") from error
    if model_settings(config) not in (model_settings(Config()), model_settings(carried)):
        log.warning("New people are measured with the model's own settings, in place of those given.")
    versions = algorithm_versions(classifier.features for classifier in model.classifiers)
    if changed := [name for name, version in versions.items() if model.algorithms.get(name) != version]:
        raise InputError(
            f"{path} was made by adpipe {model.adpipe_version}, which measured {some(changed)} differently. "
            "Predict with that version, or remake the model with `adpipe run`."
        )
    if model.simulated:
        log.warning("This model was trained on a simulated cohort. It says nothing about real people.")
    return carried


def _announce(table: pd.DataFrame, path: Path) -> None:
    for flag, meaning in _FLAGS.items():
        if len(flagged := table["subject"][table[flag].eq(True)]):
            log.warning("%s: %s.", meaning, some(flagged))
    if len(incomplete := table["subject"][table["notes"].astype(str).str.contains("no usable")]):
        log.warning("Lacking a covariate that the model uses, and taken as average in it: %s.", some(incomplete))
    if len(failed := table["subject"][table["status"] == "failed"]):
        log.warning("No prediction for %s; the reason column says why.", some(failed))
    counts = ", ".join(f"{count} {group}" for group, count in table["predicted"].value_counts().items())
    log.info("Predicted, for research use only: %s. See %s.", counts or "nobody", path)


def predict(model: Path, input: Path, out: Path, config: Config, *, jobs: int) -> int:
    """Returns how many people have no prediction because they failed."""
    saved, study = load_model(model), Study(out)
    if study.task_names():
        raise InputError(f"{out} is a study with results, whose subjects would be replaced. Give a new folder as OUT.")
    config = _settings(saved, model, config)
    preprocess(input, study, config, jobs=jobs)
    people = study.subjects().set_index("subject")
    needs_shape = any("shape" in sources_of(classifier.features) for classifier in saved.classifiers)
    shape = shape_table(study, config, jobs=jobs) if needs_shape else pd.DataFrame()
    batches = [people[start : start + _PEOPLE_A_BATCH] for start in range(0, len(people), _PEOPLE_A_BATCH)]
    apply = partial(_predict_people, model=saved, study=study, config=config, shape=shape)
    predictions = [one for batch in parallel_map(apply, batches, jobs=jobs, label="Predicting") for one in batch]

    table = pd.DataFrame([prediction.row for prediction in predictions], columns=_COLUMNS)
    drivers = pd.concat([pd.DataFrame(), *(prediction.drivers for prediction in predictions)])
    write_table(drivers.reindex(columns=_DRIVERS + _GROUP_COLUMNS), out / "drivers.tsv")
    write_json(_model_summary(saved), out / "prediction.json")
    _announce(table, write_table(table, out / "predictions.tsv"))
    return int((table["status"] == "failed").sum())
