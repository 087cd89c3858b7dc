from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.pairing import pair_visits
from adpipe.datasets.records import Scan


@given(st.lists(st.integers(-200, 900), min_size=1, max_size=6, unique=True))
def test_rows_in_any_order_give_the_earliest_and_the_nearest_to_a_year(days):
    subject = pair_visits([Scan("a", "row", days=day, t1w=Path(str(day))) for day in days], CohortConfig())
    inside = [day for day in sorted(days) if 181 <= day - min(days) <= 732]
    expected = [min(days), *sorted(inside, key=lambda day: abs(day - min(days) - 365.25))[:1]]
    assert [int(scan.t1w.name) for scan in subject.scans] == expected
    assert ("outside the window" in subject.pairing_note) == (len(days) > 1 and not inside)


@pytest.mark.parametrize(
    ("columns", "late", "early", "years", "note"),
    [
        ("session", "M12", "M00", 1, "session names"),
        ("session", "month 18", "Baseline", 1.5, "session names"),
        ("session", "ses-y1", "sc", 1, "session names"),
        ("session", "20210101", "20200101", 366 / 365.25, "session names"),
        ("session,date", "m12,", "bl,2020-01-01", 1, "session names"),
        ("session,age", "m06,71", "bl,70", 0.5, "session names"),
        ("session,age", "m12,70.3", "bl,70.3", 1, "session names"),
        ("session,age", "m12,71.6", "bl,70.3", 1.3, "ages"),
        ("age", "71", "70", 1, "rough"),
        ("months", "9", "0", 0.75, ""),
        ("date", "2021-07-31", "2021-01-31", 181 / 365.25, ""),
        ("days,date", ",2021-01-01", "0,2020-01-01", 366 / 365.25, ""),
        ("session,age", "m24,89+", "m00,88.3", 2, "session names"),
        ("session,age", "m24,89", "m00,88.3", 2, "session names"),
        ("session,age", "m24,>= 90", "m00,88.7", 2, "session names"),
        ("session,age", "m12,85+", "m00,84.5", 1, "session names"),
        ("age", "90 or older", "88.3", None, "nothing says when"),
        ("session", "v10", "v2", None, "nothing says when v10"),
        ("session", "follow-up", "baseline", None, "nothing says when"),
        ("session,days", "b,0", "a,0", None, "share the first time"),
        ("days,field_strength", "365,3", "0,1.5", None, "3 T"),
    ],
)
def test_what_tells_the_time(folder, columns, late, early, years, note):
    subject = folder.manifest(f"subject,t1w,{columns}\na,late,{late}\na,early,{early}\n")["a"]
    assert [scan.t1w.name for scan in subject.scans] == ["early", "late"][: 2 if years else 1]
    assert subject.interval_years == pytest.approx(years, abs=1e-5)
    assert note in subject.pairing_note and bool(note) == bool(subject.pairing_note)


@pytest.mark.parametrize("rows", ["a,x,red,\na,y,blue,", "a,x,,0\na,y,,"])
def test_an_unknown_order_fails_its_subject_alone(folder, rows):
    folder.image("b.nii")
    unordered, other = folder.manifest(f"subject,t1w,session,days\n{rows}\nb,b.nii,,\n").values()
    assert "row 3" in unordered.problem and "which came first" in unordered.problem and not other.problem


@pytest.mark.parametrize("rows", ["a,x,,\na,y,,", "a,x,,5\na,x,,5", "a,x,v1,\na,y,V1,"])
def test_two_rows_of_one_visit_are_an_error(folder, rows):
    (problem,) = folder.refusal(f"subject,t1w,session,days\n{rows}\n")
    assert "row 3" in problem and "subject a" in problem


def test_the_window_is_a_setting(folder):
    text = "subject,t1w,days\na,x,0\na,y,81\n"
    assert folder.manifest(text)["a"].followup is None
    assert folder.manifest(text, min_followup_months=2)["a"].followup.days == 81


@pytest.mark.parametrize("settings", [{"followup_months": 36}, {"followup_months": 3}, {"max_followup_months": 9}])
def test_a_wanted_interval_outside_the_window_is_an_error(folder, settings):
    (problem,) = folder.refusal("subject,t1w\na,x\n", **settings)
    assert "cohort.followup_months" in problem and "outside its window" in problem


def test_two_scans_of_one_day_are_repeats_in_either_order_unless_they_contradict(folder):
    folder.text("x", ""), folder.text("y", "")
    for rows in ("a,x,5,\na,y,5,AD", "a,y,5,AD\na,x,5,"):
        (subject,) = folder.manifest(f"subject,t1w,days,diagnosis\n{rows}\n").values()
        assert [scan.t1w.name for scan in subject.series] == ["x", "y"] and subject.baseline.diagnosis == "AD"
    assert "duplicates" in folder.refusal("subject,t1w,days,diagnosis\na,x,5,CN\na,y,5,AD\n")[0]
