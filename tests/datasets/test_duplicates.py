import gzip
import shutil

import nibabel as nib
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from adpipe.datasets.duplicates import file_fingerprint, find_duplicates, fingerprint

VOXELS = np.random.default_rng(0).integers(0, 500, (20, 21, 22), "i2")


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), st.sampled_from(["u2", ">i4", "f8"]))
def test_fingerprint_ignores_storage_but_not_one_voxel(axes, flips, dtype):
    stored = np.flip(VOXELS.transpose(axes), tuple(flips)).astype(dtype)
    assert fingerprint(stored) == fingerprint(VOXELS)
    stored[3, 4, 5] += 1
    assert fingerprint(stored) != fingerprint(VOXELS)


def test_equal_volumes_in_other_places_differ():
    label = np.pad(np.ones((3, 3, 3)), (2, 5))
    assert fingerprint(label) != fingerprint(np.roll(label, 1, 0))


def test_same_path_copy_and_recompressed_copy_are_found(folder, dicom_series):
    first = folder.image("a.nii")
    shutil.copy(first, folder.root / "c.nii")
    (folder.root / "d.nii.gz").write_bytes(gzip.compress(first.read_bytes()))
    voxels = np.asarray(nib.load(first).dataobj).copy()
    nib.save(nib.Nifti1Image(voxels, np.diag([2, 2, 2, 1])), folder.root / "e.nii.gz")
    voxels[-1, -1, -1] += 1
    nib.save(nib.Nifti1Image(voxels, np.eye(4)), folder.root / "alike.nii")
    folder.image("other.nii")
    folder.text("damaged.nii.gz", "?")
    shutil.copytree(dicom_series(folder.root / "one"), folder.root / "two")
    folder.manifest(
        "subject,t1w,days\na,a.nii,\nb,other.nii,0\nb,a.nii,365\nc,c.nii,\nd,d.nii.gz,\ne,e.nii.gz,\n"
        "f,alike.nii,\ng,damaged.nii.gz,\nh,gone.nii,\nx,one,\ny,two,\n"
    )
    assert find_duplicates(folder.cohort.subjects) == [tuple("abcde"), ("x", "y")]
    assert file_fingerprint(first) == file_fingerprint(folder.root / "e.nii.gz")
