import nibabel as nib
import openpyxl
import pytest
from nibabel.orientations import aff2axcodes

from adpipe.geometry.files import read_grid


def test_oasis1(folder):
    for visit in ("9001_MR1", "9001_MR2", "9002_MR1", "9003_MR1"):
        top = f"disc1/OAS1_{visit}"
        folder.image(f"{top}/RAW/OAS1_{visit}_mpr-1_anon.img", kind=nib.AnalyzeImage)
        folder.image(f"{top}/PROCESSED/MPRAGE/T88_111/OAS1_{visit}_mpr_n4_anon_111_t88_gfc.img", kind=nib.AnalyzeImage)
        if visit != "9003_MR1":
            folder.image(f"{top}/PROCESSED/MPRAGE/SUBJ_111/OAS1_{visit}_mpr_n4_anon_sbj_111.img", kind=nib.AnalyzeImage)
    folder.text(
        "oasis_cross-sectional.csv",
        "ID,M/F,Hand,Age,Educ,SES,MMSE,CDR,eTIV,nWBV,ASF,Delay\nOAS1_9001_MR1,F,R,21,,,,,1,1,1,N/A\n"
        "OAS1_9002_MR1,M,R,74,2,3,27,0.5,1,1,1,N/A\nOAS1_9003_MR1,M,R,70,2,3,30,0,1,1,1,N/A\n"
        "OAS1_9004_MR1,M,R,70,2,3,30,0,1,1,1,N/A\nOAS1_9001_MR2,F,R,21,,,,,1,1,1,1\n",
    )
    young, mild, _ = subjects = folder.read().values()
    assert [subject.baseline.diagnosis for subject in subjects] == [None, "AD", "CN"]
    assert (young.baseline.t1w.name, young.followup) == ("OAS1_9001_MR1_mpr_n4_anon_sbj_111.img", None)
    assert aff2axcodes(read_grid(mild.baseline.t1w, mild.baseline.orientation).affine) == ("A", "S", "L")
    assert "RAW" in folder.notes and "OAS1_9003" in folder.notes
    assert folder.read("disc1", cdr_half="MCI")["OAS1_9002"].baseline.diagnosis == "MCI"


def test_oasis2_uses_the_rating_and_the_delay(folder):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Subject ID", "MRI ID", "Group", "Visit", "MR Delay", "M/F", "Age", "EDUC", "CDR", "MMSE"])
    for person, visit, delay, rating in [(1, 1, 0, 0), (1, 2, 457, 0), (1, 3, 900, 1), (2, 1, 0, 1), (2, 2, 1200, 1)]:
        name = f"OAS2_900{person}"
        workbook.active.append([name, f"{name}_MR{visit}", "Converted", visit, delay, "F", 80, 12, rating, 30 - visit])
        for repeat in (2, 1) * (visit < 3):
            folder.image(f"OAS2_RAW_PART{person}/{name}_MR{visit}/RAW/mpr-{repeat}.nifti.img", kind=nib.Nifti1Pair)
    workbook.save(folder.root / "oasis_longitudinal_demographics.xlsx")
    converter, late = folder.read().values()
    assert (converter.baseline.diagnosis, converter.followup.days) == ("CN", 457)
    assert [scan.covariates["mmse"] for scan in converter.visits] == ["29", "28"]
    assert converter.followup.t1w.name == "mpr-1.nifti.img"
    assert converter.baseline.conversion_months == pytest.approx(29.6, abs=0.1)
    assert late.followup is None and "39.4 months" in late.pairing_note


def test_oasis3(folder):
    for person, day, word in [(1, 412, "ses"), (1, 790, "ses"), (1, 900, "sess"), (2, 30, "ses"), (3, 2000, "ses")]:
        for run in (1, 2):
            name = f"sub-OAS3900{person}_{word}-d{day:04}_run-0{run}_T1w.nii.gz"
            folder.image(f"OAS3900{person}_MR_d{day:04}/anat{4 - run}/NIFTI/{name}")
    folder.text(
        "OASIS3_UDSb4_cdr.csv",
        "OASISID,days_to_visit,age at visit,CDRTOT,dx1\nOAS39001,0,70,0,Cognitively normal\n"
        "OAS39001,380,71,0.5,AD Dementia\nOAS39002,0,60,1,Frontotemporal demt. prim\nOAS39003,0,65,0,\n",
    )
    folder.text("OASIS3_demographics.csv", "OASISID,AgeatEntry,GENDER,EDUC\nOAS39001,70.0,2,16\nOAS39002,60,1,12\n")
    strengths = [("0412", 3), ("0790", 1.494), ("0900", 3)]
    folder.text(
        "OASIS3_MR_json.csv", "label,MagneticFieldStrength\n" + "".join(f"OAS39001_MR_d{d},{t}\n" for d, t in strengths)
    )
    paired, other, stale = folder.read().values()
    assert (paired.baseline.diagnosis, paired.baseline.age, paired.baseline.sex) == ("AD", 71.13, "F")
    assert paired.followup.t1w.name == "sub-OAS39001_sess-d0900_run-01_T1w.nii.gz"
    assert other.baseline.diagnosis is stale.baseline.diagnosis is None


