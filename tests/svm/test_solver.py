import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from dpmbias import InputError
from dpmbias.svm._rows import Rows
from dpmbias.svm._solve import solve

SETTING = {"C1": 0.5, "C2": 0.25, "lam": 2.0}


def run(problem, rows=None, **options):
    rows = Rows.from_matrix(problem.X) if rows is None else rows
    return solve(rows, problem.y, problem.datasets, n_datasets=3, **SETTING | options)


def true_gap(problem, solution, C1, C2, lam):
    """The gap of the returned weights and duals, in float64 and without the solver."""
    X, y, datasets = problem = problem._replace(X=problem.X.astype(np.float64))
    alpha, beta = solution.duals.T
    assert np.all((solution.duals >= 0) & (solution.duals <= [C1, C2]))
    world = ((alpha + beta) * y) @ X
    biases = np.array([(beta * y * (datasets == i)) @ X for i in range(3)]) / lam
    dual = solution.duals.sum() - (world @ world + lam * (biases**2).sum()) / 2
    return 1 - dual / problem.objective(solution.world, solution.biases, C1, C2, lam)


@pytest.mark.parametrize(
    ("C1", "C2", "lam"),
    [(1, 1, 1), (0.01, 0.04, 0.5), (10, 0.5, 10), (1, 0, 1), (0, 1, 0.1), (0.3, 1, 30)],
)
def test_agrees_with_liblinear_on_stacked_rows(biased, C1, C2, lam):
    rows, full = Rows.from_matrix(biased.X, intercept_feature=2), biased.with_constant(2)
    found = run(biased, rows, C1=C1, C2=C2, lam=lam, tol=1e-9)
    world, biases = full.liblinear(C1, C2, lam)
    assert found.gap <= 1e-9
    assert found.objective == pytest.approx(full.objective(world, biases, C1, C2, lam), rel=1e-6)
    assert np.abs(world).max() > 0.05
    np.testing.assert_allclose(found.world, world, atol=1e-3)
    np.testing.assert_allclose(found.biases, biases, atol=1e-3)


def test_weights_multiply_the_costs(biased):
    weight = np.random.default_rng(0).choice([0, 0.5, 4], len(biased.y))
    found = run(biased, sample_weight=weight, tol=1e-7)
    assert found.objective == pytest.approx(biased.optimum(*SETTING.values(), weight), rel=1e-6)


def test_a_large_lam_gives_the_pooled_svm_with_both_costs(biased):
    pooled = run(biased, C1=0.75, C2=0, tol=1e-9)
    assert not pooled.biases.any()
    np.testing.assert_allclose(run(biased, lam=1e7, tol=1e-9).world, pooled.world, atol=1e-3)


@pytest.mark.parametrize("width", [1, 7, 8, 32, 77])
def test_bytes_in_two_slices_are_a_block_matrix(make_biased, width):
    random, problem = np.random.default_rng(width), make_biased(width=width + 9)
    wide = random.random(len(problem.y)) < 0.5
    lengths, offsets = np.where(wide, width + 9, width), np.where(wide, width + 1, 0)
    values = np.clip(problem.X * 255, 0, 255).astype(np.uint8)
    starts = np.arange(len(values)) * values.shape[1]
    rows = Rows(values.ravel(), starts, lengths, offsets, 2 * width + 11, 1 / 255, 3.0)
    X = np.zeros((len(values), rows.n_weights))
    for j, (offset, length) in enumerate(zip(offsets, lengths, strict=True)):
        X[j, offset : offset + length + 1] = [*values[j, :length] / 255, 3]
    problem, found = problem._replace(X=X), run(problem, rows, tol=1e-4)
    assert found.objective == pytest.approx(problem.optimum(*SETTING.values()), rel=1e-4)
    scores = X @ found.world, (X * (found.world + found.biases[problem.datasets])).sum(axis=1)
    np.testing.assert_allclose(found.margins.T, problem.y * np.array(scores), atol=1e-5)


def test_sparse_rows_with_repeated_entries_are_their_dense_matrix(biased):
    X = sparse.csr_array(biased.X * (biased.X > 0.4))
    halves = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)
    found = run(biased, Rows.from_matrix(halves), tol=1e-7)
    assert halves.nnz == 2 * X.nnz
    optimum = biased._replace(X=X.toarray()).optimum(*SETTING.values())
    assert found.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("C", "tol"), [(0.1, 1e-2), (1, 1e-4), (1e5, 1e-4), (1, 1e-8)])
