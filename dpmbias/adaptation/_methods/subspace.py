"""Subspace alignment (Fernando et al., ICCV 2013) and the geodesic flow kernel (Gong et al., 2012).

Both map each domain linearly, by the two principal subspaces, and classify there.
"""

import logging
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh, svdvals
from scipy.linalg.blas import dsymv
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.metrics import pairwise_distances_argmin_min

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_integer
from dpmbias.adaptation._base import AdaptationProblem, Adapter, Scorer
from dpmbias.adaptation._checks import as_features
from dpmbias.adaptation._svm import one_vs_one
from dpmbias.adaptation._svm.one_vs_all import Costs, Linear, choose_C, train

_DISAGREE = 0.995  # The paper asks for 1; its code rounds to two decimals.
_SEARCH_STAGES = (64, 256)  # dimensions searched at first, and at most
_LARGEST_GRAM = 2500  # rows of a Gram matrix that is formed
_LANCZOS_SIZE_PER_VECTOR = 12  # rows for each eigenvector, from which Lanczos is quicker
_RANK_TOLERANCE = 1e-12  # the share of the largest eigenvalue that counts as zero
CLASSIFIERS = ("svm", "1nn")
_SMALLEST_SINE = 1e-10  # of a principal angle that is not zero
_log = logging.getLogger(__name__)


def principal_directions(X: np.ndarray, most: int) -> np.ndarray:
    """The top principal directions of X (n, D), as orthonormal columns (D, min(most, rank)).

    They are eigenvectors of the smaller of XᵀX and XXᵀ, to machine precision.
    """
    centred = X - X[0]  # Makes constant columns exactly zero, which the mean alone does not.
    centred -= centred.mean(axis=0)
    count = min(most, len(X) - 1, X.shape[1])
    if count < 1 or not centred.any():
        return np.empty((X.shape[1], 0))
    wide = len(X) <= X.shape[1]
    values, vectors = _top_eigenpairs(centred if wide else centred.T, count)
    order = np.argsort(-values)[: np.count_nonzero(values > _RANK_TOLERANCE * values.max())]
    basis = centred.T @ vectors[:, order] / np.sqrt(values[order]) if wide else vectors[:, order]
    return basis * np.sign(basis[np.abs(basis).argmax(axis=0), np.arange(len(order))])


