"""Who enters a task's analysis, and why the others do not."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import covariates_in_use
from adpipe.analyses.provenance import acquisition_warnings, mixed_origins
from adpipe.config import Config
from adpipe.config.analysis import ConfoundsConfig
from adpipe.datasets.duplicates import merge_groups
from adpipe.datasets.missing import coded_cells
from adpipe.datasets.records import by_reason, some
from adpipe.datasets.tasks import Task, relatives, shortage, task_groups
from adpipe.errors import InputError
from adpipe.features.design import DEFINES_GROUPS, TOO_FEW
from adpipe.features.familiarity import same_subjects
from adpipe.learning.splits import Split
from adpipe.learning.target import Target
from adpipe.workflows.inventory import Inventory

log = logging.getLogger(__name__)

_NO_COVARIATES = {"subject", "diagnosis", "status", "reason", "duplicate_of", "pairing_note"}


def _repeated_scans(table: pd.DataFrame, groups: pd.Series) -> dict[str, str]:
    """Say who is left out for sharing a scan: all but the first, and all if their groups differ."""
    linked = merge_groups(table.get("duplicate_of", pd.Series()).dropna().items())
    reasons = {}
    for subject in groups.index.intersection(list(linked)):
        same_scan = sorted(linked[subject].intersection(groups.index))
        if groups.dtype == object and groups[same_scan].nunique() > 1:
            reasons[subject] = f"one scan is in both groups, as {some(same_scan)}"
        elif subject != same_scan[0]:
            reasons[subject] = f"has the same scan as {same_scan[0]}"
    return reasons


def choose_target(
    table: pd.DataFrame, task: Task, config: Config, *, min_group: int, missing: Mapping[str, str]
) -> tuple[Target, dict[str, str]]:
    """Make a task's target from subjects.tsv, and say why each of its other members is left out.

    ``missing`` says why a subject lacks what the analysis needs. The subjects are sorted, so that the order of a
    manifest's rows changes no split.
    """
    groups, left_out = task_groups(table, task, config.cohort)
    table, left_out = table.set_index("subject"), dict(left_out)
    for subject, status, reason in table.loc[groups.index, ["status", "reason"]].itertuples():
        if status != "ok":
            left_out[subject] = f"{status}: {reason}" if isinstance(reason, str) else status
        elif subject in missing:
            left_out[subject] = missing[subject]
    left_out |= _repeated_scans(table, groups.drop(list(left_out), errors="ignore"))
    groups = groups.drop(list(left_out), errors="ignore").sort_index()
    if small := shortage(task, groups, min_group):
        usable = " and ".join(f"{(groups == label).sum()} usable {label}" for label in task.groups)
        have = f"{usable} subjects, and needs {min_group} of each" if usable else f"{small}, too few"
        raise InputError(
            f"{task.name} has {have}. Add subjects, or mend those left out.",
            *(f"  {line}" for line in by_reason(left_out)),
        )
    return with_families(Target.of(groups, task.groups), relatives(table.loc[groups.index])), left_out


def require_trainable(target: Target, splits: Sequence[Split]) -> None:
    """Refuse splits in which keeping families whole has left too few to train on."""
    if not all(target.can_train_on(split.train) for split in splits):
        raise InputError(
            "There are too few unrelated people to split: with each family, and each person under two ids, in one "
            "fold, a training set has under two subjects of a group. Add subjects, or check the family column."
        )


def with_families(target: Target, linked: Iterable[Sequence[str]]) -> Target:
    """Keep each of these groups of subjects in one fold, as well as the target's own families."""
    subjects = pd.Series(target.subjects)
    known = [] if target.families is None else [list(each) for _, each in subjects.groupby(target.families)]
    if not (family_of := merge_groups([*known, *linked])):
        return target
    return replace(target, families=pd.factorize(subjects.map(lambda each: min(family_of.get(each, [each]))))[0])


