import os
from pathlib import Path

import pytest

from adpipe.study.digests import digest, file_digest, file_signature
from adpipe.study.layout import StudyFolder
from adpipe.study.store import Result, Store


def test_a_rewrite_shows_even_with_the_old_size_and_date(tmp_path):
    path = tmp_path / "scan.nii"
    path.write_text("one")
    signature, content, status = file_signature(path), file_digest(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # The file system's clock ticks coarsely.
        path.write_text("two")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_signature(path) != signature
    assert file_digest(path) != content


@pytest.mark.parametrize(("named", "changed"), [("a.hdr", "a.img"), ("a.img", "a.hdr"), (".", "slice.dcm")])
def test_every_file_of_an_image_counts(tmp_path, named, changed):
    for name in ("a.hdr", "a.img", "slice.dcm"):
        (tmp_path / name).write_text(name)
    before = file_digest(tmp_path / named)
    (tmp_path / changed).write_text("other")
    assert file_digest(tmp_path / named) != before


def test_a_path_cannot_enter_a_digest():
    with pytest.raises(TypeError):
        digest(Path("/data"))


def put(store, key, **files):
    with store.replacing("a/result", Result(key=key)) as draft:
        for name, text in files.items():
            draft(store.study.root / name).write_text(text)


def test_a_result_is_current_only_for_its_key_and_with_all_its_files(tmp_path):
    store = Store(StudyFolder(tmp_path))
    assert store.freshness(store.read("a/result", Result), "one") == "pending"
    put(store, "one", table="whole")
    assert store.is_current("a/result", "one") and not store.is_current("a/result", "two")
    (tmp_path / "table").write_text("cut")
    assert not store.is_current("a/result", "one")


def test_a_replacement_is_whole_or_leaves_the_old_result(tmp_path):
    store = Store(StudyFolder(tmp_path))
    put(store, "one", table="old", extra="old")
    (tmp_path / "mine").touch()
    with pytest.raises(TypeError):
        put(store, "two", table="new", extra=None)
    assert store.is_current("a/result", "one") and (tmp_path / "table").read_text() == "old"
    put(store, "two", table="new")
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["mine", "table"]


def test_a_damaged_record_vouches_for_nothing_and_removes_nothing_outside(tmp_path):
    store = Store(StudyFolder(tmp_path / "study"))
    put(store, "one", table="old")
    (tmp_path / "mine").touch()
    record = next(tmp_path.rglob("result.json"))
    record.write_text(record.read_text().replace('"table"', '"../mine"'))
    assert not store.is_current("a/result", "one")
    store.discard("a/result")
    assert (tmp_path / "mine").exists()
