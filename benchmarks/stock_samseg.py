"""SAMSEG, FreeSurfer's segmenter, with its outputs named as adpipe names them so that one scorer reads both.

python -m venv samseg && samseg/bin/pip install samseg    # It needs NumPy 1, and adpipe NumPy 2.
samseg/bin/python benchmarks/stock_samseg.py T1W OUT_PREFIX
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import samseg
from nibabel.affines import apply_affine
from scipy.io import loadmat

ATLAS = Path(samseg.__file__).parent / "atlas" / "20Subjects_smoothing2_down2_smoothingForAffine2"
TISSUES = {  # FreeSurfer's ids. As in the expert labels, the brainstem is white and the deep nuclei are grey.
    "GM": (3, 8, 10, 11, 12, 13, 17, 18, 26, 28, 42, 47, 49, 50, 51, 52, 53, 54, 58, 60, 80),
    "WM": (2, 7, 16, 41, 46, 77, 85),
    "CSF": (4, 5, 14, 15, 24, 31, 43, 44, 63, 72),
}


def template_to_scan(folder, scan_affine):
    """The fitted mesh as an ITK displacement field. The build on PyPI cannot write one itself.

    It lies on SAMSEG's own MNI template, which is near adpipe's. Outside the mesh it is the affine alone.
    """
    template, atlas = nib.load(ATLAS / "template.nii.gz"), samseg.ProbabilisticAtlas()
    mesh, fitted = (atlas.getMesh(str(path)) for path in (ATLAS / "atlas_level2.txt.gz", folder / "mesh.txt.gz"))
    shifts = mesh.rasterize_values(template.shape, fitted.points - mesh.points)
    voxels = np.moveaxis(np.indices(template.shape), 0, -1)
    to_scan_mm = scan_affine @ loadmat(folder / "template_transforms.mat")["imageToImageTransformMatrix"]
    vectors_mm = apply_affine(to_scan_mm, voxels + shifts) - apply_affine(template.affine, voxels)
    field = nib.Nifti1Image((vectors_mm * [-1, -1, 1]).astype("f4")[:, :, :, None], template.affine)
    field.header.set_intent("vector")
    return field


def convert(folder, prefix):
    """Write the tissues, which are SAMSEG's winning labels and so 0 or 1, the structures and the warp."""
    segmentation = nib.load(folder / "seg.mgz")
    labels, affine = np.asarray(segmentation.dataobj).astype("i2"), segmentation.affine
    nib.save(nib.Nifti1Image(labels, affine), f"{prefix}_seg-structures_dseg.nii.gz")
    for name, ids in TISSUES.items():
        nib.save(nib.Nifti1Image(np.isin(labels, ids).astype("u1"), affine), f"{prefix}_label-{name}_probseg.nii.gz")
    nib.save(template_to_scan(folder, affine), f"{prefix}_from-T1w_to-MNI152NLin2009aSym_mode-image_xfm.nii.gz")


if __name__ == "__main__":
    t1w, prefix = sys.argv[1:]
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(sys.executable).with_name("run_samseg")
        subprocess.run([program, "-i", t1w, "-o", scratch, "--threads", "1", "--save-mesh"], check=True)
        convert(Path(scratch), prefix)
