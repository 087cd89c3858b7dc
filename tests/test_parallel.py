from pathlib import Path

from adpipe.parallel import parallel_map


def test_workers_follow_the_caller_to_another_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (folder := tmp_path.resolve() / name).mkdir()
        monkeypatch.chdir(folder)
        assert list(parallel_map(Path.resolve, [Path()] * 2, jobs=2, label="Folders")) == [folder] * 2
