"""The multitask SVM (C1 = 0), and independent models (λ = 0)."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from dpmbias import UnbiasSVM, UnbiasSVMCV
from dpmbias.svm import Rows, solve


def ordinary(X, y, C, weight=None):
    svm = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6)
    return svm.fit(X, y, weight).coef_[0]


def test_a_lam_of_zero_gives_each_dataset_its_own_svm(biased):
    X, y, datasets = biased
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    setting = {"n_datasets": 4, "C1": 0.3, "C2": 2, "lam": 0, "sample_weight": weight, "tol": 1e-9}
    found = solve(Rows.from_matrix(X), y, datasets, **setting)
    np.testing.assert_allclose(found.world, ordinary(X, y, 0.3, weight), atol=1e-3)
    own = found.world + found.biases
    for index, rows in enumerate(datasets == np.arange(3)[:, None]):
        expected = ordinary(X[rows], y[rows], 2, weight[rows])
        np.testing.assert_allclose(own[index], expected, atol=1e-3)
    assert not found.biases[3].any()
    margins = y * np.array([X @ found.world, (X * own[datasets]).sum(axis=1)])
    np.testing.assert_allclose(found.margins, margins.T, atol=1e-9)
    again = solve(Rows.from_matrix(X), y, datasets, duals=found.duals, **setting)
    assert again.epochs < found.epochs


def test_the_estimators_take_a_lam_of_zero(biased):
    X, y, datasets = biased
    settings = {"fit_intercept": False, "tol": 1e-8}
    search = UnbiasSVMCV(grid={"lam": [0]}, **settings).fit(X, y, datasets=datasets)
    for svm in (UnbiasSVM(lam=0, **settings).fit(X, y, datasets=datasets), search):
        expected = ordinary(X[datasets == 1], y[datasets == 1], 0.5)
        np.testing.assert_allclose(svm.dataset_coef_[1, 0], expected, atol=1e-3)


@pytest.mark.parametrize("n_datasets", [3, 4])
def test_a_warm_start_leaves_no_offset_in_the_multitask_world(make_biased, n_datasets):
    case = make_biased(mean=1.0)
    rows = Rows.from_matrix(case.X, intercept_feature=10)
    setting = {"n_datasets": n_datasets, "C1": 0, "lam": 0.5, "tol": 0.02}
    first = solve(rows, case.y, case.datasets, C2=0.1, **setting)
    found = solve(rows, case.y, case.datasets, C2=0.2, duals=first.duals, **setting)
    np.testing.assert_allclose(found.world, 0.5 * found.biases.sum(axis=0), atol=1e-9)
    assert not found.biases[3:].any()
    X = case.with_constant(10).X
    exact = solve(rows, case.y, case.datasets, C2=0.2, **setting | {"tol": 1e-8})
    assert np.abs(X @ (found.world - exact.world)).mean() < 0.05
