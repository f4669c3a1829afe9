"""What UnbiasSVM and UnbiasSVMCV share: checking the data, fitting one setting, predicting."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.svm._dataset_ids import distinct_ids, id_numbers
from dpmbias.svm._rows import VALUE_TYPES, Rows


class TrainingData(NamedTuple):
    """Checked training data. `labels` index `classes_` and `sources` index `datasets_`."""

    rows: Rows
    labels: np.ndarray
    sources: np.ndarray
    weights: np.ndarray

    def take(self, subset: np.ndarray) -> "TrainingData":
        return TrainingData(self.rows.take(subset), *(column[subset] for column in self[1:]))


@dataclass(eq=False, repr=False, kw_only=True)
class LinearUnbias(ClassifierMixin, BaseEstimator, ABC):
    """A one-against-all linear classifier with visual-world and per-dataset weights."""

    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    class_weight: dict[Any, float] | str | None = None
    tol: float = 1e-4
    max_iter: int = 1000
    random_state: Any = 0
    n_jobs: int | None = None

    # With metadata routing on, `datasets` arrives without a call to set_fit_request and its kind.
    __metadata_request__fit: ClassVar = {"datasets": True}
    __metadata_request__decision_function: ClassVar = {"datasets": True}
    __metadata_request__predict: ClassVar = {"datasets": True}
    __metadata_request__score: ClassVar = {"datasets": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, datasets: Any = None) -> Self:
        """Learn w_vw and a bias for each dataset, and return this estimator.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, n_features)
            The samples.
        y, sample_weight : array_like of shape (n,)
            Their labels and, optionally, their weights.
        datasets : array_like of shape (n,), optional
            Each sample's dataset id, of any hashable type. By default all have the id 0.
        """
        self._fit(X, y, sample_weight, datasets)
        return self

    @abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any, datasets: Any) -> None: ...

    def decision_function(self, X: Any, *, datasets: Any = None) -> np.ndarray:
        """Scores (n, classes); for two classes (n,), where positive means `classes_[1]`.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, n_features)
            The samples.
        datasets : array_like of shape (n,) or one id, optional
            A sample is scored with its dataset's w_i; with w_vw if it has no id, or a new one.
        """
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        scores = X @ self.coef_.T + self.intercept_
        if datasets is not None:
            sources = id_numbers(datasets, X.shape[0], self.datasets_)
            for source in np.unique(sources[sources >= 0]):
                own = np.flatnonzero(sources == source)
                scores[own] = X[own] @ self.dataset_coef_[source].T
                scores[own] += self.dataset_intercept_[source]
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any, *, datasets: Any = None) -> np.ndarray:
        """The best-scoring class (n,) of each sample.

        Parameters
        ----------
        X, datasets : array_like
            As in `decision_function`.
        """
        scores = self.decision_function(X, datasets=datasets)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, datasets: Any = None) -> float:
        """The accuracy of `predict`.

        Parameters
        ----------
        X, datasets : array_like
            As in `decision_function`.
        y, sample_weight : array_like of shape (n,)
            The true labels and, optionally, their weights.
        """
        return accuracy_score(y, self.predict(X, datasets=datasets), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, datasets: Any
    ) -> tuple[Any, np.ndarray, TrainingData]:
        """Check settings and data, and note the classes and datasets.

        Returns X, the sample weights, and the training data, whose weights include the classes'.
        """
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        check_number("intercept_scaling", self.intercept_scaling, 0, above=True)
        check_number("tol", self.tol, 0, above=True)
        check_integer("max_iter", self.max_iter, 1)
        # The solver refuses NaN and infinity without a pass of its own.
        layout = {"accept_sparse": "csr", "dtype": list(VALUE_TYPES), "order": "C"}
        X, y = validate_data(self, X, y, ensure_all_finite=False, **layout)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        sample_weight = _checked_weights(sample_weight, len(y))
        weights = sample_weight * self._class_weights(classes, labels, sample_weight)[labels]
        if len(np.unique(labels[weights > 0])) < 2:
            raise InputError("y has only one class of weight above zero; two classes are needed")
        datasets = 0 if datasets is None else datasets
        self.classes_, self.datasets_ = classes, distinct_ids(datasets, len(y))
        constant = self.intercept_scaling if self.fit_intercept else 0.0
        rows = Rows.from_matrix(X, intercept_feature=constant)
        sources = id_numbers(datasets, len(y), self.datasets_)
        return X, sample_weight, TrainingData(rows, labels, sources, weights)

    def _class_weights(
        self, classes: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray
    ) -> np.ndarray:
        if self.class_weight == "balanced":
            totals = np.bincount(labels, sample_weight)
            return totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf)
        weights = compute_class_weight(self.class_weight, classes=classes, y=classes[labels])
        for weight in weights:
            check_number("a class weight", weight, 0)
        return weights

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fit_setting(
        self,
        training: TrainingData,
        setting: dict[str, float],
        *,
        seed: int,
        solver: str = "dual",
        duals: Sequence[np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """Fit each class with the C1, C2 and lam of `setting`. Returns each one's duals."""
        # Imported here so that a fitted estimator predicts without Numba.
        from dpmbias.svm._solve import Solution, solve

        positives = [1] if len(self.classes_) == 2 else range(len(self.classes_))

        def fit_class(k: int) -> Solution:
            return solve(
                training.rows,
                np.where(training.labels == positives[k], 1, -1),
                training.sources,
                n_datasets=len(self.datasets_),
                sample_weight=training.weights,
                duals=None if duals is None else duals[k],
                solver=solver,
                tol=self.tol,
                max_epochs=self.max_iter,
                seed=seed,
                warn=False,
                **setting,
            )

        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        solutions = list(parallel_map(fit_class, range(len(positives)), n_jobs=n_jobs))
        world = np.array([solution.world for solution in solutions])
        biases = np.stack([solution.biases for solution in solutions], axis=1)
        self.coef_, self.intercept_ = _split(world, training.rows)
        self.dataset_coef_, self.dataset_intercept_ = _split(world + biases, training.rows)
        self.duality_gap_ = max(solution.gap for solution in solutions)
        self.n_iter_ = max(solution.epochs for solution in solutions)
        return [solution.duals for solution in solutions]

    def _warn_if_unconverged(self, gaps: Sequence[float]) -> None:
        if failed := sum(gap > self.tol for gap in gaps):
            which = "The solver" if len(gaps) == 1 else f"{failed} of {len(gaps)} fits"
            warnings.warn(
                f"{which} stopped at max_iter={self.max_iter} with a duality gap of up to "
                f"{max(gaps):.3g}, above tol={self.tol:.3g}. Scale the features, lower C1 and C2, "
                "or raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )


def _split(weights: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts, from the solver's weights along the last axis."""
    if rows.has_intercept:
        return weights[..., :-1].copy(), weights[..., -1] * rows.intercept_feature
    return weights, np.zeros(weights.shape[:-1])


def _checked_weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n, 1 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {n} samples")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError("sample_weight must not be negative, or all zero")
    return weights
