"""The template surfaces, carried by LDDMM into a subject's segmentation (Feng 2.2 and 3.1)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
from nibabel.affines import from_matvec

from adpipe.config.shape import MatchingConfig, Structure
from adpipe.errors import ScanError
from adpipe.geometry.mesh import Mesh, mean_gap_mm
from adpipe.geometry.volume import Volume
from adpipe.shape.gifti import load_surface
from adpipe.shape.labels import clean_structure, mask_surface
from adpipe.shape.matching import Source
from adpipe.shape.remesh import simplify
from adpipe.shape.rigid import align, procrustes

DATA = Path(__file__).parent / "data"

MAX_GAP_MM = 0.8
"""A fitted surface that lies farther than this from its label, on average, does not describe it."""


@dataclass(frozen=True, eq=False)
class Fit:
    """One structure of one subject."""

    vertices: np.ndarray
    """The template's, fitted to the subject, in the pose of the centred template."""
    to_scan: np.ndarray
    """The rigid 4x4 matrix that puts them back on the segmentation."""
    momenta: np.ndarray
    """Initial momenta as one vector, in coordinates where the Euclidean norm is the geodesic's length."""
    volume_ml: float
    """Of the cleaned label."""
    gap_mm: float


@cache
def template_surface(name: str) -> Mesh:
    """Load a structure's template surface, in MNI space. Right mirrors left, vertex for vertex."""
    return load_surface(DATA / f"{name}.surf.gii")


@cache
def template_source(name: str, config: MatchingConfig) -> Source:
    mesh = template_surface(name)
    return Source(mesh.with_vertices(mesh.vertices - mesh.centre_mm), config)


def _alignments(surfaces: Mapping[str, Mesh]) -> dict[str, np.ndarray]:
    """The rigid matrix from each surface to its template.

    An amygdala is too round to show which way up it is. So where three centres fix the pose of the head, each
    structure is turned only from there.
    """
    centres = np.array([(mesh.centre_mm, template_surface(name).centre_mm) for name, mesh in surfaces.items()])
    head = procrustes(centres[:, 0], centres[:, 1])[:3, :3] if len(surfaces) >= 3 else None
    return {name: align(mesh, template_surface(name), head) for name, mesh in surfaces.items()}


def _misfit_mm(surfaces: Mapping[str, Mesh]) -> float:
    moves = _alignments(surfaces).items()
    return sum(mean_gap_mm(simplify(surfaces[name], 1.3).moved(move), template_surface(name)) for name, move in moves)


def _is_mirrored(surfaces: Mapping[str, Mesh]) -> bool:
    """Say whether left lies to the right, and the shapes show that this is no head turned over."""
    left, right = ([mesh.centre_mm[0] for name, mesh in surfaces.items() if side in name] for side in ("left", "right"))
    if not (left and right) or np.mean(left) < np.mean(right):
        return False
    mirrored = {name: mesh.moved(np.diag([-1, 1, 1, 1])) for name, mesh in surfaces.items()}
    return _misfit_mm(mirrored) < 0.93 * _misfit_mm(surfaces)


def _fit(name: str, surface: Mesh, to_template: np.ndarray, volume_ml: float, config: MatchingConfig) -> Fit:
    source = template_source(name, config)
    to_centred = from_matvec(np.eye(3), -template_surface(name).centre_mm) @ to_template
    target = surface.moved(to_centred)
    match = source.match(target)
    if not match.converged:
        raise ScanError(f"the match of the template to {name} did not converge (see shape.matching.max_iterations)")
    gap_mm = mean_gap_mm(match.surface, target)
    if gap_mm > MAX_GAP_MM:
        raise ScanError(
            f"{name} has an implausible shape: the fitted template stays {gap_mm:.1f} mm from it on average"
        )
    momenta = np.linalg.cholesky(source.gram).T @ match.momenta
    return Fit(match.surface.vertices, np.linalg.inv(to_centred), momenta.ravel(), volume_ml, gap_mm)


def fit_structures(
    labels: Volume, names: Sequence[str], config: MatchingConfig
) -> tuple[dict[str, Fit], dict[str, str]]:
    """The fit of each named structure in a segmentation with FreeSurfer's ids, and why the others have none.

    Raises `ScanError` if the image is mirrored.
    """
    masks, fits, faults = {}, {}, {}
    for name in get_args(Structure):
        try:
            masks[name] = clean_structure(labels, name)
        except ScanError as error:
            faults[name] = str(error)
    surfaces = {name: mask_surface(mask) for name, mask in masks.items()}
    if _is_mirrored(surfaces):
        raise ScanError("left and right are swapped, so either its header or its ids are mirrored")
    for name, to_template in _alignments(surfaces).items():
        if name in names:
            volume_ml = float(masks[name].data.sum() * labels.grid.voxel_ml)
            try:
                fits[name] = _fit(name, surfaces[name], to_template, volume_ml, config)
            except ScanError as error:
                faults[name] = str(error)
    return fits, {name: faults[name] for name in names if name in faults}