def test_the_gap_holds_in_float64_for_float32_rows(make_biased, C, tol):
    problem = make_biased(width=200, mean=2)
    problem = problem._replace(X=problem.X.astype(np.float32))
    found = run(problem, C1=C, C2=C, lam=1, tol=tol)
    assert found.gap <= tol
    assert true_gap(problem, found, C, C, 1) == pytest.approx(found.gap, abs=tol / 20)


def test_a_large_shared_mean_does_not_slow_it(make_biased):
    centred, shifted = (run(make_biased(n=600, mean=mean), tol=1e-4) for mean in (0, 5))
    assert shifted.gap <= 1e-4
    assert shifted.epochs <= 3 * centred.epochs


def test_a_warm_start_saves_work_and_is_left_unchanged(biased):
    cold = run(biased, C1=5, tol=1e-6)
    duals = cold.duals.copy()
    assert run(biased, C1=5, tol=1e-5, duals=duals).epochs < cold.epochs / 3
    np.testing.assert_array_equal(duals, cold.duals)


def test_a_warm_start_is_clipped_and_survives_eviction(make_biased):
    problem = make_biased(n=2000, mean=2)
    duals = run(problem, C1=0.1, C2=0.1).duals
    duals[(problem.y < 0) & (np.arange(2000) % 2 == 0)] = 0
    setting = {"C1": 0.02, "C2": 0.02, "lam": 1}
    warm = run(problem, duals=duals, **setting)
    assert true_gap(problem, warm, **setting) <= 1e-3
    assert warm.epochs <= 2 * run(problem, **setting).epochs


def test_not_converging_logs_the_gap(biased, caplog):
    found = run(biased, C1=100, tol=1e-9, max_epochs=2)
    assert found.epochs == 2
    assert found.gap == pytest.approx(true_gap(biased, found, **SETTING | {"C1": 100}))
    assert f"duality gap of {found.gap:.3g}" in caplog.text


def test_zero_rows_one_class_and_no_rows(biased):
    zeros = run(biased._replace(X=np.zeros_like(biased.X)))
    assert (zeros.objective, zeros.gap) == (150 * 0.75, 0)
    one_class = biased._replace(y=np.ones(150))
    assert true_gap(one_class, run(one_class), **SETTING) <= 1e-3
    nothing = run(biased._make(part[:0] for part in biased))
    np.testing.assert_array_equal(nothing.world, np.zeros(43))


def test_the_seed_alone_decides_the_result_even_in_threads(biased):
    with ThreadPoolExecutor(4) as pool:
        worlds = list(pool.map(lambda seed: run(biased, seed=seed).world, [0, 1] * 4))
    for world in worlds[::2]:
        np.testing.assert_array_equal(world, run(biased).world)
    assert not np.array_equal(worlds[0], worlds[1])


def test_ctrl_c_stops_a_fit_that_would_not_end(make_biased):
    problem = make_biased(n=1000)
    run(problem)
    # A shell that starts the tests in the background has them ignore SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            run(problem, C1=1e9, tol=1e-12, max_epochs=10**6)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
def test_features_that_are_not_finite_are_refused(biased, value):
    X = biased.X.copy()
    X[77, 5] = value
    with pytest.raises(InputError, match="NaN or infinity"):
        run(biased._replace(X=X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C1": 0, "C2": 0}, "both be 0"),
        ({"C2": -1}, "C2"),
        ({"lam": -1}, "lam"),
        ({"lam": [1, 1, 1]}, "lam must be a finite number"),
        ({"lam": 0, "C1": 0}, "no shared weights"),
        ({"tol": 0}, "tol"),
        ({"sample_weight": -np.ones(150)}, "negative"),
        ({"duals": np.zeros((3, 2))}, "duals"),
    ],
)
def test_bad_settings_are_refused(biased, options, message):
    with pytest.raises(InputError, match=message):
        run(biased, **options)


def test_nothing_out_of_bounds_reaches_the_kernels(biased):
    rows = Rows.from_matrix(biased.X)
    for change in (
        {"starts": rows.starts + 1},
        {"offsets": rows.offsets - 1},
        {"intercept_feature": 1},
        {"values": rows.values[::-1]},
        {"columns": np.full(rows.values.size, 43)},
    ):
        with pytest.raises(InputError):
            replace(rows, **change)
    with pytest.raises(InputError, match="overlap"):
        run(biased, replace(rows, offsets=biased.datasets, n_weights=50))
    with pytest.raises(InputError, match="from 0 to 2"):
        run(biased._replace(datasets=biased.datasets + 1))
    with pytest.raises(InputError, match=r"-1 and \+1"):
        run(biased._replace(y=biased.y > 0))
