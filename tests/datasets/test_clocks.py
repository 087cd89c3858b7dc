from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.clocks import contradictions
from adpipe.datasets.records import Scan


def two_rows(columns, first, second):
    return f"subject,t1w,{columns}\na,x,{first}\na,y,{second}\n"


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("session,date", "baseline,2021-03-01", "follow-up,2020-03-05"),
        ("session,date", "pre,2021-03-01", "post,2020-03-05"),
        ("session,date", "V1,2021-03-01", "V2,2020-03-05"),
        ("session,date", "M00,2020-03-01", "M12,2022-03-05"),
        ("session,date", "M00,2020-03-01", "M12,2020-03-05"),
        ("session,date", "20200301,2020-03-01", "20210305,2022-03-05"),
        ("session,days", "bl,400", "m12,0"),
        ("session,age", "baseline,75", "followup,74"),
        ("days,date", "0,2020-03-01", "369,2022-03-05"),
        ("months,date", "0,2020-03-01", "12,2022-03-05"),
        ("date,age", "2020-03-01,74.1", "2022-03-05,75.1"),
        ("date,age", "2020-03-01,74", "2021-03-05,47"),
        ("date,age", "2020-03-01,74", "2021-03-05,78"),
        ("date,age", "2020-03-01,70", "2021-03-05,89+"),
        ("date,age", "2020-03-01,89+", "2021-03-05,80"),
        ("days,sex", "0,female", "365,M"),
    ],
)
def test_rows_that_cannot_both_be_true_are_an_error(folder, columns, first, second):
    for rows in (first, second), (second, first):
        (problem,) = folder.refusal(two_rows(columns, *rows))
        assert problem.startswith("m.csv row 2 and m.csv row 3 contradict")


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("session,date", "M00,2020-03-01", "M12,2021-10-05"),
        ("session,date", "w1,2020-03-01", "w2,2021-03-05"),
        ("session,date", "site2,2020-03-01", "site1,2021-03-05"),
        ("date,age", "2020-03-01,74.1", "2022-02-05,74.1"),
        ("date,age", "2020-03-01,74", "2021-03-05,76"),
        ("date,age", "2020-03-01,88.3", "2022-02-05,89"),
        ("days,date", "0,01/02/2020", "365,01/02/2021"),
        ("days,sex", "0,female", "365,unknown"),
    ],
)
def test_late_visits_and_rough_clocks_are_no_contradiction(folder, columns, first, second):
    assert folder.manifest(two_rows(columns, first, second))["a"].followup.t1w.name == "y"


def test_a_very_late_visit_can_be_allowed(folder):
    text = two_rows("session,days", "bl,0", "m06,500")
    assert "cohort.session_tolerance_months" in folder.refusal(text)[0]
    assert folder.manifest(text, session_tolerance_months=12)["a"].followup.days == 500


@given(
    st.lists(st.integers(-60, 120), min_size=2, max_size=6),
    st.floats(60, 80),
    st.sampled_from([int, round, lambda age: round(age, 1)]),
    st.integers(0, 5),
    st.sampled_from([-1, 1]),
)
def test_true_rows_pass_and_any_mistyped_year_is_found(delays, age, rounded, wrong, years):
    def rows(slip):
        for n, delay in enumerate(delays):
            days = 365 * n + delay // 2
            day = date(2010, 1, 1) + timedelta(days + slip * (n == wrong % len(delays)))
            clocks = {"dates": day.toordinal()}
            yield Scan("a", f"row {n}", f"M{12 * n}", t1w=Path(), age=rounded(age + days / 365.25), clocks=clocks)

    assert not contradictions(list(rows(0)), CohortConfig())
    assert contradictions(list(rows(365 * years)), CohortConfig())


def test_bids_tables_are_checked_against_each_other(folder):
    for session, day in ("a", "2020-01-01"), ("b", "2022-01-01"):
        rows = f"filename\tacq_time\nanat/{folder.bids(session).name}\t{day}\n"
        folder.text(f"sub-1/ses-{session}/sub-1_ses-{session}_scans.tsv", rows)
    folder.text("sub-1/sub-1_sessions.tsv", "session_id\tacq_time\tsex\tage\na\t2020-01-01\tF\t60\nb\t2021-01-01\n")
    folder.text("participants.tsv", "participant_id\tsex\tage\nsub-1\tM\t80\n")
    sex, age, dates = folder.refusal(name="")
    assert "participants.tsv row 2" in sex and "M and F" in sex and "80 and 60" in age
    assert "sub-1_sessions.tsv row 3" in dates and "sub-1_ses-b_scans.tsv row 2" in dates


def test_a_contradiction_in_a_download_fails_one_subject(folder):
    for name in ("901_HC_F_01", "901_HC_M_02", "902_AD_F_01"):
        folder.image(f"miriad_{name}_MR_1.nii")
    torn, sound = folder.read().values()
    assert "sexes F and M" in torn.problem and not sound.problem
