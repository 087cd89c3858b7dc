from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from adpipe.analyses.provenance import acquisition_warnings, mixed_origins
from adpipe.analyses.sample import choose_target
from adpipe.config import Config
from adpipe.config.analysis import ConfoundsConfig
from adpipe.datasets.tasks import Task
from adpipe.errors import InputError
from adpipe.learning.target import Target


def choose(rows, min_group=1, missing=()):
    table = pd.DataFrame(rows, columns=["subject", "diagnosis", "status", "reason", "duplicate_of"])
    return choose_target(table, Task("AD-vs-CN", "AD", "CN"), Config(), min_group=min_group, missing=dict(missing))


BASE = [("z", "AD", "ok", None, None), ("y", "CN", "ok", None, None)]


def test_everyone_left_out_has_a_reason():
    others = [
        ("a", "AD", "failed", "cut off", None),
        ("b", "CN", "excluded", None, None),
        ("c", "CN", "ok", None, None),
    ]
    target, left_out = choose([*BASE, *others, ("d", "MCI", "ok", None, None)], missing={"c": "no map", "d": "no map"})
    assert (target.subjects, target.y.tolist()) == (["y", "z"], [False, True])
    assert left_out == {"a": "failed: cut off", "b": "excluded", "c": "no map"}


def test_one_scan_is_used_once_and_never_if_it_is_in_both_groups():
    same = [("a", "AD", "ok", None, "b"), ("b", "AD", "ok", None, "a"), ("c", "AD", "ok", None, "a")]
    torn = [("d", "AD", "ok", None, "e"), ("e", "CN", "ok", None, "d")]
    twin_gone = [("f", "CN", "excluded", None, "g"), ("g", "CN", "ok", None, "f")]
    assert choose(BASE + same + torn + twin_gone)[0].subjects == ["a", "g", "y", "z"]


def test_a_group_made_too_small_by_failures_is_refused():
    with pytest.raises(InputError, match=r"(?s)1 usable AD.*a: failed: cut off"):
        choose([*BASE, ("a", "AD", "failed", "cut off", None)], min_group=2)


@pytest.mark.parametrize(("own_patients", "own_controls", "refused"), [(9, 1, True), (6, 4, False)])
def test_an_uneven_mix_of_origins_is_refused(own_patients, own_controls, refused):
    own = [index < count for count in (own_patients, own_controls) for index in range(10)]
    with pytest.raises(InputError, match="9 of 10 AD") if refused else nullcontext():
        assert mixed_origins(Task("AD-vs-CN", "AD", "CN"), np.arange(20) < 10, "labels", np.array(own))


def test_the_family_column_links_relatives_and_not_those_without_one():
    table = pd.DataFrame({"subject": list("abcde"), "mmse": range(5), "Family": ["F1", None, "f01", None, "F2"]})
    table = table.assign(status="ok", reason=None)
    target, _ = choose_target(table, Task("mmse", column="mmse"), Config(), min_group=1, missing={})
    assert target.families.tolist() == [0, 1, 0, 2, 3]


@pytest.mark.parametrize("y", [np.arange(30) < 15, np.arange(30) // 15 + np.arange(30) // 25, np.arange(30.0)])
@pytest.mark.parametrize(
    ("column", "values"), [("tiv_method", ("skull", "template scaling")), ("field_strength", (1.5, 3.0))]
)
def test_a_way_of_making_maps_is_refused_only_where_it_follows_the_outcome(y, column, values):
    groups = {"b": ("AD", "CN"), "i": ("AD", "MCI", "CN"), "f": ()}[y.dtype.kind]
    task = Task("task", *groups[:1], *groups[-1:], groups[1:-1])

    def check(first):
        table = pd.DataFrame({column: np.where(first, *values)})
        return acquisition_warnings(task, Target([], y, groups), table, ConfoundsConfig())

    assert "removed as a confound" in check(np.arange(30) % 3 == 0)[0] and not check(np.ones(30, bool))
    with pytest.raises(InputError, match=f"{column}: .* follows the outcome"):
        check(np.arange(30) < 15)
