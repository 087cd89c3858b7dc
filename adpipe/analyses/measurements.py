"""Reading the subjects' features into feature sets."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from adpipe.analyses.analysis import confounds_of
from adpipe.analyses.sample import Sample
from adpipe.atlases.atlas import cerebra
from adpipe.config import Config
from adpipe.errors import InputError, ScanError
from adpipe.features.maps import as_row, load_map
from adpipe.features.sets import FeatureSet, Measurements
from adpipe.parallel import parallel_map
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import FEATURES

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


@contextmanager
def measurements(sample: Sample, *, jobs: int) -> Iterator[Measurements]:
    """Read a sample's features into one memory-mapped matrix each, which lasts as long as the block."""
    subjects, sets = [sample.inventory.subjects[subject] for subject in sample.target.subjects], {}
    with sample.inventory.study.scratch() as folder:
        for feature in sample.features:
            read, sums, problems = partial(_try_feature, feature=feature, config=sample.config), [], []
            with (folder / feature).open("wb") as file:  # Through a memory map, a full disk would be a crash.
                for row in parallel_map(read, subjects, jobs=jobs, label=f"Reading {feature}"):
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
        yield Measurements(sample.covariates, sets)
