from typing import NamedTuple

import numpy as np
import pytest
from sklearn.svm import LinearSVC


class Biased(NamedTuple):
    """Synthetic datasets that share a rule, each with a bias of its own."""

    X: np.ndarray
    y: np.ndarray
    datasets: np.ndarray

    def objective(self, world, biases, C1, C2, lam, weight=1.0):
        own = (self.X * (world + biases[self.datasets])).sum(axis=1)
        loss = C1 * np.maximum(1 - self.y * (self.X @ world), 0)
        loss += C2 * np.maximum(1 - self.y * own, 0)
        return (world @ world + np.sum(lam * (biases**2).sum(axis=1))) / 2 + np.sum(weight * loss)

    def liblinear(self, C1, C2, lam, weight=1.0):
        """w and the Δ_i, from an ordinary SVM on stacked rows."""
        (n, width), count = self.X.shape, self.datasets.max() + 1
        root = np.sqrt(np.full(count, lam))
        stacked = np.zeros((2, n, 1 + count, width))
        stacked[:, :, 0] = self.X
        stacked[1, np.arange(n), 1 + self.datasets] = self.X / root[self.datasets, None]
        costs = np.outer([C1, C2], weight * np.ones(n)).ravel()
        used = costs > 0
        svm = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**7, random_state=0)
        svm.fit(stacked.reshape(2 * n, -1)[used], np.tile(self.y, 2)[used], costs[used])
        blocks = svm.coef_.reshape(1 + count, width)
        return blocks[0], blocks[1:] / root[:, None]

    def optimum(self, *setting):
        return self.objective(*self.liblinear(*setting), *setting)

    def with_constant(self, value):
        return self._replace(X=np.column_stack([self.X, np.full(len(self.y), value)]))


@pytest.fixture(scope="session")
def make_biased():
    def make(n=150, width=43, mean=0.3, seed=0):
        random = np.random.default_rng(seed)
        X, datasets = random.normal(size=(n, width)), np.arange(n) % 3
        rules = random.normal(size=width) + 0.7 * random.normal(size=(3, width))
        scores = (X * rules[datasets]).sum(axis=1) / width**0.5 + 0.3 * random.normal(size=n)
        return Biased(X / 4 + mean, np.where(scores > 0.3, 1, -1), datasets)

    return make


@pytest.fixture(scope="session")
def biased(make_biased):
    return make_biased()
