"""The function of the step that measures every visit."""

from collections.abc import Iterator
from pathlib import Path

from adpipe.atlases.regions import REGIONS, volume_columns
from adpipe.config import Config
from adpipe.datasets.series import length
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume
from adpipe.geometry.volume import Volume
from adpipe.imaging import anatomy, comparison, regions, trajectory, visits
from adpipe.imaging.mismatch import MismatchError
from adpipe.imaging.survey import Survey
from adpipe.workflows.images import read_arrays, read_transform
from adpipe.workflows.scans import ScanFiles, load_scan, take_last_pair
from adpipe.workflows.step import Findings, SeriesFindings, VisitFindings

_MOST_KEPT = 6  # A scan kept for a second attempt takes 50 MB. A longer series opens its scans again instead.


class _Person:
    """One person's scans, opened and compared without doing the pair's work again."""

    def __init__(self, config: Config, scans: list[ScanFiles]) -> None:
        self.config, self.scans = config, scans
        self.anchors: dict[int, trajectory.Anchor] = {}
        self.volumes_ml: dict[int, dict[str, float]] = {}
        self.masks: dict[int, Volume | None] = {}
        self.surveys: dict[int, Survey] = {}
        self.opened: dict[int, visits.Visit] = {}
        self.whole: comparison.Comparison | None = None

    def reuse_pair(self, structures: Path) -> None:
        """Take over the pair's opened scans and, if they are the whole series, their comparison."""
        pair_scans, pair = take_last_pair(self.config, structures)
        if pair:
            known = zip(pair_scans, pair.visits, strict=True)
            self.opened = {self.scans.index(scan): visit for scan, visit in known if scan in self.scans}
            self.whole = pair.comparison if self.scans == pair_scans else None

    def open(self, index: int) -> visits.Visit:
        """Read and judge one scan, and its mask. Raises `ScanError`."""
        path, mask_path, axes = self.scans[index]
        mask = load_scan(mask_path, axes) if mask_path else None
        self.masks[index] = mask and mask.with_data(mask.data > 0)
        if index not in self.opened:
            scan, cutoff_mm = load_scan(path, axes), self.config.segmentation.bias_cutoff_mm
            try:
                self.opened[index] = visits.open_visit(scan, bias_cutoff_mm=cutoff_mm, survey=self.surveys.get(index))
            except ScanError as error:
                raise ScanError(f"{path}: {error}") from error
        return self.opened[index]

    def anchor(self, index: int) -> trajectory.Anchor:
        """Give the anatomy of a series' first scan. The baseline's cannot be carried across a change of scanner."""
        if index not in self.anchors:
            path, _, axes = self.scans[index]
            try:
                found = anatomy.analyse_scan(load_scan(path, axes), self.masks[index], self.config.segmentation)
            except ScanError as error:
                raise MismatchError(f"it cannot be segmented. {error}", 0) from error
            parcels = regions.measure_regions(found.gm, found.wm, found.structures, found.scan_to_template)
            tissues_ml = {name: float(ml) for name, ml in found.measures.items() if name.endswith("_ml")}
            self.volumes_ml[index] = tissues_ml | volume_columns(parcels.volumes_ml)[0]
            self.anchors[index] = trajectory.Anchor(
                found.structures, parcels.labels, found.template_to_scan, found.gm_modulated
            )
        return self.anchors[index]

    def _hand_over(self, indices: list[int]) -> Iterator[visits.Visit]:
        for index in indices:
            yield self.open(index)
            if len(self.scans) > _MOST_KEPT:
                del self.opened[index]

    def compare(self, indices: list[int]) -> comparison.Comparison:
        """Compare some scans that have opened. Raises `PairError`."""
        structures, masks = self.anchor(indices[0]).structures, [self.masks[index] for index in indices]
        return self.whole or comparison.compare_visits(
            self._hand_over(indices), masks, structures, self.config.longitudinal
        )


def _measure(person: _Person, years: list[float], part: list[int | None]) -> tuple[dict, Findings]:
    rows, parts = [VisitFindings() for _ in years], dict[int | None, list[int]]()
    for index, row in enumerate(rows):
        try:
            row.quality = person.open(index).quality.overall
            parts.setdefault(part[index], []).append(index)
        except ScanError as error:
            row.fault = str(error)
    used, found, unfit = trajectory.compare_longest(
        list(parts.values()), lambda indices: length([years[index] for index in indices]), person.compare
    )
    for index, reason in unfit.items():
        rows[index].fault = reason
    if not found:
        return {}, Findings(series=SeriesFindings(visits=rows))
    for index, diagnostics in zip(used, trajectory.diagnostics(found), strict=True):
        rows[index].diagnostics = diagnostics
    result = trajectory.measure_trajectory(found, person.anchor(used[0]), REGIONS)
    changes_pct = {name: pct.round(4).tolist() for name, pct in result.changes_pct.items()}
    series = SeriesFindings(
        visits=rows, used=used, changes_pct=changes_pct, first_ml=person.volumes_ml.get(used[0], {})
    )
    return {"brains": result.brains, "gm_visits": result.gm_modulated}, Findings(series=series)


def measure_series(
    config: Config,
    t1w: list[Path],
    mask: list[Path | None],
    orientation: list[str | None],
    years: list[float],
    part: list[int | None],
    structures: Path,
    parcellation: Path,
    template_to_scan: Path,
    gm_modulated: Path,
    survey: Path,
) -> tuple[dict, Findings]:
    """Measure all of a person's visits in one common space. A bad visit is left out with its reason."""
    labels = (load_volume(path) for path in (structures, parcellation))
    outlines, parcels = (each.with_data(each.data.astype("i2")) for each in labels)
    baseline = trajectory.Anchor(outlines, parcels, read_transform(template_to_scan), load_volume(gm_modulated))
    person = _Person(config, list(zip(t1w, mask, orientation, strict=True)))
    person.anchors[0], person.surveys[0] = baseline, Survey.from_arrays(read_arrays(survey))
    person.reuse_pair(structures)
    return _measure(person, years, part)


def measure_later_visits(
    config: Config,
    t1w: list[Path],
    mask: list[Path | None],
    orientation: list[str | None],
    years: list[float],
    part: list[int | None],
) -> tuple[dict, Findings]:
    """Measure the visits that follow a failed baseline, for the tables alone."""
    return {}, _measure(_Person(config, list(zip(t1w, mask, orientation, strict=True))), years, part)[1]