def test_miriad_is_paired_by_age_and_never_by_visit_number(folder):
    ages = {1: 70.0, 2: 70.0, 5: 70.52, 6: 71.03, 7: 71.5}
    for visit in ages:
        for repeat in (2, 1):
            folder.image(f"miriad/miriad_901_HC_F_{visit:02}_MR_{repeat}.nii")
    assert folder.read()["miriad_901"].followup is None
    rows = "".join(f"miriad_901_{visit}_MR_1,{age},Control,F\n" for visit, age in ages.items())
    folder.text("export.csv", "MR ID,Age,Group,M/F\n" + rows)
    subject = folder.read()["miriad_901"]
    assert [scan.t1w.name[16:] for scan in subject.scans] == ["01_MR_1.nii", "06_MR_1.nii"]
    assert (subject.baseline.diagnosis, subject.interval_years) == ("CN", pytest.approx(1.03, abs=1e-4))


def test_two_downloads_in_one_folder_are_refused(folder):
    folder.image("miriad_901_AD_F_01_MR_1.nii")
    folder.image("OAS39001_MR_d0001/anat1/sub-OAS39001_ses-d0001_T1w.nii")
    assert "OASIS-3 and MIRIAD" in folder.refusal(name="")[0]


def test_oasis3_gives_a_diagnosis_only_where_dx1_bears_out_the_rating(folder):
    cases = [
        (1, "AD Dementia", "AD", "AD"),
        (1, "DAT w/depresss not contribut", "AD", "AD"),
        (0.5, "AD dem w/CVD contribut", "AD", "MCI"),
        (0.5, "uncertain dementia", None, "MCI"),
        (0.5, "uncertain- possible NON AD dem", None, None),
        (1, "AD dem cannot be primary", None, None),
        (1, "ProAph w/o dement", None, None),
        (1, "something new", None, None),
        (1, ".", None, None),
        (0, "Cognitively normal", "CN", "CN"),
        (0, "DLBD- primary", None, None),
    ]
    rows = "OASISID,days_to_visit,CDRTOT,dx1\n"
    for n, (rating, cause, *_) in enumerate(cases, 10):
        folder.image(f"sub-OAS390{n}_ses-d0100_T1w.nii.gz")
        rows += f"OAS390{n},0,0,Cognitively normal\nOAS390{n},110,{rating},{cause}\n"
    folder.text("OASIS3_UDSb4_cdr.csv", rows)
    for place, half in (2, "AD"), (3, "MCI"):
        assert [s.baseline.diagnosis for s in folder.read(cdr_half=half).values()] == [case[place] for case in cases]


@pytest.mark.parametrize("place", ["BIDS", "NIFTI"])
def test_oasis3_sidecars_tell_the_scanner(folder, place):
    for day, model in ("d0010", "TrioTim"), ("d0400", "Biograph_mMR"):
        name = f"sub-OAS39001_ses-{day}_T1w"
        folder.image(f"OAS39001_MR_{day}/anat1/NIFTI/{name}.nii.gz")
        folder.json(f"OAS39001_MR_{day}/anat1/{place}/{name}.json", ManufacturersModelName=model)
    subject = folder.read()["OAS39001"]
    assert subject.followup is None and "Biograph_mMR against TrioTim" in subject.pairing_note


@pytest.mark.parametrize("name", ["OAS2_9001_MR1/RAW/mpr-{}.nifti.img", "OAS1_9001_MR1_mpr-{}_anon.img"])
def test_a_repeat_without_its_header_gives_way_to_the_next(folder, name):
    first, second = (folder.image(name.format(repeat), kind=nib.Nifti1Pair) for repeat in (1, 2))
    first.with_suffix(".hdr").unlink()
    (subject,) = folder.read().values()
    assert subject.baseline.t1w == second
