"""model.adpipe: a ZIP archive of one JSON document. Loading it runs no code."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError

from adpipe import __version__
from adpipe.atlases.template import region_names
from adpipe.config.analysis import sources_of
from adpipe.datasets.missing import without_codes
from adpipe.datasets.records import file_label
from adpipe.datasets.tasks import Task
from adpipe.errors import InputError
from adpipe.features.arrays import Fitted
from adpipe.features.familiarity import Reference
from adpipe.features.maps import analysis_mask
from adpipe.features.model import Cubes, FinalClassifier
from adpipe.features.selection import Projection
from adpipe.features.sets import Measurements
from adpipe.learning.outcomes import is_number, memberships

FORMAT_VERSION = 2
MAX_BYTES = 200_000_000  # Far above any real model, and small enough to parse in memory.
_MEMBER = "model.json"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, IndexError, TypeError, ValueError, RuntimeError)


class TrainingSet(Fitted):
    subjects: list[str]
    """`subject_digest` of each id."""
    sites: list[str]
    references: dict[str, Reference]
    """By map."""
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The least and the greatest value of age, and of each other numeric covariate."""
    acquisition: dict[str, list[str]] = Field(default_factory=dict)
    """The values of each fact about how the maps were made."""


class Model(Fitted):
    format_version: int = FORMAT_VERSION
    adpipe_version: str = __version__
    task: Task
    simulated: bool
    settings: dict[str, dict[str, Any]]
    algorithms: dict[str, int]
    """The version of each step that measured the training subjects."""
    training: TrainingSet
    classifiers: list[FinalClassifier] = Field(min_length=1)


def subject_digest(subject: str) -> str:
    return hashlib.sha256(file_label(subject).encode()).hexdigest()[:16]


def describe_training(data: Measurements, families: np.ndarray | None, facts: Sequence[str]) -> TrainingSet:
    """Describe the training subjects. ``facts`` name those covariates that say how the maps were made."""
    known = data.covariates.dropna(axis=1, how="all")
    numbers = known.drop(columns=list(facts), errors="ignore").select_dtypes("number").apply(without_codes)
    return TrainingSet(
        subjects=sorted(map(subject_digest, data.covariates.index)),
        sites=sorted(set(data.covariates.get("site", pd.Series()).dropna())),
        references={source: Reference.fit(regions, families) for source, regions in data.regions.items()},
        ranges={name: (values.min(), values.max()) for name, values in numbers.items() if values.count()},
        acquisition={name: sorted(set(values.dropna().astype(str))) for name, values in known.filter(facts).items()},
    )


def save_model(model: Model, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MEMBER), model.model_dump_json(), zipfile.ZIP_DEFLATED)


def _rehearse(model: Model) -> None:
    """Score an empty person, so that parts which do not fit together fail now and not after preprocessing."""
    for reference in model.training.references.values():
        reference.distance(np.zeros(len(region_names())))
    for classifier in model.classifiers:
        rows, sources = {}, set(sources_of(classifier.features))
        for part in classifier.inputs:
            if isinstance(part.reader, Cubes | Projection):
                size = analysis_mask().sum() if isinstance(part.reader, Cubes) else len(part.reader.mean)
                rows[part.source] = np.zeros((1, size), "f4")
        maps = {part.source for part in classifier.inputs if isinstance(part.reader, Cubes)}
        if not (set(rows) <= sources and maps <= model.training.references.keys()):
            raise ValueError(f"the {classifier.features} classifier has the wrong inputs")
        if len(model.task.groups) != (0 if is_number(classifier.y) else memberships(classifier.y).shape[1]):
            raise ValueError(f"the {classifier.features} classifier has the wrong groups")
        classifier.margins(classifier.completed(classifier.read(rows, pd.DataFrame(index=[0]))))


def _from_format_1(document: dict[str, Any]) -> None:
    """Format 1 had two groups of the diagnosis, and ML-TPS with the paper's 1-NN."""
    groups = {name: document.pop(name) for name in ("positive", "negative")}
    document["task"] = {"name": "-vs-".join(groups.values()), **groups}
    for classifier in document["classifiers"]:
        classifier |= {"rule": {"spline": classifier.pop("spline")}, "outcomes": classifier.pop("positive")}


def _read(path: Path) -> Model:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(_MEMBER).file_size > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of 200 MB, so it is not an adpipe model.")
        document = json.loads(archive.read(_MEMBER))
    if (version := document["format_version"]) == 1:
        _from_format_1(document)
    elif version != FORMAT_VERSION:
        raise InputError(
            f"{path} is a model of format {version}, {'newer' if version > FORMAT_VERSION else 'older'} than format "
            f"{FORMAT_VERSION}, which this adpipe reads. Upgrade adpipe, or remake the model with `adpipe classify`."
        )
    model = Model.model_validate(document)
    _rehearse(model)
    return model


def load_model(path: Path) -> Model:
    try:
        return _read(path)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Give a task's model.adpipe.") from error
    except (OSError, *_UNREADABLE) as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first else str(error)
        raise InputError(
            f"{path} is damaged or is no adpipe model ({cause}). Copy it again, or remake it with `adpipe classify`."
        ) from error
