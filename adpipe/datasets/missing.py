"""Numbers that stand for "not done", such as -4 or 999, and how to tell them from true values."""

import re
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from adpipe.datasets.values import name_key, words_of

_CODES = (-1, -4, -9, -99, -999, -9999, 88, 99, 888, 999, 8888, 9999)  # ADNI's, NACC's and the usual ones.
_SMALL = (-1, -4, -9)  # A z-score or a change takes these values too.
_SCALES = {
    r"age": (18, 120),
    r"(mmse|moca|naccmmse)(score|total)?(bl)?": (0, 30),
    r"(faq|gds|gd)(score|total)?(bl)?": (0, 30),
    r"cdr(global|glob|sb|sum)?(bl)?": (0, 18),
    r"adas(cog)?(11|13)?(bl)?": (0, 85),
    r"(pt|years|yearsof)?(educ|educat|education)(years)?": (0, 40),
    r"apoee?4(count)?": (0, 2),
    r"(input)?(e?tiv|icv)(ml)?": (1000, 3000),
}
_ON_SCALE = 0.9  # A few values may be mistyped. With more off the scale, the column is in other units.
_SIGNED = re.compile(r"change|delta|diff|slope|resid|centred|centered|\bz\b|zscore")
_GAP_SD = 3  # A score of 99 lies next to the other values, and a code far from them.
_GAP_RATIO = 1.5  # A weight of 88 is three SD above a few light people's, but not half as large again.
_ENOUGH = 20  # Among this many values of a signed quantity, some would lie at or below zero.


@cache
def _named(name: str) -> tuple[tuple[int, int] | None, bool]:
    """Give the range of the scale that a column is named for, and whether its name says that it has a sign."""
    scale = next((limits for pattern, limits in _SCALES.items() if re.fullmatch(pattern, name_key(name))), None)
    return scale, bool(_SIGNED.search(words_of(name)))


def _is_code(code: int, true: np.ndarray, is_signed: bool) -> bool:
    """Judge a code against the values that are taken as true."""
    low, high = true.min(), true.max()
    # Whole numbers that are nearly all alike have an SD far under their step.
    gap = _GAP_SD * max(true.std(ddof=1), 0.5 * np.array_equal(true, true.round()))
    if code > 0:
        return code > max(high + gap, high * _GAP_RATIO) or code < min(low - gap, low / _GAP_RATIO)
    if is_signed or low < 0:
        return code not in _SMALL and code < min(low - gap, low * _GAP_RATIO)
    return code < low - gap or (low > 0 and len(true) >= _ENOUGH)


def missing_codes(name: str, numbers: ArrayLike) -> list[float]:
    """List the usual codes for a missing value that cannot be true values of a column.

    Parameters
    ----------
    name : str
        The column's. That of a known scale, such as ``mmse``, gives its range.
    numbers : array-like
        The values to judge by, with NaN for an empty cell.

    Returns
    -------
    list of float
        Those that do not occur are listed too, so that what training subjects show can be applied to others.
    """
    numbers, (scale, is_signed) = np.asarray(numbers, float), _named(name)
    true = numbers[np.isfinite(numbers) & ~np.isin(numbers, _CODES)]
    if scale and np.sum((scale[0] <= true) & (true <= scale[1])) >= _ON_SCALE * len(true) and not np.any(true < 0):
        return [float(code) for code in _CODES if not scale[0] <= code <= scale[1]]
    codes = []
    for code in _CODES if len(true) > 1 else ():
        if _is_code(code, true, is_signed):
            codes.append(float(code))
        else:  # A true -1 shows that -4 may be true as well.
            true = np.append(true, numbers[numbers == code])
    return codes


def without_codes(values: pd.Series) -> pd.Series:
    """Empty the cells of a column of numbers that hold one of its `missing_codes`. Text is left as it is."""
    if not pd.api.types.is_numeric_dtype(values) or not np.isin(values.to_numpy(float), _CODES).any():
        return values
    return values.mask(values.isin(missing_codes(str(values.name), values)))


def coded_cells(values: pd.Series) -> dict[str, str]:
    """Say, by subject, which cells of a column `without_codes` empties."""
    coded = values[values.notna() & without_codes(values).isna()]
    return {str(id): f"{values.name} is {code:g}, taken as a code for missing" for id, code in coded.items()}
