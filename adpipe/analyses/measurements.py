"""Reading the subjects' features into feature sets."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from adpipe.analyses.analysis import confounds_of
from adpipe.analyses.regions import hippocampus_columns, regional_rows
from adpipe.analyses.sample import Sample
from adpipe.atlases.atlas import cerebra
from adpipe.config import Config
from adpipe.config.analysis import MapsConfig
from adpipe.errors import InputError, ScanError
from adpipe.features.familiarity import EVERY_VOXEL
from adpipe.features.maps import as_row, load_map
from adpipe.features.sets import FeatureSet, Measurements
from adpipe.paging import rows_of
from adpipe.parallel import parallel_map
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import FEATURES

_READERS = 4  # More threads would wait for the interpreter, or outrun the disk.

Row = tuple[np.ndarray, np.ndarray | None]


def read_feature(results: SubjectResults, feature: str, config: Config) -> Row:
    """Read one subject's row of a feature and, for a map, its sums over the regions of CerebrA.

    The sums of grey matter are volumes, so they always come from the modulated map. The Euclidean distance between
    rows of shape is the LDDMM norm of their difference, in millimetres.
    """
    maps = config.features.maps
    path, regional_path = results.feature_file(feature, maps.modulated), results.feature_file(feature)
    if path is None or regional_path is None:
        raise ScanError(f"{results.id} has no {FEATURES[feature].noun}.")
    if FEATURES[feature].space == "vertices":
        with np.load(path) as fits:
            return np.concatenate([fits[f"{name}.momenta"] for name in sorted(set(config.shape.structures))]), None
    volume = load_map(path)
    sums = cerebra().sums(volume if regional_path == path else load_map(regional_path))
    return as_row(volume, maps.smoothing_fwhm_mm), sums


def _try_feature(results: SubjectResults, feature: str, config: Config) -> Row | ScanError:
    try:
        return read_feature(results, feature, config)
    except ScanError as error:
        return error


def map_regions(feature: str) -> str:
    """Name the set of a map's sums over the atlas."""
    return f"{feature}_regions"


def _regional_sets(sample: Sample, sets: Mapping[str, FeatureSet]) -> dict[str, FeatureSet]:
    """Each map's sums over the atlas, and those regions of each step's tables that every subject has."""
    found = {
        map_regions(name): replace(each.regions, confounds=each.confounds, joins=(name,))
        for name, each in sets.items()
        if each.regions
    }
    rows = [regional_rows(sample.inventory.subjects[subject]) for subject in sample.target.subjects]
    for name, first in rows[0].items():
        joins = tuple(feature for feature in first.joins if feature in sets)
        if joins and all(name in row and row[name].joins == first.joins for row in rows):
            table = pd.DataFrame([row[name].values for row in rows]).drop(columns=sample.task.column, errors="ignore")
            if not (table := table.loc[:, np.isfinite(table.astype(float)).all()]).empty:
                confounds, names = sets[joins[0]].confounds, tuple(table)
                found[name] = FeatureSet(table.to_numpy(float), "regions", confounds, names=names, joins=joins)
    return found


def _hippocampus(sample: Sample, sets: Mapping[str, FeatureSet]) -> np.ndarray | None:
    """The measured size of both hippocampi or, without one, the grey matter inside the atlas's."""
    if columns := hippocampus_columns(sample.table.drop(columns=sample.task.column, errors="ignore")):
        return sample.table[columns].sum(axis=1).to_numpy(float)
    if "gm" in sets and (regions := sets["gm"].regions):
        return regions.values[:, [name.endswith("hippocampus") for name in regions.region_names]].sum(axis=1)
    return None


def _thinned(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([row[::EVERY_VOXEL].copy() for row in rows])


def grey_matter_rows(subjects: Iterable[SubjectResults]) -> np.ndarray | None:
    """Read enough of each subject's grey matter to tell people apart, if everybody has that map."""
    if not all(paths := [results.feature_file("gm") for results in subjects]):
        return None
    return _thinned(as_row(load_map(path), MapsConfig().smoothing_fwhm_mm) for path in filter(None, paths))


def link_by_grey_matter(sample: Sample) -> None:
    """Link those of a sample whose grey matter shows them to be one person; see `Sample.link_same_people`."""
    if (rows := grey_matter_rows(sample.inventory.subjects[subject] for subject in sample.target.subjects)) is not None:
        sample.link_same_people(rows)


@contextmanager
def measurements(sample: Sample, *, jobs: int) -> Iterator[Measurements]:
    """Read a sample's features into one memory-mapped matrix each, which lasts as long as the block.

    The sample's target then keeps in one fold any two subjects whose maps show them to be one person.
    """
    subjects, sets = [sample.inventory.subjects[subject] for subject in sample.target.subjects], {}
    with sample.inventory.study.scratch() as folder:
        for feature in sample.features:
            read, sums, problems = partial(_try_feature, feature=feature, config=sample.config), [], []
            with (folder / feature).open("wb") as file:  # Through a memory map, a full disk would be a crash.
                for row in parallel_map(
                    read, subjects, jobs=min(jobs, _READERS), label=f"Reading {feature}", threads=True
                ):
                    if isinstance(row, ScanError):
                        problems.append(row)
                    else:
                        file.write(row[0].data)
                        sums.append(row[1])
            if problems:
                raise InputError(*map(str, problems), "Delete those files and run `adpipe preprocess` again.")
            space = FEATURES[feature].space
            values = np.memmap(folder / feature, "f4" if space == "voxels" else "f8", "r").reshape(len(sums), -1)
            regions = FeatureSet(np.array(sums), cerebra()) if space == "voxels" else None
            sets[feature] = FeatureSet(values, space, confounds_of(feature, sample.config), regions)
        regional = _regional_sets(sample, sets) if sample.config.features.regions else {}
        data = Measurements(sample.covariates, sets | regional, _hippocampus(sample, sets))
        if data.maps:
            sample.link_same_people(_thinned(rows_of(next(iter(data.maps.values())).values)))
        yield data
