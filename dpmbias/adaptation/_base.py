"""The interface that every method shares. It has no place for the target's labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dpmbias._errors import InputError
from dpmbias._params import check_number, check_seed
from dpmbias.adaptation._checks import as_features, encode

Scorer = Callable[[np.ndarray], np.ndarray]
"""Target rows (n, D) to one score per class (n, K)."""


@dataclass(frozen=True, eq=False)
class AdaptationProblem:
    """Checked input: source rows (M, D) with class and dataset indices (M,), target rows (N, D)."""

    X: np.ndarray
    y: np.ndarray
    datasets: np.ndarray
    target: np.ndarray
    classes: np.ndarray
    dataset_names: np.ndarray


@dataclass(eq=False, repr=False, kw_only=True)
class Adapter(ClassifierMixin, BaseEstimator, ABC):
    """A classifier for the target domain, learnt from a labelled source.

    Parameters
    ----------
    C : float, optional
        The SVM's cost. By default it is validated on the source.
    seed : int
        Seeds the validation folds and the solver.
    """

    C: float | None = None
    seed: int = 0

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, X_target: ArrayLike, datasets: ArrayLike | None = None
    ) -> Self:
        """Learn from source rows `X` (M, D), their labels `y` (M,) and target rows (N, D).

        `datasets` (M,) names each source row's dataset. Methods made for one source pool them.
        """
        return self._learn(self._problem(X, y, X_target, datasets))

    def _problem(
        self, X: ArrayLike, y: ArrayLike, X_target: ArrayLike, datasets: ArrayLike | None
    ) -> AdaptationProblem:
        if self.C is not None:
            check_number("C", self.C, 0, above=True)
        check_seed(self.seed)
        X = as_features("X", X)
        target = as_features("X_target", X_target, columns=X.shape[1])
        classes, labels = encode("y", y, len(X))
        if len(classes) < 2:
            raise InputError(f"the source has only the class {classes[0]}; it needs two or more")
        if datasets is None:
            datasets = np.zeros(len(X), dtype=int)
        names, membership = encode("datasets", datasets, len(X))
        return AdaptationProblem(X, labels, membership, target, classes, names)

    def _learn(self, problem: AdaptationProblem) -> Self:
        self._scorer = self._fit(problem)
        self.classes_, self.n_features_in_ = problem.classes, problem.X.shape[1]
        return self

    @abstractmethod
    def _fit(self, problem: AdaptationProblem) -> Scorer: ...

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores (n, K) of target-domain rows; for two classes (n,), positive for the second."""
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class (n,) of target-domain rows, whether or not `fit` saw them."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "classes_")
        return self._scorer(as_features("X", X, columns=self.n_features_in_))


def chosen_settings(method: Adapter) -> dict[str, float]:
    """The values that `fit` used, of the settings that it can choose."""
    names = ("n_components", "C", "C1", "C2", "lam")
    return {name: getattr(method, f"{name}_") for name in names if hasattr(method, f"{name}_")}


scores_by_class = Adapter._scores  # noqa: SLF001