@dataclass(eq=False)
class Sample:
    """The subjects of one task's analysis. Making one checks their covariates and the origins of their features."""

    inventory: Inventory
    task: Task
    config: Config
    """As the command gave it."""
    features: list[str]
    target: Target
    left_out: dict[str, str]
    warnings: list[str]
    same_people: list[list[str]] = field(default_factory=list, kw_only=True)
    """The pairs of subjects whose maps have shown them to be one person."""

    def __post_init__(self) -> None:
        self._require_covariates()
        for feature in self.features:
            self.warnings += self.origin_warnings(feature)
        self.warnings += acquisition_warnings(self.task, self.target, self.covariates, self.config.features.confounds)
        asked = set(self.config.features.confounds.covariates) - set(ConfoundsConfig().covariates)
        for name in covariates_in_use(self.features, self.config):
            unknown = self.table.index[self.table[name].isna()] if name in self.table else self.table.index
            if 0 < len(unknown) < len(self.table):
                self.warnings.append(f"{name} is missing for {some(unknown)}. The average stands in for it.")
            elif len(unknown) and name in asked:
                self.warnings.append(f"No subject has a value of {name}, so it is not removed.")
        for _, values in self.covariates.items():
            self.warnings += [f"{line}. The average stands in for it." for line in by_reason(coded_cells(values))]

    def _require_covariates(self) -> None:
        asked, defaults = self.config.features.confounds, ConfoundsConfig()
        known = {*self.inventory.table.columns, *defaults.covariates, *defaults.change_covariates} - _NO_COVARIATES
        if unknown := [name for name in asked.covariates + asked.change_covariates if name not in known]:
            raise InputError(
                f"features.confounds names {some(unknown)}, which is no covariate in subjects.tsv. "
                f"Add the column to the manifest and preprocess again, or choose from {some(sorted(known), 40)}."
            )

    def origin_warnings(self, feature: str) -> list[str]:
        """Warn if only some subjects' feature was supplied by the user; see `mixed_origins`."""
        origins = [self.inventory.subjects[subject].lineage(feature)[-1] for subject in self.target.subjects]
        column = next((step.name for step in origins if step.role == "import"), "")
        return mixed_origins(self.task, self.target.y, column, np.array([step.name == column for step in origins]))

    def alike_pairs(self, rows: np.ndarray) -> list[list[str]]:
        """List the pairs of subjects whose rows of a feature are so alike as to be one person's."""
        return same_subjects(self.target.subjects, rows, min(self.target.counts.values(), default=None))

    def link_same_people(self, rows: np.ndarray) -> None:
        """Keep in one fold those whose rows of a feature show them to be one person, and warn of them."""
        self.same_people, known, row = self.alike_pairs(rows), self.target.families, self.target.subjects.index
        if new := [(a, b) for a, b in self.same_people if known is None or known[row(a)] != known[row(b)]]:
            self.target = with_families(self.target, new)
            self.warnings.append(
                f"These are so alike that each pair is probably one person: {some(map(' and '.join, new))}. They are "
                "kept in one fold, and treated as relatives. Give one id to one person."
            )
            log.warning("%s", self.warnings[-1])

    @property
    def folder(self) -> Path:
        return self.inventory.study.task_dir(self.task.name)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Their rows of subjects.tsv, indexed by subject."""
        return self.inventory.table.set_index("subject").loc[self.target.subjects]

    @property
    def covariates(self) -> pd.DataFrame:
        """The covariates in use. The outcome is never its own covariate."""
        names = covariates_in_use(self.features, self.config)
        return self.table.filter([name for name in names if name != self.task.column])

    def announce(self) -> None:
        """Log the groups' sizes, who is left out, and the warnings."""
        groups = " against ".join(f"{group} ({count})" for group, count in self.target.counts.items())
        log.info("%s: %s.", self.task.name, groups or f"{len(self.target.y)} subjects")
        if self.left_out:
            log.warning("%s", "\n  ".join(["Left out:", *by_reason(self.left_out)]))
            log.debug("Everyone left out: %s", self.left_out)
        for warning in self.warnings:
            log.warning("%s", warning)

    def confound_warnings(self, left_in: Sequence[Mapping[str, str]], folds: int) -> list[str]:
        """Word what could not be removed, from each training fold's reasons, in splits of so many ``folds``."""
        warnings, counts = [], Counter(item for fold in left_in for item in fold.items())
        if scarce := [name for name, why in counts if why == TOO_FEW]:
            warnings.append(f"There are too few training subjects to remove {some(scarce)}.")
        for (name, why), count in counts.items():
            where = "" if count == len(left_in) else f" in {count} of {len(left_in)} training folds"
            advice = f" The results cannot tell the groups' difference from {name}'s." if why == DEFINES_GROUPS else ""
            if why != TOO_FEW:
                warnings.append(f"{name} {why}{where}, so it is not removed.{advice}")
        sizes, confounds = self.covariates.get("site", pd.Series()).value_counts(), self.config.features.confounds
        small = sizes[sizes * (folds - 1) / folds < confounds.min_site_size]
        if confounds.remove and confounds.harmonise_sites and 0 < len(small) < len(sizes):
            warnings.append(
                f"A site is not harmonised in a fold where it has under {confounds.min_site_size} training subjects. "
                f"That is usual for {len(small)} of {len(sizes)} sites, with {small.sum()} of {sizes.sum()} subjects."
            )
        return warnings

    def show_scores(self, title: str, metrics: pd.DataFrame, warnings: Iterable[str]) -> None:
        """Log rows of a metrics table, and those of a result's warnings that `announce` did not give."""
        for warning in (warning for warning in warnings if warning not in self.warnings):
            log.warning("%s", warning)
        simulated = ", in a simulated cohort" if self.inventory.study.simulated else ""
        first, second = ("balanced_accuracy", "auc") if self.task.groups else ("r", "mae")
        names = ("balanced accuracy", "AUC") if self.task.groups else ("r", "mean absolute error")
        log.info("%s%s: %s (95%% interval) and %s", title, simulated, *names)
        for row in metrics.itertuples():
            figures = (getattr(row, name) for name in (first, f"{first}_low", f"{first}_high", second))
            protocol = f"{row.protocol} (optimistic)" if row.protocol == "published" else row.protocol
            log.info("  %-14s %-10s %.3f (%.2f to %.2f)  %.3f  %s", row.features, row.classifier, *figures, protocol)
