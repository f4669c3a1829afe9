"""Latent domain discovery (Hoffman et al., ECCV 2012), which Tommasi et al. call "reshape".

Every class has one local mean μ in each domain, and every domain has a mean m. Descent on

    Σ_rows ‖x − μ(class, domain)‖² + Σ_classes Σ_domains ‖μ(class, domain) − m(domain)‖²

finds domains and not classes, because each class must give one cluster to each domain.

The supplement picks one domain, or the domains' weights, by accuracy on the target. The methods
here have no target labels, so they use every domain. `oracle_candidates` gives a study the
supplement's candidates, and a result chosen among them is an oracle's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus
from sklearn.linear_model import LogisticRegression

from dpmbias._errors import InputError
from dpmbias._params import check_integer, check_seed
from dpmbias.adaptation._base import SHARED_PARAMETERS, AdaptationProblem, Adapter, Scorer
from dpmbias.adaptation._checks import as_features, encode
from dpmbias.adaptation._methods.baselines import NoAdaptation, Unbias
from dpmbias.adaptation._methods.dam import AdaptationMachine
from dpmbias.adaptation._methods.subspace import SubspaceAlignment
from dpmbias.adaptation._svm.one_vs_all import typical_length

_STARTS = 10  # random ones, of which the best descends
_MOST_ROUNDS = 100  # of descent, and of k-means
_TOLERANCE = 1e-3  # the relative gain below which descent stops
_GAMMA_STEPS = 10  # The oracle tries γ in tenths.
_RESHAPE_SECTIONS = f"""{SHARED_PARAMETERS}\
n_domains : int, default 2
    The number of domains to discover.

Attributes
----------
domains_ : ndarray of shape (M,)
    Each source row's domain.
"""


@dataclass(frozen=True, eq=False)
class Discovery:
    """The latent domains that `discover_domains` found.

    Attributes
    ----------
    domains : ndarray of shape (n,)
        Each row's domain.
    means : ndarray of shape (n_domains, D)
        The domains' means.
    objectives : ndarray
        The objective after each round.
    """

    domains: np.ndarray
    means: np.ndarray
    objectives: np.ndarray


def discover_domains(X: ArrayLike, y: ArrayLike, *, n_domains: int = 2, seed: int = 0) -> Discovery:
    """Split labelled rows into domains that each hold every class.

    Parameters
    ----------
    X, y : array_like of shape (n, D) and (n,)
        The rows and their labels.
    n_domains : int, default 2
        The number of domains to discover.
    seed : int, default 0
        Seeds k-means.

    Returns
    -------
    Discovery
        Its `domains` are numbered arbitrarily, and can be `UnbiasSVM.fit`'s `datasets`.
    """
    check_integer("n_domains", n_domains, 2)
    check_seed(seed)
    X = as_features("X", X)
    classes, labels = encode("y", y, len(X))
    sizes = np.bincount(labels)
    if sizes.min() < n_domains:
        raise InputError(
            f"discovering {n_domains} domains needs at least {n_domains} examples of every class, "
            f"and class {classes[sizes.argmin()]} has {sizes.min()}"
        )
    centre = X.mean(axis=0)
    groups = [X[labels == label] - centre for label in range(len(classes))]
    rng = np.random.default_rng(seed)
    starts = (_Clustering(groups, n_domains, rng) for _ in range(_STARTS))
    state = min(starts, key=_Clustering.spread)
    objectives = [state.objective()]
    for _ in range(_MOST_ROUNDS):
        state.descend()
        objectives.append(state.objective())
        if objectives[-2] - objectives[-1] <= _TOLERANCE * objectives[-2]:
            break
    domains = np.empty(len(X), dtype=int)
    domains[np.argsort(labels, kind="stable")] = np.concatenate(state.clusters)
    return Discovery(domains, state.means + centre, np.array(objectives))


class _Clustering:
    """Each class's clusters and local means (K, S, D), kept in the order of the domains."""

    def __init__(self, groups: list[np.ndarray], n_domains: int, rng: np.random.Generator) -> None:
        self.groups = groups
        starts = [_k_means(rows, n_domains, rng) for rows in groups]
        self.clusters = [clusters for clusters, _ in starts]
        self.local = np.array([means for _, means in starts])
        self.means = _seeds(np.vstack(list(self.local)), n_domains, rng)
        self._match()

    def descend(self) -> None:
        for label, rows in enumerate(self.groups):
            self.clusters[label] = _reassign(rows, self.local[label], self.clusters[label])
            sums, counts = _totals(rows, self.clusters[label], len(self.means))
            self.local[label] = (sums + self.means) / (counts + 1)
        self._match()

    def _match(self) -> None:
        """Give each class's clusters to the domains, one each, and move the domains' means."""
        for label, local in enumerate(self.local):
            _, domains = linear_sum_assignment(cdist(local, self.means, "sqeuclidean"))
            self.clusters[label] = domains[self.clusters[label]]
            self.local[label] = local[np.argsort(domains)]
        self.means = self.local.mean(axis=0)

    def spread(self) -> float:
        return float(np.square(self.local - self.means).sum())

    def objective(self) -> float:
        classes = zip(self.groups, self.local, self.clusters, strict=True)
        return self.spread() + sum(np.square(rows - local[at]).sum() for rows, local, at in classes)


