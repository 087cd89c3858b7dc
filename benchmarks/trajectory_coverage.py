"""How often the mixed model's 95% intervals hold the truth in simulated tables, and the power of its trial size.

python benchmarks/trajectory_coverage.py [COHORTS]
"""

import sys
import time

import numpy as np
from scipy import stats

from adpipe.inference.mixed_model import fit_mixed_model, time_spread
from adpipe.inference.trial import people_per_arm, trial_size

RATES, SPREADS, AGE_EFFECT = np.array([-4.0, -1.0]), np.array([2.0, 0.6]), -0.05
TRIAL_YEARS, TRIAL = np.array([0, 1.0]), {"power": 0.8, "alpha": 0.05}
STUDIES = {  # Patients and controls, their scans' noise, the planned visits, and the chance of missing a later one.
    "8 + 8, three visits": ((8, 8), (0.6, 0.6), (0, 1, 2), 0),
    "15 + 45, five visits, dropout, noisier patients": ((15, 45), (0.9, 0.6), (0, 0.5, 1, 2, 3), 0.3),
    "30 + 20, two visits": ((30, 20), (0.6, 0.6), (0, 1), 0),
}


def cohort(rng, sizes, noise, planned, missing):
    groups = np.repeat([0, 1], sizes)
    age = rng.normal(3 * (groups == 0), 6)  # Patients are older.
    years = [
        np.array([t + rng.normal(0, 0.05) * (t > 0) for n, t in enumerate(planned) if n < 2 or rng.random() > missing])
        for _ in groups
    ]
    slopes = RATES[groups] + AGE_EFFECT * age + rng.normal(0, SPREADS[groups])
    values = [
        rng.normal(0, 12) + slope * own + rng.normal(0, noise[group], len(own))
        for slope, own, group in zip(slopes, years, groups, strict=True)
    ]
    return years, values, np.column_stack([np.eye(2)[groups], age]), groups


def simulated_power(rng, per_arm, rate, noise, trials=2000):
    """Run trials of patients, scan by scan, in which treatment removes a quarter of ``rate``."""
    slopes = rng.normal(0, SPREADS[0], (2, trials, per_arm)) + np.array([0, rate / 4])[:, None, None]
    scans = slopes[..., None] * TRIAL_YEARS + rng.normal(0, noise, (*slopes.shape, len(TRIAL_YEARS)))
    seen = scans @ (TRIAL_YEARS - TRIAL_YEARS.mean()) / time_spread(TRIAL_YEARS)
    return np.mean(stats.ttest_ind(*seen, axis=1).pvalue < TRIAL["alpha"])


def main(count):
    contrasts = {"patients": [1, 0, 0], "controls": [0, 1, 0], "difference": [1, -1, 0]}
    for name, study in STUDIES.items():
        rng, start, noise = np.random.default_rng(0), time.process_time(), study[1][0]
        sd = np.sqrt(SPREADS[0] ** 2 + noise**2 / time_spread(TRIAL_YEARS))
        held, sizes = {}, {}
        for _ in range(count):
            fit = fit_mixed_model(*cohort(rng, *study))
            for term, contrast in contrasts.items():
                estimate, truth = fit.estimate(np.array(contrast)), contrast[:2] @ RATES
                held.setdefault(term, []).append(estimate.interval[0] < truth < estimate.interval[1])
                if term != "controls":
                    size = trial_size(estimate, *fit.slope_variance(0, TRIAL_YEARS), slowing=0.25, **TRIAL)
                    needed = people_per_arm(0.25 * abs(truth) / sd, **TRIAL)
                    held.setdefault(f"trial from {term}", []).append(size.low <= needed <= size.high)
                    sizes.setdefault(truth, []).append(size.per_arm)
        print(f"{name} ({(time.process_time() - start) / count:.3f} s a fit)")
        print("  covered:", ", ".join(f"{term} {np.mean(hits):.1%}" for term, hits in held.items()))
        for truth, found in sizes.items():
            per_arm = int(np.median(found))
            print(f"  median size {per_arm} has power {simulated_power(rng, per_arm, truth, noise):.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
