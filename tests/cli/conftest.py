import pytest

from adpipe.study.layout import StudyFolder


@pytest.fixture
def study(tmp_path):
    return StudyFolder(tmp_path / "Zoë's $(study) 100%j")


@pytest.fixture
def results():
    """The bytes of every table and image of a study."""

    def read(study):
        paths = [*study.root.glob("sub-*/anat/*"), *study.root.glob("*.tsv"), *study.root.glob("*-vs-*/*.tsv")]
        return {str(path.relative_to(study.root)): path.read_bytes() for path in paths}

    return read
