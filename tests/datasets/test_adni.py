from dataclasses import replace

import numpy as np
import pytest

from adpipe.datasets.export import manifest_bytes

SCALED = "MPR__GradWarp__B1_Correction__N3__Scaled"
COLLECTION = '"Image Data ID","Subject","Group","Sex","Age","Visit","Modality","Description","Acq Date"\n'
DXSUM = "PHASE,PTID,RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS\n"


def nifti(folder, day, series, image, description=SCALED, person="999_S_9001", last="I", **options):
    name = f"ADNI_{person}_MR_{description}_Br_20120102030405678_S{series}_I{image}.nii"
    leaf = f"I{image}" if last == "I" else f"S{series}"
    return folder.image(f"ADNI/{person}/{description}/{day}_10_11_12.0/{leaf}/{name}", **options)


def strengths(folder, **by_image):
    rows = "".join(f"999_S_9001,{tesla},{image[1:]}\n" for image, tesla in by_image.items())
    folder.text("MPRAGEMETA.csv", "SubjectID,MagStrength,ImageUID\n" + rows)


def chosen(folder):
    (subject,) = folder.read().values()
    return [int(scan.source.rpartition("I")[2]) for scan in subject.scans]


def test_each_visit_takes_the_scores_of_its_own_examination(folder):
    rows = ["bl,2011-01-20,29,-4", "m06,2011-07-01,28,1", "m12,2012-01-25,26,2.5"]
    folder.text("ADNIMERGE.csv", "RID,DX,VISCODE,EXAMDATE,MMSE,CDRSB\n" + "".join(f"9001,MCI,{row}\n" for row in rows))
    for number, day in enumerate(("2011-01-10", "2012-01-15", "2014-01-15"), 1):
        name = f"ADNI_999_S_9001_MR_MPRAGE_br_raw_20150101000000000_1_S{number}_I{number}.nii"
        folder.image(f"ADNI/999_S_9001/MPRAGE/{day}_10_00_00.0/I{number}/{name}")
    found = [scan.covariates for scan in folder.read()["999_S_9001"].visits]
    assert found == [{"mmse": "29", "cdr_sb": "1"}, {"mmse": "26", "cdr_sb": "2.5"}, {}]


def test_the_best_image_and_its_mask(folder):
    nifti(folder, "2006-01-10", 10, 1, "MPRAGE")
    nifti(folder, "2006-01-10", 10, 2, "MPR__GradWarp")
    nifti(folder, "2006-01-10", 10, 3, SCALED + "_2")
    nifti(folder, "2006-01-10", 9, 4, SCALED.replace("MPR", "MPR-R"))
    nifti(folder, "2006-01-10", 10, 5, last="S")
    nifti(folder, "2006-01-10", 9, 6, "MIDAS_Whole_Brain_Mask")
    mask = nifti(folder, "2006-01-10", 10, 7, "MIDAS_Whole_Brain_Mask")
    for number, derived in enumerate(["Hippocampal_Mask", "HarP_135_final_release_2015", "MUSE", "Axial_T2-FLAIR"]):
        nifti(folder, "2005-01-01", 10, 20 + number, derived)
    nifti(folder, "2007-01-20", 30, 8, "MPR__GradWarp__N3__Scaled")
    nifti(folder, "2007-01-20", 30, 9, "MIDAS_Whole_Brain_Mask", affine=np.diag([-1, 1, 1, 1]))
    assert chosen(folder) == [5, 8]
    (subject,) = folder.cohort.subjects
    assert (subject.baseline.mask, subject.followup.mask, subject.followup.days) == (mask, None, 375)
    assert "furthest processed" in subject.baseline.choice and "not the repeat" in subject.baseline.choice
    assert "another grid" in folder.notes and "without knowing the field strength" in folder.notes


def test_failed_series_are_dropped_and_both_ends_share_a_variant(folder):
    nifti(folder, "2006-01-10", 9, 1, SCALED + "_2")
    nifti(folder, "2006-01-10", 10, 2)
    nifti(folder, "2006-01-10", 10, 3, SCALED + "_2")
    nifti(folder, "2007-01-10", 20, 4, SCALED + "_2")
    folder.text("MRIQUALITY.csv", "RID,LONIUID,PASS\n9001,S9,0\n9001,S10,1\n9001,S20,-4\n")
    assert chosen(folder) == [3, 4]


