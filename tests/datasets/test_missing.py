import numpy as np
import pandas as pd
import pytest

from adpipe.datasets.missing import coded_cells, without_codes


@pytest.mark.parametrize(
    ("name", "true", "codes"),
    [
        ("MMSE", [0, 3, 12, 19, 30], [-1, -4, 88, 99]),
        ("mmse", [], [999]),
        ("CDR-SB", [0, 0, 0.5, 4, 9], [-1, -4]),
        ("APOE4", [0, 1, 2], [-1]),
        ("tiv_ml", [1150, 1400, 1800], [999, 9999, -1]),
        ("smoker", [0, 1, 0, 0], [-4, 99]),
        ("trails_b", list(range(40, 300, 10)), [-1, 999]),
        ("memory", [-2.3, -1, -0.2, 0.4, 1.1], [-99, 999]),
        ("age", [65, 66, 67, 88, 99], []),
        ("mmse", [-4, -1, -0.3, 0.2, 0.4], []),  # As z-scores.
        ("memory", [-1, -5.1, -5.3, -5.6], []),
        ("mmse_change", [-9, -4, 0, 0, 1, 0], []),
        ("gain", [-4, -1, *[0] * 20, 1, 2], []),
        ("weight", [60, 61, 62, 88], []),
        ("percent", [70, 72, 75, 88, 99], []),
    ],
)
def test_codes_are_emptied_and_true_values_kept(name, true, codes):
    values = pd.Series([*true, *codes, np.nan], name=name)
    assert without_codes(values).dropna().tolist() == true
    assert list(coded_cells(values).values()) == [f"{name} is {code}, taken as a code for missing" for code in codes]


def test_signed_and_skewed_columns_lose_no_value():
    for rng in map(np.random.default_rng, range(100)):
        for values in (
            rng.normal(size=30).round(1),
            rng.normal(-1, 3, 30).round(),
            rng.lognormal(3.5, 0.5, 60).round(),
        ):
            assert not coded_cells(pd.Series(values, name="score"))
