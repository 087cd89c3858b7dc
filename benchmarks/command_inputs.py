"""The simulated inputs of `commands.py`. Each is made when it is first wanted, and kept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from map_cohorts import LEFT_HIPPOCAMPUS_MM, write_manifest

from adpipe.api.preprocess import adopt_plan, new_plan
from adpipe.atlases.atlas import cerebra
from adpipe.atlases.template import ATLAS_IDS, MAP_GRID, load_atlas
from adpipe.config import Config
from adpipe.datasets.read import read_cohort
from adpipe.geometry.files import save_volume
from adpipe.geometry.volume import Volume, bounding_box
from adpipe.imaging.simulate import Atrophy, simulate_scan
from adpipe.study.dataset import create_study
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.step import Findings, SeriesFindings, VisitFindings
from adpipe.workflows.visits import VOLUMES

YEARS = np.arange(4)
CORTICAL_REGIONS = 62


@dataclass(frozen=True)
class Inputs:
    folder: Path
    subjects: int
    scan_count: int

    def _path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def _people(self) -> pd.DataFrame:
        rng, rows = np.random.default_rng(0), np.arange(self.subjects)
        table = pd.DataFrame({"subject": rows, "diagnosis": np.where(rows % 2, "simulated", "CN")})
        drawn = {"age": range(60, 90), "sex": list("MF"), "site": list("ABCDE")}
        return table.assign(**{name: rng.choice(values, len(table)) for name, values in drawn.items()})

    def maps(self, *columns: str) -> Path:
        """Give a manifest of everybody's ``gm``, ``dm`` and ``labels``, or of some of them."""
        if not (manifest := self._path("maps/manifest.csv")).exists():
            rng, atlas, table = np.random.default_rng(0), load_atlas(), self._people()
            labels = sum(np.uint8(ours) * (atlas.data == theirs) for ours, theirs in ATLAS_IDS.items())
            labels = atlas.with_data(labels).cropped(bounding_box(labels, 4))
            table["labels"] = [f"{row}_labels.nii.gz" for row in table["subject"]]
            for name in table["labels"]:
                save_volume(labels.moved(np.diag([*rng.normal(0.93, 0.03, 3), 1])), manifest.parent / name)
            loss = [(-2.0 * (table["diagnosis"] != "CN").to_numpy(), [LEFT_HIPPOCAMPUS_MM], 8)]
            write_manifest(manifest.parent, table, {"gm": loss, "dm": loss})
        if columns:
            table, manifest = pd.read_csv(manifest), self._path("maps/some.csv")
            table[[*self._people(), *columns]].to_csv(manifest, index=False)
        return manifest

    def one_person(self) -> Path:
        pd.read_csv(self.maps("gm", "dm"))[:1].to_csv(manifest := self._path("maps/one.csv"), index=False)
        return manifest

    def scans(self) -> Path:
        if not (manifest := self._path(f"scans/{self.scan_count}.csv")).exists():
            for n in range(self.scan_count):
                save_volume(simulate_scan(person=n, visit=0, atrophy=Atrophy()), manifest.parent / f"{n}.nii.gz")
            manifest.write_text("subject,t1w\n" + "".join(f"{n},{n}.nii.gz\n" for n in range(self.scan_count)))
        return manifest

    def atlas(self) -> Path:
        return save_volume(Volume(cerebra().labels, MAP_GRID), self._path("own.nii.gz"))

    def measured_visits(self, root: Path) -> Path:
        """Make a study of yearly visits, whose rates are recorded as if its tiny scans had been preprocessed."""
        rng, manifest, people = np.random.default_rng(0), self._path("visits/manifest.csv"), self._people()
        if not manifest.exists():
            table = people.merge(pd.DataFrame({"days": 365 * YEARS}), "cross")
            table["t1w"] = [f"{row}.nii" for row in range(len(table))]
            for name in table["t1w"]:
                save_volume(
                    Volume(rng.random((4, 4, 4), "f4"), MAP_GRID.cropped((slice(0, 4),) * 3)), manifest.parent / name
                )
            table.to_csv(manifest, index=False)
        create_study(study := StudyFolder(root))
        adopt_plan(new_plan(read_cohort(manifest, Config().cohort), Config(), None), study, Config(), [])
        regions = [*VOLUMES, *(f"region {number}" for number in range(CORTICAL_REGIONS))]
        for subject, results in Inventory(study).subjects.items():
            rates = rng.normal(-1 - int(subject) % 2, 1, (len(regions), 1))
            changes = rates * YEARS + rng.normal(0, 0.3, (len(regions), len(YEARS)))
            by_region = dict(zip(regions, (changes - changes[:, :1]).tolist(), strict=True))
            series = SeriesFindings(visits=[VisitFindings()] * len(YEARS), used=YEARS.tolist(), changes_pct=by_region)
            volumes = {"regional_volumes": {"region 0": rng.normal(5, 0.5)}}
            found = {"segmentation": Findings(regions=volumes), "series": Findings(series=series)}
            for name in results.job.requests:
                findings = found.get(name, Findings()).model_copy(update={"fingerprint": subject})
                results.finish(name, results.start(name), {}, findings)
        return root
