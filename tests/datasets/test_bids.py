import pytest


def t1w(folder, subject, session, entities=""):
    return folder.image(f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}{entities}_T1w.nii.gz")


def test_one_image_a_person(folder):
    wanted = folder.image("sub-007/anat/sub-007_run-2_T1w.nii")
    for rival in ("run-10_T1w", "ce-gad_run-1_T1w", "run-1_part-phase_T1w", "T2w", "desc-preproc_T1w"):
        folder.image(f"sub-007/anat/sub-007_{rival}.nii")
    folder.image("derivatives/x/sub-009/anat/sub-009_T1w.nii")
    folder.text("sub-007/anat/._sub-007_T1w.nii", "")
    folder.text(
        "participants.tsv", "participant_id\tsex\tage\tgroup\tiq\nsub-007\tmale\t89+\tcontrol\t99\nsub-008\tn/a\n"
    )
    (subject,) = folder.read().values()
    scan = subject.baseline
    assert (subject.id, scan.t1w, scan.sex, scan.age, scan.diagnosis) == ("007", wanted, "M", 89, "CN")
    assert scan.covariates == {"iq": "99"} and "first run" in scan.choice
    assert "no T1w image (1): 008" in folder.notes


def test_clinica_sessions(folder):
    folder.text("participants.tsv", "participant_id\tsex\tdiagnosis_sc\nsub-ADNI1\tF\tLMCI\nsub-ADNI2\tM\tSMC\n")
    folder.text(
        "sub-ADNI1/sub-ADNI1_sessions.tsv",
        "session_id\tdiagnosis\texamination_date\tage\nses-M000\tn/a\t2010-01-01\t70.2\n"
        "ses-M012\tMCI\t2011-02-05\t71.3\nses-M024\tAD\t2012-01-01\t72.2\n",
    )
    for subject, session in [
        ("ADNI1", "M000"),
        ("ADNI1", "M012"),
        ("ADNI2", "M00"),
        ("ADNI2", "M12"),
        ("ADNI2", "M48"),
    ]:
        t1w(folder, subject, session)
    dated, named = folder.read().values()
    assert (dated.baseline.diagnosis, dated.baseline.age, dated.followup.days) == ("MCI", 70.2, 400)
    assert dated.baseline.conversion_months == pytest.approx(24, abs=0.1)
    assert (named.baseline.diagnosis, named.followup.session, named.interval_years) == ("CN", "M12", 1)
    assert named.baseline.followed_months == 0  # The diagnosis at entry says nothing of month 48.


def test_scans_files_date_sessions_and_both_ends_share_a_sequence(folder):
    for session, day in ("a", "1925-12-01"), ("b", "1925-01-01"):
        image = t1w(folder, "1", session, "_acq-fast")
        text = f"filename\tacq_time\nanat/{image.name}\t{day}T10:00:00Z\n"
        folder.text(f"sub-1/ses-{session}/sub-1_ses-{session}_scans.tsv", text)
    t1w(folder, "1", "b")
    subject = folder.read()["1"]
    assert [scan.t1w.name[6:-11] for scan in subject.scans] == ["ses-b_acq-fast", "ses-a_acq-fast"]
    assert subject.followup.days == 334


def test_unknown_times_and_changed_scanners_are_not_paired(folder):
    for session, tesla in ("M00", 1.5), ("M12", 3):
        image = t1w(folder, "moved", session)
        image.with_name(image.name.replace(".nii.gz", ".json")).write_text(f'{{"MagneticFieldStrength": {tesla}}}')
    t1w(folder, "numbered", "02"), t1w(folder, "numbered", "01")
    moved, numbered = folder.read().values()
    assert moved.followup is None and "3 T" in moved.pairing_note
    assert (numbered.baseline.session, numbered.followup) == ("01", None)


def test_faults_are_listed_together(folder):
    folder.image("sub-1/anat/sub-2_T1w.nii")
    folder.image("sub-3/anat/sub-3_T1w.nii")
    folder.text("participants.tsv", "participant_id\tage\nsub-3\t70\nsub-3\t71\n")
    misplaced, repeated = folder.refusal(name="")
    assert "sub-2_T1w.nii is named for another" in misplaced and "row 3 duplicates" in repeated


def test_an_unknown_folder_says_what_it_holds(folder):
    folder.text("manifest.csv", "subject,t1w\n")
    (folder.root / "loop").symlink_to(folder.root)
    assert folder.refusal(name="")[0].endswith(f"It holds {folder.root / 'manifest.csv'}.")
