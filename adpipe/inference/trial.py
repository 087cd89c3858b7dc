"""The size of a trial of two equal arms, whose outcome is each person's slope."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from adpipe.inference.mixed_model import Estimate


class TrialSize(NamedTuple):
    """People in each arm, with a 95% interval. Its upper end is infinite where the rate may be zero."""

    per_arm: float
    low: float
    high: float


def people_per_arm(effect_size: float, power: float, alpha: float) -> float:
    """The size at which a two-sided t-test has this power against a difference of ``effect_size`` SDs.

    It is the normal formula, with Guenther's (1981) term for the t distribution.
    """
    if effect_size <= 0:
        return np.inf
    z_alpha, z_power = stats.norm.ppf([1 - alpha / 2, power])
    return max(np.ceil(2 * ((z_alpha + z_power) / effect_size) ** 2 + z_alpha**2 / 4), 2.0)


def trial_size(
    rate: Estimate, variance: float, freedom: float, *, slowing: float, power: float, alpha: float
) -> TrialSize:
    """Size a trial to see a share of a ``rate`` removed, among people whose slopes have this ``variance``.

    The interval is the delta method's on the rate over the slopes' SD. It allows for the error of both, the
    variance's through its degrees of ``freedom``.
    """
    ratio = abs(rate.value) / np.sqrt(variance)
    of_rate = stats.t.ppf(0.975, rate.freedom) ** 2 * rate.variance / variance
    margin = np.sqrt(of_rate + stats.norm.ppf(0.975) ** 2 * ratio**2 / (2 * freedom))
    return TrialSize(*(people_per_arm(slowing * (ratio + shift), power, alpha) for shift in (0, margin, -margin)))
