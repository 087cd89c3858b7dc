import threading

import pytest

from adpipe.study.layout import StudyFolder
from adpipe.study.locks import part_of_study, whole_study


def enter_in_thread(lock, study):
    entered = threading.Event()

    def work():
        with lock(study):
            entered.set()

    threading.Thread(target=work, daemon=True).start()
    return entered


@pytest.mark.parametrize(
    ("first", "second"), [(whole_study, whole_study), (whole_study, part_of_study), (part_of_study, whole_study)]
)
def test_a_whole_study_command_works_alone(tmp_path, first, second):
    with first(StudyFolder(tmp_path)):
        entered = enter_in_thread(second, StudyFolder(tmp_path))
        assert not entered.wait(0.3)
    assert entered.wait(60)


def test_shards_work_side_by_side(tmp_path):
    with part_of_study(StudyFolder(tmp_path)):
        assert enter_in_thread(part_of_study, StudyFolder(tmp_path)).wait(60)
