"""False findings, agreement with nilearn, and speed of `adpipe stats`.

python benchmarks/corrected_statistics.py null COHORTS [STUDY]    # a study's own measures, or simulated ones
python benchmarks/corrected_statistics.py agreement
python benchmarks/corrected_statistics.py speed
python benchmarks/corrected_statistics.py command SUBJECTS VOXEL_MM
"""

import sys
import tempfile
from pathlib import Path
from time import process_time
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pandas as pd
import tfce
from map_cohorts import LEFT_HIPPOCAMPUS_MM, simulate, simulate_rows, write_manifest
from measure import ADPIPE, measure
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_least_squares, permuted_ols
from scipy.stats import false_discovery_control, zscore

from adpipe.analyses.map_statistics import choose_voxels
from adpipe.analyses.measurements import read_feature
from adpipe.analyses.surface_statistics import load_fits, surface_heights
from adpipe.atlases.template import MAP_GRID
from adpipe.config import Config
from adpipe.features.maps import analysis_mask
from adpipe.inference.design import Outcome, build_design
from adpipe.inference.enhancement import Neighbourhood
from adpipe.inference.linear_model import LinearModel
from adpipe.inference.permutation import permutation_test
from adpipe.shape.templates import template_surface
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import FEATURES

MOST_VOXELS = 8000  # Null cohorts use every second or third voxel along each axis, to stay under this.


def thinned(rows, places):
    index = np.full(MAP_GRID.shape, -1)
    index.flat[np.flatnonzero(analysis_mask())[places]] = places
    index = next(each for step in range(1, 9) if np.sum((each := index[::step, ::step, ::step]) >= 0) < MOST_VOXELS)
    return rows[:, index[index >= 0]], Neighbourhood.of_voxels(index >= 0)


def study_measures(root):
    inventory, config = Inventory(StudyFolder(root)), Config()
    for name, feature in FEATURES.items():
        people = [each for each in inventory.usable.values() if each.feature_file(name)]
        if people and feature.space == "voxels":
            rows, sums = map(np.array, zip(*(read_feature(each, name, config) for each in people), strict=True))
            yield name, *thinned(rows, choose_voxels(name, rows, config.stats)[0])
            yield f"{name} by region", sums[:, sums.min(axis=0) != 0], None
    for name, table in inventory.regional_tables().items():
        if len(table):
            yield name, table.drop(columns="subject").dropna(axis=1).to_numpy(float), None
    if fitted := [path.parts[-3][4:] for path in sorted(root.glob("sub-*/anat/*_fits.npz"))]:
        yield "shape", *surface_heights(load_fits(inventory, fitted, config.shape.structures))[1:]


def simulated_measures():
    rng, rows = np.random.default_rng(0), simulate_rows(80)
    rows, voxels = thinned(rows, np.arange(rows.shape[1]))
    yield "smooth map", rows, voxels
    yield "change map, noisier in some", (rows - 0.5) * rng.lognormal(0, 0.4, (80, 1)), voxels
    mesh = template_surface("hippocampus_left")
    yield (
        "surface",
        np.array(list(simulate(80, [], mesh.vertices, 0))),
        Neighbourhood.of_mesh(mesh.faces, len(mesh.vertices)),
    )


def false_findings(values, neighbourhood, cohorts, variance_ratio=1.0):
    """A quarter are drawn as "patients". They are older and gather at one site, and both of those move the values."""
    found, spread, centred = [], values.std(axis=0), values - values.mean(axis=0)
    for seed in range(cohorts):
        rng = np.random.default_rng(seed)
        ill = rng.permutation(len(values)) < len(values) // 4
        age, sites = zscore(rng.normal(ill)), (rng.random(len(ill)) < 0.3 + 0.4 * ill).astype(int)
        cohort = centred * np.where(ill, np.sqrt(variance_ratio), 1)[:, None] + np.outer(0.5 * sites - age, spread)
        outcome = Outcome("group", pd.Series(np.where(ill, "ill", "well")), ("ill", "well"))
        design, count = build_design(outcome, pd.DataFrame({"age": age, "site": sites})), 100 if neighbourhood else 4000
        flip = bool(design.uneven(cohort, np.arange(cohort.shape[1])))
        p = permutation_test(design.model(), cohort, None, neighbourhood, permutations=count, seed=seed, flip=flip)
        found.append([p.peak.min(), (p.tfce if neighbourhood else false_discovery_control(p.uncorrected)).min()])
    peak, other = 100 * np.mean(np.less(found, 0.05), axis=0)
    return f"peak {peak:.1f}%, {'TFCE' if neighbourhood else 'FDR'} {other:.1f}%"


