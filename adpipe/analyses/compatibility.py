"""Whether a model can be applied to what this adpipe measures, and how to retrain it where it cannot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import join
from typing import Any, NamedTuple

from adpipe.analyses.analysis import MODEL_SETTINGS
from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.config.loading import as_overrides, differences, load_config
from adpipe.features.model_file import Model
from adpipe.learning.target import Target
from adpipe.workflows.plan import Plan
from adpipe.workflows.step import Step
from adpipe.workflows.steps import FEATURES, STEPS, providers


class VersionMatch(NamedTuple):
    """States that a model trained on one version of a measurement still serves another."""

    output: str
    """``step.output``, such as ``segmentation.gm_modulated``."""
    trained: dict[str, int]
    measured: dict[str, int]
    """The versions of that step and of all that it rests on."""


STILL_MATCH: tuple[VersionMatch, ...] = ()
"""Add only what benchmarks/model_match.py has measured. Raising a version ends each statement about the old one."""


def model_settings(config: Config) -> dict[str, dict[str, Any]]:
    """Pick the `MODEL_SETTINGS`, by section."""
    parts = [key.partition(".") for key in MODEL_SETTINGS]
    include: dict = {
        section: {name for each, _, name in parts if each == section and name} or True for section, *_ in parts
    }
    return config.model_dump(mode="json", include=include)


def with_model_settings(config: Config, model: Model) -> Config:
    """Impose a model's settings. Raises ValueError if they are not settings of this version."""
    merged = config.model_dump(mode="json")
    for section in model_settings(config):
        merged[section] |= model.settings.get(section, {})
    return Config.model_validate(merged)


def training_versions(features: Sequence[str], others: Sequence[str], plan: Plan) -> dict[str, int]:
    """Give the versions that made a study's features, and those of this adpipe for the steps that it did not use.

    ``others`` name the steps that gave tables of regions.
    """
    names = {step.name for feature in features for step, _ in providers(feature)} | set(others)
    for step in reversed(STEPS.values()):
        if step.name in names:
            names |= {source.partition(".")[0] for sources in step.needs.values() for source in sources}
    measuring = [step for step in STEPS.values() if step.name in names and step.role != "import"]
    return {step.name: plan.versions.get(step.name) or step.version for step in measuring}


def mismatches(model: Model, output: str, lineage: Sequence[Step]) -> list[str]:
    """Name the steps behind an output whose present versions the model cannot use. A user's own file always matches."""
    measured = {step.name: step.version for step in lineage if step.role != "import"}
    trained = {name: model.algorithms.get(name, 0) for name in measured}
    if VersionMatch(f"{lineage[0].name}.{output}", trained, measured) in STILL_MATCH:
        return []
    return [name for name in measured if trained[name] != measured[name]]


def retraining_command(model: Model) -> str:
    """Write the command that trains a model like this one, from its training input."""
    sets = as_overrides({"features.sets": ",".join(each.features for each in model.classifiers)})
    overrides = [
        *sets,
        *model.task.overrides,
        *differences(with_model_settings(load_config(), model), load_config(), MODEL_SETTINGS),
    ]
    settings = (word for override in overrides for word in ("--set", override))
    return join(["adpipe", "run", "TRAINING_INPUT", "STUDY", f"--task={model.task.name}", *settings])


def refusal(model: Model, path: Path, changed: Mapping[str, Sequence[str]]) -> list[str]:
    """Word why no classifier can be applied, what the model holds, and what to do. ``changed`` is by feature."""
    steps = " and ".join(dict.fromkeys(name for names in changed.values() for name in names))
    lines = [
        f"{path} was made by adpipe {model.adpipe_version}, which measured {steps} differently, so its "
        f"{', '.join(changed)} features do not match those that this version takes from scans. It holds:"
    ]
    for each in model.classifiers:
        titles = " and ".join(FEATURES[name].title for name in sources_of(each.features))
        counts, scores = Target([], each.y, model.task.groups).counts, each.validation
        people = " and ".join(f"{count} {group}" for group, count in counts.items()) or f"{len(each.y)} subjects"
        result = "balanced accuracy {balanced_accuracy:.2f}, AUC {auc:.2f}" if counts else "r {r:.2f}"
        lines.append(
            f"  {each.features}: {each.samples.shape[1]} features of {titles}, from {people}; "
            f"nested {result.format(**scores)}"
        )
    return [
        *lines,
        f"Retrain it with: {retraining_command(model)}",
        "It still applies to maps that are made as its own were, given in the gm and dm columns.",
    ]
