"""`adpipe predict`: a saved model applied to new people."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import on_demand_steps
from adpipe.analyses.compatibility import mismatches, model_settings, refusal, retraining_command, with_model_settings
from adpipe.analyses.measurements import read_feature
from adpipe.analyses.patches import describe_patches, feature_name
from adpipe.analyses.predictions import record_for, write_predictions
from adpipe.analyses.results import AppliedModel, Calibration
from adpipe.config import Config
from adpipe.config.analysis import fullest, sources_of
from adpipe.datasets.covariates import site_key
from adpipe.datasets.records import some
from adpipe.errors import InputError, ScanError
from adpipe.features.model import Cubes, FinalClassifier
from adpipe.features.model_file import Model, subject_digest
from adpipe.parallel import parallel_map
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.local import run_on_demand
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import features_of, require_known_features

log = logging.getLogger(__name__)

_FLAGS = {
    "unlike_training": "Unlike the training set, so the probability may mislead",
    "unseen_site": "From a site that the model has not seen, or none is given",
    "in_training": "Probably in the training set, so the prediction is no test",
}
_WARNINGS = _FLAGS | {"lacks_covariate": "Lacking a covariate that the model uses, and taken as average in it"}
_COLUMNS = ["subject", "features", "predicted", "score", "margin", *_FLAGS, "notes", "status", "reason"]
_DRIVERS = ["subject", "patch", "map", "width", "x_mm", "y_mm", "z_mm", "region", "value", "contribution"]
_GROUP_COLUMNS = ["positive_mean", "positive_sd", "negative_mean", "negative_sd"]
_PEOPLE_A_BATCH = 25  # Enough to repay sending the model to a worker.


@dataclass
class Prediction:
    """One person's row of predictions.tsv, and their rows of drivers.tsv."""

    subject: str
    status: str
    reason: str
    features: str | None = None
    predicted: str | None = None
    score: float | None = None
    margin: float | None = None
    unlike_training: bool | None = None
    unseen_site: bool | None = None
    in_training: bool | None = None
    lacks_covariate: bool = False
    notes: str = ""
    drivers: pd.DataFrame = field(default_factory=pd.DataFrame)


def _flag(
    found: Prediction, model: Model, classifier: FinalClassifier, person: pd.DataFrame, sums: Mapping[str, np.ndarray]
) -> None:
    """Raise the flags that a person calls for, and word their notes."""
    training, site = model.training, person["site"].iloc[0]
    distances = {source: training.references[source].distance(values) for source, values in sums.items()}
    unlike = [source for source, distance in distances.items() if distance > training.references[source].far]
    same_id = subject_digest(found.subject) in training.subjects
    same_maps = any(distances[source] < training.references[source].near for source in list(distances)[:1])
    covariates = [covariate for part in classifier.inputs for covariate in part.adjustment.design.covariates]
    unknown = dict.fromkeys(covariate.name for covariate in covariates if covariate.missing(person).any())
    found.unlike_training, found.in_training, found.lacks_covariate = bool(unlike), same_id or same_maps, bool(unknown)
    found.unseen_site = site not in training.sites if isinstance(site, str) else bool(training.sites)
    notes = {
        f"the {' and '.join(unlike)} map is unlike any in training": bool(unlike),
        f"the site {site} was not in training" if isinstance(site, str) else "no site is given": found.unseen_site,
        "a training subject has this id": same_id,
        "a training subject has almost the same map": same_maps,
        f"no usable {', '.join(unknown)}: taken as the training average": bool(unknown),
    }
    found.notes = "; ".join(note for note, holds in notes.items() if holds)


def _drivers(classifier: FinalClassifier, x: np.ndarray) -> pd.DataFrame:
    parts = []
    for part in classifier.inputs:
        reader, names = part.reader, [feature_name(part.source, column) for column in part.columns]
        where = describe_patches(reader.centres, reader.widths) if isinstance(reader, Cubes) else pd.DataFrame()
        parts.append(where.assign(patch=names, map=part.source))
    drivers = pd.concat(parts).assign(value=x, contribution=classifier.contributions(x))
    groups = (classifier.samples[np.array(classifier.positive) == positive] for positive in (True, False))
    drivers[_GROUP_COLUMNS] = np.transpose([part for group in groups for part in (group.mean(0), group.std(0))])
    return drivers.sort_values("contribution", key=abs, ascending=False, kind="stable")


def _features(model: Model) -> list[str]:
    return features_of(classifier.features for classifier in model.classifiers)


def _changed(model: Model, results: SubjectResults, config: Config) -> dict[str, list[str]]:
    """For each of the model's features that a person has or will have, name the steps that no longer match it."""
    for step in on_demand_steps(_features(model)):
        results.demand(step, config)
    sources = {feature: results.provider(feature, config.features.maps.modulated) for feature in _features(model)}
    return {name: mismatches(model, found[1], results.lineage(name)) for name, found in sources.items() if found}


def _possible(model: Model, features: Sequence[str]) -> dict[str, FinalClassifier]:
    return {each.features: each for each in model.classifiers if set(sources_of(each.features)) <= set(features)}


