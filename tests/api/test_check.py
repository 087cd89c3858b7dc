import csv

import nibabel as nib
import numpy as np
import pytest
from scipy import stats

from adpipe.api.check import check
from adpipe.config import Config
from adpipe.datasets.read import read_cohort
from adpipe.errors import InputError

AGES = {"AD": np.arange(75, 87), "CN": np.arange(70, 94, 2)}


def run(path, *tasks, write_manifest=None):
    return check(path, Config(), tasks=tasks, write_manifest=write_manifest)


@pytest.fixture
def manifest(tmp_path):
    rng = np.random.default_rng(0)
    rows = ["subject,t1w,days,diagnosis,age,sex,site"]
    for label, ages in AGES.items():
        for n, age in enumerate(ages):
            for days in (0, 400) if n else (0, 40):
                name = f"{label}{n}_{days}.nii" + ".gz" * (n % 2)
                nib.save(nib.Nifti1Image(rng.integers(0, 999, (12, 12, 12), "i2"), np.eye(4)), tmp_path / name)
                rows.append(f"{label}{n},{name},{days},{label},{age},{'MF'[n % 2]},{label}-clinic")
    (tmp_path / "m.csv").write_text("\n".join(rows) + "\n")
    return tmp_path / "m.csv"


def test_a_sound_cohort_is_described(manifest):
    text, status = run(manifest)
    assert status == 0 and "Will fail" not in text and "same scan" not in text
    for expected in (
        "subjects: 24, with 48 visits",
        "with a follow-up: 22",
        "follow-up after 13.1 months: AD1_400.nii.gz",
        "the visit at 1.3 months is outside the window",
        "AD-vs-CN: 12 AD, 12 CN",
        f"p = {stats.ttest_ind(*AGES.values(), equal_var=False).pvalue:.3f}",
        "CN CN-clinic: 12 (p < 0.001) - the groups differ",
        "CPU minutes",
    ):
        assert expected in text


def test_damaged_and_repeated_scans_are_named(manifest):
    folder = manifest.parent
    (folder / "AD0_0.nii").unlink()
    for name in ("AD1_400.nii.gz", "AD2_0.nii"):
        content = (folder / name).read_bytes()
        (folder / name).write_bytes(content[: len(content) // 2])
    nib.save(nib.Nifti1Image(np.ones((5, 5, 5, 2), "u1"), np.eye(4)), folder / "AD3_0.nii.gz")
    (folder / "CN2_0.nii").write_bytes((folder / "AD4_400.nii").read_bytes())
    text, status = run(manifest)
    failures = text.split("Will fail (4)\n")[1].splitlines()[:4]
    assert status == 1 and "\n  AD4, CN2\n" in text
    for line, cause in zip(failures, ["does not exist", "damaged", "damaged", "series of 2"], strict=True):
        assert cause in line


def test_only_a_task_that_was_asked_for_is_an_error(manifest):
    text, status = run(manifest, "FTD-vs-CN")
    assert status == 2 and "AD (12), CN (12)" in text
    manifest.write_text(manifest.read_text().replace(",CN,", ",young,"))
    text, status = run(manifest)
    assert status == 0 and "--task AD-vs-young" in text


def test_the_written_manifest_keeps_text_as_text_and_overwrites_nothing(manifest):
    manifest.write_text(manifest.read_text().replace("\nAD1,", "\n=SUM(é1),").replace("AD-clinic", "@home"))
    written = manifest.with_name("out.csv")
    run(manifest, write_manifest=written)
    rows = list(csv.reader(written.read_text("utf-8-sig").splitlines()))
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
    subject = read_cohort(written, Config().cohort).subjects[0]
    assert (subject.id, subject.baseline.site, subject.followup.days) == ("=SUM(é1)", "@home", 400)
    with pytest.raises(InputError, match="exists"):
        run(written, write_manifest=manifest)


def test_small_groups_are_called_small(manifest):
    assert "shape needs" not in run(manifest)[0]
    rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join(rows[:3] + rows[25:]))
    text, _ = run(manifest)
    assert "age: given for 1 of 1 in AD and 12 of 12 in CN, too few to compare" in text and "not given" not in text
    assert "shape needs at least 4 subjects a group, and has 1 in AD\n" in text