def _seeds(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return kmeans_plusplus(rows, count, random_state=int(rng.integers(2**32)))[0]


def _k_means(
    rows: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Clusters (n,), none of them empty even if rows repeat, and their means (count, D)."""
    means, clusters = _seeds(rows, count, rng), np.arange(len(rows)) % count
    for _ in range(_MOST_ROUNDS):
        before, clusters = clusters, _reassign(rows, means, clusters)
        means = np.divide(*_totals(rows, clusters, count))
        if np.array_equal(before, clusters):
            break
    return clusters, means


def _reassign(rows: np.ndarray, means: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Each row's nearest mean, except that a cluster about to empty keeps its nearest row.

    A row that stays where it was costs what it did, so the objective still can't rise.
    """
    distances = cdist(rows, means, "sqeuclidean")
    clusters = distances.argmin(axis=1)
    while not (counts := np.bincount(clusters, minlength=len(means))).all():
        empty = counts.argmin()
        clusters[np.where(before == empty, distances[:, empty], np.inf).argmin()] = empty
    return clusters


def _totals(rows: np.ndarray, clusters: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    members = (clusters == np.arange(count)[:, None]).astype(float)
    return members @ rows, members.sum(axis=1, keepdims=True)


def _fit_each(method: Adapter, problem: AdaptationProblem, domains: np.ndarray) -> list[Scorer]:
    """The method's scorer with each domain in turn as the only source."""
    members = domains == np.unique(domains)[:, None]
    X, y, datasets = problem.X, problem.y, problem.datasets
    parts = (replace(problem, X=X[rows], y=y[rows], datasets=datasets[rows]) for rows in members)
    return [method._fit(part) for part in parts]  # noqa: SLF001


class _DomainClassifier:
    """The probability (n, S) that rows belong to each discovered domain."""

    def __init__(self, X: np.ndarray, domains: np.ndarray) -> None:
        self.mean = X.mean(axis=0)
        self.length = typical_length(X - self.mean)
        self.model = LogisticRegression(max_iter=1000).fit((X - self.mean) / self.length, domains)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict_proba((X - self.mean) / self.length)


@dataclass(frozen=True, eq=False)
class _WeightedScores:
    """The weighted sum of the domains' scores. The weights (S,) may depend on the row."""

    members: list[Scorer]
    weights: np.ndarray | _DomainClassifier

    def __call__(self, X: np.ndarray) -> np.ndarray:
        weights = self.weights(X) if callable(self.weights) else self.weights[None]
        return (np.stack([member(X) for member in self.members], axis=2) * weights[:, None]).sum(2)


@dataclass(eq=False, repr=False, kw_only=True)
class _ReshapeMethod(Adapter):
    """A method that first splits the source into latent domains."""

    n_domains: int = 2
    _SHARED_SECTIONS = _RESHAPE_SECTIONS

    def _discover(self, problem: AdaptationProblem) -> np.ndarray:
        labels = problem.classes[problem.y]
        found = discover_domains(problem.X, labels, n_domains=self.n_domains, seed=self.seed)
        self.domains_ = found.domains
        return self.domains_

    def _domain_shares(self) -> np.ndarray:
        return np.bincount(self.domains_) / len(self.domains_)


class Reshape(_ReshapeMethod):
    """One linear SVM per discovered domain, weighted by how likely a row is to come from each."""

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        domains = self._discover(problem)
        members = _fit_each(NoAdaptation(C=self.C, seed=self.seed), problem, domains)
        return _WeightedScores(members, _DomainClassifier(problem.X, domains))


class _AlignmentWithMargins(SubspaceAlignment):
    """One-vs-all, for scores that are added up: a domain's votes weigh the same however unsure."""

    _votes = False


@dataclass(eq=False, repr=False, kw_only=True)
class ReshapeAlignment(_ReshapeMethod):
    """Subspace alignment from each discovered domain, with scores weighted by the domains' sizes.

    Parameters
    ----------
    n_components : int, optional
        As in `SubspaceAlignment`, but the SVMs are one-vs-all.
    """

    n_components: int | None = None

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        domains = self._discover(problem)
        method = _AlignmentWithMargins(n_components=self.n_components, C=self.C, seed=self.seed)
        self._members = _fit_each(method, problem, domains)
        return _WeightedScores(self._members, self._domain_shares())

    def _alternatives(self, target: np.ndarray) -> Iterator[np.ndarray]:
        """The predictions (N,) from each domain alone."""
        for member in self._members:
            yield self.classes_[member(target).argmax(axis=1)]


@dataclass(eq=False, repr=False, kw_only=True)
class ReshapeMachine(_ReshapeMethod, AdaptationMachine):
    """The adaptation machine, with the discovered domains as its sources.

    Parameters
    ----------
    gamma, theta, epsilon : optional
        As in `AdaptationMachine`, but γ defaults to the domains' sizes.
    """

    def _members(self, problem: AdaptationProblem) -> list[np.ndarray]:
        domains = self._discover(problem)
        return [domains == domain for domain in range(self.n_domains)]

    def _source_weights(self, count: int) -> np.ndarray:
        return self._domain_shares() if self.gamma is None else super()._source_weights(count)

    def _alternatives(self, target: np.ndarray) -> Iterator[np.ndarray]:
        """The predictions (N,) for every γ in tenths that sums to 1.

        The supplement's sweep starts at γ₁ = 0.1. Domain numbers are arbitrary, so this one
        includes 0.
        """
        for tenths in product(range(_GAMMA_STEPS + 1), repeat=self.n_domains):
            if sum(tenths) == _GAMMA_STEPS:
                model = self._reweighted(target, np.array(tenths) / _GAMMA_STEPS)
                yield self.classes_[model(target).argmax(axis=1)]


@dataclass(eq=False, repr=False, kw_only=True)
class ReshapeUnbias(_ReshapeMethod, Unbias):
    """`Unbias` with the discovered domains as its datasets, for a source of unknown mixture."""

    def _datasets(self, problem: AdaptationProblem) -> np.ndarray:
        return self._discover(problem)


def oracle_candidates(method: Any, target: np.ndarray) -> Iterator[np.ndarray]:
    """The predictions among which the supplement chooses, for a fitted "reshape-sa" or "-dam"."""
    return method._alternatives(target)  # noqa: SLF001
