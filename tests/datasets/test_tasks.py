import pandas as pd
import pytest

from adpipe.config import Config
from adpipe.config.cohort import CohortConfig
from adpipe.datasets.table import subjects_table
from adpipe.datasets.tasks import Task, resolve_tasks, task_groups
from adpipe.errors import InputError


def table_of(*labels):
    return pd.DataFrame({"subject": [f"s{n}" for n in range(len(labels))], "diagnosis": labels})


def resolve(table, *requested, min_group=1, column="diagnosis"):
    return resolve_tasks(table, requested, Config(task={"column": column}), min_group=min_group)


def test_default_is_each_diagnosis_against_controls():
    assert resolve(table_of("MCI", "CN", None, "AD")) == [Task("AD-vs-CN", "AD", "CN"), Task("MCI-vs-CN", "MCI", "CN")]
    with pytest.raises(InputError, match="--task old-vs-young"):
        resolve(table_of("old", "young"))


def test_names_are_forgiving_and_safe():
    table = table_of("AD", "CN", "../mild AD")
    assert resolve(table, "ad-vs-HC", "ad-vs-HC") == [Task("ad-vs-HC", "AD", "CN")]
    assert resolve(table, "_mild_AD-vs-CN") == resolve(table)[:1] == [Task("_mild_AD-vs-CN", "../mild AD", "CN")]
    assert resolve(table_of("0.5", "0"), "0.5-vs-0") == [Task("0.5-vs-0", "0.5", "0")]


def test_two_small_groups_are_one_problem():
    with pytest.raises(InputError, match="has 1 in AD and 1 in CN") as caught:
        resolve(table_of("AD", "CN"), min_group=2)
    assert len(caught.value.args) == 1


def test_all_bad_tasks_are_refused_at_once():
    with pytest.raises(InputError) as caught:
        resolve(table_of("AD", "CN", "CN"), "FTD-vs-CN", "AD", "HC-vs-CN", "AD-vs-CN", min_group=2)
    for problem, cause in zip(caught.value.args, ["names FTD", "-vs-", "itself", "has 1 in AD"], strict=True):
        assert cause in problem and "AD (1), CN (2)" in problem


def test_given_kinds_of_mci_are_used_as_they_are():
    table = table_of("pMCI", "sMCI", "CN", None)
    progression, impairment = resolve(table, "pMCI-vs-sMCI", "MCI-vs-CN")
    groups, left_out = task_groups(table, progression, CohortConfig())
    assert (dict(groups), left_out) == ({"s0": "pMCI", "s1": "sMCI"}, {"s3": "no diagnosis"})
    assert list(task_groups(table, impairment, CohortConfig())[0]) == ["MCI", "MCI", "CN"]


@pytest.mark.parametrize(
    ("later", "horizon", "outcome"),
    [
        ({12: "MCI", 24: "AD"}, 36, "pMCI"),
        ({12: "MCI", 37: "Dementia"}, 36, "pMCI"),
        ({12: "MCI", 35: "MCI"}, 36, "sMCI"),
        ({12: "CN", 36: "CN"}, 36, "sMCI"),
        ({12: "MCI", 36: "MCI", 48: "AD"}, 36, "sMCI"),
        ({12: "MCI", 36: "MCI", 48: "AD"}, 48, "pMCI"),
        ({12: "AD", 24: "AD"}, 36, "had converted"),
        ({12: "", 13: "AD"}, 36, "had converted"),
        ({6: "AD", 12: "MCI", 36: "MCI"}, 36, "had converted"),
        ({12: "MCI", 24: "MCI"}, 36, "not followed"),
        ({12: "MCI", 60: "AD"}, 36, "not followed"),
        ({12: "MCI", 36: "unknown"}, 36, "not followed"),
        ({12: "MCI due to AD", 24: "mild AD"}, 36, "pMCI"),
        ({12: "MCI", 36: ""}, 36, "not followed"),
    ],
)
def test_conversion_within_the_horizon(folder, later, horizon, outcome):
    rows = "".join(f"a,{'y' * (months == 12)},{months},{label}\n" for months, label in later.items())
    folder.manifest(f"subject,t1w,months,diagnosis\na,x,0,MCI\n{rows}b,z,0,CN\n")
    config = CohortConfig(conversion_months=horizon)
    groups, left_out = task_groups(subjects_table(folder.cohort), Task("t", "pMCI", "sMCI"), config)
    ((subject, found),) = [*groups.items(), *left_out.items()]
    assert subject == "a" and found.startswith(outcome)


def outcomes(table, text, **options):
    groups, left_out = task_groups(table, *resolve(table, text, **options), CohortConfig())
    return list(groups), left_out


def test_several_groups_and_merged_groups():
    table = table_of("AD", "LMCI", "CN", "FTD")
    assert outcomes(table, "ad-vs-MCI-vs-CN")[0] == ["AD", "MCI", "CN"]
    assert outcomes(table, "AD + mci-vs-CN")[0] == ["AD+MCI", "AD+MCI", "CN"]
    assert outcomes(table, resolve(table, "AD + mci-vs-CN")[0].name)[0] == ["AD+MCI", "AD+MCI", "CN"]
    assert outcomes(table_of("A+", "A-", "T+"), "A++T+-vs-A-")[0] == ["A++T+", "A-", "A++T+"]
    with pytest.raises(InputError, match="AD with itself"):
        resolve(table, "AD+CN-vs-AD")


def test_the_groups_of_another_column():
    table = table_of("AD", "CN", "CN").assign(sex=["F", "M", None], CDR=[0.5, 0, 1], apoe=["Yes", "yes", "no"])
    assert outcomes(table, "female-vs-m", column="Sex") == (["F", "M"], {"s2": "no sex"})
    assert outcomes(table, "0.5+1-vs-0", column="cdr")[0] == ["0.5+1", "0", "0.5+1"]
    assert outcomes(table, "yes-vs-no", column="apoe")[0] == ["Yes", "Yes", "no"]
    with pytest.raises(InputError, match=r"add --set task\.column=sex"):
        resolve(table, "F-vs-M")


def test_a_code_for_missing_is_no_score_unless_it_lies_among_the_others():
    table = table_of(*"abcdefg").assign(
        mmse=[-1, 999, 21, 24, 27, 29, 30], age=[99, 88, 65, 66, 67, 68, 69], change=[-4, -1, 0, 0, 1, 2, 5]
    )
    numbers, left_out = outcomes(table, "mmse")
    assert numbers == [21, 24, 27, 29, 30] and left_out["s0"] == "mmse is -1, taken as a code for missing"
    assert outcomes(table, "age")[1] == outcomes(table, "change")[1] == {}


def test_a_number():
    table = table_of(*"abcde").assign(MMSE=["27,5", "30", None, "refused", "21"], report=range(5), flat=1.0)
    assert outcomes(table, "mmse") == ([27.5, 30, 21], {"s2": "no MMSE", "s3": "MMSE is 'refused', which is no number"})
    assert resolve(table, "report")[0].name == resolve(table, "_report")[0].name == "_report"
    with pytest.raises(InputError, match="0 whose flat differs"):
        resolve(table, "flat")
