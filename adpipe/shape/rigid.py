"""Rigid alignment of surfaces. Only rotations are tried, so a left structure is never mirrored onto a right one."""

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from adpipe.geometry.mesh import Mesh
from adpipe.shape.kernels import by_axis, pairing_gradients, rate_of
from adpipe.shape.remesh import simplify

_QUARTER_TURNS = Rotation.create_group("O").as_matrix()
_WIDTH = 0.4
"""Of the kernel that measures overlap, in root-mean-square radii."""


def procrustes(points_mm: np.ndarray, onto_mm: np.ndarray) -> np.ndarray:
    """The rigid 4x4 matrix that takes (n, 3) points closest to their counterparts."""
    centre, onto_centre = points_mm.mean(axis=0), onto_mm.mean(axis=0)
    left, _, right = np.linalg.svd((onto_mm - onto_centre).T @ (points_mm - centre))
    rotation = left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right
    return from_matvec(rotation, onto_centre - rotation @ centre)


def _standardised(mesh: Mesh) -> tuple[Mesh, float]:
    """Centre points and scale them to unit radius, so that a small shape is not drawn to a large one's wall."""
    centred = mesh.vertices - mesh.centre_mm
    radius_mm = float(np.average(np.vecdot(centred, centred), weights=mesh.vertex_areas_mm2)) ** 0.5
    return mesh.with_vertices(centred / radius_mm), radius_mm


def _principal_axes(mesh: Mesh) -> np.ndarray:
    axes = np.linalg.eigh((mesh.vertices.T * mesh.vertex_areas_mm2) @ mesh.vertices)[1]
    return axes * np.sign(np.linalg.det(axes))


def _climb(mesh: Mesh, onto: Mesh, poses: np.ndarray, iterations: int) -> np.ndarray:
    """Raise the inner product of two currents from each of the (k, 4, 4) poses at once; return them, best first."""
    points, normals = by_axis(onto.vertices), by_axis(onto.area_normals_mm2)

    def overlap_and_gradient(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        turns = poses[:, :3, :3].transpose(0, 2, 1)
        x, n = mesh.vertices @ turns + poses[:, None, :3, 3], mesh.area_normals_mm2 @ turns
        by_x, by_n = (
            g.T.reshape(x.shape) for g in pairing_gradients(by_axis(x), by_axis(n), points, normals, rate_of(_WIDTH))
        )
        moments = x.mT @ by_x + n.mT @ by_n
        torque = (moments - moments.mT)[:, [1, 2, 0], [2, 0, 1]]
        return np.einsum("kij,kij->k", n, by_n), np.c_[torque, by_x.sum(axis=1)]

    # The Gauss-Newton Hessian of the gap along the normals, damped because a sphere has no best turn.
    lever = np.c_[np.cross(onto.vertices, onto.normals), onto.normals]
    inverse = np.linalg.inv(2 * np.pi * (lever.T * onto.vertex_areas_mm2) @ lever + 0.02 * onto.area_mm2 * np.eye(6))
    overlaps, gradients = overlap_and_gradient(poses)
    poses, sizes = poses.copy(), np.ones(len(poses))
    for _ in range(iterations):
        steps = sizes[:, None] * gradients @ inverse
        if abs(steps).max() < 3e-4:
            break
        trials = poses.copy()
        trials[:, :3] = Rotation.from_rotvec(steps[:, :3]).as_matrix() @ poses[:, :3]
        trials[:, :3, 3] += steps[:, 3:]
        new_overlaps, new_gradients = overlap_and_gradient(trials)
        better = new_overlaps > overlaps
        poses[better], overlaps[better], gradients[better] = trials[better], new_overlaps[better], new_gradients[better]
        sizes *= np.where(better, 1.3, 0.4)
    return poses[np.argsort(-overlaps)]


def align(mesh: Mesh, onto: Mesh, rotation: np.ndarray | None = None) -> np.ndarray:
    """The rigid 4x4 matrix that lays ``mesh`` on ``onto``: the best near ``rotation``, else the best of all."""
    (moving, radius_mm), (fixed, onto_radius_mm) = _standardised(mesh), _standardised(onto)
    if rotation is None:
        poses = np.tile(np.eye(4), (len(_QUARTER_TURNS), 1, 1))
        poses[:, :3, :3] = _principal_axes(fixed) @ _QUARTER_TURNS @ _principal_axes(moving).T
        poses = _climb(simplify(moving, 0.6 * _WIDTH), simplify(fixed, 0.6 * _WIDTH), poses, 8)[:3]
        poses = _climb(moving, fixed, poses, 3)[:1]
    else:
        poses = from_matvec(rotation)[None]
    pose = _climb(moving, fixed, poses, 40)[0]
    shift_mm = pose[:3, 3] * (radius_mm * onto_radius_mm) ** 0.5
    return from_matvec(pose[:3, :3], onto.centre_mm + shift_mm - pose[:3, :3] @ mesh.centre_mm)
