"""One person's rate of change, by least squares."""

from typing import NamedTuple

import numpy as np


class Slope(NamedTuple):
    """The first two fields have a value for each region."""

    per_year: np.ndarray
    standard_error: np.ndarray
    """From the scatter about the line. NaN with two visits, which leave none."""
    visits: int


def merge_repeats(years: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the rows of (scans, regions) values that share a time. Repeats share that day's errors, so count once."""
    times, visit = np.unique(years, return_inverse=True)
    members = visit == np.arange(len(times))[:, None]
    return times, members @ values / members.sum(1, keepdims=True)


def fit_slope(years: np.ndarray, values: np.ndarray) -> Slope:
    """Fit a line to each column of (scans, regions) values. The scans must span some time."""
    years, values = merge_repeats(years, values)
    years, values = years - years.mean(), values - values.mean(0)
    per_year = years @ values / (years @ years)
    variance = ((values - np.outer(years, per_year)) ** 2).sum(0) / (len(years) - 2 or np.nan)
    return Slope(per_year, np.sqrt(variance / (years @ years)), len(years))
