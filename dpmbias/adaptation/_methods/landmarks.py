"""Landmarks (Gong et al., ICML 2013): train on the source rows that look like the target."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import piqp
from scipy.optimize import LinearConstraint, minimize
from scipy.spatial.distance import cdist, pdist

from dpmbias._errors import InputError
from dpmbias._params import check_choice
from dpmbias.adaptation._base import AdaptationProblem, Adapter, Scorer
from dpmbias.adaptation._checks import require_kernel_size
from dpmbias.adaptation._methods.subspace import flow_map, principal_directions, subspace_pair
from dpmbias.adaptation._svm import one_vs_all

MAX_ROWS = 6_000  # source and target together
_LEAST_WEIGHT = 1e-8  # of a landmark
_TOLERANCE = 1e-10  # of the weights' optimality conditions
_EFFORT = one_vs_all.Effort(1e-3, 1000)
_MOST_STEPS = 15  # of the search for the kernels' weights
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _LandmarkSettings:
    scales: tuple[float, ...]  # ρ in exp(−ρ δ / median δ), narrowest kernel first.
    class_share: float  # Of its share of the source, how much weight a class must keep.
    above_median: bool  # Whether a landmark needs more than the median weight, or just any.
    most_selected: float  # A scale that selects more of the source than this is dropped.
    least_per_class: float  # A class with fewer landmarks than this share is topped up.
    costs: tuple[float, ...]


SETTINGS = {
    "supplement": _LandmarkSettings(
        scales=(16, 4, 1, 1 / 4, 1 / 16),
        class_share=1,
        above_median=True,
        most_selected=1,
        least_per_class=0,
        costs=(0.1, 1, 10, 100, 1000, 10_000),
    ),
    "gong": _LandmarkSettings(
        scales=tuple(2.0**power for power in range(6, -7, -1)),
        class_share=1 / 2,
        above_median=False,
        most_selected=2 / 3,
        least_per_class=1 / 3,
        costs=(1024,),
    ),
}


@dataclass(eq=False, repr=False, kw_only=True)
class Landmarks(Adapter):
    """Pick, at several scales, the source rows that are distributed like the target.

    Each scale moves its landmarks to the target and gives a geodesic flow kernel. An SVM on all
    the landmarks learns how to weight those kernels. The method builds n × n kernels, and takes
    at most 6,000 rows, source and target together.

    Parameters
    ----------
    settings : {"supplement", "gong"}, default "supplement"
        The scales, class constraint, threshold and default C of Tommasi et al., or of Gong's code.
        The first validates C in 10⁻¹ … 10⁴ on the rows that are no landmarks; Gong's is 1024.
    n_components : int, optional
        The subspaces' dimension d. By default the disagreement measure picks it.

    Attributes
    ----------
    scales_, kernel_weights_ : ndarray of shape (Q,)
        The scales that were kept, and the weight of each one's kernel.
    landmarks_ : bool ndarray of shape (Q, M)
        The source rows that each of those scales selected.
    n_components_, C_ : int, float
        The values used.
    """

    settings: str = "supplement"
    n_components: int | None = None

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        X, y, target = problem.X, problem.y, problem.target
        check_choice("settings", self.settings, SETTINGS)
        require_kernel_size("landmarks", "source and target rows", len(X) + len(target), MAX_ROWS)
        settings = SETTINGS[self.settings]
        Ps, Pt = subspace_pair(X, target, self.n_components)
        self.n_components_ = Ps.shape[1]
        flow = flow_map(Ps, Pt)
        weights = _weights_by_scale(X @ flow, y, target @ flow, settings)
        self.scales_, self.landmarks_ = _select(weights, y, settings)
        used = self.landmarks_.any(axis=0)
        maps = [_moved_flow(problem, chosen, Ps, Pt) for chosen in self.landmarks_]
        # Every kernel gets a trace of 1 on the training rows.
        maps = [L / (one_vs_all.typical_length(X[used] @ L) * np.sqrt(used.sum())) for L in maps]
        blocks, joined = [X[used] @ L for L in maps], np.hstack(maps)
        costs = settings.costs if self.C is None else (self.C,)
        fits = [learn_kernel_weights(blocks, y[used], C, self.seed) for C in costs]
        held = X[~used] @ joined
        correct = [one_vs_all.count_correct(fit, held, y[~used]) for _, fit in fits]
        best = one_vs_all.best_index(np.array(correct))
        if used.all() and len(costs) > 1:
            _log.warning("every source row is a landmark, so none can validate C = %g", costs[best])
        self.C_, (self.kernel_weights_, model) = costs[best], fits[best]
        return one_vs_all.Linear(joined @ model.coef, model.intercept)


def _weights_by_scale(
    source: np.ndarray, y: np.ndarray, target: np.ndarray, settings: _LandmarkSettings
) -> np.ndarray:
    """β (scales, M), for rows already mapped by the geodesic flow."""
    distances = pdist(np.vstack([source, target]), "sqeuclidean")
    median = np.median(distances) or distances.mean()
    within, across = (cdist(source, rows, "sqeuclidean") / median for rows in (source, target))
    shares = settings.class_share * np.bincount(y) / len(y)
    weights, likely = [], np.ones(len(y), dtype=bool)
    for scale in settings.scales:
        pull = np.exp(-scale * across).mean(axis=1)
        weights.append(match_means(np.exp(-scale * within), pull, y, shares, likely))
        likely = weights[-1] > 0  # A wider kernel mostly keeps a subset.
    return np.array(weights)


def _select(
    weights: np.ndarray, y: np.ndarray, settings: _LandmarkSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The scales to keep (Q,) and their landmarks (Q, M), among which every class occurs."""
    chosen = weights > _LEAST_WEIGHT
    if settings.above_median:
        chosen &= weights > np.median(weights, axis=1, keepdims=True)
    kept = chosen.mean(axis=1) <= settings.most_selected
    if not kept.any():
        _log.warning("every scale selects most of the source; keeping the one that selects least")
        kept[chosen.sum(axis=1).argmin()] = True
    for beta, landmarks in zip(weights, chosen, strict=True):
        for label in range(y.max() + 1):
            rows = np.flatnonzero(y == label)
            short = int(np.ceil(settings.least_per_class * len(rows))) - landmarks[rows].sum()
            landmarks[rows[~landmarks[rows]][: max(0, short)]] = True
            landmarks[rows[beta[rows].argmax()]] = True
    return np.array(settings.scales, dtype=float)[kept], chosen[kept]


