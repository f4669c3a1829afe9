import numpy as np
import pytest
from sklearn.svm import LinearSVC

from dpmbias import InputError, UnbiasSVM
from dpmbias.adaptation import NoAdaptation, ReshapeUnbias, Unbias, discover_domains
from dpmbias.adaptation._svm.interior_point import solve_interior_point
from dpmbias.adaptation._svm.one_vs_all import C_GRID, Costs, best_index, folds, train, validate_C


def centred(case):
    """The source and target about the source's mean, and the rows' typical length."""
    mean = case.X.mean(axis=0)
    return case.X - mean, case.target - mean, np.sqrt(case.X.var(axis=0).sum())


@pytest.mark.parametrize("features", [12, 120], ids=["interior point", "coordinate ascent"])
def test_the_baseline_is_liblinears_hinge_svm(shifted, features):
    case = shifted(features=features, spread=1.5)
    X, target, length = centred(case)
    peer = LinearSVC(C=0.1, loss="hinge", intercept_scaling=length, tol=1e-8, max_iter=100_000)
    ours = NoAdaptation(C=0.1).fit(case.X, case.y, X_target=case.target)
    expected = peer.fit(X, case.y).decision_function(target)
    np.testing.assert_allclose(ours.decision_function(case.target), expected, atol=0.06)


@pytest.mark.parametrize("method", [Unbias(C=0.1), ReshapeUnbias(C=0.1)])
def test_unbias_is_the_unbias_svm_on_given_or_discovered_datasets(shifted, method):
    case = shifted(spread=1.5)
    X, target, length = centred(case)
    method.fit(case.X, case.y, X_target=case.target, datasets=case.datasets)
    found = discover_domains(case.X, case.y).domains
    peer = UnbiasSVM(C1=method.C1_, C2=method.C2_, lam=method.lam_, intercept_scaling=length)
    peer.fit(X, case.y, datasets=found if isinstance(method, ReshapeUnbias) else case.datasets)
    assert pytest.approx(0.1) == method.C1_ + method.C2_
    ours = method.decision_function(case.target)
    np.testing.assert_allclose(ours, peer.decision_function(target), atol=0.06)


@pytest.mark.parametrize("kind", [NoAdaptation, Unbias, ReshapeUnbias])
def test_baselines_ignore_the_target(shifted, kind):
    case = shifted(rows=24, classes=2)
    first, second = (
        kind().fit(case.X, case.y, X_target=T, datasets=case.datasets).decision_function(case.X)
        for T in (case.target, -5 * case.target[:3])
    )
    np.testing.assert_array_equal(first, second)


def test_unbias_needs_two_datasets(shifted):
    case = shifted()
    with pytest.raises(InputError, match="two or more source datasets"):
        Unbias().fit(case.X, case.y, X_target=case.target)


def test_warm_validation_equals_separate_fits(shifted):
    case = shifted(rows=60, features=80, spread=3)
    expected = [
        sum(
            np.sum(
                train(case.X[~held], case.y[~held], Costs(C), 0)(case.X[held]).argmax(1)
                == case.y[held]
            )
            for held in folds(case.y, np.zeros(60), 0)
        )
        for C in C_GRID[3:]
    ]
    np.testing.assert_allclose(60 * validate_C(case.X, case.y, 0)[3:], expected, atol=2)


@pytest.mark.parametrize("spread", [0.1, 3], ids=["separable", "overlapping"])
@pytest.mark.parametrize("C", [1e-6, 1, 1e6])
def test_the_interior_point_closes_the_duality_gap_at_any_C(shifted, spread, C):
    case = shifted(rows=90, features=6, spread=spread)
    X = np.column_stack([case.X, case.X[:, 0], np.ones(90)])
    signs = np.where(case.y == np.arange(3)[:, None], 1, -1)
    w, duals, *_ = solve_interior_point(X, signs, C)
    assert np.all((duals >= 0) & (duals <= C))
    primal = np.square(w).sum() / 2 + C * np.maximum(0, 1 - signs * (w @ X.T)).sum()
    assert duals.sum() - np.square((signs * duals) @ X).sum() / 2 == pytest.approx(primal, rel=1e-5)


def test_folds_halve_each_class_and_never_hold_out_a_lone_example():
    y = np.array([0, 0, 0, 0, 1, 2, 2])
    for held in folds(y, np.zeros(7), 3):
        assert np.bincount(y[held]).tolist() == [2, 0, 1]


def test_one_example_of_each_class_is_enough():
    X = np.eye(3)
    assert NoAdaptation().fit(X, [4, 5, 6], X_target=X).predict(X).tolist() == [4, 5, 6]


def test_ties_go_to_the_middle_of_the_grid():
    assert best_index(np.array([0.2, 1, 1, 1, 0.9, -np.inf])) == 2
