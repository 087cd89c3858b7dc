"""`adpipe predict`: a saved model applied to new people."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import on_demand_steps
from adpipe.analyses.cautions import MEANINGS, Cautions, cautions_for, require_same_units, require_within_range
from adpipe.analyses.compatibility import mismatches, model_settings, refusal, retraining_command, with_model_settings
from adpipe.analyses.external import in_training, testable, with_kin
from adpipe.analyses.measurements import map_regions, read_feature
from adpipe.analyses.patches import describe_patches, feature_name
from adpipe.analyses.predictions import record_for, write_predictions
from adpipe.analyses.regions import regional_rows
from adpipe.analyses.results import AppliedModel, Calibration
from adpipe.atlases.atlas import cerebra
from adpipe.config import Config
from adpipe.config.analysis import fullest, sources_of
from adpipe.datasets.covariates import site_key
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task, family_column, find_column, task_groups
from adpipe.errors import InputError, ScanError
from adpipe.features.familiarity import EVERY_VOXEL
from adpipe.features.model import Cubes, FinalClassifier
from adpipe.features.model_file import Model
from adpipe.features.selection import Regions
from adpipe.learning.calibration import at_prevalence
from adpipe.parallel import parallel_map
from adpipe.study.files import read_table
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.local import run_on_demand
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import STEPS, features_of, require_known_features

log = logging.getLogger(__name__)

_FLAGS = ["unlike_training", "unseen_site", "in_training"]
_COLUMNS = ["subject", "features", "predicted", "score", "margin", *_FLAGS, "notes", "status", "reason"]
_GROUP_COLUMNS = ["positive_mean", "positive_sd", "negative_mean", "negative_sd"]
_DRIVERS = ["subject", "patch", "map", "width", "x_mm", "y_mm", "z_mm", "region", "value", "contribution"]
_DRIVERS += _GROUP_COLUMNS
_PEOPLE_A_BATCH = 25  # Enough to repay sending the model to a worker.
_PEOPLE_FOR_PROCESSES = 500  # Threads are done with fewer before processes would repay their start.


@dataclass
class Prediction:
    """One person's row of predictions.tsv, and their rows of drivers.tsv."""

    subject: str
    status: str
    reason: str
    cells: dict[str, Any] = field(default_factory=dict)
    cautions: Cautions = field(default_factory=Cautions)
    drivers: tuple[np.ndarray, ...] = ()
    """The value of each of their classifier's features, and its contribution."""
    likeness: np.ndarray | None = None
    """Enough of their grey matter to tell whether another person's is the same."""

    def row(self) -> dict[str, Any]:
        flags = {name: getattr(self.cautions, name) for name in (*_FLAGS, "notes")}
        return {"subject": self.subject, "status": self.status, "reason": self.reason} | self.cells | flags


def _describe_features(classifier: FinalClassifier) -> pd.DataFrame:
    """Say where each of a classifier's features lies, and what values it had in each of two groups."""
    parts = []
    for part in classifier.inputs:
        reader, names = part.reader, [feature_name(part.source, column) for column in part.columns]
        where = describe_patches(reader.centres, reader.widths) if isinstance(reader, Cubes) else pd.DataFrame()
        where = where.assign(patch=names, map=part.source)
        parts.append(where.assign(region=reader.names) if isinstance(reader, Regions) else where)
    table = pd.concat(parts, ignore_index=True)
    if (y := classifier.y).dtype == bool:
        groups = classifier.samples[y], classifier.samples[~y]
        table[_GROUP_COLUMNS] = np.transpose([part for group in groups for part in (group.mean(0), group.std(0))])
    return table


def _drivers_table(found: Sequence[Prediction], model: Model) -> pd.DataFrame:
    """Make drivers.tsv: each person's features, by the size of their contributions."""
    parts = [pd.DataFrame()]
    for classifier in model.classifiers:
        people = {place: one for place, one in enumerate(found) if one.cells.get("features") == classifier.features}
        if people:
            drivers = np.array([one.drivers for one in people.values()])
            order = np.argsort(-abs(drivers[:, 1]), kind="stable")
            values, contributions = np.take_along_axis(drivers, order[:, None], 2).swapaxes(0, 1).reshape(2, -1)
            table = _describe_features(classifier).take(order.ravel()).assign(value=values, contribution=contributions)
            parts.append(table.set_axis(np.repeat(list(people), order.shape[1])))
    table = pd.concat(parts).sort_index(kind="stable")
    return table.assign(subject=[found[place].subject for place in table.index]).reindex(columns=_DRIVERS)


