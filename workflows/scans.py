"""The functions of the imaging steps. Each loads its images and calls the numerical code."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from adpipe.config import Config
from adpipe.datasets.dicom import as_image_file
from adpipe.datasets.duplicates import fingerprint
from adpipe.errors import PairError, ScanError
from adpipe.geometry.files import load_volume
from adpipe.geometry.volume import Volume
from adpipe.imaging import anatomy, change
from adpipe.imaging.survey import Survey
from adpipe.study.digests import digest, file_signature
from adpipe.workflows.images import read_arrays, read_transform
from adpipe.workflows.step import Findings
from adpipe.workflows.steps import CHANGE, SEGMENTATION
from adpipe.workflows.supplied import voxel_mm

ScanFiles = tuple[Path, Path | None, str | None]
"""A visit's t1w, mask and orientation."""

_last_pair: list[tuple[str, list[ScanFiles], change.Change]] = []
"""At most one entry. The series step runs next in the same process, and would do the pair's work again."""


def _pair_key(config: Config, structures: Path, scans: Sequence[ScanFiles]) -> str:
    files = [structures, *(path for scan in scans for path in scan[:2] if path)]
    return digest(config.segmentation, config.longitudinal, [(str(path), file_signature(path)) for path in files])


def take_last_pair(config: Config, structures: Path) -> tuple[list[ScanFiles], change.Change | None]:
    """Hand over the pair that this process last measured, if its settings and files still hold."""
    if _last_pair:
        key, scans, found = _last_pair.pop()
        with suppress(OSError):
            if key == _pair_key(config, structures, scans):
                return scans, found
    return [], None


def load_scan(path: Path, orientation: str | None) -> Volume:
    """Read an image file or a DICOM folder. Raises `ScanError`."""
    with TemporaryDirectory() as scratch:
        return load_volume(as_image_file(path, Path(scratch)), orientation)


def analyse_scan(config: Config, t1w: Path, mask: Path | None, orientation: str | None) -> tuple[dict, Findings]:
    """Segment one T1 scan, label its structures, and normalise it to the template."""
    scan, brain_mask = load_scan(t1w, orientation), load_scan(mask, orientation) if mask else None
    identity = fingerprint(scan.data)
    try:
        found = anatomy.analyse_scan(scan, brain_mask, config.segmentation)
    except ScanError as error:
        raise ScanError(f"{t1w}: {error}") from error
    images = {name: getattr(found, name) for name in SEGMENTATION.outputs}
    made = {"voxel_mm": voxel_mm(scan.grid), "mask_source": "given" if mask else "computed"}
    return images, Findings(measures=found.measures | made, fingerprint=identity)


def measure_change(
    config: Config,
    t1w: list[Path],
    mask: list[Path | None],
    orientation: list[str | None],
    years: list[float],
    structures: Path,
    template_to_scan: Path,
    survey: Path | None,
) -> tuple[dict, Findings]:
    """Register a follow-up to its baseline, and measure the yearly change. An untrusted pair gives only a refusal."""
    scans = list(zip(t1w, mask, orientation, strict=True))
    try:
        baseline, followup = map(load_scan, t1w, orientation)
        first_mask, second_mask = (load_scan(path, axes) if path else None for _, path, axes in scans)
    except ScanError as error:
        return {}, Findings(refusal=f"No change maps: {error}")
    identity = fingerprint(followup.data)
    try:
        found = change.measure_change(
            baseline,
            followup,
            masks=(first_mask, second_mask),
            structures=load_volume(structures),
            template_to_scan=read_transform(template_to_scan),
            survey=Survey.from_arrays(read_arrays(survey)) if survey else None,
            interval_years=years[1] - years[0],
            config=config.longitudinal,
            segmentation=config.segmentation,
        )
    except PairError as error:
        return {}, Findings(refusal=f"No change maps: {error}", fingerprint=identity)
    except ScanError as error:
        raise ScanError(f"{t1w[1]}: {error}") from error
    _last_pair[:] = [(_pair_key(config, structures, scans), scans, found)]
    images = {name: getattr(found, name) for name in CHANGE.outputs}
    return images, Findings(measures=found.measures, fingerprint=identity)
