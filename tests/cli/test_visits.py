"""visits.tsv and rates.tsv through the command line, with instant imaging: a scan's first voxel is its brain's size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import linregress

from adpipe import Study

DAYS, SIZES = (0, 190, 380, 760), (1000, 994, 986, 975)


@pytest.fixture
def run(adpipe, standins, inputs, study):
    def run(*words, status=0):
        said = adpipe("preprocess", inputs.manifest, study.root, "--jobs", 1, *words, status=status)
        found = Study(study.root)
        return found.table("visits"), found.table("rates").query("region == 'brain'").set_index("subject"), said

    return run


def add(inputs, subject, days=DAYS, sizes=SIZES, **columns):
    for visit, (day, size) in enumerate(zip(days, sizes, strict=True)):
        inputs.scan(subject, day, size, session=f"0{visit}", **{name: cells[visit] for name, cells in columns.items()})


def line(days, sizes):
    return linregress(np.array(days) / 365.25, 100 * np.log(sizes))


def test_every_visit_has_a_row_and_a_fifth_redoes_only_that_series(adpipe, run, inputs, study):
    add(inputs, "A", diagnosis=["MCI", "MCI", "", "AD"], mmse=[28, 27, 25, 22])
    add(inputs, "B", DAYS[::2], SIZES[::2])
    inputs.scan("C")
    visits, rates, _ = run()
    own = visits[visits.subject == "A"]
    assert list(own.session) == ["00", "01", "02", "03"] and list(own.mmse) == [28, 27, 25, 22]
    assert list(own.diagnosis.fillna("")) == ["MCI", "MCI", "", "AD"]
    assert list(own.pair.fillna("")) == ["baseline", "", "follow-up", ""]
    subjects = Study(study.root).table("subjects").set_index("subject")
    assert_allclose(own.brain_ml, (subjects.gm_ml + subjects.wm_ml)["A"] * np.array(SIZES) / SIZES[0], 1e-5)
    assert set(visits.status) == {"ok"} and visits.brain_ml.notna().all() and list(rates.visits) == [4, 2]
    expected = line(DAYS, SIZES)
    assert_allclose(
        rates.loc["A", ["change_pct_per_year", "standard_error"]].astype(float),
        [expected.slope, expected.stderr],
        atol=2e-4,
    )
    assert np.isnan(rates.standard_error["B"])
    assert "left lobe" not in "".join(path.read_text() for path in study.root.glob("regional_*.tsv"))

    def stamps():
        return {path.name: path.stat().st_mtime_ns for path in [*study.root.glob("sub-*/anat/*"), study.subjects_file]}

    before = stamps()
    inputs.scan("A", 1100, 960, session="04")
    assert run()[1].visits["A"] == 5
    changed = [name for name, stamp in stamps().items() if before[name] != stamp]
    assert changed and all(name.startswith("sub-A") and "_series." in name for name in changed)

    visits, rates, _ = run("--set", "cohort.max_visits=2")
    assert list(visits[visits.subject == "A"].status) == ["ok", "unused", "ok", "unused", "unused"]
    assert rates.change_pct_per_year["A"] == rates.change_pct_per_year["B"]
    assert len(list(study.report_dir.glob("subjects/*visit*.svg"))) == 0


def test_a_bad_visit_is_left_out_alone_even_if_it_is_the_followup(adpipe, run, standins, inputs, study):
    faults = {"gone": "exist", "cut": "damaged", "blank": "not a brain", "stranger": "two people"}
    for fault in faults:
        for bad in (1, 2):
            order = {"blank": standins.NOT_A_BRAIN, "stranger": standins.OTHER_PERSON}.get(fault, 1)
            order = standins.OTHER_PERSON if (fault, bad) == ("blank", 2) else order
            add(inputs, f"{fault}{bad}", sizes=[order if at == bad else size for at, size in enumerate(SIZES)])
            path = inputs.folder / inputs.rows[bad - 4]["t1w"]
            if fault == "gone":
                path.unlink()
            elif fault == "cut":
                path.write_bytes(path.read_bytes()[:200])
    assert adpipe("check", inputs.manifest).count("not used for the rates") == 4
    visits, rates, said = run()
    assert said.count("is left out") == 8
    for (subject, own), bad in zip(visits.groupby("subject"), (1, 2) * 4, strict=True):
        assert list(own.status) == ["failed" if at == bad else "ok" for at in range(4)]
        assert subject == "blank2" or faults[subject[:-1]] in own.reason.iloc[bad]
        assert np.isnan(own.brain_ml.iloc[bad])
        kept = line(np.delete(DAYS, bad), np.delete(SIZES, bad))
        assert rates.change_pct_per_year[subject] == pytest.approx(kept.slope, abs=2e-4)
    assert study.report_file.read_text("utf-8").count("Left out of the rates: 1 bad scan.") == 8
    paired = Study(study.root).table("subjects").brain_change_pct_per_year.notna()
    assert list(paired) == [True, False] * 4  # No other visit takes the follow-up's place.


def test_a_bad_baseline_fails_its_subject_and_keeps_the_other_visits(adpipe, run, standins, inputs, study):
    add(inputs, "blank", sizes=(standins.NOT_A_BRAIN, *SIZES[1:]))
    add(inputs, "gone")
    (inputs.folder / inputs.rows[-4]["t1w"]).unlink()
    for again in (False, True):
        visits, rates, said = run(status=1)
        assert list(visits.status) == ["failed", "ok", "ok", "ok"] * 2 and "not a brain" in visits.reason[0]
        assert list(visits.brain_ml.notna()) == [False, True, True, True] * 2
        assert_allclose(rates.change_pct_per_year, [line(DAYS[1:], SIZES[1:]).slope] * 2, atol=2e-4)
        assert ("after a failed baseline" in said) != again
    assert list(Study(study.root).status().preprocess) == ["failed"] * 2


def test_a_long_series_is_fitted_again_without_its_bad_visit(run, standins, inputs):
    days, sizes = 100 * np.arange(9), 1000 - 3 * np.arange(9)
    add(inputs, "A", days, [*sizes[:7], standins.OTHER_PERSON, sizes[8]])
    rates = run()[1]
    assert rates.visits["A"] == 8
    assert rates.change_pct_per_year["A"] == pytest.approx(
        line(np.delete(days, 7), np.delete(sizes, 7)).slope, abs=2e-4
    )


def test_no_slope_crosses_a_change_of_scanner_and_repeats_count_once(adpipe, run, standins, inputs):
    days, sizes = (0, 365, 730, 1100, 1500), (1000, 990, 1100, 1080, 1050)
    add(inputs, "later", days, sizes, field_strength=[1.5, 1.5, 3, 3, 3])
    add(inputs, "lost", days[:4], (1000, 990, 1100, standins.NOT_A_BRAIN), site=list("AABB"))
    add(inputs, "repeats", (0, 0, 365, 730), (1000, 1004, 990, 985))
    add(inputs, "sameday", (0, 0), (1000, 1004))
    listed = adpipe("check", inputs.manifest)
    assert "follow-up after 12.0 months" in listed and "visit after 49.3 months" in listed and "at 1.5 T" in listed
    visits, rates, _ = run()
    later = visits[visits.subject == "later"]
    assert list(later.status) == ["unused"] * 2 + ["ok"] * 3 and "field strength" in later.reason.iloc[0]
    assert list(later.brain_ml.notna()) == [False] * 2 + [True] * 3
    assert list(visits[visits.subject == "lost"].status) == ["ok", "ok", "unused", "failed"]
    merged = line((0, 365, 730), (np.sqrt(1000 * 1004), 990, 985))
    expected = [line(days[2:], sizes[2:]).slope, line(days[:2], sizes[:2]).slope, merged.slope]
    assert_allclose(rates.change_pct_per_year, expected, atol=2e-4)
    assert list(rates.visits) == [3, 2, 3]
    assert rates.standard_error["repeats"] == pytest.approx(merged.stderr, abs=2e-4)
    assert visits[visits.subject == "sameday"].brain_ml.nunique() == 2
