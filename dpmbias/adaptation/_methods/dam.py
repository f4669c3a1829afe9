"""The domain adaptation machine (Duan et al., ICML 2009): eq. 11 of Tommasi et al.'s supplement.

For each class it solves, over the target's unlabelled rows u and any labelled ones l,

    min ½‖w‖² + C Σ max(0, |w·x + b − f| − ε) + (θ/2) (‖f_l − y_l‖² + Σ_s γ_s ‖f_u − f_s‖²)

where f_s are source s's scores, y is ±1 and f is free. Eliminating f leaves an ε-SVR towards y and
the γ-weighted mean of the f_s, whose training kernel has 1/θ and 1/(θ Σγ) added to its diagonal.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.svm import SVR

from dpmbias._errors import InputError
from dpmbias._params import check_number
from dpmbias.adaptation import _checks
from dpmbias.adaptation._base import AdaptationProblem, Adapter, Scorer
from dpmbias.adaptation._svm.one_vs_all import C_GRID, Costs, Linear, best_index, train, validate_C

MAX_TARGET_ROWS = 10_000  # whose kernel takes 800 MB
_LONE_SOURCE_GAMMA = 0.5  # the weight of a source that is the only one

_log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """Target rows (L, D), and whether each is of each class, as ±1 (L, K)."""

    X: np.ndarray
    signs: np.ndarray


def smooth(
    target: np.ndarray,
    sources: Sequence[Linear],
    gamma: np.ndarray,
    *,
    C: float,
    theta: float,
    epsilon: float,
    labelled: Labelled | None = None,
) -> Linear:
    """The machine's classifier for target rows (N, D), from the sources' and their weights."""
    shares = gamma / gamma.sum()
    blend = Linear(
        np.tensordot(shares, [source.coef for source in sources], axes=1),
        shares @ [source.intercept for source in sources],
    )
    scores, ridge = blend(target), np.full(len(target), 1 / (theta * gamma.sum()))
    if labelled is not None:
        target, scores = np.vstack([target, labelled.X]), np.vstack([scores, labelled.signs])
        ridge = np.append(ridge, np.full(len(labelled.X), 1 / theta))
    if np.ptp(scores, axis=0).max() <= 2 * epsilon:
        _log.warning(
            "the sources' scores vary by less than the machine's ε tube, which would make it "
            "constant; using those scores as they are"
        )
        return blend
    mean = target.mean(axis=0)  # The free intercept makes centring harmless, and it is faster.
    centred = target - mean
    kernel = centred @ centred.T
    kernel[np.diag_indices_from(kernel)] += ridge
    fits = [SVR(kernel="precomputed", C=C, epsilon=epsilon).fit(kernel, f) for f in scores.T]
    coef = np.array([fit.dual_coef_[0] @ centred[fit.support_] for fit in fits]).T
    machine = Linear(coef, np.array([fit.intercept_[0] for fit in fits]) - mean @ coef)
    if _is_one_class(machine(target)) and not _is_one_class(scores):
        _log.warning(
            "the machine gives every target row one class, though its sources don't: "
            "it needs more target rows, or features of a larger scale"
        )
    return machine


def _is_one_class(scores: np.ndarray) -> bool:
    return len(np.unique(scores.argmax(axis=1) if scores.shape[1] > 1 else scores > 0)) == 1


@dataclass(eq=False, repr=False, kw_only=True)
class AdaptationMachine(Adapter):
    """Fit the target to the weighted scores of one linear SVM per source dataset.

    It builds an N × N kernel, and takes at most 10,000 target rows. By default each source
    validates its own C, and the machine takes the best on average.

    Parameters
    ----------
    gamma : sequence of float, optional
        Each source's weight, in the sorted order of `datasets`. By default a lone source has 0.5,
        and several share 1 equally.
    theta : float, default 1
        How closely the machine must follow the sources.
    epsilon : float, default 0.1
        The half-width of the regression's tube.

    Attributes
    ----------
    gamma_, C_ : ndarray, float
        The values used.
    """

    gamma: ArrayLike | None = None
    theta: float = 1.0
    epsilon: float = 0.1

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: ArrayLike,
        datasets: ArrayLike | None = None,
        labelled_target: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Self:
        """Learn from the sources, the target's unlabelled rows and any labelled ones.

        Parameters
        ----------
        X, y, X_target, datasets : array_like
            As in `NoAdaptation.fit`.
        labelled_target : tuple of array_like, optional
            Further target rows (L, D) and their labels (L,), of any of the classes. The machine
            follows these labels there, in place of the sources' scores.
        """
        self._labelled_target = labelled_target
        return super().fit(X, y, X_target=X_target, datasets=datasets)

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        given = self._labelled_target
        self._labelled = None if given is None else _checked(given, problem)
        rows = len(problem.target) + (0 if self._labelled is None else len(self._labelled.X))
        _checks.require_kernel_size("the adaptation machine", "target rows", rows, MAX_TARGET_ROWS)
        check_number("theta", self.theta, 0, above=True)
        check_number("epsilon", self.epsilon, 0)
        members = self._members(problem)
        self.gamma_ = self._source_weights(len(members))
        parts = [(problem.X[rows], problem.y[rows]) for rows in members]
        if self.C is None:
            curves = np.array([validate_C(X, y, self.seed) for X, y in parts])
            costs = [C_GRID[best_index(curve)] for curve in curves]
            self.C_ = C_GRID[best_index(curves.mean(axis=0))]
        else:
            costs, self.C_ = [self.C] * len(parts), self.C
        self._sources = [
            train(X, y, Costs(C), self.seed) for (X, y), C in zip(parts, costs, strict=True)
        ]
        return self._reweighted(problem.target, self.gamma_)

    def _members(self, problem: AdaptationProblem) -> list[np.ndarray]:
        """One mask of rows per source."""
        members = [problem.datasets == index for index in range(len(problem.dataset_names))]
        for name, rows in zip(problem.dataset_names, members, strict=True):
            present = problem.classes[problem.y[rows]]
            _checks.require_classes(
                f"the source {name}", present, "another source", problem.classes
            )
        return members

    def _source_weights(self, count: int) -> np.ndarray:
        if self.gamma is None:
            return np.full(count, 1 / count if count > 1 else _LONE_SOURCE_GAMMA)
        gamma = np.atleast_1d(self.gamma)
        for weight in gamma.tolist():
            check_number("gamma", weight, 0)
        if len(gamma) != count or not gamma.any():
            raise InputError(f"gamma needs one weight for each of {count} sources, not all zero")
        return gamma.astype(float)

    def _reweighted(self, target: np.ndarray, gamma: np.ndarray) -> Linear:
        settings = {"C": self.C_, "theta": self.theta, "epsilon": self.epsilon}
        return smooth(target, self._sources, gamma, labelled=self._labelled, **settings)


def _checked(given: tuple[ArrayLike, ArrayLike], problem: AdaptationProblem) -> Labelled:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError("labelled_target must be a pair (X, y)")
    X = _checks.as_features("labelled_target's X", given[0], columns=problem.X.shape[1])
    names, codes = _checks.encode("labelled_target's y", given[1], len(X))
    known = problem.classes.tolist()
    if unknown := [name for name in names.tolist() if name not in known]:
        own = _checks.listed(known)
        raise InputError(f"labelled_target has the class {unknown[0]!r}; the source's are {own}")
    return Labelled(X, np.where(names[codes, None] == problem.classes, 1.0, -1.0))
