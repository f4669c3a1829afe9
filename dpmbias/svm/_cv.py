"""Choosing C1, C2 and λ by cross-validation, with warm starts along the grid."""

import copy
import logging
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, check_scoring
from sklearn.model_selection import LeaveOneGroupOut, ParameterGrid, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_integer
from dpmbias.svm._base import LinearUnbias, TrainingData
from dpmbias.svm._estimator import UnbiasSVM
from dpmbias.svm._folds import stratified_folds
from dpmbias.svm._weights import SOURCES_GRID, check_setting

logger = logging.getLogger(__name__)

_NAMES = ("C1", "C2", "lam")
_GRIDS = {
    "leave-one-source-out": [
        {"C1": [C1], "C2": [0.0, C1 / 2, C1 * 2], "lam": [0.5, 5.0]}
        for C1 in (0.001, 0.01, 0.1, 1.0, 10.0)
    ],
    "sources": SOURCES_GRID,
}


@dataclass(eq=False, repr=False, kw_only=True)
class UnbiasSVMCV(LinearUnbias):
    """`UnbiasSVM` with C1, C2 and λ chosen by how well w_vw scores on held-out samples.

    It also has the attributes of `UnbiasSVM`, fitted to all samples with the chosen setting.

    Parameters
    ----------
    grid : dict, list of dicts or None
        Values of "C1", "C2" and "lam", as in `GridSearchCV`; one left out has `UnbiasSVM`'s
        default. None is Tommasi et al.'s grid for `selection="sources"`. Otherwise it is C1 from
        0.001 to 10 by tens, C2 of 0, C1/2 and 2 C1, and λ of 0.5 and 5.
    selection : "leave-one-source-out" or "sources"
        Hold out each dataset in turn, or folds drawn from all datasets. With one dataset there
        is none to leave out, so folds are used.
    cv : int, splitter or iterable of splits
        Those folds. A number gives that many, each with its share of every dataset and class.
        A splitter that takes groups is given the datasets.
    scoring : str, callable or None
        A scikit-learn scorer. None is accuracy. "average_precision", the papers' measure, is a
        mean over the classes that have held-out positives and negatives.
    fit_intercept, intercept_scaling, class_weight, tol, max_iter, random_state, n_jobs : optional
        As in `UnbiasSVM`.

    Attributes
    ----------
    best_params_ : dict
        The chosen "C1", "C2" and "lam". A tie goes to the smallest C1, then the smallest C2.
    best_score_ : float
        Its mean score on the held-out samples.
    cv_results_ : dict
        "params", "mean_test_score" and "split0_test_score", "split1_test_score" and so on, with
        one entry for each setting. A split that can't be trained or scored is NaN, and is left
        out of the mean.
    """

    grid: Any = None
    selection: str = "leave-one-source-out"
    cv: Any = 3
    scoring: Any = None
    tol: float = 1e-3

    def _fit(self, X: Any, y: Any, sample_weight: Any, datasets: Any) -> None:
        """Search the grid, then fit the best setting."""
        check_choice("selection", self.selection, _GRIDS)
        settings, seed = self._settings(), self._seed()
        X, weights, training = self._prepare(X, y, sample_weight, datasets)
        folds, gaps = self._folds(X, training, seed), []
        scores = np.full((len(folds), len(settings)), np.nan)
        by_ap = self.scoring == "average_precision"
        scorer = _mean_ap if by_ap else check_scoring(self, self.scoring)
        for k, (train, test) in enumerate(folds):
            part, duals, model = training.take(train), None, copy.copy(self)
            if len(np.unique(part.labels[part.weights > 0])) < 2 or not weights[test].any():
                continue
            held_out = X[test], self.classes_[training.labels[test]]
            weighted = {} if sample_weight is None else {"sample_weight": weights[test]}
            for s, setting in enumerate(settings):
                duals = model._fit_setting(part, setting, seed=seed, duals=duals)
                scores[k, s] = scorer(model, *held_out, **weighted)
                gaps.append(model.duality_gap_)
        self._choose(settings, scores)
        self._fit_setting(training, self.best_params_, seed=seed)
        self._warn_if_unconverged([*gaps, self.duality_gap_])

    def _settings(self) -> list[dict[str, float]]:
        """The grid's distinct settings, from the most regularised up, as warm starts like."""
        defaults, settings = UnbiasSVM().get_params(), {}
        for given in ParameterGrid(_GRIDS[self.selection] if self.grid is None else self.grid):
            for name in given:
                check_choice("a key of the grid", name, _NAMES)
            setting = {name: given.get(name, defaults[name]) for name in _NAMES}
            check_setting(**setting)
            # Without C2 there are no biases, and λ has no effect.
            lam = setting["lam"] if setting["C2"] else 0
            settings[setting["C1"], setting["C2"], -lam] = setting
        if not settings:
            raise InputError("the grid is empty")
        return [settings[key] for key in sorted(settings)]

    def _folds(self, X: Any, training: TrainingData, seed: int) -> list[tuple[Any, Any]]:
        if self.selection == "leave-one-source-out":
            if len(self.datasets_) > 1:
                return list(LeaveOneGroupOut().split(X, groups=training.sources))
            logger.warning("there is only one dataset, so folds of it are held out instead")
        if not isinstance(self.cv, Integral):
            splitter = check_cv(self.cv, training.labels, classifier=True)
            grouped = "groups" in get_routing_for_object(splitter).consumes("split", ["groups"])
            return list(splitter.split(X, training.labels, training.sources if grouped else None))
        check_integer("cv", self.cv, 2)
        fold = stratified_folds(training.labels, int(self.cv), datasets=training.sources, seed=seed)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]

    def _choose(self, settings: list[dict[str, float]], scores: np.ndarray) -> None:
        usable = ~np.isnan(scores).any(axis=1)
        if not usable.any():
            raise InputError(
                "no split has two classes both in its training and in its held-out samples; "
                "if each dataset holds one class, use selection='sources'"
            )
        if not usable.all():
            logger.warning("%d of %d splits can't be scored", (~usable).sum(), len(usable))
        means = scores[usable].mean(axis=0)
        self.cv_results_ = {"params": settings, "mean_test_score": means}
        self.cv_results_ |= {f"split{k}_test_score": row for k, row in enumerate(scores)}
        self.best_params_, self.best_score_ = settings[means.argmax()], float(means.max())


def _mean_ap(model: LinearUnbias, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
    scores = model.decision_function(X).reshape(len(y), -1)
    counted = y if sample_weight is None else y[sample_weight > 0]
    precisions = [
        average_precision_score(y == label, column, sample_weight=sample_weight)
        for label, column in zip(model.classes_[-scores.shape[1] :], scores.T, strict=True)
        if 0 < np.sum(counted == label) < len(counted)
    ]
    return float(np.mean(precisions)) if precisions else np.nan
