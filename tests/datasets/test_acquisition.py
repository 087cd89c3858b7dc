"""Visits that were made differently are no pair, wherever the input records it."""

import pytest

from adpipe.datasets.acquisition import differences
from adpipe.datasets.export import manifest_bytes
from adpipe.datasets.records import Scan
from adpipe.datasets.table import subjects_table

UNLIKE = [
    ("MagneticFieldStrength", 1.5, 2.89, "field strength"),
    ("Manufacturer", "Siemens", "GE", "manufacturer"),
    ("ManufacturersModelName", "TrioTim", "Prisma_fit", "scanner model"),
    ("DeviceSerialNumber", "35177", "167024", "scanner serial"),
    ("StationName", "MRC1", "MRC2", "scanner"),
    ("PulseSequenceType", "MPRAGE", "SPGR", "pulse sequence"),
    ("ScanningSequence", "GR\\IR", "SE", "scanning sequence"),
    ("SequenceName", "*tfl3d1_16ns", "*fl3d1", "sequence name"),
    ("SeriesDescription", "MPRAGE", "MPRAGE GRAPPA2", "series description"),
    ("InversionTime", 0.9, 1.1, "inversion time"),
    ("NonlinearGradientCorrection", False, True, "gradient correction"),
    ("ImageType", ["M", "ND"], ["M", "DIS3D"], "gradient correction"),
    ("ImageType", ["M", "DIS2D"], ["M", "DIS3D"], "gradient correction"),
]
ALIKE = [
    ("MagneticFieldStrength", 3, 2.89362),
    ("Manufacturer", "SIEMENS", "Siemens Healthineers"),
    ("Manufacturer", "GE MEDICAL SYSTEMS", "General Electric"),
    ("Manufacturer", "Philips", None),
    ("ManufacturersModelName", "Prisma_fit", "MAGNETOM Prisma Fit"),
    ("ScanningSequence", "GR_IR", ["IR", "GR"]),
    ("SequenceName", "*tfl3d1_16ns", "tfl3d1_ns"),
    ("SeriesDescription", "MP-RAGE", "T1_MPRAGE_repeat"),
    ("SeriesDescription", "anatomy", "anatomy 2"),
    ("RepetitionTime", 0.00682, 0.00697),
    ("SoftwareVersions", "B17", "E11"),
]


def two_visits(folder, field, first, second):
    folder.bids("M00", **{field: first}), folder.bids("M12", **{field: second})
    return folder.read()["1"]


@pytest.mark.parametrize(("field", "first", "second", "cause"), UNLIKE)
def test_unlike_visits_are_paired_only_on_request(folder, field, first, second, cause):
    subject = two_visits(folder, field, first, second)
    assert subject.followup is None and cause in subject.pairing_note and "pair_unlike_scans" in folder.notes
    subject = folder.read(pair_unlike_scans=True)["1"]
    assert subject.followup and cause in subject.pairing_note


@pytest.mark.parametrize(("field", "first", "second"), ALIKE)
def test_two_spellings_of_one_scanner_are_a_pair(folder, field, first, second):
    assert two_visits(folder, field, first, second).followup


@pytest.mark.parametrize(
    ("first", "second", "paired"),
    [
        ("acq-mprage_T1w", "acq-spgr_T1w", False),
        ("T1w", "UNIT1", False),
        ("T1w", "ce-gad_T1w", False),
        ("rec-ND_T1w", "T1w", False),
        ("acq-uni_T1w", "UNIT1", True),
        ("acq-MPRAGE_T1w", "acq-mprage_run-2_T1w", True),
        ("acq-mprage_T1w", "T1w", True),
    ],
)
def test_names_tell_sequences_apart(folder, first, second, paired):
    folder.bids("M00", first), folder.bids("M12", second)
    assert bool(folder.read()["1"].followup) == paired