def test_field_strengths_are_never_mixed(folder):
    for number, day in enumerate(["2006-01-01", "2006-01-25", "2007-01-20", "2007-02-10"], 1):
        nifti(folder, day, 10 * number, number)
    assert chosen(folder) == [1] and "may be 1.5 T and 3 T" in folder.notes
    strengths(folder, I1=3, I2=1.5, I3=2.9, I4=1.494)
    assert chosen(folder) == [2, 4]
    strengths(folder, I1=1.5, I2=3, I3=3, I4=3)
    assert chosen(folder) == [2, 3]
    strengths(folder, I1=1.5, I2=1.5, I3=3)
    folder.text("ADNI/ADNI_999_S_9001_MPR_S40_I4.xml", '<protocol term="Field Strength">3.0</protocol>')
    assert chosen(folder) == [1] and "at 3 T" in folder.cohort.subjects[0].pairing_note


def test_adni4_dicom_with_bare_names(folder, dicom_series):
    def series(description, day, image, **options):
        return dicom_series(
            folder.root / f"ADNI/999_S_10001/{description}/{day}_08_00_00.0/I{image}", slices=[0], **options
        )

    series("Accelerated_Sagittal_MPRAGE_ND", "2023-05-01", 1)
    series("Sagittal_MPRAGE", "2023-05-01", 2)
    series("Accelerated_Sagittal_MPRAGE", "2023-05-01", 3, image_type=["ND"])
    first = series("Accelerated_Sagittal_MPRAGE", "2023-05-01", 4)
    series("Sagittal_3D_FLAIR", "2022-05-01", 5)
    second = series("Accelerated_Sagittal_MPRAGE", "2024-05-09", 6, name="ADNI_999_S_10001_MR_x_br_raw_1_{n}_S7_I6.dcm")
    folder.text(
        "DXSUM_05Mar2031.csv",
        DXSUM + "ADNI4,999_S_10001,10001,4_bl,bl,2023-06-01,3\nADNI1,999_S_1000,1000,bl,bl,2023-06-01,1\n",
    )
    subject = folder.read("ADNI")["999_S_10001"]
    assert [scan.t1w for scan in subject.scans] == [first, second]
    assert (subject.baseline.diagnosis, subject.baseline.field_strength, subject.baseline.site) == ("AD", 3, "999")


TABLES = {
    "DXSUM.csv": DXSUM + "2,999_S_9001,9001,v01,sc,2011-01-09,1\n2,999_S_9001,9001,v03,bl,2011-02-01,2\n"
    "2,999_S_9001,9001,v05,m06,2011-08-01,-4\n2,999_S_9001,9001,v11,m12,2012-02-01,2.0\n2,999_S_9001,9001,v21,m24,,3\n",
    "DXSUM_PDXCONV_ADNIALL.csv": "Phase,RID,VISCODE,VISCODE2,EXAMDATE,DXCHANGE,DXCURREN,DIAGNOSIS\n"
    "1,9001,bl,bl,2011-02-01,,2,\n2,9001,v11,m12,2012-02-01,2,-4,\n2,9001,v21,m24,2013-01-31,5,,\n",
    "ADNIMERGE.csv": "RID,PTID,VISCODE,EXAMDATE,DX_bl,DX\n9001,999_S_9001,m24,2013-01-31,LMCI,MCI to Dementia\n"
    "9001,999_S_9001,bl,2011-02-01,LMCI,\n9001,999_S_9001,m12,2012-02-01,LMCI,MCI\n9001,999_S_9001,m18,2012-08-01,LMCI,\n",
}


@pytest.mark.parametrize("table", TABLES)
def test_diagnoses_come_from_the_baseline_row_onwards(folder, table):
    nifti(folder, "2011-01-10", 10, 1, "MT1__GradWarp__N3m")
    folder.text("mine.csv", COLLECTION + '"I1","999_S_9001","CN","F","70","v02","MRI","MT1; N3m","1/10/2011"\n')
    folder.text(f"clinical/{table}", TABLES[table])
    scan = folder.read()["999_S_9001"].baseline
    assert (scan.diagnosis, scan.sex, scan.age) == ("MCI", "F", 70)
    assert (scan.followed_months, scan.conversion_months) == pytest.approx((12.7, 24.7), abs=0.05)


def test_a_rollover_has_the_age_and_diagnosis_of_the_scan(folder):
    nifti(folder, "2017-02-01", 10, 1, "Accelerated_Sagittal_MPRAGE")
    folder.text("mine.csv", COLLECTION + '"1","999_S_9001","EMCI","M","76","init","MRI","MPRAGE","2/1/2017"\n')
    assert folder.read()["999_S_9001"].baseline.diagnosis is None
    folder.text(
        "ADNIMERGE.csv",
        "RID,VISCODE,EXAMDATE,DX_bl,DX,AGE,PTGENDER,APOE4\n9001,bl,2011-02-01,EMCI,MCI,70.4,Male,0\n"
        "9001,m72,2017-02-20,EMCI,Dementia,70.4,Male,0\n",
    )
    scan = folder.read()["999_S_9001"].baseline
    assert (scan.diagnosis, scan.age, scan.covariates["apoe4"]) == ("AD", 76.4, "0")


