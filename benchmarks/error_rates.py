"""Error rates in simulated cohorts that have relatives, or a variance that follows the outcome.

python benchmarks/error_rates.py relatives|variance|slopes|norms COHORTS
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from adpipe.features.norms import fit_curves
from adpipe.inference.design import Outcome, build_design
from adpipe.inference.mixed_model import fit_mixed_model, variance_bands
from adpipe.inference.permutation import permutation_test
from adpipe.learning.scores import OutOfFold, compare, summarise
from adpipe.learning.target import Target


def shared(rng, families, likeness, *shape):
    """Standard normal values that correlate by ``likeness`` within a family."""
    common, own = rng.normal(size=(2, len(families), *shape))
    return np.sqrt(likeness) * common[families] + np.sqrt(1 - likeness) * own


def percent(found):
    return " ".join(f"{share:5.1f}" for share in 100 * np.mean(found, axis=0).ravel())


def relatives(cohorts):
    """120 people. Fixed scores stand for an external validation, and a nearest mean is cross-validated."""
    print("Misses in %, as if unrelated and then by family: balanced accuracy, AUC, r, mae; in folds, chance and a tie")
    true = {"balanced_accuracy": special.ndtr(0.8), "auc": special.ndtr(1.6 / 2**0.5), "r": 0.6, "mae": 0.8 * 0.7979}
    for size, likeness in ((2, 1.0), (4, 0.8), (4, 0.4), (4, 0.0)):
        families, found = np.arange(120) // size, []
        for rng in map(np.random.default_rng, range(cohorts)):
            (signal, noise), ill = shared(rng, families, likeness, 2).T, families % 2 == 0
            fixed = [OutOfFold(ill, (1.6 * ill - 0.8 + noise)[None], [], families)]
            fixed.append(OutOfFold(0.6 * signal + 0.8 * noise, 0.6 * signal[None], [], families))
            target = Target([], ill, ("a", "b"), families)
            splits, rivals = target.splits(folds=3, repeats=3, seed=0), []
            for X in shared(rng, families, likeness, 5, 2).transpose(2, 0, 1):
                rivals.append(target.score(splits, [X[s.test] @ ((ill[s.train] - 0.5) @ X[s.train]) for s in splits]))
            for known in (None, families):
                one, other, *external = (replace(each, families=known) for each in (*rivals, *fixed))
                ends, chance = summarise(external[0]) | summarise(external[1]), summarise(one)
                row = [not ends[f"{name}_low"] < value < ends[f"{name}_high"] for name, value in true.items()]
                row.append(not chance["balanced_accuracy_low"] < 0.5 < chance["balanced_accuracy_high"])
                found.append([*row, compare(one, other)["p"] < 0.05])
        print(f"Families of {size}, alike by {likeness}: {percent(found[::2])}  | {percent(found[1::2])}", flush=True)


def null_scores(rng, count):
    """Yield an MMSE with a long tail of low scores, or a normal age; and each person's SD, which may follow it."""
    mmse, age = np.clip(30 - rng.gamma(1.5, 3, count).round(), 5, 30), rng.normal(70, 8, count)
    yield "MMSE, equal variances", mmse, np.ones(count)
    yield "MMSE, 1.3 times the variance at 15", mmse, np.sqrt(1 + 0.3 * (30 - mmse) / 15)
    yield "MMSE, 4 times the variance at 15", mmse, 1 + (30 - mmse) / 15
    yield "age, variance doubling every 12 years", age, 2 ** ((age - 70) / 24)


def variance(cohorts):
    """80 people and 500 independent voxels; or 10, as in a table of regions that go together."""
    print("Cohorts in %: with a finding by permuting, with one as adpipe tests, and in which it flips signs")
    for places in (500, 10):
        found = {}
        for seed, rng in enumerate(map(np.random.default_rng, range(cohorts))):
            for name, score, sd in null_scores(rng, 80):
                design = build_design(Outcome("score", pd.Series(score)), pd.DataFrame({"size": rng.normal(size=80)}))
                values = rng.normal(size=(80, places)) * sd[:, None]
                flip = bool(design.uneven(values, np.arange(places)))
                p = {
                    how: permutation_test(design.model(), values, permutations=100, seed=seed, flip=how).peak.min()
                    for how in {False, flip}
                }
                found.setdefault(name, []).append([p[False] < 0.05, p[flip] < 0.05, flip])
        for name, rows in found.items():
            print(f"{places} places, {name}: {percent(rows)}", flush=True)


def slopes(cohorts):
    """60 people with three visits, in the mixed model of a number. Each has ten regions, of which one is tested."""
    print("Cohorts in % with p < 0.05: with one variance, and as adpipe tests")
    years, found = np.arange(3.0), {}
    for rng in map(np.random.default_rng, range(cohorts)):
        for name, score, sd in list(null_scores(rng, 60))[2:3]:
            values = sd[:, None, None] * (rng.normal(size=(60, 10, 1)) * years + rng.normal(0, 0.5, (60, 10, 3)))
            design = build_design(Outcome("score", pd.Series(score)), pd.DataFrame(index=range(60)))
            uneven = design.uneven(values[..., 2] - values[..., 0], np.arange(10))
            columns, one = np.column_stack([np.ones(60), design.columns]), np.zeros(60, int)
            fits = [fit_mixed_model([years] * 60, values[:, 0], columns, one)]
            fits += [fit_mixed_model([years] * 60, values[:, 0], columns, variance_bands(score))] if uneven else fits
            found.setdefault(name, []).append([fit.estimate(np.eye(2)[1]).p < 0.05 for fit in fits])
    for name, rows in found.items():
        print(f"{name}: {percent(rows)}")


def norms(cohorts):
    """24 controls, whose relatives are of their age, and 100 measures."""
    print("New people in % under the 5th centile: as if the controls were unrelated, and by family")
    for size, likeness in ((2, 0.98), (2, 0.8), (3, 0.5), (2, 0.0)):
        families, found = np.r_[np.arange(24) // size, np.arange(24, 224)], []
        for rng in map(np.random.default_rng, range(cohorts)):
            people = pd.DataFrame(np.exp(0.1 * shared(rng, families, likeness, 100))).add_prefix("m")
            people = people.assign(age=rng.uniform(60, 80, 224)[families], sex="F", site="a")
            people = people.assign(tiv_ml=1400 + 100 * shared(rng, families, likeness))
            fits = (fit_curves(people[:24], pd.Series(kin))[0][0] for kin in (np.arange(24), families[:24]))
            scored = (fit.z_scores(people[24:][fit.design.refusals(people[24:]) == ""]) for fit in fits)
            found.append([np.mean(z.to_numpy() < special.ndtri(0.05)) for z in scored])
        print(f"Families of {size}, alike by {likeness}: {percent(found)}", flush=True)


if __name__ == "__main__":
    {"relatives": relatives, "variance": variance, "slopes": slopes, "norms": norms}[sys.argv[1]](int(sys.argv[2]))
