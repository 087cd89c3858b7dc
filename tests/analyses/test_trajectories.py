import numpy as np
import pytest
from scipy import stats

from adpipe import Study
from adpipe.api.preprocess import adopt_plan, new_plan
from adpipe.config import Config
from adpipe.datasets.read import read_cohort
from adpipe.study.dataset import create_study
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.step import Findings, SeriesFindings, VisitFindings
from adpipe.workflows.visits import VOLUMES

DAYS, RATES = np.array([0, 365.25, 730.5]), {"AD": -4, "MCI": -2, "CN": -1}
REGIONS = [*VOLUMES, "left entorhinal"]


def record(inputs, study):
    """Bring a study's records up to date as preprocessing would, with each row's ``pct`` as what it measured."""
    create_study(study)
    adopt_plan(new_plan(read_cohort(inputs.manifest, Config().cohort), Config(), None), study, Config(), [])
    for number, results in enumerate(Inventory(study).subjects.values()):
        pct = [float(scan.covariates["pct"]) for scan in results.job.subject.visits]
        changes = dict.fromkeys(REGIONS, pct)
        series = SeriesFindings(visits=[VisitFindings()] * len(pct), used=range(len(pct)), changes_pct=changes)
        found = {
            "segmentation": Findings(regions={"regional_volumes": {"left lobe": number % 5}}),
            "series": Findings(series=series),
        }
        for name in results.job.requests:
            findings = found.get(name, Findings()).model_copy(update={"fingerprint": f"{number}"})
            results.finish(name, results.start(name), {}, findings)


@pytest.fixture
def study(inputs, tmp_path):
    rng = np.random.default_rng(0)
    for number, group in enumerate(list(RATES) * 8):
        age = rng.uniform(60, 80) + 5 * (group == "AD")
        slope = RATES[group] - 0.2 * (age - 72) + rng.normal(0, 0.6)
        for days in DAYS:
            pct = slope * days / 365.25 + rng.normal(0, 0.2)
            inputs.scan(f"s{number:02}", days, diagnosis=group, age=age + days / 365.25, pct=pct, mmse=26 + slope)
    inputs.scan("once", diagnosis="AD", age=70, pct=0)
    record(inputs, folder := StudyFolder(tmp_path / "study"))
    return folder


def test_stats_gives_adjusted_rates_and_trial_sizes_and_follows_the_visits(adpipe, inputs, study):
    tasks = ["--task", "AD-vs-CN", "--task", "AD-vs-MCI-vs-CN", "--task", "mmse"]
    quick = ["--jobs=1", "--set=stats.region_permutations=50", "--set=stats.measures=regions"]
    said = adpipe("stats", study.root, *quick, *tasks)
    assert "once: has no rates" in said and "per arm" in said and "The report lacks the results of traj" not in said
    found = Study(study.root)
    rates = found.table("trajectories", "AD-vs-CN").query("region == 'left entorhinal'").set_index("term")
    assert list(rates.index) == ["AD", "CN", "AD-vs-CN"] and list(rates.subjects) == [8, 8, 16]
    assert rates.low["AD-vs-CN"] < -3 < rates.high["AD-vs-CN"] < rates.low["AD-vs-CN"] + 2
    trials = found.table("trial_sizes", "AD-vs-CN").query("region == 'brain'").set_index("basis")
    assert list(trials.index) == ["absolute", "over CN"] and set(trials.visit_months) == {"0 12 24"}
    for row, term in zip(trials.itertuples(), ("AD", "AD-vs-CN"), strict=True):
        shift, freedom = -0.25 * rates.change_pct_per_year[term] / row.rate_sd, 2 * row.per_arm - 2
        assert 0.79 < stats.nct.sf(stats.t.ppf(0.975, freedom), freedom, shift * np.sqrt(row.per_arm / 2)) < 0.88
        assert row.per_arm_low < row.per_arm < row.per_arm_high
    assert set(found.table("trial_sizes", "AD-vs-MCI-vs-CN").group) == {"AD", "MCI"}
    by_score = found.table("trajectories", "mmse").query("region == 'brain' and kind == 'per_unit'").iloc[0]
    assert by_score.low < 1 < by_score.high
    overview = " ".join(study.report_file.read_text("utf-8").split())
    assert "Whole brain: <b>faster loss</b> in AD than in CN" in overview
    assert "Whole brain: <b>slower loss</b> where mmse is higher" in overview
    page = "".join(path.read_text("utf-8") for path in study.root.rglob("*.html"))
    # The trajectories do not read stats.measures, but their command redoes the statistics too.
    assert all("stats.measures" in line for line in page.splitlines() if line.startswith("adpipe stats"))
    assert "could not be" not in page and "\nadpipe stats" in page
    assert "AD-vs-CN_trajectories.svg" in page and "Left entorhinal" in page and "mixed model in statsmodels" in page

    inputs.scan("s00", 1100, diagnosis="AD", pct=-12)
    record(inputs, study)
    line = next(line for line in adpipe("status", study.root).splitlines() if line.startswith("AD-vs-CN"))
    assert line.split()[-2:] == ["done", "stale"]  # A later visit reaches the trajectories alone.

    adpipe("exclude", study.root, *(f"s{number:02}" for number in range(0, 18, 3)))
    assert "No trajectories were computed" in adpipe("stats", study.root, *quick, "--task", "AD-vs-CN")


def test_a_spread_of_rates_that_follows_a_number_gets_variances_of_its_own(adpipe, inputs, tmp_path):
    rng, scores = np.random.default_rng(0), np.repeat([29, 28, 27, 15], 10) + np.linspace(0, 0.9, 40)
    slopes = np.resize([1, -1], 40) * np.where(scores < 20, 3, 0.3) * rng.uniform(0.7, 1.3, 40)
    for number, (score, slope) in enumerate(zip(scores, slopes, strict=True)):
        for days in DAYS[:2]:
            inputs.scan(f"s{number:02}", days, mmse=score, pct=slope * days / 365.25)
    record(inputs, study := StudyFolder(tmp_path / "study"))
    adpipe(
        "stats",
        study.root,
        "--jobs=1",
        "--set=stats.region_permutations=50",
        "--set=stats.measures=regions",
        "--task=mmse",
    )
    found = Study(study.root).table("trajectories", "mmse").query("kind == 'per_unit'")["standard_error"]
    weighted = np.polyfit(scores, slopes, 1, w=np.repeat(1 / slopes.reshape(4, 10).std(axis=1), 10), cov=True)[1]
    assert found.to_numpy() == pytest.approx(np.sqrt(weighted[0, 0]), rel=0.1)
    assert found.min() > 1.2 * stats.linregress(scores, slopes).stderr
    assert "each band of it" in (study.report_dir / "methods.html").read_text("utf-8")
