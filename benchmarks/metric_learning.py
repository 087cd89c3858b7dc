"""ML-TPS beside 1-NN and the other metric learners, and its closed form beside SLSQP.

OMP_NUM_THREADS=1 python benchmarks/metric_learning.py [FOLDER of CSV tables with a `label` column] [--rivals]
"""

from collections.abc import Iterator
from pathlib import Path
from time import process_time

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, minimize
from sklearn import datasets
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adpipe import MLTPS
from adpipe.learning.itml import ITML
from adpipe.learning.lmnn import LMNN, MultiMetricLMNN
from adpipe.learning.mmc import MMC
from adpipe.learning.pairs import pair_scatters
from adpipe.learning.plml import PLML
from adpipe.learning.spline import radial_kernel

Table = tuple[NDArray, NDArray]

MAIN = {
    "1-NN": KNeighborsClassifier(1),
    "NCA": NeighborhoodComponentsAnalysis(random_state=0),
    "ML-TPS": MLTPS(),
    "unweighted": MLTPS(scaling="standard"),
    "optimum": MLTPS(scaling="standard", progress=1),
}
RIVALS = {"MMC": MMC(), "ITML": ITML(), "LMNN": LMNN(), "mm-LMNN": MultiMetricLMNN(), "PLML": PLML()}


def patch_like(samples: int, features: int, rng: np.random.Generator) -> Table:
    """Correlated columns that each shift a little with the class."""
    y = np.arange(samples) % 2
    noise = rng.normal(size=(samples, features)) + 0.7 * rng.normal(size=(samples, 1))
    return noise + np.outer(y, np.linspace(0.3, 2, features)), y


def made_up_tables(seed: int) -> Iterator[tuple[str, Table]]:
    rng = np.random.default_rng(seed)
    square, halves = rng.uniform(-1, 1, (300, 2)), np.arange(300) % 2
    rings = datasets.make_circles(300, noise=0.08, factor=0.5, random_state=seed)
    moons = datasets.make_moons(300, noise=0.25, random_state=seed)
    blobs = datasets.make_classification(300, 7, n_informative=5, n_classes=4, class_sep=1.5, random_state=seed)
    for name, (X, y), noise_columns in [
        ("rings", rings, 4),
        ("rings", rings, 20),
        ("XOR", (square, square.prod(axis=1) > 0), 6),
        ("moons", moons, 0),
        ("moons", moons, 5),
        ("Gaussians", (rng.normal(size=(300, 3)) + 1.3 * halves[:, None], halves), 27),
        ("four classes", blobs, 5),
        ("patch-like", patch_like(217, 12, rng), 0),
    ]:
        yield f"{name} + {noise_columns} noise", (np.c_[X, rng.normal(size=(len(X), noise_columns))], y)


def accuracy(learner: BaseEstimator, table: Table, repeats: int, seed: int) -> float:
    steps = [learner] if is_classifier(learner) else [learner, KNeighborsClassifier(1)]
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=seed)
    return 100 * cross_val_score(make_pipeline(StandardScaler(), *steps), *table, cv=folds, error_score="raise").mean()


def fit_seconds(learner: BaseEstimator, table: Table, fits: int) -> float:
    start = process_time()
    for _ in range(fits):
        clone(learner).fit(*table)
    return (process_time() - start) / fits


def against_slsqp(X: NDArray, y: NDArray) -> str:
    """Equation 7 from the identity, with SLSQP given the scatter matrices and exact gradients."""
    model = MLTPS(lam=100.0, progress=1, scaling="standard").fit(X, y)
    ours, start = fit_seconds(model, (X, y), 20), process_time()
    scaled, anchors, size = StandardScaler().fit_transform(X), model.spline_.anchors, X.shape[1]
    similar, different = pair_scatters(np.c_[scaled, radial_kernel(scaled, anchors)], y)
    cost = similar + np.diag(np.repeat([0, model.lam_], [size, len(anchors)]))
    cost, spread = (np.kron(form, np.eye(size)) / np.trace(different[:size, :size]) for form in (cost, different))
    sides = np.c_[np.zeros((size + 1, size)), np.c_[np.ones(len(anchors)), anchors].T]
    constraints = [
        {"type": "ineq", "fun": lambda t: t @ spread @ t - 1, "jac": lambda t: 2 * spread @ t},
        LinearConstraint(np.kron(sides, np.eye(size)), 0, 0),
    ]
    solver = minimize(
        lambda t: (t @ cost @ t, 2 * cost @ t),
        np.eye(len(similar), size).ravel(),
        method="SLSQP",
        jac=True,
        constraints=constraints,
        options={"maxiter": 500, "ftol": 1e-9},
    )
    theirs = process_time() - start
    return (
        f"closed form: J = {model.objective_:.8f} in {1000 * ours:.1f} ms; SLSQP: J = {solver.fun:.8f} in "
        f"{theirs:.1f} s ({solver.nit} steps); {theirs / ours:.0f} times faster"
    )


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rivals", is_flag=True, help="Add MMC, ITML, LMNN, multi-metric LMNN and PLML.")
@click.option("--repeats", default=3, show_default=True, help="Repeats of the three folds.")
@click.option("--seed", default=0, show_default=True)
def main(folder: Path | None, rivals: bool, repeats: int, seed: int) -> None:
    learners = MAIN | RIVALS if rivals else MAIN
    groups = {"made up": dict(made_up_tables(seed))}
    if folder:
        frames = {path.stem: pd.read_csv(path) for path in sorted(folder.glob("*.csv"))}
        groups["real"] = {name: (frame.drop(columns="label"), frame["label"]) for name, frame in frames.items()}
    for group, tables in groups.items():
        rows = [[accuracy(each, table, repeats, seed) for each in learners.values()] for table in tables.values()]
        scores = pd.DataFrame(rows, index=list(tables), columns=list(learners))
        scores.loc[f"mean, {group}"] = scores.mean()
        print(scores.round(1).to_string(), end="\n\n")

    rng = np.random.default_rng(seed)
    for features in (12, 30):
        table = patch_like(145, features, rng)
        times = (f"{name} {1000 * fit_seconds(each, table, 3):.0f}" for name, each in learners.items())
        print(f"CPU ms a fit, 145 x {features}:", ", ".join(times))
    for shape in [(1450, 12), (14_500, 12), (145, 10_000)]:
        print(f"ML-TPS, {shape[0]} x {shape[1]}: {fit_seconds(MLTPS(), patch_like(*shape, rng), 1):.1f} CPU s")
    print(against_slsqp(*patch_like(145, 12, rng)))


if __name__ == "__main__":
    main()
