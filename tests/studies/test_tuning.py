import numpy as np
import pytest
from sklearn.svm import LinearSVC

from dpmbias.metrics import ranking_ap
from dpmbias.studies._engine import tuning
from dpmbias.studies._engine.tuning import BUDGET, Setting, TuningSet, best, search, validate
from dpmbias.svm._rows import Rows

GIVEN = Setting(0.1, 0.3, 0.5)
FACTORS = 2.0 ** np.arange(-4, 3)


def examples(X, y, datasets):
    rows = Rows.from_matrix(X, intercept_feature=1.0)
    return TuningSet(rows, y, datasets, np.ones(len(y)), np.arange(len(y)))


@pytest.mark.parametrize("method", ["unbias", "pooled", "multitask"])
def test_every_method_has_the_same_budget_and_range(method):
    def peaked(settings):
        return np.array([-abs(s.C1 + s.C2 - 0.1) for s in settings])

    tried = search(method, GIVEN, FACTORS, peaked)
    totals = tried[:, 0] + tried[:, 1]
    assert len(np.unique(tried[:, :3], axis=0)) == len(tried) == BUDGET
    assert sorted(totals[:7]) == pytest.approx([0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6])
    assert all((totals[7:] > 0.05) & (totals[7:] < 0.2))
    assert sum(best(tried)[:2]) == pytest.approx(0.1)
    assert (tried[:, :2] == 0).tolist() == [[method == "multitask", method == "pooled"]] * BUDGET


@pytest.mark.parametrize("score", [0.5, np.nan])
def test_the_settings_given_win_ties_and_stand_when_nothing_is_measured(score):
    assert best(search("unbias", GIVEN, FACTORS, lambda s: np.full(len(s), score))) == GIVEN


def test_leaving_one_source_out_equals_liblinear_trained_without_it(monkeypatch):
    monkeypatch.setattr(tuning, "_TOLERANCE", 1e-6)
    random, datasets, y = np.random.default_rng(0), np.arange(150) // 50, np.arange(150) % 2 * 2 - 1
    X = random.normal(size=(150, 20)) + y[:, None] * random.normal(0.1, 0.3, (3, 20))[datasets]
    settings = [Setting(C, 0.0, 1.0) for C in (0.01, 1.0)]
    found = validate([examples(X, y, datasets)], settings, unseen=True, seed=0, n_jobs=1)

    def held_out_ap(C, held):
        peer = LinearSVC(C=C, loss="hinge", tol=1e-7, max_iter=10**6).fit(X[~held], y[~held])
        return ranking_ap(y[held], peer.decision_function(X[held]))

    expected = [np.mean([held_out_ap(s.C1, datasets == d) for d in range(3)]) for s in settings]
    assert found == pytest.approx(expected, abs=2e-3)


def test_tuning_for_seen_data_scores_each_sources_own_weights():
    datasets, y = np.arange(120) // 60, np.arange(120) % 2 * 2 - 1
    X = np.random.default_rng(0).normal(0, 0.1, (120, 2)) + (y * (2 * datasets - 1))[:, None]
    arguments = [examples(X, y, datasets)], [GIVEN]
    assert validate(*arguments, unseen=False, seed=0, n_jobs=1) == pytest.approx([1])
    assert validate(*arguments, unseen=True, seed=0, n_jobs=1) == pytest.approx([0.5])


def test_one_source_is_tuned_on_folds_of_its_images_and_one_positive_not_at_all():
    y, alone = np.arange(30) % 2 * 2 - 1, np.zeros(30, int)
    options = {"unseen": True, "seed": 0, "n_jobs": 1}
    assert validate([examples(1.0 * y[:, None], y, alone)], [GIVEN], **options) == [1]
    y[2:] = -1
    assert np.isnan(validate([examples(1.0 * y[:, None], y, alone)], [GIVEN], **options))