def prevalence_of(model: Model, config: Config) -> tuple[float, ...]:
    """Give each group's share from ``predict.prevalence``, or none. Raises InputError if it does not fit the model."""
    given, groups = config.predict.prevalence, model.task.groups
    if given and not groups:
        raise InputError(f"The model predicts {model.task.column}, a number, which has no prevalence. Leave it out.")
    if len(given) == len(groups) and np.isclose(sum(given), 1):
        return given
    if given and (len(given) != len(groups) - 1 or sum(given) >= 1):
        raise InputError(
            f"The prevalence must be a share for each of {', '.join(groups[:-1])}, which leaves some for {groups[-1]}."
        )
    return (*given, 1 - sum(given)) if given else ()


def _scores(classifier: FinalClassifier, X: np.ndarray, groups: Sequence[str], shares: Sequence[float]) -> dict:
    """The cells of one person's prediction."""
    margin = classifier.margins(X)[0]
    if not groups:
        return {"predicted": margin, "score": margin}
    chances = classifier.probabilities(X)[0]
    chances = at_prevalence(chances, shares) if shares else chances
    if len(groups) == 2:
        return {"predicted": groups[int(chances[0] <= 0.5)], "score": chances[0], "margin": margin}
    best = int(chances.argmax())
    cells = {"predicted": groups[best], "score": chances[best], "margin": margin[best]}
    return cells | {f"probability_{group}": chance for group, chance in zip(groups, chances, strict=True)}


def read_person(
    model: Model, classifier: FinalClassifier, results: SubjectResults, person: pd.DataFrame, config: Config
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray | None]:
    """Read one person's features as a row, the regional sums of each map, and `Prediction.likeness`.

    A table of regions that they lack, or that is now measured differently, gives NaN.
    """
    read = {source: read_feature(results, source, config) for source in sources_of(classifier.features)}
    sums = {source: values for source, (_, values) in read.items() if values is not None}
    rows: dict[str, Any] = {source: row[None] for source, (row, _) in read.items()}
    rows |= {map_regions(name): dict(zip(cerebra().names.values(), sums[name], strict=True)) for name in sums}
    for name, row in regional_rows(results).items():
        if model.algorithms.get(row.step) == STEPS[row.step].version:
            rows[name] = row.values
    return classifier.read(rows, person), sums, read["gm"][0][::EVERY_VOXEL].copy() if "gm" in read else None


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
    require_within_range(model, classifier, person.iloc[0])
    X, sums, likeness = read_person(model, classifier, results, person, config)
    found.likeness = likeness if (column := find_column(person, model.task.column)) and person[column].count() else None
    require_same_units(model, sums)
    found.cautions, X = cautions_for(model, classifier, person, sums, X), classifier.completed(X)
    found.cells = {"features": classifier.features}
    found.cells |= _scores(classifier, X, model.task.groups, prevalence_of(model, config))
    found.drivers = X[0], classifier.contributions(X[0])


