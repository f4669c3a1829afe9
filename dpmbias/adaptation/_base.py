"""The interface that every method shares. It has no place for the target's labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from inspect import cleandoc
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dpmbias._errors import InputError
from dpmbias._params import check_number, check_seed
from dpmbias.adaptation._checks import as_features, encode

Scorer = Callable[[np.ndarray], np.ndarray]
"""Target rows (n, D) to one score per class (n, K)."""

SHARED_PARAMETERS = """
Other Parameters
----------------
C : float, optional
    The SVM's cost. Unless said above, two-fold validation on the source picks it in 10⁻⁶ … 10³.
seed : int, default 0
    Seeds the validation folds and the solver.
"""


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
    """A classifier for the target domain, learnt from a labelled source."""

    C: float | None = None
    seed: int = 0
    _SHARED_SECTIONS: ClassVar[str] = SHARED_PARAMETERS  # the end of every method's docstring

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cleandoc(cls.__doc__ or "") + "\n" + cls._SHARED_SECTIONS

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, X_target: ArrayLike, datasets: ArrayLike | None = None
    ) -> Self:
        """Learn a classifier for the target, and return it. Methods for one source pool them.

        Parameters
        ----------
        X, X_target : array_like of shape (M, D) and (N, D)
            The source's rows, and the target's unlabelled ones.
        y, datasets : array_like of shape (M,)
            Each source row's label and, optionally, its dataset.
        """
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
        self._scorer = self._fit(AdaptationProblem(X, labels, membership, target, classes, names))
        self.classes_, self.n_features_in_ = classes, X.shape[1]
        return self

    @abstractmethod
    def _fit(self, problem: AdaptationProblem) -> Scorer: ...

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores (n, classes); for two classes (n,), positive for the second.

        Parameters
        ----------
        X : array_like of shape (n, D)
            Rows of the target domain, whether or not `fit` saw them.
        """
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class (n,) of each row.

        Parameters
        ----------
        X : array_like of shape (n, D)
            Rows of the target domain, whether or not `fit` saw them.
        """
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
