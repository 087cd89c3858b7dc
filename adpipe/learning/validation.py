"""The one cross-validation, for maps and shapes alike, and the tables that every validation gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adpipe.learning.scores import OutOfFold, mean_roc
from adpipe.learning.splits import Split
from adpipe.learning.target import Target
from adpipe.parallel import batches, parallel_map

Key = tuple[str, ...]
"""Names one model, such as by its features and its classifier."""

_FOLDS_A_BATCH = 30  # Enough to share the cost of a pass over the maps.
_SUBJECTS_A_BATCH = 6600  # Subjects times folds: a batch's patch means take up to 330 MB.
_ROC_RATES = np.linspace(0, 1, 101).round(2)


class Fold(NamedTuple):
    """All that a model may know of a split. The outcome of the test subjects is not here."""

    train: np.ndarray
    y: np.ndarray
    """The outcome of the ``train`` rows."""
    test: np.ndarray
    prepared: Any = None
    """What was fitted to these training rows earlier, such as pools of patches."""
    families: np.ndarray | None = None
    """Of the ``train`` rows; see `Target.families`."""

    @classmethod
    def of(cls, target: Target, train: np.ndarray, test: np.ndarray, prepared: Any = None) -> "Fold":
        return cls(train, target.y[train], test, prepared, None if target.families is None else target.families[train])


class FoldResult(NamedTuple):
    """Each model's scores on a fold's test subjects, and whatever its analysis reports of the fit."""

    scores: dict[Key, np.ndarray]
    fitted: Any


@dataclass(frozen=True, eq=False)
class Validation:
    """The results of every fold."""

    target: Target
    splits: Sequence[Split]
    folds: Sequence[FoldResult]

    @cached_property
    def results(self) -> dict[Key, OutOfFold]:
        """Each model's out-of-fold scores."""
        keys = self.folds[0].scores
        return {key: self.target.score(self.splits, [fold.scores[key] for fold in self.folds]) for key in keys}


def cross_validate(
    score_folds: Callable[[Sequence[Fold]], list[FoldResult]],
    runs: Sequence[tuple[Target, Sequence[Split]]],
    *,
    prepared: Iterable[Any] = (),
    jobs: int,
    label: str,
) -> list[Validation]:
    """Validate on each target's splits. ``score_folds`` gets folds in batches, which may share work.

    ``prepared`` gives each fold's `Fold.prepared`, in order.
    """
    earlier = iter(prepared)
    folds = [Fold.of(target, s.train, s.test, next(earlier, None)) for target, splits in runs for s in splits]
    shares = batches(folds, min(_FOLDS_A_BATCH, _SUBJECTS_A_BATCH // len(runs[0][0].y)), jobs)
    results = chain.from_iterable(list(parallel_map(score_folds, shares, jobs=jobs, label=label)))
    return [Validation(target, splits, list(islice(results, len(splits)))) for target, splits in runs]


def predictions_table(results: Mapping[Key, OutOfFold], columns: Sequence[str], target: Target) -> pd.DataFrame:
    """Tabulate every out-of-fold prediction. ``columns`` name the parts of a key."""
    parts = []
    for key, result in results.items():
        repeats, rows = np.indices(result.score.shape[:2]).reshape(2, -1)
        folds = np.empty(result.score.shape[:2], int)
        for split in result.splits:
            folds[split.repeat, split.test] = split.fold
        table = {
            "subject": np.array(target.subjects, object)[rows],
            "repeat": repeats,
            "fold": folds.ravel(),
            **dict(zip(columns, key, strict=True)),
            "diagnosis": target.labels(result.y[rows]),
            "predicted": target.labels(result.predicted.ravel()),
            "score": result.score.reshape(len(rows), -1).max(axis=1),
        }
        if result.score.ndim == 3:
            table |= {f"score_{group}": result.score[..., code].ravel() for code, group in enumerate(target.groups)}
        parts.append(pd.DataFrame(table))
    return pd.concat(parts, ignore_index=True)


def roc_table(results: Mapping[Key, OutOfFold], columns: Sequence[str]) -> pd.DataFrame:
    """Tabulate each model's mean ROC curve."""
    return pd.concat(
        pd.DataFrame(
            dict(zip(columns, key, strict=True))
            | {"false_positive_rate": _ROC_RATES, "sensitivity": mean_roc(result, _ROC_RATES).round(4)}
        )
        for key, result in results.items()
    )


def confusion_table(results: Mapping[Key, OutOfFold], columns: Sequence[str], target: Target) -> pd.DataFrame:
    """Count the subjects of each true group who were given each label, as a mean over the repeats."""
    rows = []
    for key, result in results.items():
        true, predicted = target.labels(result.y), target.labels(result.predicted)
        for group, label in product(target.groups, repeat=2):
            rows.append((*key, group, label, np.sum((true == group) & (predicted == label)) / len(predicted)))
    return pd.DataFrame(rows, columns=[*columns, "diagnosis", "predicted", "subjects"])
