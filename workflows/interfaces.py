"""A typed Nipype interface for each step, named after its function: `AnalyseScan`, `MeasureChange`, `FitShapes`, ...

They need no study. Each writes its files in the node's own directory.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, get_args, get_origin

from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    Directory,
    File,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)

from adpipe.config import Config
from adpipe.config.loading import KEY_TYPES, as_overrides, load_config, settings_of
from adpipe.errors import InputError
from adpipe.workflows.step import Findings, Step
from adpipe.workflows.steps import STEPS


def setting_inputs(step: Step, config: Config) -> dict[str, Any]:
    """The values of a step's settings, by the names of its interface's inputs."""
    return {key.rpartition(".")[2]: value for key, value in settings_of(config, step.settings).items()}


def _setting_trait(annotation: Any, default: Any, **metadata: Any) -> Any:
    choices = get_args(annotation)
    if get_origin(annotation) is Literal:
        return traits.Enum(default, *(choice for choice in choices if choice != default), **metadata)
    if get_origin(annotation) is tuple:
        return traits.List(_setting_trait(choices[0], default[0]), default, **metadata)
    return {bool: traits.Bool, int: traits.Int, float: traits.Float, str: traits.Str}[annotation](default, **metadata)


def _visit_trait(step: Step, field: str) -> Any:
    required = field in (step.columns[0], "years")
    if field in step.columns:
        kinds, desc = [File(exists=True), Directory(exists=True)], f"the manifest's {field}: an image or a DICOM folder"
    elif field == "years":
        kinds, desc = [traits.Float()], "years since the baseline"
    elif field == "part":
        kinds, desc = [traits.Int()], "a number that the visits on one scanner share"
    else:
        kinds, desc = [traits.Str()], "axis codes such as ASL, for a file that records none"
    metadata = {"mandatory": True} if required else {}
    kinds += [] if required else [None]
    if step.scope == "visit":
        return traits.Either(*kinds, desc=desc, **metadata)
    return traits.List(traits.Either(*kinds), minlen=2, desc=f"for each visit, {desc}", **metadata)


class StepInterface(SimpleInterface):
    """Runs one `Step`."""

    step: ClassVar[Step]
    error: Exception | None = None
    """What went wrong. Nipype itself passes on only the text of the traceback."""

    def _argument(self, field: str) -> Any:
        def convert(value: Any) -> Any:
            return Path(value) if value and field in (*self.step.columns, *self.step.needs) else value

        value = getattr(self.inputs, field) if isdefined(getattr(self.inputs, field)) else None
        if self.step.scope == "visit" or field in self.step.needs:
            return convert(value)
        visits = len(getattr(self.inputs, self.step.columns[0]))
        if value and len(value) != visits:
            raise InputError(f"{field} has {len(value)} values for {visits} visits. Give one for each.")
        return list(map(convert, value or [None] * visits))

    def _run_interface(self, runtime: Any) -> Any:
        step = self.step
        settings = {key: getattr(self.inputs, key.rpartition(".")[2]) for key in settings_of(Config(), step.settings)}
        try:
            inputs = {field: self._argument(field) for field in (*step.visit_fields, *step.needs)}
            files, findings = step.run(load_config([], as_overrides(settings)), inputs, Path(runtime.cwd).joinpath)
        except Exception as error:
            self.error = error
            raise
        self._results.update({name: str(path) for name, path in files.items()} | findings.model_dump())
        return runtime


def _make_interface(step: Step) -> type[StepInterface]:
    name = step.function.partition(":")[2].title().replace("_", "")
    inputs = {field: _visit_trait(step, field) for field in step.visit_fields}
    for field, sources in step.needs.items():
        required = {} if field in step.optional else {"mandatory": True}
        inputs[field] = File(exists=True, desc=" or ".join(sources), **required)
    for key, default in settings_of(Config(), step.settings).items():
        inputs[key.rpartition(".")[2]] = _setting_trait(KEY_TYPES[key], default, usedefault=True, desc=key)
    inputs["algorithm"] = traits.Enum([step.version], usedefault=True, desc="keeps Nipype's cache from outliving it")
    outputs = {field: File(exists=True, desc=output.suffix) for field, output in step.outputs.items()}
    for field, default in Findings():
        outputs[field] = traits.Str() if isinstance(default, str) else traits.Dict(traits.Str)
    # With these qualified names, MultiProc can pickle the classes.
    members = {"__module__": __name__, "__doc__": resolve_name(step.function).__doc__, "step": step}
    specs = {"input_spec": (BaseInterfaceInputSpec, inputs), "output_spec": (TraitedSpec, outputs)}
    for spec, (base, fields) in specs.items():
        members[spec] = type(spec, (base,), {"__module__": __name__, "__qualname__": f"{name}.{spec}", **fields})
    return type(name, (StepInterface,), members)


INTERFACES = {name: _make_interface(step) for name, step in STEPS.items()}
globals().update({interface.__name__: interface for interface in INTERFACES.values()})
