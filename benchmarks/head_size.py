"""Does tiv_ml stay when a head is stripped, and follow when it is drawn at another size?

python benchmarks/head_size.py stripped T1W...    each has a *_labels.nii.gz beside it, which gives the mask
python benchmarks/head_size.py scaled T1W...      each head takes the next of eight changes of size
"""

import sys
from itertools import cycle
from pathlib import Path

import numpy as np
from scipy import ndimage

from adpipe.geometry.files import load_volume
from adpipe.imaging.quality import assess, require_usable
from adpipe.imaging.segmentation import find_cranium

SCALES = [1 + change * axes for axes in (np.ones(3), *np.eye(3)) for change in (-0.15, 0.15)]


def tiv_ml(scan):
    cranium = find_cranium(scan, bias_cutoff_mm=40)
    require_usable(assess(cranium))
    return cranium.tiv_ml


def stripped_ratios(path, _):
    scan = load_volume(path)
    brain = ndimage.binary_fill_holes(load_volume(path.with_name(path.name.replace("T1w", "labels"))).data > 0)
    outside_mm = ndimage.distance_transform_edt(~brain, scan.grid.spacing_mm)
    return np.divide([tiv_ml(scan.with_data(scan.data * (outside_mm <= mm))) for mm in (0, 4)], tiv_ml(scan))


def scaled_ratios(path, scales):
    scan = load_volume(path)
    return np.array([tiv_ml(scan.moved(np.diag([*scales, 1]))) / scales.prod() / tiv_ml(scan)])


if __name__ == "__main__":
    ratios, misses_pct = {"stripped": stripped_ratios, "scaled": scaled_ratios}[sys.argv[1]], []
    for path, scales in zip(map(Path, sys.argv[2:]), cycle(SCALES)):
        misses_pct.append(100 * (ratios(path, scales) - 1))
        print(path.name, misses_pct[-1].round(1), flush=True)
    sizes_pct = np.abs(misses_pct)
    print("% off: mean", np.mean(misses_pct, 0).round(2), "mean size", sizes_pct.mean(0).round(2), end=" ")
    print("worst", sizes_pct.max(0).round(2))