def test_flattened_files_with_only_the_collection(folder):
    rows = ""
    for number, group in enumerate(["SMC", "LMCI", "Patient"], 1):
        for image, visit, day in (number, "sc", "1/2/2006"), (10 + number, "m12", "2/1/2007"):
            folder.image(f"ADNI_999_S_900{number}_MR_{SCALED}_Br_20120102030405678_S{image}_I{image}.nii")
            rows += f'"I{image}","999_S_900{number}","{group}","F","70","{visit}","MRI","MPR","{day}"\n'
    folder.text("ADNI1_Complete_1Yr_1.5T_3_05_2031.csv", COLLECTION + rows)
    found = [(s.baseline.diagnosis, s.followup.days, s.followup.field_strength) for s in folder.read().values()]
    assert found == [("CN", 395, 1.5), ("MCI", 395, 1.5), (None, 395, 1.5)]
    assert "enrolment Group" in folder.notes


def test_broken_or_conflicting_tables_are_refused(folder):
    nifti(folder, "2011-01-10", 10, 1)
    folder.text("ADNIMERGE.csv", "<html>Session expired</html>")
    folder.text("DXSUM_new.csv", DXSUM + "2,999_S_9001,9001,bl,bl,2011-02-01,2\n2,999_S_9001,9001,,,2012-02-01,7\n")
    folder.text("DXSUM_old.csv", DXSUM + "2,999_S_9001,9001,bl,bl,2011-02-01,1\n")
    for problem, cause in zip(folder.refusal(name=""), ["lacks the columns", "row 3", "two diagnoses"], strict=True):
        assert cause in problem


@pytest.mark.parametrize("name", ["m.csv", "elsewhere/m.tsv", "m.xlsx"])
def test_the_written_manifest_reads_back_to_the_same_subjects(folder, name):
    for number, day in enumerate(["2011-01-10", "2011-07-20", "2012-02-01"], 1):
        nifti(folder, day, 10 * number, number)
    nifti(folder, "2011-01-10", 10, 4, "MIDAS_Whole_Brain_Mask")
    nifti(folder, "2011-01-10", 50, 5, person="002_S_0002")
    strengths(folder, I1=3, I2=3, I3=3)
    folder.text("DXSUM.csv", TABLES["DXSUM.csv"])

    def essentials(subjects):
        return [
            (s.interval_years, [replace(v, source="", choice="") for v in s.visits + s.scans])
            for s in subjects.values()
        ]

    expected = essentials(folder.read())
    path = folder.text(name, "")
    path.write_bytes(manifest_bytes(folder.cohort, path))
    assert essentials(folder.read(name)) == expected


def test_a_study_kept_inside_the_download_is_not_read(folder):
    nifti(folder, "2006-01-10", 10, 1)
    folder.text("study/DXSUM.csv", "not,the,table")
    assert folder.refusal(name="")
    folder.text("study/.adpipe/plan.json", "")
    assert chosen(folder) == [1]


@pytest.mark.parametrize(
    ("description", "is_t1"),
    [
        ("Accelerated_Sagittal_MPRAGE_Phase_A-P", True),
        ("Accelerated_Sagittal_MPRAGE_phase_R__L", True),
        ("MPRAGE_PhaseAP", True),
        ("MPRAGE_phase_encoding_PA", True),
        ("Sag_IR-FSPGR_sharp", True),
        ("MPRAGE_Normalized", True),
        ("MPRAGE_Phase", False),
        ("MPRAGE_Phase_A-P_ph", False),
        ("MPRAGE_MPR_Cor", False),
        ("Axial_DTI_compressed", False),
        ("T1rho", False),
    ],
)
def test_a_series_is_told_by_whole_words(folder, description, is_t1):
    nifti(folder, "2018-01-10", 10, 1, description)
    nifti(folder, "2021-01-10", 20, 2, "MPRAGE")
    assert chosen(folder) == [1 if is_t1 else 2]


@pytest.mark.parametrize(
    ("name", "table", "failed"),
    [
        ("qc.csv", "RID,LONIUID,PASS\n9001,S10,0", True),
        ("qc.csv", "LONIUID,PASS\n10,0", True),
        ("qc.csv", "RID,LONIUID,PASS\n9001,I10,0", False),
        ("AV45QC.csv", "RID,LONIUID,PASS\n9001,10,0", False),
        ("MRIQUALITY.csv", "RID,LONIUID,PASS\n9777,S10,0", False),
        ("mayo.csv", "RID,loni_image,series_quality\n9001,I1,4", True),
    ],
)
def test_only_a_rating_of_this_mri_series_drops_it(folder, name, table, failed):
    nifti(folder, "2006-01-10", 10, 1), nifti(folder, "2007-01-10", 20, 2)
    folder.text(name, table)
    assert chosen(folder) == ([2] if failed else [1, 2])


