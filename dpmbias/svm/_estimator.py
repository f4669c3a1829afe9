"""The Unbias SVM as a scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any

from dpmbias._params import check_choice
from dpmbias.svm._base import LinearUnbias
from dpmbias.svm._weights import SOLVERS, Costs, check_setting


@dataclass(eq=False, repr=False, kw_only=True)
class UnbiasSVM(LinearUnbias):
    """A linear SVM that learns visual-world weights w_vw and a bias Δ_i for each dataset.

    Minimises ½‖w_vw‖² + (λ/2) Σ ‖Δ_i‖² + C1 Σ hinge(y w_vw·x) + C2 Σ hinge(y (w_vw + Δ_i)·x),
    after Khosla et al., ECCV 2012. More than two classes are fitted one against all.

    Parameters
    ----------
    C1, C2 : float
        The weights of the loss under w_vw and under each dataset's own w_i = w_vw + Δ_i.
        `C2=0` is the ordinary SVM on the pooled data, and `C1=0` the multitask SVM.
    lam : float
        λ. The larger it is, the smaller the biases. With 0, each w_i is its dataset's own SVM
        with C = C2, and w_vw the pooled one with C = C1.
    fit_intercept : bool
        Whether to add a constant feature. It is regularised like the others.
    intercept_scaling : float
        That feature's value. The larger it is, the less the intercepts are regularised.
    class_weight : dict, "balanced" or None
        Multiplies the sample weights of each class.
    solver : "dual" or "sgd"
        Dual coordinate ascent, or the paper's far slower subgradient descent.
    tol : float
        Stop when the objective is proved to be within this share of the optimum.
    max_iter : int
        The most work to do for a class, in passes over all samples.
    random_state : int, RandomState or None
        Seeds the order in which samples are visited.
    n_jobs : int or None
        Threads over classes. None is one, and -1 all cores.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (k, n_features) and (k,)
        w_vw. k is 1 for two classes, else the number of classes.
    datasets_ : ndarray of shape (n_datasets,)
        The dataset ids seen in training.
    dataset_coef_, dataset_intercept_ : ndarray (n_datasets, k, n_features) and (n_datasets, k)
        Each w_i.
    classes_ : ndarray of shape (n_classes,)
        The labels seen in training.
    duality_gap_ : float
        (primal - dual) / primal, the largest over the classes.
    n_iter_ : int
        The passes taken, the most over the classes.

    Examples
    --------
    >>> svm = db.UnbiasSVM().fit([[-2], [2], [-1], [3]], [0, 1, 0, 1], datasets=list("aabb"))
    >>> svm.predict([[4]]).tolist()
    [1]
    """

    C1: float = 1.0
    C2: float = 0.5
    lam: float = 1.0
    solver: str = "dual"

    def _fit(self, X: Any, y: Any, sample_weight: Any, datasets: Any) -> None:
        check_choice("solver", self.solver, SOLVERS)
        costs = Costs(self.C1, self.C2, self.lam)
        check_setting(*costs)
        _, _, training = self._prepare(X, y, sample_weight, datasets)
        self._fit_setting(training, costs._asdict(), seed=self._seed(), solver=self.solver)
        self._warn_if_unconverged([self.duality_gap_])
