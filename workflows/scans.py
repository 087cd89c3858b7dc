"""The functions of the imaging steps. Each loads its images and calls the numerical code."""

from pathlib import Path
from tempfile import TemporaryDirectory

from adpipe.config import Config
from adpipe.datasets.dicom import as_image_file
from adpipe.datasets.duplicates import fingerprint
from adpipe.errors import PairError, ScanError
from adpipe.geometry.files import load_displacement, load_volume
from adpipe.geometry.volume import Volume
from adpipe.imaging import anatomy, change
from adpipe.workflows.step import Findings
from adpipe.workflows.steps import CHANGE, SEGMENTATION


def _load(path: Path, orientation: str | None) -> Volume:
    with TemporaryDirectory() as scratch:
        return load_volume(as_image_file(path, Path(scratch)), orientation)


def analyse_scan(config: Config, t1w: Path, mask: Path | None, orientation: str | None) -> tuple[dict, Findings]:
    """Segment one T1 scan, label its structures, and normalise it to the template."""
    scan, brain_mask = _load(t1w, orientation), _load(mask, orientation) if mask else None
    identity = fingerprint(scan.data)
    try:
        found = anatomy.analyse_scan(scan, brain_mask, config.segmentation)
    except ScanError as error:
        raise ScanError(f"{t1w}: {error}") from error
    regions = {"regional_volumes": found.regional_gm_ml}
    images = {name: getattr(found, name) for name in SEGMENTATION.outputs}
    return images, Findings(measures=found.measures, regions=regions, fingerprint=identity)


def measure_change(
    config: Config,
    t1w: list[Path],
    mask: list[Path | None],
    orientation: list[str | None],
    years: list[float],
    structures: Path,
    template_to_scan: Path,
) -> tuple[dict, Findings]:
    """Register a follow-up to its baseline, and measure the yearly change. An untrusted pair gives only a refusal."""
    baseline, followup = map(_load, t1w, orientation)
    first_mask, second_mask = (
        _load(path, axes) if path else None for path, axes in zip(mask, orientation, strict=True)
    )
    identity = fingerprint(followup.data)
    try:
        found = change.measure_change(
            baseline,
            followup,
            masks=(first_mask, second_mask),
            structures=load_volume(structures),
            template_to_scan=load_displacement(template_to_scan),
            interval_years=years[1] - years[0],
            config=config.longitudinal,
            segmentation=config.segmentation,
        )
    except PairError as error:
        return {}, Findings(refusal=f"No change maps: {error}", fingerprint=identity)
    except ScanError as error:
        raise ScanError(f"{t1w[1]}: {error}") from error
    images = {name: getattr(found, name) for name in CHANGE.outputs}
    return images, Findings(measures=found.measures, fingerprint=identity)
