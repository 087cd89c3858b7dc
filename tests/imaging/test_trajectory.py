from types import SimpleNamespace

import numpy as np

from adpipe.datasets.series import length
from adpipe.errors import PairError
from adpipe.imaging.trajectory import compare_longest


def longest(contrast_pct, compare=None):
    def fitted(visits):
        return SimpleNamespace(deformations=SimpleNamespace(contrast_pct=np.take(contrast_pct, visits)))

    return compare_longest([range(len(contrast_pct))], length, compare or fitted)


def test_a_change_of_sequence_that_no_table_states_splits_the_series():
    used, _, reasons = longest([0, 1, 12, 13, 12])
    assert used == [2, 3, 4] and list(reasons) == [0, 1] and "contrast" in reasons[0]
    assert longest([0, 3, 6, 9])[0] == [0, 1, 2, 3]


def test_visits_that_never_agree_each_get_a_reason():
    def fold(visits):
        raise PairError("their registration folds.")

    used, found, reasons = longest([0] * 4, fold)
    assert (used, found) == ([], None) and sorted(reasons) == [0, 1, 2, 3]
