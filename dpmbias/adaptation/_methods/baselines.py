"""Classifiers that never look at the target, behind the same interface."""

from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice
from dpmbias.adaptation._base import AdaptationProblem, Adapter, Scorer
from dpmbias.adaptation._methods.subspace import CLASSIFIERS, NearestNeighbour
from dpmbias.adaptation._svm import one_vs_all

_LAMBDAS = (0.5, 1.0, 5.0, 10.0)
_C2_OVER_C1 = (0.01, 0.1, 1.0)


@dataclass(eq=False, repr=False, kw_only=True)
class NoAdaptation(Adapter):
    """The baseline: train on the source and ignore the target.

    Parameters
    ----------
    classifier : {"svm", "1nn"}, default "svm"
        One-vs-all linear SVMs with the hinge loss, or the Euclidean nearest neighbour.

    Attributes
    ----------
    C_ : float
        The cost that the SVM used.
    """

    classifier: str = "svm"

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        check_choice("classifier", self.classifier, CLASSIFIERS)
        if self.classifier == "1nn":
            return NearestNeighbour(problem.X, problem.y)
        self.C_ = one_vs_all.choose_C(problem.X, problem.y, self.C, self.seed)
        return one_vs_all.train(problem.X, problem.y, one_vs_all.Costs(self.C_), self.seed)


class Unbias(Adapter):
    """The visual-world weights of `UnbiasSVM`, from two or more source datasets.

    C1 + C2 is the baseline's C, so that the two differ in the biases and not in how strongly
    they are regularised. Validation on the sources then picks λ in 0.5, 1, 5, 10 and C2/C1 in
    0.01, 0.1, 1.

    Attributes
    ----------
    C_, C1_, C2_, lam_ : float
        The values used.
    """

    def _fit(self, problem: AdaptationProblem) -> Scorer:
        X, y, datasets = problem.X, problem.y, self._datasets(problem)
        self.C_ = C = one_vs_all.choose_C(X, y, self.C, self.seed)
        grid = [
            one_vs_all.Costs(C / (1 + ratio), C * ratio / (1 + ratio), lam)
            for ratio in _C2_OVER_C1
            for lam in _LAMBDAS
        ]
        correct = np.zeros(len(grid))
        for held in one_vs_all.folds(y, datasets, self.seed):
            svms = one_vs_all.OneVsAll(len(problem.classes), self.seed, one_vs_all.VALIDATION)
            models = (svms.fit(X[~held], y[~held], costs, datasets[~held]) for costs in grid)
            correct += [one_vs_all.count_correct(model, X[held], y[held]) for model in models]
        costs = grid[one_vs_all.best_index(correct)]
        self.C1_, self.C2_, self.lam_ = costs.C1, costs.C2, costs.lam
        return one_vs_all.train(X, y, costs, self.seed, datasets)

    def _datasets(self, problem: AdaptationProblem) -> np.ndarray:
        if len(problem.dataset_names) < 2:
            raise InputError(
                "Unbias needs two or more source datasets; reshape-unbias (ReshapeUnbias) "
                "discovers them in one"
            )
        return problem.datasets
