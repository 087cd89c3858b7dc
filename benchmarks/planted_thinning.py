"""Thin a real head's cortex by a known depth, process both scans, and print what adpipe reads.

python benchmarks/planted_thinning.py T1W [LOSS_MM]

At the top of each cortical column, the scan loses as much grey matter to fluid as a layer of that depth would hold.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe.atlases.regions import CORTEX, is_cortex
from adpipe.config.imaging import SegmentationConfig
from adpipe.geometry.files import load_volume
from adpipe.geometry.sampling import smooth
from adpipe.imaging.anatomy import analyse_scan
from adpipe.imaging.regions import measure_regions
from adpipe.imaging.ribbon import find_ribbon
from adpipe.imaging.thickness import column_thickness_mm

BLUR_MM = 0.6


def measure(scan):
    anatomy = analyse_scan(scan, None, SegmentationConfig())
    return anatomy, measure_regions(anatomy.gm, anatomy.wm, anatomy.structures, anatomy.scan_to_template)


def thinned(scan, anatomy, labels, loss_mm):
    ribbon, spacing_mm = find_ribbon(anatomy.gm, anatomy.wm), scan.grid.spacing_mm
    roots = np.unique(ribbon.columns[is_cortex(labels.data) & (ribbon.columns >= 0)])
    normals, heights_mm = ribbon.normals[roots], column_thickness_mm(anatomy.gm, anatomy.wm, ribbon)[roots]
    tops = np.rint((ribbon.roots_mm[roots] + heights_mm[:, None] * normals) / spacing_mm).astype(int)
    lost = np.zeros(scan.grid.shape, "f4")
    # A root stands for a voxel's volume over its depth along the normal, so this is a share of a voxel.
    np.add.at(lost, tuple(tops.T), loss_mm / (np.abs(normals) * spacing_mm).max(1))
    fluid = np.percentile(scan.data[np.isin(labels.data, (4, 43))], 25)
    contrast = np.median(scan.data[is_cortex(labels.data)]) - fluid
    return scan.with_data(scan.data - np.float32(contrast) * smooth(scan.with_data(lost), BLUR_MM).data)


def main(path, loss_mm=0.1):
    scan = load_volume(Path(path))
    anatomy, before = measure(scan)
    after = measure(thinned(scan, anatomy, before.labels, float(loss_mm)))[1]
    read_mm = pd.Series(before.thickness_mm) - pd.Series(after.thickness_mm)
    share = 1 - sum(map(after.volumes_ml.get, CORTEX)) / sum(map(before.volumes_ml.get, CORTEX))
    print(f"{loss_mm} mm reads {read_mm.mean():.3f}; quartiles {read_mm.quantile([0.25, 0.75]).round(3).tolist()}")
    print(f"Volume falls by {share:.1%}, at a thickness of {np.mean([*before.thickness_mm.values()]):.2f} mm")


if __name__ == "__main__":
    main(*sys.argv[1:])
