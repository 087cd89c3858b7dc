"""Disease and damage planted in real heads, each against the volumes that the intact head's own labels imply.

python benchmarks/hard_cases.py T1W...
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from adpipe.config.imaging import SegmentationConfig
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume
from adpipe.geometry.sampling import downsample, smooth
from adpipe.imaging.anatomy import analyse_scan

NAMES = ("tiv_ml", "gm_ml", "wm_ml", "hippocampus_ml")


def volumes_ml(anatomy):
    measures = anatomy.measures
    return np.array(
        [*(measures[name] for name in NAMES[:3]), measures["hippocampus_left_ml"] + measures["hippocampus_right_ml"]]
    )


def cases(scan, anatomy):
    """Each case's name and scan, and the share of each voxel that it turned to fluid."""
    x, y, z = np.moveaxis(anatomy.scan_to_template(scan.grid.points_mm()), -1, 0)
    ventricles, hippocampi = (np.isin(anatomy.structures.data, ids) for ids in ((4, 43), (17, 53)))
    tissue, rng = anatomy.gm.data + anatomy.wm.data > 0.1, np.random.default_rng(0)
    fluid, white = np.percentile(scan.data[ventricles], 25), np.median(scan.data[anatomy.wm.data > 0.9])

    def flooded(region):
        share = smooth(scan.with_data(region), 0.5).data
        return scan.with_data(scan.data * (1 - share) + share * rng.normal(fluid, 0.02 * white, share.shape)), share

    near_ventricles = ndimage.distance_transform_edt(~ventricles, scan.grid.spacing_mm) < 9
    yield (
        "9 mm of white matter lost around the ventricles",
        *flooded(near_ventricles & (anatomy.wm.data > 0.5) & (z > 5)),
    )
    yield (
        "a stroke of most of a hemisphere's side",
        *flooded(tissue & (((x - 55) / 30) ** 2 + ((y + 10) / 55) ** 2 + ((z - 20) / 28) ** 2 < 1)),
    )
    height_mm = z + 0.6 * y
    yield (
        "the top 40% of both hippocampi lost",
        *flooded(hippocampi & (height_mm > np.percentile(height_mm[hippocampi], 60))),
    )
    yield "a surface coil, 4 to 1 from back to front", scan.with_data(scan.data * np.exp(-y / 125)), 0
    noise = rng.normal(0, 0.06 * white, (2, *scan.grid.shape))
    yield "6% noise", scan.with_data(np.hypot(scan.data + noise[0], noise[1])), 0
    thickness_mm = np.where(np.abs(scan.grid.affine[1, :3]) > 0.8 * scan.grid.spacing_mm, 5, 0)
    yield "5 mm coronal slices", downsample(scan, thickness_mm, 0.3 * thickness_mm), 0


if __name__ == "__main__":
    print("% off in", *NAMES, "and quality")
    for path in sys.argv[1:]:
        scan = load_volume(Path(path))
        intact = analyse_scan(scan, None, SegmentationConfig())
        print(f"{Path(path).name:75} {intact.measures['quality']:.2f}")
        for name, damaged, lost in cases(scan, intact):
            parts = (0, intact.gm.data, intact.wm.data, np.isin(intact.structures.data, (17, 53)))
            expected_ml = volumes_ml(intact) - [np.sum(part * lost) * scan.grid.voxel_ml for part in parts]
            try:
                found = analyse_scan(damaged.with_data(damaged.data.astype("f4")), None, SegmentationConfig())
            except ScanError as error:
                print(f"  {name:48} refused: {error}")
                continue
            misses = " ".join(f"{miss:+5.1f}" for miss in 100 * (volumes_ml(found) / expected_ml - 1))
            print(f"  {name:48} {misses}   {found.measures['quality']:.2f}", flush=True)