@pytest.mark.parametrize(
    "place", ["ses-M12_T1w.json", "sub-1/sub-1_ses-M12_T1w.json", "sub-1/ses-M12/sub-1_ses-M12_T1w.json"]
)
def test_sidecars_are_inherited_and_the_nearest_wins(folder, place):
    folder.bids("M00", "run-1_T1w"), folder.bids("M12", "run-1_T1w", EchoTime=0.003)
    folder.json("T1w.json", MagneticFieldStrength=1.5)
    for other in ("acq-x_T1w.json", "ses-M00_T2w.json", "sub-1/sub-1_run-2_T1w.json"):
        folder.json(other, MagneticFieldStrength=7)
    folder.json(place, MagneticFieldStrength=3)
    subject = folder.read()["1"]
    assert [scan.field_strength for scan in subject.visits] == [1.5, 3] and subject.followup is None


@pytest.mark.parametrize("heading", ["mri_field", "MagneticFieldStrength", "field_strength"])
def test_the_scans_table_speaks_for_each_file(folder, heading):
    for session, tesla in ("M000", "1.5"), ("M012", "3.0"):
        rows = f"dwi/sub-1_ses-{session}_dwi.nii.gz\t7\nanat/{folder.bids(session).name}\t{tesla}\n"
        folder.text(f"sub-1/ses-{session}/sub-1_ses-{session}_scans.tsv", f"filename\t{heading}\n{rows}")
    subject = folder.read()["1"]
    assert [scan.field_strength for scan in subject.visits] == [1.5, 3] and subject.followup is None


def test_a_damaged_sidecar_is_noted(folder):
    folder.bids("M00"), folder.text("T1w.json", "{")
    assert not folder.read()["1"].problem and "T1w.json" in folder.notes


def test_the_nearest_visit_and_image_that_match_are_taken(folder):
    folder.bids("M00", Manufacturer="GE"), folder.bids("M12", Manufacturer="Philips")
    folder.bids("M18", "run-1_T1w", Manufacturer="Philips")
    wanted = folder.bids("M18", "run-2_T1w", Manufacturer="GE")
    assert folder.read()["1"].followup.t1w == wanted


def test_a_manifests_columns_stay_covariates(folder):
    subjects = folder.manifest(
        "subject,t1w,days,Vendor,scanner,sequence\na,1,0,GE,7,1\na,2,365,Philips,7,2\n"
        "b,3,0,GE,7,1\nb,4,365,GE,8,2\nc,5,0,GE,7,1\nc,6,365,ge,7,2\n"
    )
    assert [bool(subject.followup) for subject in subjects.values()] == [False, False, True]
    assert list(subjects_table(folder.cohort).iloc[0][["Vendor", "scanner"]]) == ["GE", 7]


def test_a_manifests_images_speak_through_sidecars_and_dicom_headers(folder, dicom_series):
    dicom_series(folder.root / "first", slices=[0], ManufacturerModelName="Skyra", RepetitionTime=2300)
    folder.json("same.json", ManufacturersModelName="Skyra", RepetitionTime=2.3)
    folder.json("other.json", ManufacturersModelName="Vida")
    subjects = folder.manifest("subject,t1w,days\na,first,0\na,same.nii,365\nb,first,0\nb,other.nii.gz,365\n")
    assert subjects["a"].followup and "scanner model (Vida against Skyra)" in subjects["b"].pairing_note


def test_the_written_manifest_keeps_visits_unpaired(folder):
    folder.bids("M00"), folder.bids("M12")
    folder.json("ses-M00_T1w.json", Manufacturer="GE"), folder.json("ses-M12_T1w.json", Manufacturer="Philips")
    folder.read()
    path = folder.text("m.csv", "")
    path.write_bytes(manifest_bytes(folder.cohort, path))
    assert "Philips against GE" in folder.read("m.csv")["1"].pairing_note


@pytest.mark.parametrize(("serial", "found"), [({}, ["site (B against A)"]), ({"scanner_serial": "1"}, [])])
def test_another_site_is_another_scanner_unless_the_serial_number_says_otherwise(serial, found):
    first, later = (Scan("1", "made up", site=site, acquisition=serial) for site in "AB")
    assert differences(first, later) == found
