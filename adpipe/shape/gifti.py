"""Surfaces, and values on their vertices, as GIFTI files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from nibabel.gifti import GiftiCoordSystem, GiftiDataArray, GiftiImage
from nibabel.nifti1 import xform_codes

from adpipe.geometry.mesh import Mesh


def save_surface(mesh: Mesh, path: Path, *, space: str) -> None:
    """Write a mesh as GIFTI. ``space`` is NIfTI's name for its coordinates: scanner or mni."""
    system = GiftiCoordSystem(xform_codes.code[space], xform_codes.code[space])
    points = GiftiDataArray(mesh.vertices.astype("f4"), "pointset", coordsys=system)
    GiftiImage(darrays=[points, GiftiDataArray(mesh.faces.astype("i4"), "triangle")]).to_filename(path)


def load_surface(path: Path) -> Mesh:
    vertices, faces = GiftiImage.from_filename(path).darrays
    return Mesh(np.array(vertices.data, "f8"), np.array(faces.data, "i8"))


def save_values(maps: Mapping[str, np.ndarray], path: Path) -> None:
    arrays = [GiftiDataArray(np.asarray(values, "f4"), "shape", meta={"Name": name}) for name, values in maps.items()]
    GiftiImage(darrays=arrays).to_filename(path)