def _top_eigenpairs(A: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of AAᵀ, which is formed only when it is small or most of it is wanted."""
    size = len(A)
    if size > _LARGEST_GRAM and 2 * count < size:
        product = LinearOperator((size, size), lambda v: A @ (v @ A), dtype=float)
    else:
        gram = (A @ A.T).T
        if size < _LANCZOS_SIZE_PER_VECTOR * max(count, 20):
            return eigh(gram, subset_by_index=(size - count, size - 1), check_finite=False)
        product = LinearOperator((size, size), lambda v: dsymv(1.0, gram, v), dtype=float)
    return eigsh(product, count, which="LA", v0=np.random.default_rng(0).standard_normal(size))


def disagreement_dimension(X: ArrayLike, X_target: ArrayLike) -> int:
    """The subspace dimension that Gong et al.'s disagreement measure picks for two domains.

    It is the first d at which both domains' subspaces have a direction all but orthogonal to
    the subspace of their union. If there is none, it is the last d searched: the least of 256,
    half the number of features, and the rank of each domain.

    Parameters
    ----------
    X, X_target : array_like of shape (M, D) and (N, D)
        The two domains' rows.

    Returns
    -------
    int
        The dimension d.
    """
    X = as_features("X", X)
    source, _ = subspace_pair(X, as_features("X_target", X_target, columns=X.shape[1]), None)
    return source.shape[1]


def subspace_pair(
    source: np.ndarray, target: np.ndarray, dimension: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Both domains' bases (D, d); without a `dimension`, the disagreement measure picks it."""
    if dimension is not None:
        check_integer("n_components", dimension, 1, source.shape[1])
        return _basis("source", source, dimension), _basis("target", target, dimension)
    both = np.vstack([source, target])
    searched = 0
    for stage in _SEARCH_STAGES:
        most = min(stage, max(1, source.shape[1] // 2))
        Ps, Pt = _basis("source", source, 1, most), _basis("target", target, 1, most)
        joint = principal_directions(both, most)
        last = min(Ps.shape[1], Pt.shape[1], joint.shape[1])
        overlaps = Ps.T @ joint, Pt.T @ joint
        for d in range(searched + 1, last + 1):
            if np.mean([_largest_sine(overlap[:d, :d]) for overlap in overlaps]) >= _DISAGREE:
                return Ps[:, :d], Pt[:, :d]
        searched = last
        if last < stage:
            break
    _log.info("the domains' subspaces never disagree fully; using %d dimensions", searched)
    return Ps[:, :searched], Pt[:, :searched]


def _basis(name: str, X: np.ndarray, least: int, most: int | None = None) -> np.ndarray:
    if len(X) <= least:
        raise InputError(
            f"too few samples for a subspace of {least} dimensions: "
            f"the {name} has {len(X)} and needs at least {least + 1}"
        )
    basis = principal_directions(X, most or least)
    if basis.shape[1] < least:
        raise InputError(
            f"too few distinct samples for a subspace of {least} dimensions: "
            f"the {name}'s {len(X)} span only {basis.shape[1]}"
        )
    return basis


def _largest_sine(overlap: np.ndarray) -> float:
    return float(np.sqrt(max(0.0, 1 - svdvals(overlap, check_finite=False)[-1] ** 2)))


class NearestNeighbour:
    """Scores a row, for each class, by minus its distance to the nearest example of the class."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        self.mean = X.mean(axis=0)  # Centring keeps the distances precise.
        self.examples = [X[y == label] - self.mean for label in np.unique(y)]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        rows = X - self.mean
        return -np.transpose([pairwise_distances_argmin_min(rows, own)[1] for own in self.examples])


@dataclass(frozen=True, eq=False)
class _Projected:
    project: Linear
    classify: Scorer

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.classify(self.project(X))


@dataclass(eq=False, repr=False, kw_only=True)
class SubspaceMethod(Adapter):
    """A method that derives one map per domain from the two principal subspaces."""

    n_components: int | None = None
    classifier: str = "svm"
    _votes: ClassVar[bool] = True

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        check_choice("classifier", self.classifier, CLASSIFIERS)
        Ps, Pt = subspace_pair(problem.X, problem.target, self.n_components)
        self.n_components_ = Ps.shape[1]
        source_map, target_map = self._maps(problem, Ps, Pt)
        self.source_map_, self.target_map_ = source_map.coef, target_map.coef
        Z = source_map(problem.X)
        if self.classifier == "1nn":
            return _Projected(target_map, NearestNeighbour(Z, problem.y))
        # Held-out source rows go through the target's map, as the rows to classify will. Through
        # the source's, validation can't see that a large C undoes the alignment.
        as_target = (problem.X - problem.X.mean(axis=0)) @ target_map.coef + Z.mean(axis=0)
        if len(problem.classes) > 2 and self._votes:
            self.C_ = self.C or one_vs_one.choose_C(Z, problem.y, self.seed, as_target)
            return _Projected(target_map, one_vs_one.train(Z, problem.y, self.C_))
        self.C_ = choose_C(Z, problem.y, self.C, self.seed, as_target)
        return _Projected(target_map, train(Z, problem.y, Costs(self.C_), self.seed))

    @abstractmethod
    def _maps(
        self, problem: AdaptationProblem, Ps: np.ndarray, Pt: np.ndarray
    ) -> tuple[Linear, Linear]:
        """The source's map and the target's, from their bases (D, d)."""


class SubspaceAlignment(SubspaceMethod):
    """Turn the source's principal subspace onto the target's, and classify there.

    M = PsᵀPt minimises ‖Ps M − Pt‖. After each domain's own mean is subtracted, source rows
    map by Ps M and target rows by Pt.

    Parameters
    ----------
    n_components : int, optional
        The subspaces' dimension d. By default the disagreement measure picks it.
    classifier : {"svm", "1nn"}, default "svm"
        The SVMs are one-vs-one, so with three or more classes a score counts votes.

    Attributes
    ----------
    source_map_, target_map_ : ndarray of shape (D, d)
        Ps M and Pt.
    n_components_, C_ : int, float
        The values used.
    """

    def _maps(
        self, problem: AdaptationProblem, Ps: np.ndarray, Pt: np.ndarray
    ) -> tuple[Linear, Linear]:
        aligned = Ps @ (Ps.T @ Pt)
        source_map = Linear(aligned, -problem.X.mean(axis=0) @ aligned)
        return source_map, Linear(Pt, -problem.target.mean(axis=0) @ Pt)


def flow_map(Ps: np.ndarray, Pt: np.ndarray) -> np.ndarray:
    """L (D, 2d) such that the geodesic flow kernel is G = LLᵀ, for orthonormal bases (D, d).

    With PsᵀPt = U cos(θ) Vᵀ, the shortest path between the two subspaces is
    Φ(t) = A cos(tθ) + B sin(tθ), where A = Ps U and B is the unit part of Pt V outside A.
    The kernel G = ∫₀¹ ΦΦᵀ dt is one 2 × 2 block per angle in the basis (A, B), so its root
    needs no D × D matrix.
    """
    features, dimension = Ps.shape
    if 2 * dimension > features:
        raise InputError(
            f"a geodesic flow between subspaces of {dimension} dimensions needs at least "
            f"{2 * dimension} features, and there are {features}"
        )
    U, cosines, Vt = np.linalg.svd(Ps.T @ Pt)
    A = Ps @ U
    outside = Pt @ Vt.T - A * cosines
    sines = np.linalg.norm(outside, axis=0)
    B = outside / np.where(sines > _SMALLEST_SINE, sines, np.inf)
    angles = np.arctan2(sines, cosines)
    # The integrals of cos², cos·sin and sin². With sinc they hold at θ = 0 too.
    p = (1 + np.sinc(2 * angles / np.pi)) / 2
    q = np.sin(angles) * np.sinc(angles / np.pi) / 2
    r = 1 - p
    # Each block's Cholesky factor; p ≥ ½.
    return np.hstack([(A * p + B * q) / np.sqrt(p), B * np.sqrt((r - q**2 / p).clip(min=0))])


class GeodesicFlow(SubspaceMethod):
    """Classify with the kernel that averages all subspaces between the source's and the target's.

    Parameters
    ----------
    n_components : int, optional
        The subspaces' dimension d, at most D/2. By default the disagreement measure picks it.
    classifier : {"svm", "1nn"}, default "svm"
        The SVMs are one-vs-one, as in `SubspaceAlignment`. The published figures use "1nn".

    Attributes
    ----------
    source_map_, target_map_ : ndarray of shape (D, 2d)
        Both are L, where the kernel is xᵀLLᵀx′.
    n_components_, C_ : int, float
        The values used.
    """

    def _maps(
        self, problem: AdaptationProblem, Ps: np.ndarray, Pt: np.ndarray
    ) -> tuple[Linear, Linear]:
        root = flow_map(Ps, Pt)
        shared = Linear(root, np.zeros(root.shape[1]))
        return shared, shared
