import json
import zlib

import nibabel as nib
import numpy as np
import pytest

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.read import read_cohort
from adpipe.errors import InputError


class Folder:
    """Builds an input under ``root`` and reads it."""

    def __init__(self, root):
        self.root = root

    def text(self, name, content, encoding="utf-8"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(encoding))
        return path

    def image(self, name, affine=None, kind=nib.Nifti1Image):
        """A small image whose voxels follow from its name."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        voxels = np.random.default_rng(zlib.crc32(name.encode())).integers(1, 999, (12, 13, 14), "i2")
        nib.save(kind(voxels, np.eye(4) if affine is None else affine), path)
        return path

    def json(self, name, **fields):
        return self.text(name, json.dumps(fields))

    def bids(self, session, ending="T1w", subject="1", **sidecar):
        stem = f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}_{ending}"
        if sidecar:
            self.json(f"{stem}.json", **sidecar)
        return self.image(f"{stem}.nii.gz")

    def read(self, name="", **settings):
        self.cohort = read_cohort(self.root / name, CohortConfig(**settings))
        self.notes = "\n".join(self.cohort.notes)
        return {subject.id: subject for subject in self.cohort.subjects}

    def manifest(self, content, **settings):
        self.text("m.csv", content)
        return self.read("m.csv", **settings)

    def refusal(self, content=None, name="m.csv", **settings):
        if content is not None:
            self.text(name, content)
        with pytest.raises(InputError) as caught:
            self.read(name, **settings)
        return caught.value.args


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "input")


@pytest.fixture
def dicom_series():
    """Writes a sagittal series whose voxel (slice, row, column) holds 100 * slice + 10 * row + column + 1."""
    from pydicom.dataset import Dataset, FileMetaDataset
    from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

    def write(path, *, series=1, slices=range(8), tesla=3, image_type=("DIS3D",), name="1.2.{series}.{n}", **tags):
        path.mkdir(parents=True, exist_ok=True)
        for n in slices:
            file = Dataset()
            file.file_meta = FileMetaDataset()
            file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            file.SOPClassUID, file.SOPInstanceUID, file.Modality = MRImageStorage, f"1.2.{series}.{n + 1}", "MR"
            file.StudyInstanceUID, file.SeriesInstanceUID, file.SeriesNumber = "1.1", f"1.2.{series}", series
            file.InstanceNumber, file.MagneticFieldStrength = n + 1, tesla
            file.ImageType = ["ORIGINAL", "PRIMARY", "M", *image_type]
            file.ImageOrientationPatient, file.ImagePositionPatient = [0, 1, 0, 0, 0, -1], [2 * n, 0, 0]
            file.PixelSpacing, file.SliceThickness = [1, 1], 2
            voxels = 100 * n + 10 * np.arange(9)[:, None] + np.arange(10) + 1
            file.set_pixel_data(voxels.astype("u2"), "MONOCHROME2", 16, generate_instance_uid=False)
            for tag, value in tags.items():
                if tag.startswith("x"):
                    file.add_new(int(tag[1:], 16), *value)
                else:
                    setattr(file, tag, value)
            file.save_as(path / name.format(series=series, n=n), enforce_file_format=True)
        return path

    return write
