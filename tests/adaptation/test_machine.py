import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from dpmbias import InputError
from dpmbias.adaptation import AdaptationMachine, NoAdaptation
from dpmbias.adaptation._methods.dam import smooth
from dpmbias.adaptation._svm.one_vs_all import Linear


def solve_primal(X, scores, gamma, C, theta, epsilon, signs=()):
    """The supplement's problem (11) for one class, over (w, b, f, ξ). Returns X w + b.

    The last rows of X are labelled with `signs`.
    """
    (n, d), unlabelled = X.shape, scores.shape[1]

    def objective(z):
        w, f, slack = z[:d], z[d + 1 : d + 1 + n], z[d + 1 + n :]
        off, wrong = f[:unlabelled] - scores, f[unlabelled:] - signs
        squares = wrong @ wrong + gamma @ np.square(off).sum(axis=1)
        slopes = np.concatenate([w, [0], theta * gamma @ off, theta * wrong, np.full(n, C)])
        return w @ w / 2 + C * slack.sum() + theta / 2 * squares, slopes

    residual = np.hstack([X, np.ones((n, 1)), -np.eye(n)])
    tube = np.block([[residual, -np.eye(n)], [-residual, -np.eye(n)]])
    result = minimize(
        objective,
        np.zeros(d + 1 + 2 * n),
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * (d + 1 + n) + [(0, None)] * n,
        constraints=LinearConstraint(tube, ub=epsilon),
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert result.success
    return X @ result.x[:d] + result.x[d]


@pytest.mark.parametrize(
    ("gamma", "C", "theta"), [(None, 1.0, 1.0), (None, 0.05, 1.0), ([0.2, 0.7], 0.3, 2.0)]
)
def test_it_matches_a_direct_solve_of_the_primal(shifted, gamma, C, theta):
    case = shifted(rows=24, features=5)
    datasets = case.datasets if gamma else np.zeros(24)
    sources = [
        NoAdaptation(C=C).fit(case.X[rows], case.y[rows], X_target=case.target)
        for rows in datasets == np.unique(datasets)[:, None]
    ]
    scores = np.array([source.decision_function(case.target) for source in sources])
    machine = AdaptationMachine(gamma=gamma, C=C, theta=theta)
    machine.fit(case.X, case.y, X_target=case.target, datasets=datasets)
    for label, ours in enumerate(machine.decision_function(case.target).T):
        weights = np.array(gamma or [0.5])
        direct = solve_primal(case.target, scores[:, :, label], weights, C, theta, 0.1)
        np.testing.assert_allclose(ours, direct, atol=2e-3)


def test_labelled_target_rows_enter_as_in_the_primal(shifted):
    case = shifted(rows=18, features=5)
    words = np.array(["mug", "bike", "lamp"])[case.y]
    target, few, told = case.target[:14], case.target[14:], ["mug", "mug", "bike", "mug"]
    scores = NoAdaptation(C=1).fit(case.X, words, X_target=target).decision_function(target)
    plain, machine = (
        AdaptationMachine(C=1, theta=2).fit(case.X, words, X_target=target, labelled_target=given)
        for given in (None, (few, told))
    )
    ours = machine.decision_function(case.target)
    assert np.abs(ours - plain.decision_function(case.target)).max() > 0.2
    for k, name in enumerate(machine.classes_):
        signs = np.where(np.array(told) == name, 1, -1)
        direct = solve_primal(case.target, scores[None, :, k], np.array([0.5]), 1, 2, 0.1, signs)
        np.testing.assert_allclose(ours[:, k], direct, atol=3e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((2, 12)), "a pair"),
        ((np.ones((2, 11)), [0, 1]), "has 11 features"),
        ((np.ones((2, 12)), [0]), "each of 2 rows"),
        ((np.ones((2, 12)), ["0", "1"]), "has the class '0'; the source's are 0, 1, 2"),
    ],
)
def test_wrong_labelled_rows_are_refused(shifted, given, message):
    case = shifted()
    with pytest.raises(InputError, match=message):
        AdaptationMachine().fit(case.X, case.y, X_target=case.target, labelled_target=given)


def test_scores_inside_the_tube_do_not_give_a_constant_classifier(shifted, caplog):
    case = shifted()
    machine = AdaptationMachine(C=1e-6).fit(case.X, case.y, X_target=case.target)
    assert machine.score(case.target, case.y) > 0.9
    assert "ε tube" in caplog.text


def test_smoothing_every_row_into_one_class_is_reported(caplog):
    target = np.array([[-0.01], [0.02], [0.03], [0.04]])
    source = Linear(np.array([[100.0]]), np.zeros(1))
    settings = {"C": 1.0, "theta": 1.0, "epsilon": 0.1}
    smooth(target * 1000, [source], np.ones(1), **settings | {"C": 1e4})
    assert not caplog.text
    assert (smooth(target, [source], np.ones(1), **settings)(target) > 0).all()
    assert "one class" in caplog.text


def test_a_source_without_a_class_is_refused(shifted):
    case = shifted()
    datasets = np.where((case.datasets == 1) & (case.y != 2), "shop", "home")
    with pytest.raises(InputError, match="the source shop has no example of class 2"):
        AdaptationMachine().fit(case.X, case.y, X_target=case.target, datasets=datasets)
