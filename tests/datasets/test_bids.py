import pytest


def t1w(folder, subject, session, entities=""):
    return folder.bids(session, f"{entities}_T1w".lstrip("_"), subject)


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


def test_a_misplaced_file_fails_its_subject_and_a_repeated_row_is_an_error(folder):
    folder.image("sub-1/anat/sub-2_T1w.nii")
    folder.image("sub-3/anat/sub-3_T1w.nii")
    misplaced, sound = folder.read().values()
    assert "sub-2_T1w.nii is named for another" in misplaced.problem and not sound.problem
    folder.text("participants.tsv", "participant_id\tage\nsub-3\t70\nsub-3\t71\n")
    (repeated,) = folder.refusal(name="")
    assert "row 3 duplicates" in repeated


def test_an_unknown_folder_says_what_it_holds(folder):
    folder.text("manifest.csv", "subject,t1w\n")
    (folder.root / "loop").symlink_to(folder.root)
    assert folder.refusal(name="")[0].endswith(f"It holds {folder.root / 'manifest.csv'}.")


@pytest.mark.parametrize(("age", "unit"), [(840, "month"), (840, "Months"), (3652.5, "week"), (25567.5, "day")])
def test_ages_are_in_the_unit_that_the_sidecar_gives(folder, age, unit):
    folder.bids("a"), folder.bids("a", subject="2")
    folder.text("participants.tsv", f"participant_id\tAge\tsex\nsub-1\t{age}\t2\n")
    folder.json("participants.json", Age={"Units": unit}, sex={"Levels": {"1": "male", "2": {"Description": "Female"}}})
    folder.text("sub-2/sub-2_sessions.tsv", f"session_id\tage\nses-a\t{age}\n")
    folder.json("sessions.json", age={"Units": unit})
    assert [(s.baseline.age, s.baseline.sex) for s in folder.read().values()] == [(70, "F"), (70, None)]


@pytest.mark.parametrize(
    ("age", "sessions", "cause"),
    [
        ("35-40", "", "is a range"),
        ("7", "", "adult"),
        ("70", "session_id\tacq_time\nses-a\tspring\n", "not a whole date"),
        ("70", "visit\tday\na\t1\n", "no session_id column"),
        ("70", "session_id\tage\n\t70\n\t71\n", "names no session"),
    ],
)
def test_a_fault_in_one_subjects_rows_fails_that_subject(folder, age, sessions, cause):
    folder.bids("a"), folder.bids("a", subject="2")
    folder.text("participants.tsv", f"participant_id\tage\nsub-1\t{age}\nsub-2\t71\n")
    if sessions:
        folder.text("sub-1/sub-1_sessions.tsv", sessions)
    odd, sound = folder.read().values()
    assert cause in odd.problem and not sound.problem


def test_sessions_in_no_known_order_fail_their_subject(folder):
    folder.bids("test"), folder.bids("retest"), folder.bids("test", subject="2")
    odd, sound = folder.read().values()
    assert "which came first" in odd.problem and not sound.problem


def test_a_study_that_bins_every_age_is_read_without_ages(folder):
    folder.bids("a"), folder.bids("a", subject="2")
    folder.text("participants.tsv", "participant_id\tage\nsub-1\t60-65\nsub-2\t65 to 70\n")
    assert [(s.problem, s.baseline.age) for s in folder.read().values()] == [("", None)] * 2
    assert "ranges" in folder.notes


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("acq-uni_T1w", ["acq-inv1_T1w", "acq-inv2_T1w"]),
        ("acq-mp2rageUNI_T1w", ["acq-mp2rageINV1_T1w", "acq-mp2rageINV2_T1w", "acq-mp2rageT1map_T1w"]),
        ("acq-UNIDEN_T1w", ["acq-UNI_T1w", "UNIT1"]),
        ("UNIT1", ["inv-1_MP2RAGE", "inv-2_T1w", "T1map"]),
        ("acq-mprage_T1w", ["UNIT1", "acq-localizer_T1w"]),
        ("acq-whole_rec-norm_T1w", ["chunk-1_T1w", "chunk-2_T1w"]),
        ("rec-norm_T1w", ["rec-ND_T1w"]),
    ],
)
def test_the_image_of_the_whole_head_in_t1_contrast_is_chosen(folder, wanted, others):
    paths = [folder.bids("a", ending) for ending in (wanted, *others)]
    assert folder.read()["1"].baseline.t1w == paths[0]


