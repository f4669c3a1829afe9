"""Self-labelling, as in the supplement of Tommasi et al."""

from dataclasses import dataclass

import numpy as np

from dpmbias._params import check_integer
from dpmbias.adaptation._base import AdaptationProblem, Adapter, Scorer
from dpmbias.adaptation._svm.one_vs_all import Costs, OneVsAll, choose_C


def most_confident(scores: np.ndarray, per_class: int) -> np.ndarray:
    """The rows of `scores` (n, K) to label next.

    Among the rows predicted as a class, those that score above their mean compete by their lead
    over the runner-up class.
    """
    predicted = scores.argmax(axis=1)
    second, first = np.sort(scores, axis=1)[:, -2:].T
    picks: list[int] = []
    for label in np.unique(predicted):
        rows = np.flatnonzero(predicted == label)
        rows = rows[first[rows] > first[rows].mean()]
        picks.extend(rows[np.argsort(second[rows] - first[rows], kind="stable")[:per_class]])
    return np.array(picks, dtype=int)


@dataclass(eq=False, repr=False, kw_only=True)
class SelfLabelling(Adapter):
    """Add the target rows that the SVM is surest of to its training set, and train again.

    A row that is picked keeps its label and leaves the pool. C stays as chosen on the source.

    Parameters
    ----------
    rounds : int, default 10
        How often rows are added.
    per_class : int, default 2
        The most rows that a class gains in one round.

    Attributes
    ----------
    picked_, picked_labels_ : ndarray
        The target rows that were added, in order, and the class that each was given.
    C_ : float
        The cost that the SVM used.
    """

    rounds: int = 10
    per_class: int = 2

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        check_integer("rounds", self.rounds, 0)
        check_integer("per_class", self.per_class, 1)
        X, y, target = problem.X, problem.y, problem.target
        self.C_ = choose_C(X, y, self.C, self.seed)
        svms = OneVsAll(len(problem.classes), self.seed)
        model = svms.fit(X, y, Costs(self.C_))
        picked = np.empty(0, dtype=int)
        for _ in range(self.rounds):
            pool = np.setdiff1d(np.arange(len(target)), picked)
            scores = model(target)[pool]
            new = most_confident(scores, self.per_class)
            if not new.size:
                break
            picked = np.append(picked, pool[new])
            X, y = np.vstack([X, target[pool[new]]]), np.append(y, scores[new].argmax(axis=1))
            model = svms.fit(X, y, Costs(self.C_))
        svms.warn_if_unconverged()
        self.picked_, self.picked_labels_ = picked, problem.classes[y[len(problem.y) :]]
        return model
