import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adpipe.study.files import atomic, read_table, remove_partial_files, write_table

TEXT = st.text("=+-@' \t\"\n07.aNé中/", min_size=1, max_size=6)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "map.nii.gz"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        assert partial.name.endswith(".nii.gz")
        partial.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_what_a_killed_writer_left_is_removed(tmp_path):
    (tmp_path / ".partial-notes.txt").touch()
    writer = atomic(tmp_path / "deep" / "table.tsv")
    writer.__enter__().touch()
    remove_partial_files(tmp_path)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".partial-notes.txt"]


@given(st.lists(st.tuples(TEXT, st.integers(-99, 99)), min_size=1, max_size=5))
def test_tables_come_back_as_written(tmp_path_factory, rows):
    path = write_table(pd.DataFrame(rows, columns=["subject", "score"]), tmp_path_factory.getbasetemp() / "table.tsv")
    assert list(read_table(path).itertuples(index=False, name=None)) == rows


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame({"subject": ["=1+1", "@SUM(A1)", "-2+3", "007", "NA"], "+note": ["-4", "a", None, "b", "c"]})
    table["change"] = [-1.5, np.nan, 0, 1, 2]
    lines = write_table(table, tmp_path / "table.tsv").read_text().splitlines()
    assert lines[:4] == ["subject\t'+note\tchange", "'=1+1\t-4\t-1.5", "'@SUM(A1)\ta\t", "'-2+3\t\t0.0"]
    back = read_table(tmp_path / "table.tsv")
    assert list(back) == list(table)
    assert list(back["subject"]) == list(table["subject"])