def _apply(found: Prediction, model: Model, results: SubjectResults, person: pd.DataFrame, config: Config) -> None:
    """Fill in a prediction by the fullest classifier that the person has matching features for."""
    changed = _changed(model, results, config)
    has = [feature for feature in changed if results.feature_file(feature, config.features.maps.modulated)]
    if not (possible := _possible(model, [feature for feature in has if not changed[feature]])):
        if _possible(model, has):
            raise ScanError(f"The model measured scans differently. Retrain it with: {retraining_command(model)}")
        needs = " or ".join(option.features for option in model.classifiers)
        raise ScanError(
            f"The model needs {needs} features, which {results.id} lacks. Give the scans or maps they need."
        )
    classifier = possible[fullest(list(possible))]
    read = {source: read_feature(results, source, config) for source in sources_of(classifier.features)}
    X = classifier.read({source: row[None] for source, (row, _) in read.items()}, person)
    found.features, found.margin, found.score = (
        classifier.features,
        classifier.margins(X)[0],
        classifier.probabilities(X)[0],
    )
    found.predicted = model.positive if classifier.probabilities(X)[0] > 0.5 else model.negative
    found.drivers = _drivers(classifier, X[0]).assign(subject=found.subject)
    _flag(found, model, classifier, person, {source: sums for source, (_, sums) in read.items() if sums is not None})


def _with_training_sites(people: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Spell each site as the training cohort did, so that its harmonisation is found."""
    known = {site_key(site): site for site in model.training.sites}
    unknown = set(people["site"].dropna()) - set(model.training.sites)
    return people.assign(site=people["site"].replace({site: known.get(site_key(site), site) for site in unknown}))


def _predict_batch(batch: tuple[pd.DataFrame, list[SubjectResults]], model: Model, config: Config) -> list[Prediction]:
    people, predictions = _with_training_sites(batch[0], model), []
    for results in batch[1]:
        found = Prediction(results.id, *people.loc[results.id, ["status", "reason"]])
        try:
            if found.status == "ok":
                _apply(found, model, results, people.loc[[results.id]], config)
        except ScanError as error:
            found.status, found.reason = "failed", str(error)
        predictions.append(found)
    return predictions


def settings_for(model: Model, path: Path, config: Config) -> Config:
    """Give ``config`` the settings with which the model's training subjects were measured."""
    try:
        carried = with_model_settings(config, model)
        sets = tuple(classifier.features for classifier in model.classifiers)
        require_known_features(
            config.model_copy(update={"features": config.features.model_copy(update={"sets": sets})})
        )
    except (ValueError, InputError) as error:
        raise InputError(
            f"{path} carries settings or features that this adpipe does not know. Upgrade adpipe."
        ) from error
    if model_settings(config) not in (model_settings(Config()), model_settings(carried)):
        log.warning("New people are measured with the model's own settings, in place of those given.")
    if model.simulated:
        log.warning("This model was trained on a simulated cohort. It says nothing about real people.")
    return carried


def require_match(model: Model, path: Path, people: Sequence[SubjectResults], config: Config) -> None:
    """Refuse, before any work, if changed algorithms leave nobody with a classifier. Warns if they cost some one."""
    found = [_changed(model, results, config) for results in people]
    changed = {feature: steps for each in found for feature, steps in each.items() if steps}
    if changed and not any(_possible(model, [feature for feature in each if not each[feature]]) for each in found):
        raise InputError(*refusal(model, path, changed))
    if changed:
        log.warning(
            "This adpipe measures %s in scans differently from the model, which is applied without them. "
            "To use them, retrain it with: %s",
            " and ".join(changed),
            retraining_command(model),
        )


def predict(model: Model, inventory: Inventory, config: Config, *, jobs: int) -> list[str]:
    """Write the predictions of a preprocessed folder. Returns those who have none because they failed."""
    for step in on_demand_steps(_features(model)):
        run_on_demand(step, inventory, config, jobs=jobs)
    people = inventory.table.set_index("subject")
    parts = [people[start : start + _PEOPLE_A_BATCH] for start in range(0, len(people), _PEOPLE_A_BATCH)]
    batches = [(part, [inventory.subjects[subject] for subject in part.index]) for part in parts]
    apply = partial(_predict_batch, model=model, config=config)
    found = [one for batch in parallel_map(apply, batches, jobs=jobs, label="Predicting") for one in batch]

    table = pd.DataFrame([[getattr(one, name) for name in _COLUMNS] for one in found], columns=_COLUMNS)
    drivers = pd.concat([pd.DataFrame(), *(one.drivers for one in found)]).reindex(columns=_DRIVERS + _GROUP_COLUMNS)
    calibrations = {
        each.features: Calibration(
            validation=each.validation,
            positive_probabilities=np.sort(each.held_out[np.array(each.positive)]).round(4).tolist(),
            negative_probabilities=np.sort(each.held_out[~np.array(each.positive)]).round(4).tolist(),
        )
        for each in model.classifiers
    }
    summary = AppliedModel.model_validate(dict(model) | {"classifiers": calibrations})
    covariates = {name for each in model.classifiers for part in each.inputs for name in part.adjustment.design.names}
    write_predictions(inventory, record_for(inventory, sorted({*covariates, "site"})), table, drivers, summary)

    for flag, meaning in _WARNINGS.items():
        if flagged := [one.subject for one in found if getattr(one, flag)]:
            log.warning("%s: %s.", meaning, some(flagged))
    if failed := [one.subject for one in found if one.status == "failed"]:
        log.warning("No prediction for %s; the reason column says why.", some(failed))
    counts = ", ".join(f"{count} {group}" for group, count in table["predicted"].value_counts().items())
    log.info(
        "Predicted, for research use only: %s. See %s.", counts or "nobody", inventory.study.root / "predictions.tsv"
    )
    return failed
