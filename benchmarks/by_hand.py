"""The classifiers of shape that are written by hand, beside scikit-learn's, on one training fold of Feng's size.

Each gives its scores at every dimension in one pass, where scikit-learn needs a fit for each.
"""

from time import process_time

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from adpipe.learning.by_dimension import score_dimensions

PEERS = {"lda": LinearDiscriminantAnalysis(solver="lsqr", priors=[0.5, 0.5]), "30-nn": KNeighborsClassifier(30)}
FITS_A_FOLD = (5 * 14 + 90) / 90  # Five inner folds at 14 dimensions, and then all 90.
FOLDS = {"lda": ("default", 5 * 60), "30-nn": ("feng", 2 * 15 * 60)}  # Classifiers, experiments and folds.


def seconds(work, *arguments) -> float:
    start = process_time()
    work(*arguments)
    return process_time() - start


def each_dimension(peer, train, y, test):
    return [peer.fit(train[:, :count], y).predict_proba(test[:, :count]) for count in range(1, 91)]


if __name__ == "__main__":
    data, y = np.random.default_rng(0).normal(size=(385, 90)), np.arange(321) % 2 == 0
    with threadpool_limits(1):
        for name, peer in PEERS.items():
            ours = min(
                seconds(score_dimensions, name, data[:321], y, data[321:], np.arange(1, 91), 0) for _ in range(5)
            )
            theirs = min(seconds(each_dimension, peer, data[:321], y, data[321:]) for _ in range(3))
            preset, folds = FOLDS[name]
            print(
                f"{name}: {1000 * ours:.1f} ms against {1000 * theirs:.0f} ms, {theirs / ours:.0f} times faster; "
                f"scikit-learn would add about {(theirs - ours) * FITS_A_FOLD * folds:.0f} CPU s to `{preset}`"
            )
