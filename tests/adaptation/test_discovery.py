import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from dpmbias import InputError
from dpmbias.adaptation import (
    AdaptationMachine,
    NoAdaptation,
    Reshape,
    ReshapeAlignment,
    ReshapeMachine,
    SubspaceAlignment,
    discover_domains,
)
from dpmbias.adaptation._methods import reshape


def planted(n_domains, seed=0):
    """Synthetic rows whose classes lie further apart than their domains, in shuffled order."""
    rng = np.random.default_rng(seed)
    y, domains = rng.integers(5, size=200), rng.integers(n_domains, size=200)
    X = 2 * rng.normal(size=(5, 30))[y] + rng.normal(size=(n_domains, 30))[domains]
    return X + 0.4 * rng.normal(size=X.shape), y, domains


@pytest.mark.parametrize("n_domains", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_planted_domains_are_recovered(n_domains, seed):
    X, y, domains = planted(n_domains, seed)
    found = discover_domains(X, y, n_domains=n_domains, seed=seed)
    assert adjusted_rand_score(domains, found.domains) == 1


@pytest.mark.parametrize("seed", range(8))
def test_the_objective_never_rises_and_ends_at_the_optimum_for_its_domains(monkeypatch, seed):
    monkeypatch.setattr(reshape, "_TOLERANCE", 1e-13)
    rng = np.random.default_rng(seed)
    y = np.arange(40) % 5
    X = rng.standard_t(2, size=(40, 3)) + rng.normal(size=(5, 3))[y]
    found = discover_domains(X, y, n_domains=3, seed=seed)
    assert np.all(np.diff(found.objectives) <= 1e-9)
    assert found.objectives[-1] < found.objectives[0]
    # With the domains fixed, the objective is a least-squares problem in the 15 + 3 means.
    rows = np.eye(18)[3 * y + found.domains]
    links = np.eye(18)[:15] - np.eye(18)[15 + np.arange(15) % 3]
    residuals = np.linalg.lstsq(np.vstack([rows, links]), np.vstack([X, np.zeros((15, 3))]))[1]
    assert found.objectives[-1] == pytest.approx(residuals.sum(), rel=1e-6)
    assert len(set(zip(y, found.domains, strict=True))) == 15


def test_identical_rows_still_fill_every_domain():
    found = discover_domains(np.ones((6, 2)), [0, 0, 0, 1, 1, 1], n_domains=3)
    assert sorted(found.domains[:3]) == sorted(found.domains[3:]) == [0, 1, 2]


def test_a_class_with_too_few_examples_is_named():
    with pytest.raises(InputError, match="class lamp has 1"):
        Reshape().fit(np.eye(3), ["mug", "mug", "lamp"], X_target=np.eye(3))


def test_reshape_separates_domains_that_one_svm_cannot():
    rng = np.random.default_rng(0)
    y, side = np.arange(200) % 2, np.repeat([-1, 1], 100)
    X = np.column_stack([4 * side, side * (2 * y - 1)]) + 0.2 * rng.normal(size=(200, 2))
    assert Reshape(C=1).fit(X, y, X_target=X).score(X, y) == 1
    assert NoAdaptation(C=1).fit(X, y, X_target=X).score(X, y) < 0.8


def test_the_combinations_run_their_method_on_the_discovered_domains(shifted):
    case = shifted(spread=2)
    X, y, target = case.X, case.y, case.target
    domains = discover_domains(X, y).domains
    aligned = ReshapeAlignment(C=0.1).fit(X, y, X_target=target)
    for domain, predicted in enumerate(aligned._alternatives(target)):
        rows, labels = X[domains == domain], y[domains == domain]
        maps = SubspaceAlignment(C=0.1).fit(rows, labels, X_target=target)
        Z = (rows - rows.mean(axis=0)) @ maps.source_map_
        Z_target = (target - target.mean(axis=0)) @ maps.target_map_
        one_vs_all = NoAdaptation(C=0.1).fit(Z, labels, X_target=Z_target)
        np.testing.assert_array_equal(predicted, one_vs_all.predict(Z_target))
    swept = list(ReshapeMachine(C=0.1).fit(X, y, X_target=target)._alternatives(target))
    machine = AdaptationMachine(gamma=[0.3, 0.7], C=0.1)
    machine.fit(X, y, X_target=target, datasets=domains)
    assert len(swept) == 11
    np.testing.assert_array_equal(swept[3], machine.predict(target))
