"""Build the template surfaces in adpipe/shape/data from the bundled atlas.

    python scripts/build_surfaces.py

They are shipped, not built at run time, so that a vertex means the same place in every installation and model file.
"""

import numpy as np
from scipy.spatial import KDTree

from adpipe.atlases.template import ATLAS_IDS, STRUCTURES, load_atlas
from adpipe.geometry.mesh import edge_ids, mean_gap_mm
from adpipe.shape.gifti import save_surface
from adpipe.shape.labels import clean_structure, mask_surface
from adpipe.shape.remesh import merge_vertices, spread_vertices
from adpipe.shape.templates import DATA


def even_mesh(fine, radius_mm):
    """The triangles between evenly spread vertices of a fine mesh, relaxed by Lloyd's algorithm."""
    sites, tree = fine.vertices[spread_vertices(fine, radius_mm)], KDTree(fine.vertices)
    for _ in range(30):
        owners = KDTree(sites).query(fine.vertices)[1]
        sums = np.stack([np.bincount(owners, fine.vertex_areas_mm2 * axis) for axis in fine.vertices.T], axis=1)
        centres = sums / np.bincount(owners, fine.vertex_areas_mm2)[:, None]
        nearest = tree.query(centres)[1]
        normals = fine.normals[nearest]
        sites = centres - np.vecdot(centres - fine.vertices[nearest], normals)[:, None] * normals
    return merge_vertices(fine, sites, KDTree(sites).query(fine.vertices)[1])


def main():
    atlas = load_atlas()
    DATA.mkdir(exist_ok=True)
    for kind in ("hippocampus", "amygdala"):
        label = STRUCTURES[f"{kind}_left"]
        mask = clean_structure(atlas.with_data(label * (atlas.data == ATLAS_IDS[label])), f"{kind}_left")
        fine = mask_surface(mask, blur_mm=1.3, spacing_mm=0.4)
        left = even_mesh(fine, 1.4)
        edges, ids = edge_ids(left)
        assert (np.bincount(ids) == 2).all(), "not a closed manifold"
        assert len(left.vertices) - len(edges) + len(left.faces) == 2, "not a sphere"
        print(f"{kind}: {len(left.vertices)} vertices, {left.volume_ml:.2f} ml, gap {mean_gap_mm(left, fine):.2f} mm")
        save_surface(left, DATA / f"{kind}_left.surf.gii", space="mni")
        save_surface(left.moved(np.diag([-1, 1, 1, 1])), DATA / f"{kind}_right.surf.gii", space="mni")


if __name__ == "__main__":
    main()