def null(cohorts, study=None):
    for name, values, neighbourhood in study_measures(Path(study)) if study else simulated_measures():
        print(f"{name} {values.shape}: {false_findings(values, neighbourhood, int(cohorts))}", flush=True)
        for ratio in (2,) if study else (1.3, 2, 4):
            print(f"  patients' variance x {ratio}: {false_findings(values, neighbourhood, int(cohorts), ratio)}")


def both(rows, mask, ill, counts):
    """Test with an age that goes with the group. ``counts`` has nilearn's permutations, and adpipe's."""
    age = np.random.default_rng(0).normal(ill)
    masker = NiftiMasker(nib.Nifti1Image(mask.astype("u1"), MAP_GRID.affine)).fit()
    model = LinearModel(np.column_stack([ill, age]), [0], np.zeros(len(ill), int))
    start = process_time()
    theirs = permuted_ols(1.0 * ill, rows, age[:, None], n_perm=counts[0], masker=masker, tfce=True, random_state=0)
    middle = process_time()
    ours = permutation_test(model, rows, None, Neighbourhood.of_voxels(mask), permutations=counts[1], seed=0)
    return model, ours, theirs, np.array([middle - start, process_time() - middle])


def agreement():
    ill, mask = np.arange(60) < 24, np.linalg.norm(MAP_GRID.points_mm() - LEFT_HIPPOCAMPUS_MM, axis=-1) < 17
    rows = np.array(list(simulate(60, [(-1.5 * ill, [LEFT_HIPPOCAMPUS_MM], 7)], MAP_GRID.points_mm()[mask], 0)))
    mask, stepped = mask[np.ix_(*map(np.unique, np.nonzero(mask)))], permuted_least_squares.calculate_tfce

    def times_its_step(t, **options):  # nilearn sums over 100 steps up to each map's own peak, without their width.
        return stepped(t, **options) * abs(t).max() / 100

    for label, enhance in (("as it is", stepped), ("with each sum times its step", times_its_step)):
        with patch.object(permuted_least_squares, "calculate_tfce", enhance):
            model, ours, theirs, _ = both(rows, mask, ill, (2000, 10_000))
        print(f"nilearn {label}; t differs by at most {abs(model.fit(rows).statistic - theirs['t'][0]).max():.1g}")
        for name, p, key in (("peak", ours.peak, "logp_max_t"), ("TFCE", ours.tfce, "logp_max_tfce")):
            other = 10 ** -theirs[key][0]
            print(
                f"  {name}: r = {np.corrcoef(p, other)[0, 1]:.4f}; p differs by at most {abs(p - other).max():.3f}; "
                f"adpipe finds {np.sum(p < 0.05)} of {len(p)} voxels, and nilearn {np.sum(other < 0.05)}"
            )


def speed():
    ill, rows, mask = np.arange(217) < 94, simulate_rows(217), analysis_mask()
    few, more = (both(rows, mask, ill, counts)[3] for counts in ((1, 25), (6, 225)))
    theirs_s, ours_s = few + (more - few) / [5, 200] * [999, 975]
    print(f"217 x {mask.sum()}, projected to 1,000 permutations: nilearn {theirs_s:.0f} CPU s, adpipe {ours_s:.0f}")
    t, voxels = np.zeros(mask.shape, "f4"), Neighbourhood.of_voxels(mask)
    t[mask] = zscore(rows[0])
    for name, enhance in (("tfce", lambda: tfce.tfce(t, connectivity=6)), ("adpipe", lambda: voxels.enhance(t[mask]))):
        start = process_time()
        for _ in range(10):
            enhance()
        print(f"One enhancement by {name}: {100 * (process_time() - start):.0f} ms")


def command(subjects, voxel_mm):
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng, ill = Path(scratch), np.random.default_rng(0), np.arange(int(subjects)) % 2
        table = pd.DataFrame({"subject": range(len(ill)), "diagnosis": np.where(ill, "simulated", "CN")})
        table = table.assign(age=rng.normal(70 + 3 * ill, 6).round(), sex=rng.choice(["F", "M"], len(ill)))
        table = table.assign(tiv_ml=rng.normal(1450, 100, len(ill)).round(), site=rng.integers(20, size=len(ill)))
        loss, grid = {"gm": [(-2.0 * ill, [LEFT_HIPPOCAMPUS_MM], 8)]}, MAP_GRID.with_spacing(float(voxel_mm))
        measure(*ADPIPE, "preprocess", write_manifest(folder, table, loss, grid), folder / "study")
        cost = measure(*ADPIPE, "stats", folder / "study")
        print(cost.output, f"{cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {cost.peak_gb:.2f} GB")


if __name__ == "__main__":
    {"null": null, "agreement": agreement, "speed": speed, "command": command}[sys.argv[1]](*sys.argv[2:])
