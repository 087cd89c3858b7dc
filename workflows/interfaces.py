"""Nipype interfaces over the imaging functions. Each loads, calls and saves."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, File, SimpleInterface, TraitedSpec, traits

from adpipe.datasets.dicom import as_image_file
from adpipe.datasets.duplicates import fingerprint
from adpipe.errors import PairError, ScanError
from adpipe.geometry.files import load_displacement, load_volume
from adpipe.geometry.volume import Volume
from adpipe.imaging.anatomy import analyse_scan
from adpipe.study.records import Step
from adpipe.workflows.images import write_image
from adpipe.workflows.steps import ANATOMY_FILES, CHANGE_FILES, performing, sources

ANATOMY_FOR_CHANGE = ["structures", "template_to_scan"]

_BYTE_STEPS = dict.fromkeys(["gm", "wm", "csf"], 1 / 255)
_BYTE_STEPS |= dict.fromkeys(["brain", "brain_warped", "before", "after"], 1 / 170)


class _StepInputs(BaseInterfaceInputSpec):
    study = traits.Any(mandatory=True, nohash=True)
    job = traits.Any(mandatory=True, nohash=True)
    config = traits.Any(mandatory=True, nohash=True, desc="This step's section of the settings")


class _AnatomyFiles(TraitedSpec):
    structures = File(exists=True)
    template_to_scan = File(exists=True)


class _ChangeInputs(_StepInputs, _AnatomyFiles):
    pass


class _StepInterface(SimpleInterface):
    """The study's records stand in for Nipype's cache, which would keep every file twice and not survive a move."""

    step_name: str
    error: Exception | None = None
    """What went wrong. Nipype itself passes on only the text of the traceback."""

    def _run_interface(self, runtime: Any) -> Any:
        try:
            with performing(self.inputs.study, self.inputs.job, self.step_name) as step:
                images = sources(self.inputs.job.subject)[self.step_name]
                volumes = {
                    role: load_volume(as_image_file(path, Path(runtime.cwd)), orientation)
                    for role, (path, orientation) in images.items()
                }
                self._perform(step, volumes)
        except Exception as error:
            self.error = error
            raise
        return runtime

    def _perform(self, step: Step, volumes: dict[str, Volume]) -> None:
        raise NotImplementedError

    def _save(self, result: object, endings: dict[str, str]) -> dict[str, Path]:
        paths = {name: self.inputs.study.subject_file(self.inputs.job.subject.id, end) for name, end in endings.items()}
        for name, path in paths.items():
            write_image(getattr(result, name), path, byte_step=_BYTE_STEPS.get(name))
        return paths


class AnalyseScan(_StepInterface):
    """Tissues, structures and normalised maps of the baseline."""

    input_spec = _StepInputs
    output_spec = _AnatomyFiles
    step_name = "anatomy"

    def _perform(self, step: Step, volumes: dict[str, Volume]) -> None:
        step.fingerprint = fingerprint(volumes["t1w"].data)
        try:
            anatomy = analyse_scan(volumes["t1w"], volumes.get("mask"), self.inputs.config)
        except ScanError as error:
            raise ScanError(f"{self.inputs.job.subject.baseline.t1w}: {error}") from error
        step.measures, step.regional_gm_ml = anatomy.measures, anatomy.regional_gm_ml
        paths = self._save(anatomy, ANATOMY_FILES)
        self._results.update({name: str(paths[name]) for name in ANATOMY_FOR_CHANGE})


class MeasureChange(_StepInterface):
    """Change from the baseline to the follow-up. It reads the baseline's saved results, whenever they were made."""

    input_spec = _ChangeInputs
    output_spec = TraitedSpec
    step_name = "change"

    def _perform(self, step: Step, volumes: dict[str, Volume]) -> None:
        from adpipe.imaging.change import measure_change

        subject = self.inputs.job.subject
        step.fingerprint = fingerprint(volumes["followup"].data)
        try:
            change = measure_change(
                volumes["t1w"],
                volumes["followup"],
                masks=(volumes.get("mask"), volumes.get("followup_mask")),
                structures=load_volume(Path(self.inputs.structures)),
                template_to_scan=load_displacement(Path(self.inputs.template_to_scan)),
                interval_years=subject.interval_years,
                config=self.inputs.config,
            )
        except PairError as error:
            step.refusal = f"No change maps: {error}"
        except ScanError as error:
            raise ScanError(f"{subject.followup.t1w}: {error}") from error
        else:
            step.measures.update(change.measures)
            self._save(change, CHANGE_FILES)
