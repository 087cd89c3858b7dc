"""`adpipe atlas`: volumes, thickness and rates in a user's regions, from the maps that a study already holds."""

import logging
import re
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from pydantic import BaseModel, Field
from scipy import sparse

from adpipe.atlases.own import load_own_atlas, region_shares
from adpipe.atlases.template import MAP_GRID, Tissue, load_priors
from adpipe.datasets.records import some
from adpipe.datasets.region_names import read_region_names
from adpipe.errors import InputError, ScanError
from adpipe.features.maps import load_map
from adpipe.geometry.files import load_displacement, load_volume, save_volume
from adpipe.geometry.sampling import resample
from adpipe.parallel import progress
from adpipe.study.digests import digest, file_digest
from adpipe.study.files import write_table
from adpipe.study.store import Freshness, Result
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import SEGMENTATION, SERIES
from adpipe.workflows.visits import Visits, rates_table

log = logging.getLogger(__name__)

FOLDER, VERSION = "atlases", 1
TABLES = ("regional_volumes", "regional_sizes", "regional_thickness")
_LEAST_CORTEX = 0.5  # A region that lies mostly off the cortex has no thickness.
_LEAST_GREY_ML = 0.05  # Six voxels of the maps. Less gives no rate.


class _Person(BaseModel):
    key: str
    rows: dict[str, dict[str, float]] = {}
    changes_pct: dict[str, list[float]] = {}


class _Atlas(Result):
    names: dict[int, str] = Field(default_factory=dict)


class _Tables(Result):
    people: dict[str, _Person] = Field(default_factory=dict)


def atlas_name(image: Path, name: str | None) -> str:
    """Choose the name of an atlas's folder: by default, its file's."""
    return re.sub(r"[^\w-]+", "_", name or image.name.partition(".")[0]).strip("_-")[:100] or "atlas"


def stored_atlases(inventory: Inventory) -> list[str]:
    """List the atlases that were added, unless the user has deleted their folders."""
    return [
        name
        for name in inventory.store.children(FOLDER)
        if (inventory.study.root / FOLDER / name / "atlas.nii.gz").exists()
    ]


def add_atlas(inventory: Inventory, image: Path, names_file: Path | None, name: str) -> None:
    """Check an atlas, and keep a copy in the study. Names default to a table beside the image, or to the labels."""
    labels, folder = load_own_atlas(image), inventory.study.root / FOLDER / name
    beside = (image.with_name(image.name.partition(".")[0] + suffix) for suffix in (".tsv", ".csv"))
    names_file = names_file or next(filter(Path.exists, beside), None)
    ids = np.unique(labels.data[labels.data > 0]).tolist()
    given = read_region_names(names_file) if names_file else {}
    if names_file and not given.keys() & set(ids):
        raise InputError(
            f"{names_file} names none of the labels of {image}: {some(map(str, ids))}. Give its own table."
        )
    if names_file and (unnamed := [str(label) for label in ids if label not in given]):
        log.warning("%s does not name the labels %s, so they go by their numbers.", names_file, some(unnamed))
    result = _Atlas(names={label: given.get(label, f"region {label}") for label in ids})
    with inventory.store.replacing(f"{FOLDER}/{name}/atlas", result) as draft:
        result.key = digest(file_digest(image), list(result.names.items()))
        save_volume(labels, draft(folder / "atlas.nii.gz"))
        write_table(pd.DataFrame(result.names.items(), columns=["index", "name"]), draft(folder / "atlas.tsv"))


@cache
def _white_surface() -> np.ndarray:
    """Weigh the map's voxels by how much of the white matter's surface they hold, as the study's own means do."""
    priors = resample(load_priors(), MAP_GRID).data
    return priors[..., Tissue.GM] * priors[..., Tissue.WM] + 1e-3


def _measure(results: SubjectResults, key: str, shares: sparse.csr_array, names: list[str]) -> _Person:
    def sums_ml(values: np.ndarray) -> np.ndarray:
        return shares @ values.reshape(shares.shape[1], *values.shape[3:]).astype(float) * MAP_GRID.voxel_ml

    found, person = {}, _Person(key=key)
    if path := results.feature_file("gm"):
        found["regional_volumes"] = sums_ml(load_map(path).data)
    if path := results.file(SEGMENTATION, "template_to_scan"):
        found["regional_sizes"] = sums_ml(resample(load_displacement(path).jacobian(), MAP_GRID).data)
    if path := results.feature_file("thickness"):
        thickness = load_map(path).data
        on_cortex = sums_ml(thickness > 0) > _LEAST_CORTEX * sums_ml(np.ones_like(thickness))
        area = _white_surface() * (thickness > 0)
        found["regional_thickness"] = sums_ml(thickness * area) / np.where(on_cortex, sums_ml(area), np.nan)
    for table, values in found.items():
        person.rows[table] = {
            name: round(value, 4) for name, value in zip(names, values.tolist(), strict=True) if np.isfinite(value)
        }
    if path := results.file(SERIES, "gm_visits"):
        for name, ml in zip(names, sums_ml(nib.Nifti1Image.from_filename(path).get_fdata(dtype="f4")), strict=True):
            if ml.min() > _LEAST_GREY_ML:
                person.changes_pct[name] = (100 * np.log(ml / ml[0])).tolist()
    return person


def _keys(inventory: Inventory, name: str) -> tuple[_Atlas, dict[str, str], str]:
    """Read an atlas's record, and give the key of each subject's values and that of its tables."""
    atlas = inventory.store.read(f"{FOLDER}/{name}/atlas", _Atlas) or _Atlas()
    keys = {
        subject: digest(VERSION, atlas.key, [results.keys[step] for step in results.job.requests])
        for subject, results in inventory.measured.items()
    }
    return atlas, keys, digest(keys)


def freshness(inventory: Inventory, name: str) -> Freshness:
    """Say whether an atlas's tables are those of the study as it is now."""
    return inventory.store.freshness(inventory.store.read(f"{FOLDER}/{name}/tables", Result), _keys(inventory, name)[2])


def update_tables(inventory: Inventory, name: str) -> None:
    """Measure those whose maps are new to an atlas, and write its tables."""
    if freshness(inventory, name) == "done":
        return
    record, folder = f"{FOLDER}/{name}/tables", inventory.study.root / FOLDER / name
    (atlas, keys, key), known = _keys(inventory, name), (inventory.store.read(record, _Tables) or _Tables()).people
    labels, names = load_volume(folder / "atlas.nii.gz"), list(atlas.names.values())
    shares = region_shares(labels, np.array(list(atlas.names)))
    todo = [subject for subject in keys if subject not in known or known[subject].key != keys[subject]]
    for subject in progress(todo, len(todo), f"Atlas {name}"):
        try:
            known[subject] = _measure(inventory.subjects[subject], keys[subject], shares, names)
        except ScanError as error:
            log.warning("%s has no values in the atlas %s. %s", subject, name, error)
            known[subject] = _Person(key="")
    people = {subject: known[subject] for subject in keys}
    series = [Visits(inventory.subjects[subject]) for subject, person in people.items() if person.changes_pct]
    for visits in series:
        visits.changes_pct = people[visits.subject.id].changes_pct
    with inventory.store.replacing(record, _Tables(key=key, people=people)) as draft:
        for table in TABLES:
            rows = [{"subject": subject, **each.rows[table]} for subject, each in people.items() if table in each.rows]
            write_table(pd.DataFrame(rows, columns=["subject", *names]), draft(folder / f"{table}.tsv"))
        write_table(rates_table(series), draft(folder / "rates.tsv"))
    log.info("The tables of the %d regions of %s are in %s", len(names), name, folder)
