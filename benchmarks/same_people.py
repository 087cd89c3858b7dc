"""How far apart one person's two maps lie, beside the nearest strangers', in the units of `same_people`.

python benchmarks/same_people.py STUDY [STUDY ...]

The studies' subjects are pooled. Rescans should head the list, under the limit, and strangers follow above it.
"""

import sys
from pathlib import Path

import numpy as np

from adpipe import Study
from adpipe.features.familiarity import EVERY_VOXEL, likeness_ratios
from adpipe.features.maps import as_row, load_map

if __name__ == "__main__":
    files = {subject: image.get_filename() for path in sys.argv[1:] for subject, image in Study(path).maps().items()}
    rows = np.array([as_row(load_map(Path(file)), 4)[::EVERY_VOXEL] for file in files.values()])
    ratios, subjects = likeness_ratios(rows, 6), list(files)
    for first, second in sorted(zip(*np.triu_indices(len(rows), 1), strict=True), key=ratios.__getitem__)[:8]:
        print(f"{subjects[first]} and {subjects[second]}: {ratios[first, second]:.2f}")
