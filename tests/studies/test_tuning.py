import numpy as np
import pytest
from sklearn.svm import LinearSVC

from dpmbias.metrics import ranking_ap
from dpmbias.studies._engine import tuning
from dpmbias.studies._engine.search import best, edges, search, search_published
from dpmbias.studies._engine.tuning import TuningSet, validate
from dpmbias.svm import Costs
from dpmbias.svm._rows import Rows

BUDGET = 7 + 4  # the length of a search that was never widened
GIVEN = Costs(0.1, 0.3, 0.5)
METHODS = ["unbias", "pooled", "multitask"]
FACTORS = 2.0 ** np.arange(-4, 3)


def examples(X, y, datasets):
    rows = Rows.from_matrix(X, intercept_feature=1.0)
    return TuningSet(rows, y, datasets, np.ones(len(y)), np.arange(len(y)))


@pytest.mark.parametrize("method", ["unbias", "pooled", "multitask"])
def test_every_method_has_the_same_budget_and_range(method):
    def peaked(settings):
        return np.array([-abs(s.C1 + s.C2 - 0.1) for s in settings])

    tried = search([method], GIVEN, FACTORS, peaked)[method]
    totals = tried[:, 0] + tried[:, 1]
    assert len(np.unique(tried[:, :3], axis=0)) == len(tried) == BUDGET
    assert sorted(totals[:7]) == pytest.approx([0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6])
    assert all((totals[7:] > 0.05) & (totals[7:] < 0.2))
    assert sum(best(tried)[:2]) == pytest.approx(0.1)
    assert (tried[:, :2] == 0).tolist() == [[method == "multitask", method == "pooled"]] * BUDGET


@pytest.mark.parametrize("score", [0.5, np.nan])
def test_the_settings_given_win_ties_and_stand_when_nothing_is_measured(score):
    tried = search(["unbias"], GIVEN, FACTORS, lambda s: np.full(len(s), score))["unbias"]
    assert (best(tried), len(tried), edges(tried)) == (GIVEN, BUDGET, [])


def peak(**wanted):
    """A score that is highest where one method has these values, and for the others at 0.4."""

    def score(setting):
        method = "pooled" if not setting.C2 else "unbias" if setting.C1 else "multitask"
        total, lam = wanted.get(method, (0.4, 0.5))
        return -abs(np.log((setting.C1 + setting.C2) / total)) - abs(np.log(setting.lam / lam))

    return lambda settings: np.array(list(map(score, settings)))


@pytest.mark.parametrize(("total", "steps"), [(3.2, 2), (1.6, 1), (0.00625, 3)])
def test_one_methods_edge_widens_the_costs_of_all(total, steps):
    found = search(METHODS, GIVEN, FACTORS, peak(pooled=(total, 0.5)))
    totals = [rows[: 7 + steps, :2].sum(axis=1) for rows in found.values()]
    np.testing.assert_allclose(totals[1:], [totals[0]] * 2)
    assert [len(rows) for rows in found.values()] == [BUDGET + steps] * 3
    assert pytest.approx(total) == best(found["pooled"]).C1
    assert not any(map(edges, found.values()))


def test_an_edge_in_lambda_gives_all_more_tries_and_a_far_one_is_reported():
    found = search(METHODS, GIVEN, FACTORS, peak(multitask=(0.4, 32)))
    assert [len(np.unique(rows[:, :3], axis=0)) for rows in found.values()] == [BUDGET + 4] * 3
    assert (best(found["multitask"]).lam, edges(found["multitask"])) == (32, [])
    found = search(METHODS, GIVEN, FACTORS, peak(unbias=(1e6, 1e-6)))
    assert {"highest C", "lowest λ"} <= set(edges(found["unbias"]))
    assert len({len(rows) for rows in found.values()}) == 1
    assert edges(found["pooled"]) == []


def test_the_published_grid_gives_each_baseline_as_many_settings_over_the_same_costs():
    found = search_published(METHODS, 1.0, peak(unbias=(1e6, 5)))
    axes = [sorted(set(column)) for column in found["unbias"][:, :3].T]
    assert axes == [[1e2, 1e3, 1e4], [10, 20, 40, 60, 80, 100], [0.5, 1, 5, 10]]
    for rows in found.values():
        totals = rows[:, :2].sum(axis=1)
        assert len(np.unique(rows[:, :3], axis=0)) == 72
        assert (totals.min(), totals.max()) == pytest.approx((110, 10100))
    assert edges(found["unbias"], published=True) == ["highest C1", "highest C2"]


def test_leaving_one_source_out_equals_liblinear_trained_without_it(monkeypatch):
    monkeypatch.setattr(tuning, "_TOLERANCE", 1e-6)
    random, datasets, y = np.random.default_rng(0), np.arange(150) // 50, np.arange(150) % 2 * 2 - 1
    X = random.normal(size=(150, 20)) + y[:, None] * random.normal(0.1, 0.3, (3, 20))[datasets]
    settings = [Costs(C, 0.0, 1.0) for C in (0.01, 1.0)]
    found = validate([examples(X, y, datasets)], settings, protocol="unseen", seed=0, n_jobs=1)

    def held_out_ap(C, held):
        peer = LinearSVC(C=C, loss="hinge", tol=1e-7, max_iter=10**6).fit(X[~held], y[~held])
        return ranking_ap(y[held], peer.decision_function(X[held]))

    expected = [np.mean([held_out_ap(s.C1, datasets == d) for d in range(3)]) for s in settings]
    assert found == pytest.approx(expected, abs=2e-3)


def test_tuning_for_seen_data_scores_each_sources_own_weights():
    datasets, y = np.arange(120) // 60, np.arange(120) % 2 * 2 - 1
    X = np.random.default_rng(0).normal(0, 0.1, (120, 2)) + (y * (2 * datasets - 1))[:, None]
    arguments = [examples(X, y, datasets)], [GIVEN]
    assert validate(*arguments, protocol="seen", seed=0, n_jobs=1) == pytest.approx([1])
    assert validate(*arguments, protocol="unseen", seed=0, n_jobs=1) == pytest.approx([0.5])
    assert validate(*arguments, protocol="sources", seed=0, n_jobs=1) < 0.8


def test_one_source_is_tuned_on_folds_of_its_images_and_one_positive_not_at_all():
    y, alone = np.arange(30) % 2 * 2 - 1, np.zeros(30, int)
    options = {"protocol": "unseen", "seed": 0, "n_jobs": 1}
    assert validate([examples(1.0 * y[:, None], y, alone)], [GIVEN], **options) == [1]
    y[2:] = -1
    assert np.isnan(validate([examples(1.0 * y[:, None], y, alone)], [GIVEN], **options))
