"""`surface_distance`: the LDDMM distance between two meshes as users bring them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adpipe.config.shape import MatchingConfig
from adpipe.errors import AdpipeError
from adpipe.geometry.mesh import Mesh, facing_outwards, mean_gap_mm
from adpipe.parallel import one_thread
from adpipe.shape.matching import Match, Source
from adpipe.shape.remesh import merge_vertices, simplify, subdivide
from adpipe.shape.rigid import align

MAX_FACES = 2_000_000
MAX_SIZE_RATIO = 4.0
SUITED_AREA_MM2 = (400.0, 4000.0)
"""The kernels suit a pair whose larger surface has this area. Other pairs are matched as scale models."""


class MeshError(AdpipeError, ValueError):
    """A mesh that cannot be used, or a pair that cannot be matched."""


def _arrays(surface: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        vertices, faces = (np.asarray(part, float) for part in surface)
    except (TypeError, ValueError) as error:
        raise MeshError(f"is no (vertices, faces) pair of numeric arrays ({error}). Pass just those two.") from None
    if vertices.ndim != 2 or vertices.shape[1] != 3:
        raise MeshError(f"has vertices of shape {vertices.shape}. Give one row of x, y and z for each vertex.")
    if faces.ndim != 2 or faces.shape[1] != 3 or not len(faces):
        raise MeshError(f"has faces of shape {faces.shape}. Give one row of three vertex numbers for each triangle.")
    if len(faces) > MAX_FACES:
        raise MeshError(f"has {len(faces):,} faces, past the limit of {MAX_FACES:,}. Decimate it first.")
    if not np.isfinite(vertices).all():
        raise MeshError("has vertices that are NaN or infinite. Remove them and their faces.")
    if (faces != np.rint(faces)).any():
        raise MeshError("has faces that are not whole numbers. Give the vertices first, then the faces.")
    if faces.min() < 0 or faces.max() >= len(vertices):
        span = f"{faces.min():.0f} to {faces.max():.0f}"
        raise MeshError(f"has faces that name vertices {span}, but {len(vertices)} vertices. Number them from 0.")
    return vertices, faces.astype("i8")


def _as_mesh(surface: Any) -> Mesh:
    """Check and centre a mesh, turn its faces outwards, and join the vertices that STL files repeat."""
    vertices, faces = _arrays(surface)
    rows = np.ascontiguousarray(vertices + 0.0).view("V24").ravel()
    _, first, owners = np.unique(rows, return_index=True, return_inverse=True)
    mesh = merge_vertices(Mesh(vertices, faces), vertices, first[owners])
    if not mesh.area_mm2 > 0:
        raise MeshError("has no area: every face is a point or a line. Check the vertices.")
    return facing_outwards(mesh.with_vertices(mesh.vertices - mesh.centre_mm))


def _as_pair(source: Any, target: Any) -> tuple[Mesh, Mesh]:
    meshes, problems = [], []
    for role, surface in (("source", source), ("target", target)):
        try:
            meshes.append(_as_mesh(surface))
        except MeshError as error:
            problems.append(f"The {role} {error}")
    if problems:
        raise MeshError(*problems)
    small, large = sorted(mesh.area_mm2**0.5 for mesh in meshes)
    if large > MAX_SIZE_RATIO * small:
        raise MeshError(
            f"One mesh is {large / small:.3g} times as wide as the other, past the limit of {MAX_SIZE_RATIO:g}. "
            "Give both in millimetres."
        )
    return meshes[0], meshes[1]


def _resampled(mesh: Mesh, width_mm: float) -> Mesh:
    """Remesh so that the vertices are close enough to integrate a kernel of this width, and not many more."""
    mesh = subdivide(mesh, 1.3 * width_mm)
    crowded = len(mesh.vertices) > max(6 * mesh.area_mm2 / width_mm**2, 800)
    return simplify(mesh, 0.37 * width_mm) if crowded else mesh


def match_surfaces(source: Any, target: Any, config: MatchingConfig) -> tuple[Match, float]:
    """The match of two (vertices, faces) pairs, in the target's centred frame, and its mean remaining gap in mm."""
    pair = _as_pair(source, target)
    area_mm2 = max(mesh.area_mm2 for mesh in pair)
    zoom = float(np.clip(area_mm2, *SUITED_AREA_MM2) / area_mm2) ** 0.5
    start, end = (_resampled(mesh.with_vertices(zoom * mesh.vertices), config.detail_width_mm) for mesh in pair)
    match = Source(start.moved(align(start, end)), config).match(end)
    if not match.converged:
        raise MeshError(
            "The match did not converge. If the shapes are of one kind, raise max_iterations or time_steps."
        )
    gap_mm = mean_gap_mm(match.surface, end)
    if gap_mm > 1.0:
        message = f"The match ends {gap_mm / zoom:.2g} mm from the target on average, so the distance is too small."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    surface = match.surface.with_vertices(match.surface.vertices / zoom)
    return Match(match.momenta / zoom, surface, match.length_mm / zoom, True), gap_mm / zoom


def surface_distance(
    source: tuple[ArrayLike, ArrayLike], target: tuple[ArrayLike, ArrayLike], **settings: Any
) -> float:
    """Measure the LDDMM geodesic from one triangle mesh to another, after rigid alignment.

    Parameters
    ----------
    source, target : (vertices, faces)
        (n, 3) coordinates in millimetres, and (m, 3) vertex numbers from 0. The two may differ in pose, winding and
        number of vertices. Size and handedness count as shape.
    **settings
        The keys of ``shape.matching`` in ``adpipe config``.

    Returns
    -------
    float
        The one-way length in millimetres. Average both directions for a symmetric one.

    Raises
    ------
    ValueError
        For a faulty mesh, or a match that does not converge. One that ends far from the target only warns.
    """
    with one_thread():
        return match_surfaces(source, target, MatchingConfig(**settings))[0].length_mm