def _moved_flow(
    problem: AdaptationProblem, chosen: np.ndarray, Ps: np.ndarray, Pt: np.ndarray
) -> np.ndarray:
    """The flow once the `chosen` rows join the target, in as many dimensions as the rest span."""
    if chosen.all():
        return flow_map(Ps, Pt)
    rest = principal_directions(problem.X[~chosen], Ps.shape[1])
    if not rest.size:
        return flow_map(Ps, Pt)
    joined = principal_directions(np.vstack([problem.target, problem.X[chosen]]), rest.shape[1])
    return flow_map(rest[:, : joined.shape[1]], joined)


def match_means(
    K: np.ndarray, k: np.ndarray, y: np.ndarray, shares: np.ndarray, likely: np.ndarray
) -> np.ndarray:
    """The weights β (M,), with exact zeros, that make the source's kernel mean the target's.

        min ½ βᵀKβ − kᵀβ    subject to    β ≥ 0,  Σβ = 1,  Σ_{class c} β ≥ share_c

    K is the kernel among source rows and k their mean kernel with the target. β is sparse and the
    solver's time is cubic, so it first solves for the `likely` rows (a mask with every class in
    it), and adds others until none would lower the objective.
    """
    working = likely.copy()
    while True:
        beta = np.zeros(len(y))
        beta[working] = _solve(K[np.ix_(working, working)], k[working], y[working], shares)
        gradient = K @ beta - k
        # At the optimum, a class's weighted rows all have the least gradient in the class.
        least = np.array([gradient[working & (y == label)].min() for label in range(len(shares))])
        better = gradient < least[y] - _TOLERANCE
        if not better.any():
            return beta
        working |= better


def _solve(K: np.ndarray, k: np.ndarray, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
    members = np.asfortranarray(y == np.arange(len(shares))[:, None], dtype=float)
    if np.isclose(shares.sum(), 1):
        constraints = {"A": members, "b": shares}
    else:
        constraints = {"A": np.ones((1, len(y))), "b": np.ones(1), "G": members, "h_l": shares}
    solver = piqp.DenseSolver()
    solver.settings.eps_abs = _TOLERANCE
    solver.settings.eps_duality_gap_abs = _TOLERANCE / 100
    solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 1e-14
    solver.setup(K.T, -k, x_l=np.zeros(len(y)), **constraints)
    status = solver.solve()
    if status != piqp.PIQP_SOLVED:
        raise InputError(f"the landmarks' weights could not be found for these features: {status}")
    # An interior point is never on a bound. Of a weight and its multiplier, the smaller is zero.
    return np.where(solver.result.x > solver.result.z_bl, solver.result.x, 0.0)


def learn_kernel_weights(
    blocks: Sequence[np.ndarray], y: np.ndarray, C: float, seed: int
) -> tuple[np.ndarray, one_vs_all.Linear]:
    """The weights of feature blocks (n, d_m), and the classifier of the blocks side by side.

    This is multiple kernel learning with SimpleMKL's objective. The weights w lie on the simplex
    and minimise the sum, over classes, of the one-vs-all SVM optima with kernel Σ w_m Z_m Z_mᵀ.
    The derivative in w_m is −½ Σ_classes ‖Z_mᵀa‖², where a holds the signed duals.
    """
    Z = np.hstack(blocks)
    centred = Z - Z.mean(axis=0)
    block_of = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    signs = np.where(y == np.arange(y.max() + 1)[:, None], 1.0, -1.0)
    # The constant feature is fixed, or the derivative would need a term for it.
    constant = one_vs_all.typical_length(centred) / np.sqrt(len(blocks))
    svms = one_vs_all.OneVsAll(len(signs), seed, _EFFORT)

    def fit(weights: np.ndarray) -> one_vs_all.Linear:
        roots = np.sqrt(weights.clip(min=0))[block_of]
        model = svms.fit(Z * roots, y, one_vs_all.Costs(C), constant=constant)
        return one_vs_all.Linear(model.coef * roots[:, None], model.intercept)

    def log_objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        fit(weights)
        squares = np.square((signs * svms.duals[:, :, 0]) @ centred).sum(axis=0)
        return np.log(svms.objective), -np.bincount(block_of, squares) / (2 * svms.objective)

    weights = np.full(len(blocks), 1 / len(blocks))
    if len(blocks) > 1:
        weights = minimize(
            log_objective,
            weights,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(blocks),
            constraints=LinearConstraint(np.ones(len(blocks)), 1, 1),
            options={"ftol": _EFFORT.tol / 10, "maxiter": _MOST_STEPS},
        ).x.clip(min=0)
        weights /= weights.sum()
    return weights, fit(weights)
