import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from dpmbias import InputError
from dpmbias.adaptation import AdaptationMachine, NoAdaptation
from dpmbias.adaptation._methods.dam import smooth
from dpmbias.adaptation._svm.one_vs_all import Linear


def solve_primal(X, scores, gamma, C, theta, epsilon):
    """The supplement's problem (11) for one class, over (w, b, f, ξ). Returns X w + b."""
    n, d = X.shape

    def objective(z):
        w, f, slack = z[:d], z[d + 1 : d + 1 + n], z[d + 1 + n :]
        value = w @ w / 2 + C * slack.sum() + theta / 2 * gamma @ np.square(f - scores).sum(axis=1)
        return value, np.concatenate([w, [0], theta * gamma @ (f - scores), np.full(n, C)])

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
