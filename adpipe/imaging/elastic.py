"""How stiff a head is: the penalty on motion that no known pattern of atrophy explains.

    twist |curl v|^2  +  bulk(x) (div v)^2  +  bending |Laplacian v|^2  +  membrane |gradient v|^2

Fluid gives way freely, so its bulk weight is small. Grey matter, where atrophy varies most, lies between fluid and
white matter. The weights are in units of the squared noise, for the velocity v from the common space to one visit.
"""

import numpy as np

from adpipe.jit import kernel

TWIST, BENDING, MEMBRANE = 300.0, 800.0, 5.0
BULK_FLUID, BULK_GM, BULK_WM = 50.0, 600.0, 4000.0


def bulk_stiffness(gm: np.ndarray, wm: np.ndarray) -> np.ndarray:
    """The bulk weight of voxels with these tissue fractions. Compliances add within a voxel."""
    return 1 / (np.clip(1 - gm - wm, 0, 1) / BULK_FLUID + gm / BULK_GM + wm / BULK_WM)


@kernel
def _stress(v: np.ndarray, bulk: np.ndarray, twist: float) -> np.ndarray:
    """Weighted divergence and curl by central differences, in voxel units and times two."""
    nx, ny, nz, _ = v.shape
    out = np.zeros((nx + 2, ny + 2, nz + 2, 4), np.float32)
    for i in range(1, nx - 1):
        for j in range(1, ny - 1):
            east, west, north, south, row = v[i + 1, j], v[i - 1, j], v[i, j + 1], v[i, j - 1], v[i, j]
            to = out[i + 1, j + 1]
            for k in range(nz - 2):
                b, m = bulk[i, j, k + 1], k + 1
                to[k + 2, 3] = b * (east[m, 0] - west[m, 0] + north[m, 1] - south[m, 1] + row[k + 2, 2] - row[k, 2])
                to[k + 2, 0] = twist * (north[m, 2] - south[m, 2] - row[k + 2, 1] + row[k, 1])
                to[k + 2, 1] = twist * (row[k + 2, 0] - row[k, 0] - east[m, 2] + west[m, 2])
                to[k + 2, 2] = twist * (east[m, 1] - west[m, 1] - north[m, 0] + south[m, 0])
    return out


@kernel
def _force(stress: np.ndarray, channels: int) -> np.ndarray:
    """The transpose of `_stress`'s differences: curl of the curl, less the gradient of the divergence."""
    nx, ny, nz = stress.shape[0] - 2, stress.shape[1] - 2, stress.shape[2] - 2
    out = np.zeros((nx, ny, nz, channels), np.float32)
    for i in range(nx):
        for j in range(ny):
            east, west, north, south = stress[i + 2, j + 1], stress[i, j + 1], stress[i + 1, j + 2], stress[i + 1, j]
            row, to = stress[i + 1, j + 1], out[i, j]
            for k in range(nz):
                m = k + 1
                to[k, 0] = north[m, 2] - south[m, 2] - row[k + 2, 1] + row[k, 1] - east[m, 3] + west[m, 3]
                to[k, 1] = row[k + 2, 0] - row[k, 0] - east[m, 2] + west[m, 2] - north[m, 3] + south[m, 3]
                to[k, 2] = east[m, 1] - west[m, 1] - north[m, 0] + south[m, 0] - row[k + 2, 3] + row[k, 3]
    return out


def elastic_force(velocity: np.ndarray, bulk: np.ndarray, twist: float, spacing_mm: float) -> np.ndarray:
    """Half the gradient of sum bulk (div v)^2 + twist |curl v|^2 over a cubic grid's inner voxels.

    The velocity is the first three channels. Any others feel no force.
    """
    force = _force(_stress(velocity, bulk, np.float32(twist)), velocity.shape[3])
    force *= np.float32(0.25 / spacing_mm**2)
    return force