@pytest.mark.parametrize("source", ["MPRAGEMETA", "search", "originals", "xml", None])
def test_a_processed_image_has_the_sequence_of_its_series(folder, source):
    listed = ["SubjectID,Sequence,SeriesID,ImageUID"], ["Subject ID,Description,Image ID"]
    for n, sequence in enumerate(["MPRAGE GRAPPA2", "MPRAGE", "MPRAGE", "MPRAGE GRAPPA2"], 1):
        day = "2012-01-10" if n < 3 else "2013-01-10"
        nifti(folder, day, 10 * n, n, "MT1__GradWarp__N3m")
        listed[0].append(f"999_S_9001,{sequence},{10 * n},{100 + n}")
        listed[1].append(f"999_S_9001,MT1; GradWarp; N3m <- {sequence},{n}")
        if source == "originals":
            nifti(folder, day, 10 * n, 100 + n, sequence.replace(" ", "_"))
        elif source == "xml":
            original = f"<originalRelatedImage><description>{sequence}</description></originalRelatedImage>"
            folder.text(f"ADNI/ADNI_999_S_9001_MT1_S{10 * n}_I{n}.xml", f'<a xmlns="urn:x">{original}</a>')
    if source in ("MPRAGEMETA", "search"):
        folder.text(f"{source}.csv", "\n".join(listed[source == "search"]))
    assert chosen(folder) == ([2, 3] if source else [1])
    assert ("either may be accelerated" in folder.notes) == (source is None)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("MPRAGE", "MPRAGE_GRAPPA2", "sequence"),
        ("MPRAGE", "Sag_IR-SPGR", "sequence"),
        (SCALED, "MPRAGE", "gradient correction"),
        ("MPRAGE", "MPRAGE_ND", "gradient correction"),
        (SCALED, "MPR____N3__Scaled", "scanner"),
    ],
)
def test_unlike_images_are_no_pair(folder, first, second, cause):
    nifti(folder, "2011-01-10", 10, 1, first), nifti(folder, "2012-01-10", 20, 2, second)
    assert chosen(folder) == [1] and f"in {cause} (" in folder.cohort.subjects[0].pairing_note


@pytest.mark.parametrize(
    "table",
    [
        "Subject ID,Image ID,Imaging Protocol\n999_S_9001,1,Mfg Model=Trio;Weighting=T1\n999_S_9001,2,Mfg Model=Skyra",
        "RID,EXAMDATE,FIELD_STRENGTH\n9001,2011-01-10,1.5T\n9001,2012-01-10,3T",
    ],
)
def test_adnis_tables_tell_a_change_of_scanner(folder, table):
    nifti(folder, "2011-01-10", 10, 1), nifti(folder, "2012-01-10", 20, 2)
    folder.text("table.csv", table)
    assert chosen(folder) == [1] and "differs from the baseline" in folder.cohort.subjects[0].pairing_note


def test_a_table_that_only_looks_like_dxsum_gives_no_diagnosis(folder):
    nifti(folder, "2011-01-10", 10, 1)
    folder.text("mine.csv", "RID,EXAMDATE,Diagnosis\n9001,2011-01-10,1\n9002,2011-01-10,0\n")
    assert folder.read()["999_S_9001"].baseline.diagnosis is None
    folder.text("mine.csv", "RID,EXAMDATE,Diagnosis\n9001,2011-01-10,1\n")
    assert folder.read()["999_S_9001"].baseline.diagnosis == "CN"
    folder.text("DXSUM.csv", DXSUM + "2,999_S_9001,9001,bl,bl,2011-02-01,3\n")
    assert folder.read()["999_S_9001"].baseline.diagnosis == "AD" and "only share headings" in folder.notes


def test_dementia_of_another_cause_is_not_ad(folder):
    nifti(folder, "2011-01-10", 10, 1)
    folder.text("mine.csv", COLLECTION + '"I1","999_S_9001","AD","X","0","sc","MRI","MPR","1/10/2011"\n')
    folder.text("DXSUM.csv", "RID,VISCODE2,EXAMDATE,DIAGNOSIS,DXDDUE\n9001,bl,2011-02-01,3,2\n")
    scan = folder.read()["999_S_9001"].baseline
    assert (scan.diagnosis, scan.age, scan.sex) == (None, None, None) and "not Alzheimer's" in folder.notes
