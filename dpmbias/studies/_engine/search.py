"""Which values of C1, C2 and λ tuning tries. Methods that are compared try equally many.

A search is an array (settings, 4) of C1, C2, λ and the score, in which the earlier wins a tie.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice, product

import numpy as np

from dpmbias.svm import SOURCES_GRID, Costs

_NEAR = 4  # settings tried at a time around the best
_MORE_COSTS = 3  # times that the range of C1 + C2 may widen
_MORE_NEAR = 2  # times that the search around the best may go on
_SHAPE_STEP = 4.0  # the factor between neighbouring values of λ, and of C1 / C2
_FLAT = 0.001  # A gain in AP below this is no reason to look further.

Score = Callable[[list[Costs]], np.ndarray]


def search(
    methods: Sequence[str], given: Costs, factors: np.ndarray, score: Score
) -> dict[str, np.ndarray]:
    """Each method's search: C1 + C2 times the seven `factors`, then four settings near the best.

    `factors` rise geometrically. While one method ends a stage on an edge, all go on.
    """
    starts = {method: given.for_method(method) for method in methods}
    step, nearest = factors[1] / factors[0], np.argsort(abs(np.log2(factors)), kind="stable")
    tried = {
        method: _scored([start.scaled(factor) for factor in factors], score)[nearest]
        for method, start in starts.items()
    }

    def extend(method: str, settings: list[Costs]) -> None:
        tried[method] = np.vstack([tried[method], _scored(settings, score)])

    def ends() -> set[str]:
        return {edge for rows in tried.values() for edge in edges(rows)}

    beyond = {"lowest C": factors[0] / step, "highest C": factors[-1] * step}
    for _ in range(_MORE_COSTS):
        for edge in sorted(ends()):
            for method, start in starts.items():
                extend(method, [start.scaled(beyond[edge])])
            beyond[edge] *= step if edge == "highest C" else 1 / step
    for _ in range(1 + _MORE_NEAR):
        for method, rows in tried.items():
            fresh = (s for s in _near(best(rows), step) if not _among(s, rows))
            extend(method, list(islice(fresh, _NEAR)))
        if ends() <= beyond.keys():
            break
    return tried


def search_published(methods: Sequence[str], scale: float, score: Score) -> dict[str, np.ndarray]:
    """Tommasi et al.'s 72 settings with their costs times `scale`, and as many for a baseline.

    Multitask has each one's C1 + C2 and λ. Pooled has no λ, so it covers that range more finely.
    """
    axes = (SOURCES_GRID["C1"], SOURCES_GRID["C2"], SOURCES_GRID["lam"][::-1])
    grid = [Costs(*values).scaled(scale) for values in product(*axes)]
    totals = np.geomspace(sum(grid[0][:2]), sum(grid[-1][:2]), len(grid))
    grids = {
        "unbias": grid,
        "multitask": [setting.for_method("multitask") for setting in grid],
        "pooled": [Costs(total) for total in totals.tolist()],
    }
    return {method: _scored(grids[method], score) for method in methods}


def best(tried: np.ndarray) -> Costs:
    """The first of the highest-scoring rows of a search."""
    return Costs(*tried[np.argmax(np.nan_to_num(tried[:, 3])), :3].tolist())


def edges(tried: np.ndarray, *, published: bool = False) -> list[str]:
    """The ends, such as "highest C", at which a search scored clearly more than anywhere else."""
    C1, C2, lam, scores = np.nan_to_num(tried).T
    if published:
        axes = {"C1": C1, "C2": C2, "λ": lam}
        return [edge for name, values in axes.items() for edge in _edge(name, values, scores)]
    share = C1 / (C1 + C2)
    series = _equal(share, share[0]) & _equal(lam, lam[0])
    return [
        *_edge("C", (C1 + C2)[series], scores[series]),
        *_edge("C1/C2", share, scores),
        *_edge("λ", lam, scores),
    ]


def _edge(name: str, values: np.ndarray, scores: np.ndarray) -> Iterator[str]:
    for side, end in (("lowest", values.min()), ("highest", values.max())):
        at = _equal(values, end)
        if not at.all() and scores[at].max() > scores[~at].max() + _FLAT:
            yield f"{side} {name}"


def _near(setting: Costs, step: float) -> Iterator[Costs]:
    """The nearest first. Pooled refines its C, multitask varies λ, and Unbias λ and C1 / C2."""
    C1, C2, lam = setting
    for ring in count(1):
        if C2 == 0:
            yield from (setting.scaled(step ** (power / 3**ring)) for power in (-2, -1, 1, 2))
        elif C1 == 0:
            for power in (-2 * ring, 1 - 2 * ring, 2 * ring - 1, 2 * ring):
                yield Costs(C1, C2, lam * _SHAPE_STEP**power)
        else:
            corners = product((-ring, ring), repeat=2)
            for powers in (*corners, (-ring, 0), (ring, 0), (0, -ring), (0, ring)):
                odds, stiffness = (_SHAPE_STEP**power for power in powers)
                yield Costs(C1 * odds, C2, lam * stiffness).scaled((C1 + C2) / (C1 * odds + C2))


def _scored(settings: list[Costs], score: Score) -> np.ndarray:
    return np.column_stack([settings, score(settings)])


def _among(setting: Costs, tried: np.ndarray) -> bool:
    return bool(_equal(tried[:, :3], setting).all(axis=1).any())


def _equal(values: np.ndarray, other: Costs | float) -> np.ndarray:
    return np.isclose(values, other, rtol=1e-9, atol=0)
