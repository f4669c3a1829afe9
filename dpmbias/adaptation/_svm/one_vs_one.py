"""One-vs-one linear SVMs, for three or more classes in a small subspace.

There a class often can't be cut from all the rest by one plane. Its one-vs-all SVM is then weak,
or w = 0, which loses the class. Two classes at a time can still be told apart.
"""

from collections.abc import Callable

import numpy as np
from sklearn.svm import SVC

from dpmbias.adaptation._svm.one_vs_all import C_GRID, best_index, folds, typical_length

# LIBSVM's time grows with C‖x‖², and well before this the fit has stopped changing.
_LARGEST_COST = 1e3


def train(X: np.ndarray, y: np.ndarray, C: float) -> Callable[[np.ndarray], np.ndarray]:
    """A function from rows to each class's votes (n, K). Margins add under ⅓, to break ties."""
    return SVC(kernel="linear", C=C).fit(X, y).decision_function


def choose_C(X: np.ndarray, y: np.ndarray, seed: int, X_held: np.ndarray) -> float:
    """The value of `C_GRID` that validates best in two folds, on held-out rows of `X_held`."""
    largest = _LARGEST_COST / typical_length(X - X.mean(axis=0)) ** 2
    grid = [C for C in C_GRID if largest >= C] or [largest]
    correct = np.zeros(len(grid))
    for held in filter(np.any, folds(y, np.zeros_like(y), seed)):
        scores = (train(X[~held], y[~held], C)(X_held[held]) for C in grid)
        correct += [np.count_nonzero(each.argmax(axis=1) == y[held]) for each in scores]
    return grid[best_index(correct)]