def _with_training_sites(people: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Spell each site as the training cohort did, so that its harmonisation is found."""
    known = {site_key(site): site for site in model.training.sites}
    unknown = set(people["site"].dropna()) - set(model.training.sites)
    return people.assign(site=people["site"].replace({site: known.get(site_key(site), site) for site in unknown}))


def _predict_batch(batch: tuple[pd.DataFrame, list[SubjectResults]], model: Model, config: Config) -> list[Prediction]:
    people, predictions = _with_training_sites(batch[0], model), []
    for results in batch[1]:
        found = Prediction(results.id, people["status"][results.id], people["reason"][results.id])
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
    prevalence_of(model, config)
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


def _with_outcomes(table: pd.DataFrame, people: pd.DataFrame, task: Task, config: Config) -> pd.DataFrame:
    """Add the true outcome where the input has it. Somebody who is in none of the groups keeps their own label."""
    if not (column := find_column(people, task.column)) or people[column].isna().all():
        return table
    outcomes = task_groups(people, task, config.cohort)[0]
    true = table["subject"].map(people[column].dropna().to_dict() | outcomes.to_dict() if task.groups else outcomes)
    table.insert(2, "diagnosis", true)
    return table if task.column in table else table.assign(**{task.column: true})


def _summary(model: Model, config: Config) -> AppliedModel:
    shares, calibrations = prevalence_of(model, config), {}
    for each in model.classifiers:
        sides: list[list[float]] = [[], []]
        if each.y.dtype == bool:
            chances = at_prevalence(np.transpose([each.held_out, 1 - each.held_out]), shares or (1, 1))[:, 0]
            sides = [np.sort(chances[side]).round(4).tolist() for side in (each.y, ~each.y)]
        calibrations[each.features] = Calibration(
            validation=each.validation, positive_probabilities=sides[0], negative_probabilities=sides[1]
        )
    return AppliedModel.model_validate(
        dict(model) | asdict(model.task) | {"classifiers": calibrations, "prevalence": shares}
    )


def _show_validation(table: pd.DataFrame, model: AppliedModel, path: Path) -> None:
    if "diagnosis" not in table:
        return
    people = testable(table, model)
    if len(trained := people["subject"][in_training(people)]):
        log.warning("Left out of the external validation, being probably in the training set: %s.", some(trained))
    if not path.exists():
        outcomes = " or ".join(model.groups) or "a number"
        log.warning(
            "There is no external validation: no new person has a score and a %s of %s.", model.column, outcomes
        )
        return
    title, metric = ("balanced accuracy", "balanced_accuracy") if model.groups else ("mean absolute error", "mae")
    for row in read_table(path).to_dict("records"):
        figures = (row[metric + end] for end in ("", "_low", "_high"))
        if np.isfinite(row[metric]):
            log.info("%s on %d new people: %s %.3f (%.2f to %.2f)", row["features"], row["subjects"], title, *figures)
    log.info("The external validation is in %s.", path)


def predict(model: Model, inventory: Inventory, config: Config, *, jobs: int) -> list[str]:
    """Write the predictions of a preprocessed folder. Returns those who have none because they failed."""
    for step in on_demand_steps(_features(model)):
        run_on_demand(step, inventory, config, jobs=jobs)
    people = inventory.table.set_index("subject")
    parts = [people[start : start + _PEOPLE_A_BATCH] for start in range(0, len(people), _PEOPLE_A_BATCH)]
    batches = [(part, [inventory.subjects[subject] for subject in part.index]) for part in parts]
    apply = partial(_predict_batch, model=model, config=config)
    done = parallel_map(apply, batches, jobs=jobs, label="Predicting", threads=len(people) < _PEOPLE_FOR_PROCESSES)
    found = [one for batch in done for one in batch]

    table = pd.DataFrame([one.row() for one in found])
    table = _with_outcomes(table.reindex(columns=list(dict.fromkeys([*_COLUMNS, *table]))), people, model.task, config)
    summary = _summary(model, config)
    table = with_kin(table, inventory, summary, {one.subject: one.likeness for one in found})
    covariates = {name for each in model.classifiers for part in each.inputs for name in part.adjustment.design.names}
    outcome = find_column(people, model.task.column) or model.task.column, "conversion_months", "followed_months"
    record = record_for(
        inventory, sorted({*covariates, *model.training.acquisition, "age", "site", *outcome, family_column(people)})
    )
    write_predictions(inventory, record, table, _drivers_table(found, model), summary)

    for flag, meaning in MEANINGS.items():
        if flagged := [one.subject for one in found if getattr(one.cautions, flag)]:
            log.warning("%s: %s.", meaning, some(flagged))
    if failed := [one.subject for one in found if one.status == "failed"]:
        log.warning("No prediction for %s; the reason column says why.", some(failed))
    counts = ", ".join(f"{count} {group}" for group, count in table["predicted"].value_counts().items())
    counts = counts if summary.groups else f"{model.task.column} of {table['score'].count()}"
    log.info(
        "Predicted, for research use only: %s. See %s.", counts or "nobody", inventory.study.root / "predictions.tsv"
    )
    _show_validation(table, summary, inventory.study.root / "metrics.tsv")
    return failed
