"""The recipes that ANTsPy's users write, with outputs named as adpipe names them so that one scorer reads both.

python benchmarks/stock_ants.py anatomy T1W OUT_PREFIX        a skull-stripped scan
python benchmarks/stock_ants.py change T1W FOLLOWUP MASK OUT_PREFIX
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"

import ants
import numpy as np
from nilearn import datasets

from adpipe.atlases.template import ATLAS_IDS, DATA, SPACE


def anatomy(t1w, prefix):
    template, gm, wm = (
        ants.image_read(str(path))
        for path in (datasets.MNI152_FILE_PATH, datasets.GM_MNI152_FILE_PATH, datasets.WM_MNI152_FILE_PATH)
    )
    scan = ants.image_read(t1w)
    mask = ants.threshold_image(scan, 1e-3, 1e9)
    scan = ants.n4_bias_field_correction(scan, mask)
    fit = ants.registration(template, scan, "SyN")

    def carry(image, interpolator="linear"):
        return ants.apply_transforms(scan, image, fit["invtransforms"], interpolator, whichtoinvert=[True, False])

    grey, white = (carry(prior) / prior.max() * mask for prior in (gm, wm))
    fluid = mask.new_image_like(np.clip(mask.numpy() - grey.numpy() - white.numpy(), 0, 1))
    tissues = ants.atropos(scan, mask, i=[fluid, grey, white], m="[0.1,1x1x1]", c="[5,0]", priorweight=0.25)
    for name, image in zip(("CSF", "GM", "WM"), tissues["probabilityimages"], strict=True):
        image.to_file(f"{prefix}_label-{name}_probseg.nii.gz")
    atlas = carry(ants.image_read(str(DATA / "atlas.nii.gz")), "genericLabel").numpy()
    structures = sum(np.float32(ours) * (atlas == theirs) for ours, theirs in ATLAS_IDS.items())
    scan.new_image_like(structures).to_file(f"{prefix}_seg-structures_dseg.nii.gz")
    field = ants.apply_transforms(template, scan, fit["fwdtransforms"], compose=f"{tempfile.tempdir}/")
    shutil.move(field, f"{prefix}_from-T1w_to-{SPACE}_mode-image_xfm.nii.gz")


def change(t1w, followup, mask, prefix):
    before, after = (ants.n4_bias_field_correction(ants.image_read(path)) for path in (t1w, followup))
    region = ants.morphology(ants.threshold_image(ants.image_read(mask), 1e-3, 1e9), "dilate", 5)
    aligned = ants.registration(before, after, "Rigid")["warpedmovout"]
    fit = ants.registration(before, aligned, "SyNOnly", mask=region)
    shutil.move(fit["fwdtransforms"][0], f"{prefix}_desc-displacement_change.nii.gz")


if __name__ == "__main__":
    Path(sys.argv[-1]).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        {"anatomy": anatomy, "change": change}[sys.argv[1]](*sys.argv[2:])
