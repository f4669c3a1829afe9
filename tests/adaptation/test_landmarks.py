import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

from dpmbias.adaptation import Landmarks
from dpmbias.adaptation._methods.landmarks import (
    SETTINGS,
    _select,
    learn_kernel_weights,
    match_means,
)

GONG_DIMENSIONS = dict(AC=20, AD=20, AW=10, CA=20, CD=10, CW=20, WA=10, WC=20, WD=10)  # noqa: C408


def test_gongs_settings_average_at_least_48_on_his_nine_pairs(correct, reference):
    accuracies = [
        correct(Landmarks(settings="gong", n_components=d), pair) / reference["n_target"][pair]
        for pair, d in GONG_DIMENSIONS.items()
    ]
    assert np.mean(accuracies) >= 0.48


@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("likely", [3, 30])
def test_the_weights_match_another_solver_from_any_working_set(shifted, share, likely):
    case = shifted(rows=30, features=4)
    K = rbf_kernel(case.X, gamma=0.3)
    k = rbf_kernel(case.X, case.target[case.y > 0], gamma=0.3).mean(axis=1)
    members, shares = 1.0 * (case.y == np.arange(3)[:, None]), np.full(3, share / 3)
    constraints = [LinearConstraint(members, shares, shares if share == 1 else np.inf)]
    constraints += [LinearConstraint(np.ones(30), 1, 1)] * (share < 1)
    expected = minimize(
        lambda beta: (beta @ K @ beta / 2 - k @ beta, K @ beta - k),
        np.full(30, 1 / 30),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * 30,
        constraints=constraints,
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x
    beta = match_means(K, k, case.y, shares, np.arange(30) < likely)
    np.testing.assert_allclose(beta, expected, atol=1e-5)
    np.testing.assert_array_equal(beta > 0, expected > 1e-7)
    assert 3 <= np.count_nonzero(beta) < 30


def test_kernel_weights_reach_the_least_objective_on_a_grid(shifted):
    case = shifted(rows=45, features=4, spread=1)
    X = case.X - case.X.mean(axis=0)
    blocks = [X[:, :2], X[:, 2:], np.random.default_rng(1).normal(size=(45, 1)) / 10]
    blocks[2] -= blocks[2].mean()
    constant = np.sqrt(np.hstack(blocks).var(axis=0).sum() / 3)

    def objective(weights):
        scaled = [block * np.sqrt(w) for block, w in zip(blocks, weights, strict=True)]
        Z = np.column_stack([*scaled, np.full(45, constant)])
        svm = LinearSVC(C=0.2, loss="hinge", fit_intercept=False, tol=1e-6, max_iter=100_000)
        coef = svm.fit(Z, case.y).coef_
        margins = np.where(case.y[:, None] == np.arange(3), 1, -1) * (Z @ coef.T)
        return np.square(coef).sum() / 2 + 0.2 * np.maximum(0, 1 - margins).sum()

    weights, _ = learn_kernel_weights(blocks, case.y, 0.2, 0)
    least = min(objective([w, 1 - w, 0]) for w in np.linspace(0, 1, 21))
    assert weights.sum() == pytest.approx(1)
    assert weights[2] < 0.01
    assert objective(weights) < 1.002 * least < objective(np.full(3, 1 / 3))


def test_landmarks_are_the_source_rows_that_look_like_the_target(shifted):
    case = shifted(rows=90)
    X = case.X + 3 * case.datasets[:, None]
    method = Landmarks(n_components=3, C=100).fit(X, case.y, X_target=case.target)
    assert method.scales_.tolist() == [16, 4, 1, 1 / 4, 1 / 16]
    wide = method.landmarks_[2:]  # A narrow kernel leaves weight over, which spreads everywhere.
    like, unlike = (wide[:, case.datasets == side].sum() for side in (0, 1))
    assert like > 3 * unlike
    assert method.landmarks_.mean(axis=1).max() <= 0.5


def test_gongs_rules_drop_full_scales_and_top_up_classes():
    y = np.repeat([0, 1], 6)
    weights = np.full((13, 12), 1 / 12)
    weights[-1] = np.isin(np.arange(12), [1, 2, 3, 11]) / 4
    scales, landmarks = _select(weights, y, SETTINGS["gong"])
    assert scales.tolist() == [1 / 64]
    assert np.flatnonzero(landmarks).tolist() == [1, 2, 3, 6, 11]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("rows", [3, 12])
def test_a_target_equal_to_a_small_source(shifted, settings, rows):
    case = shifted(rows=rows)
    method = Landmarks(settings=settings).fit(case.X, case.y, X_target=case.X)
    assert method.score(case.X, case.y) == 1