def test_sidecars_tell_runs_apart_that_names_do_not(folder):
    folder.bids("a", "run-1_T1w", SeriesDescription="t1_mp2rage_INV1")
    folder.bids("a", "run-2_T1w", ImageType=["ORIGINAL", "PRIMARY", "P"])
    folder.bids("a", "run-3_T1w", ContrastBolusIngredient="GADOLINIUM")
    wanted = folder.bids("a", "run-4_T1w", SeriesDescription="t1_mp2rage_UNI_Images")
    assert folder.read()["1"].baseline.t1w == wanted


def test_a_chunk_is_never_taken_for_the_head(folder):
    folder.bids("a", "chunk-1_T1w"), folder.bids("a", "chunk-2_T1w")
    subject = folder.read()["1"]
    assert subject.baseline.t1w is None and "one chunk of the head" in subject.problem


def test_an_unfetched_image_says_so(folder):
    link = folder.bids("a")
    link.unlink()
    link.symlink_to("../../../.git/annex/objects/MD5E.nii.gz")
    problem = folder.read()["1"].problem
    assert f"{link} is a broken link" in problem and "Fetch its content" in problem


def test_one_sessions_table_at_the_top(folder):
    folder.bids("x"), folder.bids("y")
    folder.text(
        "sessions.tsv", "participant_id\tsession_id\tacq_time\nsub-1\tses-x\t2021-02-05\nsub-1\tses-y\t2020-01-02\n"
    )
    folder.text("sub-1/sub-1_sessions.tsv", "session_id\tdiagnosis\nses-Y\tAD\n")
    subject = folder.read()["1"]
    assert (subject.baseline.session, subject.baseline.diagnosis, subject.followup.days) == ("y", "AD", 400)


def test_the_scans_own_dates_beat_the_examinations(folder):
    folder.bids("M000", AcquisitionDateTime="2019-11-01T10:00:00.000000")
    name = folder.bids("M012").name
    folder.text("sub-1/sub-1_scans.tsv", f"filename\tacq_time\nses-M012/anat/{name}\t2021-01-01T09:00:00\n")
    folder.text(
        "sub-1/sub-1_sessions.tsv",
        "session_id\texamination_date\tdiagnosis\nses-M000\t2020-01-01\tMCI\nses-M012\t2021-01-01\tMCI\n"
        "ses-M024\tn/a\tAD\n",
    )
    subject = folder.read()["1"]
    assert (subject.followup.days, subject.baseline.conversion_months) == (427, 24)


def test_an_anonymisers_one_date_is_no_clock(folder):
    for session in ("M00", "M12"):
        folder.bids(session, AcquisitionDateTime="1900-01-01T10:00:00")
    assert folder.read()["1"].interval_years == 1


def test_clinicas_rounded_oasis3_sessions_keep_their_days(folder):
    folder.bids("M000"), folder.bids("M006")
    folder.text("sub-1/sub-1_sessions.tsv", "session_id\tsource_session_id\nses-M000\td0010\nses-M006\td0270\n")
    assert folder.read()["1"].followup.days == 260


def test_what_held_at_screening_is_not_given_to_a_scan_years_later(folder):
    folder.bids("M048")
    folder.text("participants.tsv", "participant_id\tage_bl\tdiagnosis_sc\nsub-1\t70.5\tLMCI\n")
    scan = folder.read()["1"].baseline
    assert (scan.age, scan.diagnosis) == (74.5, None)
