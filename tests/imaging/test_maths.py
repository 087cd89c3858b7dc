from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy import fft

from adpipe.atlases.template import Tissue
from adpipe.geometry.volume import Grid, Volume
from adpipe.imaging.elastic import elastic_force
from adpipe.imaging.mixture import BINS, LEVELS, Mixture, histograms, to_bins
from adpipe.imaging.noise import denoise, noise_level
from adpipe.imaging.partial_volume import CSF, GM, WM, Levels, tissue_fractions
from adpipe.imaging.solver import CosineBasis, solve, solve_shifts

GRID = Grid((6, 7, 8), np.diag([2.0, 2, 2, 1]))
MEANS = np.array([0.65, 0.8, 1, 1, 0.25, 0.1, 0.9, 0.08])


def fitted_mixture():
    rng = np.random.default_rng(0)
    classes = rng.integers(len(Tissue), size=200_000)
    counts = histograms(to_bins(rng.normal(MEANS[classes], 0.04)), np.eye(len(Tissue))[classes])
    mixture = Mixture.from_histograms(counts)
    for _ in range(30):
        mixture = mixture.refitted(counts)
    return mixture


def test_basis_is_a_truncated_cosine_transform():
    field = np.random.default_rng(0).normal(size=(*GRID.shape, 3)).astype("f4")
    assert_allclose(
        CosineBasis(GRID, 4).analyse(field), fft.dctn(field, axes=(0, 1, 2), norm="ortho")[:4, :4, :5], atol=1e-5
    )


def test_solver_equals_a_dense_solve():
    rng, basis = np.random.default_rng(0), CosineBasis(GRID, 6)
    directions = rng.normal(size=(*GRID.shape, 2, 3)).astype("f4")
    slope = rng.normal(size=(3, 3, 3, 3)).astype("f4")
    fields = np.array([basis.synthesise(unit.reshape(slope.shape)) for unit in np.eye(slope.size, dtype="f4")])
    design = np.einsum("nxyzd,xyzmd->nxyzm", fields, directions).reshape(slope.size, -1)
    dense = design @ design.T + np.diag(np.broadcast_to(5 * basis.laplacian, slope.shape).ravel())
    expected, penalty = np.linalg.solve(dense, -slope.ravel()), 5 * basis.laplacian
    curvature = partial(np.einsum, "xyzmd,xyzme,xyze->xyzd", directions, directions)
    assert_allclose(solve(basis, curvature, 2, penalty, slope, 50).ravel(), expected, atol=2e-3)
    by_rows = np.ascontiguousarray(np.moveaxis(directions, 2, 4))
    assert_allclose(solve_shifts(basis, by_rows, penalty, slope, 50).ravel(), expected, atol=2e-3)


def test_elastic_force_is_the_gradient_of_its_energy():
    rng = np.random.default_rng(0)
    velocity, nudge = rng.normal(size=(2, *GRID.shape, 3)).astype("f4")
    bulk = rng.random(GRID.shape, "f4")

    def energy(v):
        d = np.stack(np.gradient(v.astype("f8"), 2, axis=(0, 1, 2)), -1)
        twist = ((d - np.swapaxes(d, -1, -2)) ** 2).sum((-1, -2)) / 2
        return (bulk * np.trace(d, axis1=-1, axis2=-2) ** 2 + 3 * twist)[1:-1, 1:-1, 1:-1].sum() / 2

    expected = (energy(velocity + nudge) - energy(velocity - nudge)) / 2
    assert_allclose(np.vdot(elastic_force(velocity, bulk, 3, 2), nudge), expected, rtol=1e-3)


def test_mixture_recovers_known_classes():
    mixture = fitted_mixture()
    assert_allclose((LEVELS @ mixture.likelihoods()[:BINS])[:6], MEANS[:6], atol=0.01)
    assert mixture.lesion_share < 0.01


def test_gain_slope_matches_finite_differences():
    mixture = fitted_mixture()
    log_likelihood = np.log(mixture.likelihoods()[:BINS, Tissue.GM])
    expected = -np.gradient(log_likelihood, LEVELS) * LEVELS - 1
    near = np.abs(LEVELS - MEANS[Tissue.GM]) < 0.1
    assert_allclose(mixture.gain_derivatives()[0][:BINS, Tissue.GM][near], expected[near], atol=0.1)


def test_a_mix_of_white_matter_and_fluid_is_not_called_grey():
    priors = np.zeros((2, len(Tissue)), "f4")
    priors[0, [Tissue.DEEP_WM, Tissue.CSF]] = 0.5
    priors[1, Tissue.GM] = 1
    wall, cortex = tissue_fractions(np.full(2, 0.65, "f4"), priors, Levels(0.25, 0.65, 1, 0.02), fitted_mixture())
    assert wall[GM] < 0.2
    assert_allclose(wall[[WM, CSF]], 0.45, atol=0.1)
    assert cortex[GM] > 0.9


def test_noise_is_measured_and_lessened_without_blurring_an_edge():
    clean = np.ones((30, 30, 30), "f4")
    clean[15:] = 0.5
    noisy = clean + np.random.default_rng(0).normal(0, 0.03, clean.shape).astype("f4")
    assert_allclose(noise_level(noisy, clean == 1), 0.03, rtol=0.15)
    error = denoise(Volume(noisy, Grid(clean.shape, np.eye(4))), 0.03).data - clean
    assert error[14:16, 1:-1, 1:-1].std() < 0.018
