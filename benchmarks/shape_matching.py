"""LDDMM on real hippocampi: speed beside dense PyTorch, the marks of a geodesic distance, and the pairwise shortcut.

pip install torch        (for the peer only)
python benchmarks/shape_matching.py ../shared/data/hippocampi
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes
from threadpoolctl import threadpool_limits

from adpipe import surface_distance
from adpipe.atlases.template import STRUCTURES
from adpipe.config.shape import MatchingConfig
from adpipe.geometry.files import load_volume
from adpipe.geometry.mesh import Mesh, facing_outwards, mean_gap_mm
from adpipe.shape.distance import match_surfaces
from adpipe.shape.kernels import rate_of
from adpipe.shape.matching import Source
from adpipe.shape.pairwise import both_ways, distances_from
from adpipe.shape.rigid import align
from adpipe.shape.shooting import squared_speed
from adpipe.shape.templates import fit_structures, template_source

CONFIG = MatchingConfig()
STRUCTURE = "hippocampus_left"


def timed(function, *arguments):
    start = process_time()
    return function(*arguments), process_time() - start


def plain_mesh(path):
    """About 600 vertices, made as a user would make them."""
    blurred = ndimage.gaussian_filter(np.pad(load_volume(path).data > 0, 3).astype(float), 1.0)
    vertices, faces, *_ = marching_cubes(blurred, 0.5, step_size=2)
    return facing_outwards(Mesh(vertices.astype(float), faces.astype("i8")))


def pair(mesh):
    return mesh.vertices, mesh.faces


def dense_torch(source, target):
    """The usual recipe: momenta on every vertex, 8 mm flow, 10 steps, 4 mm currents, autograd, 30 L-BFGS iterations."""

    def gaussian(x, y, width_mm):
        return torch.exp((2 * x @ y.T - (x**2).sum(1)[:, None] - (y**2).sum(1)) / width_mm**2)

    def current(vertices, faces):
        a, b, c = vertices[torch.tensor(faces.T)]
        return (a + b + c) / 3, torch.linalg.cross(b - a, c - a) / 2

    def product(first, second):
        return (first[1] * (gaussian(first[0], second[0], 4.0) @ second[1])).sum()

    def shoot(q, p):
        for _ in range(10):
            k = gaussian(q, q, 8.0)
            pull = k * (p @ p.T)
            q, p = q + k @ p / 10, p + 2 / 8.0**2 * (pull.sum(1)[:, None] * q - pull @ q) / 10
        return q

    def closure():
        optimiser.zero_grad()
        moved = current(shoot(start, momenta), source.faces)
        mismatch = (product(moved, moved) - 2 * product(moved, goal) + constant) / (2 * np.pi)
        loss = (momenta * (gaussian(start, start, 8.0) @ momenta)).sum() + mismatch
        loss.backward()
        return loss

    start, end = (torch.tensor(mesh.vertices - target.centre_mm, dtype=torch.float32) for mesh in (source, target))
    goal, momenta = current(end, target.faces), torch.zeros_like(start, requires_grad=True)
    constant = product(goal, goal)
    optimiser = torch.optim.LBFGS([momenta], max_iter=30, line_search_fn="strong_wolfe")
    optimiser.step(closure)
    return source.with_vertices(shoot(start, momenta).detach().numpy() + target.centre_mm)


def speed(meshes):
    ours, peers = [], []
    for source, target in zip(meshes[0:6:2], meshes[1:6:2], strict=True):
        seconds = timed(surface_distance, pair(source), pair(target))[1]  # As a user calls it, with no set-up.
        with threadpool_limits(1):
            gap_mm = match_surfaces(pair(source), pair(target), CONFIG)[1]
            moved, peer_seconds = timed(dense_torch, source.moved(align(source, target)), target)
        ours.append((seconds, gap_mm))
        peers.append((peer_seconds, mean_gap_mm(moved, target)))
    (seconds, gap_mm), (peer_seconds, peer_gap_mm) = np.mean(ours, axis=0), np.mean(peers, axis=0)
    print(f"adpipe {seconds:.3f} s with alignment, gap {gap_mm:.2f} mm")
    print(f"PyTorch {peer_seconds:.2f} s without, gap {peer_gap_mm:.2f} mm: {peer_seconds / seconds:.0f} times slower")


def geodesic(meshes):
    rng, rows = np.random.default_rng(0), []
    for first, second in zip(meshes[::2], meshes[1::2], strict=True):
        (match, gap_mm), seconds = timed(match_surfaces, pair(first), pair(second), CONFIG)
        there, back = match.length_mm, surface_distance(pair(second), pair(first))
        copy = Rotation.random(random_state=rng).apply(first.vertices) + rng.normal(0, 100, 3), first.faces
        shrunk = [surface_distance(pair(first), (first.vertices * s, first.faces)) for s in (0.95, 0.9, 0.8, 0.7)]
        source = Source(first.with_vertices(first.vertices - first.centre_mm), CONFIG)
        momenta = source.match(second.moved(align(second, source.mesh))).momenta
        speeds = [
            squared_speed(state, rate_of(CONFIG.flow_width_mm))
            for state in source.path(momenta, CONFIG.time_steps)[::2]
        ]
        rows.append(
            {
                "vertices": len(first.vertices),
                "CPU seconds": seconds,
                "gap, mm": gap_mm,
                "distance, mm": there,
                "moved copy, mm": surface_distance(pair(first), copy),
                "difference of directions": 2 * abs(there - back) / (there + back),
                "drift of the Hamiltonian": np.ptp(speeds) / speeds[0],
                "fails to grow on shrinking": float((np.diff(shrunk) <= 0).any()),
            }
        )
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name}: mean {np.mean(values):.3g}, worst {np.max(values):.3g} of {len(rows)} pairs")


def shortcut(paths):
    """Against matches from rest, after their own alignment, with every vertex a control point and a tight tolerance."""
    template, fitted = template_source(STRUCTURE, CONFIG), []
    for labels in map(load_volume, paths):
        labels = labels.with_data(STRUCTURES[STRUCTURE] * (labels.data > 0))
        fitted.append(fit_structures(labels, [STRUCTURE], CONFIG)[0][STRUCTURE].vertices)
    others = [np.delete(fitted, index, axis=0) for index in range(len(fitted))]
    _, seconds = timed(lambda: [distances_from(*row, template) for row in zip(fitted, others, strict=True)])
    each = seconds / (len(fitted) * (len(fitted) - 1))
    print(f"pairwise: {each:.4f} s a match; 385 subjects project to {each * 385 * 384 / 120:.0f} minutes on two cores")
    meshes, exact = [template.mesh.with_vertices(v) for v in fitted[:10]], MatchingConfig(tolerance=1e-7, time_steps=10)
    quick = np.array([distances_from(vertices, fitted[:10], template) for vertices in fitted[:10]])
    sources = (Source(mesh, exact, np.arange(len(mesh.vertices))) for mesh in meshes)
    matches = [[source.match(mesh.moved(align(mesh, source.mesh))) for mesh in meshes] for source in sources]
    assert all(match.converged for row in matches for match in row)
    full = np.array([[match.length_mm for match in row] for row in matches])
    quick, full = (both_ways(matrix)[np.triu_indices(10, 1)] for matrix in (quick, full))
    print(
        f"shortcut: r = {np.corrcoef(quick, full)[0, 1]:.4f} over {len(full)} pairs, ratio {np.mean(quick / full):.3f}"
    )


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*.nii.gz"))
    surfaces = [plain_mesh(path) for path in files]
    torch.set_num_threads(1)
    surface_distance(pair(surfaces[0]), pair(surfaces[1]))  # Compiles.
    speed(surfaces)
    with threadpool_limits(1):
        geodesic(surfaces)
        shortcut(files[:20])
