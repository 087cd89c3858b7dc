"""The function of the step that measures every visit."""

from functools import cache
from pathlib import Path

from adpipe.config import Config
from adpipe.datasets.series import length
from adpipe.errors import ScanError
from adpipe.geometry.files import load_displacement, load_volume
from adpipe.imaging import anatomy, comparison, trajectory, visits
from adpipe.imaging.mismatch import MismatchError
from adpipe.workflows.scans import load_scan, take_last_pair
from adpipe.workflows.step import Findings, SeriesFindings, VisitFindings


def measure_series(
    config: Config,
    t1w: list[Path],
    mask: list[Path | None],
    orientation: list[str | None],
    years: list[float],
    part: list[int | None],
    structures: Path,
    template_to_scan: Path,
    gm_modulated: Path,
) -> tuple[dict, Findings]:
    """Measure all of a person's visits in one common space. A bad visit is left out with its reason."""
    scans = list(zip(t1w, mask, orientation, strict=True))
    pair_scans, pair = take_last_pair(config, structures)
    opened = {
        scans.index(scan): visit
        for scan, visit in zip(pair_scans, pair.visits if pair else (), strict=True)
        if scan in scans
    }
    compared = {tuple(opened): pair.comparison} if pair and scans == pair_scans else {}
    del pair  # Its memory is needed.
    masks, reasons = {}, {}
    for index, (path, mask_path, axes) in enumerate(scans):
        try:
            masks[index] = load_scan(mask_path, axes) if mask_path else None
            if index not in opened:
                scan = load_scan(path, axes)
                opened[index] = visits.open_visit(scan, bias_cutoff_mm=config.segmentation.bias_cutoff_mm)
        except ScanError as error:
            reasons[index] = str(error) if path.name in str(error) else f"{path}: {error}"

    sizes = {}

    @cache
    def anchor(index: int) -> trajectory.Anchor:
        if index == 0:
            labels = load_volume(structures)
            return trajectory.Anchor(labels, labels, load_displacement(template_to_scan), load_volume(gm_modulated))
        try:  # The baseline's labels cannot be carried across a change of scanner.
            found = anatomy.analyse_scan(load_scan(t1w[index], orientation[index]), masks[index], config.segmentation)
        except ScanError as error:
            raise MismatchError(f"it cannot be segmented. {error}", 0) from error
        sizes[index] = {name: float(ml) for name, ml in found.measures.items() if name.endswith("_ml")}
        return trajectory.Anchor(found.structures, found.structures, found.template_to_scan, found.gm_modulated)

    def compare(indices: list[int]) -> comparison.Comparison:
        return compared.get(tuple(indices)) or comparison.compare_visits(
            [opened[index] for index in indices],
            [masks[index] for index in indices],
            anchor(indices[0]).structures,
            config.longitudinal,
        )

    parts = [[i for i in sorted(opened) if part[i] == own and i not in reasons] for own in dict.fromkeys(part)]
    used, found, unfit = trajectory.compare_longest(parts, lambda indices: length([years[i] for i in indices]), compare)
    rows = [
        VisitFindings(
            quality=opened[index].quality.overall if index in opened else None, fault=(unfit | reasons).get(index, "")
        )
        for index in range(len(scans))
    ]
    if not found:
        return {}, Findings(series=SeriesFindings(visits=rows))
    for index, diagnostics in zip(used, trajectory.diagnostics(found), strict=True):
        rows[index].diagnostics = diagnostics
    result = trajectory.measure_trajectory(found, anchor(used[0]), {})
    changes_pct = {name: pct.round(4).tolist() for name, pct in result.changes_pct.items()}
    series = SeriesFindings(visits=rows, used=used, changes_pct=changes_pct, first_ml=sizes.get(used[0], {}))
    return {"brains": result.brains, "gm_visits": result.gm_modulated}, Findings(series=series)
