import tracemalloc

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from dpmbias import InputError
from dpmbias.adaptation import GeodesicFlow, SubspaceAlignment, disagreement_dimension, standardize
from dpmbias.adaptation._methods import subspace
from dpmbias.adaptation._methods.subspace import flow_map, principal_directions


def basis(rng, features=14, dimension=4):
    return np.linalg.qr(rng.normal(size=(features, dimension)))[0]


def svd_directions(X, count):
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:count].T


@pytest.mark.parametrize("shape", [(30, 50), (50, 30), (260, 300), (300, 260)])
@pytest.mark.parametrize("largest_gram", [2500, 20])
def test_every_route_to_the_principal_directions_equals_the_svd(monkeypatch, shape, largest_gram):
    monkeypatch.setattr(subspace, "_LARGEST_GRAM", largest_gram)
    X = np.random.default_rng(0).normal(3, size=shape)
    found = principal_directions(X, 5)
    np.testing.assert_allclose(np.abs(found.T @ svd_directions(X, 5)), np.eye(5), atol=1e-9)
    np.testing.assert_array_equal(found, principal_directions(X, 5))


@pytest.mark.parametrize("size", [20, 300])
def test_directions_stop_at_the_rank(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size, 3)) @ rng.normal(size=(3, size + 1))
    assert principal_directions(X, 8).shape == (size + 1, 3)


def test_the_flow_kernel_is_the_integral_along_the_geodesic():
    rng = np.random.default_rng(0)
    Ps, Pt = basis(rng), basis(rng)
    # The Grassmann logarithm gives the same path by another formula.
    U, tangents, Vt = np.linalg.svd(Pt @ np.linalg.inv(Ps.T @ Pt) - Ps, full_matrices=False)
    nodes, weights = np.polynomial.legendre.leggauss(20)
    angles = np.outer((nodes + 1) / 2, np.arctan(tangents))
    path = [Ps @ Vt.T * np.cos(angle) + U * np.sin(angle) for angle in angles]
    integral = sum(weight / 2 * P @ P.T for weight, P in zip(weights, path, strict=True))
    for L in (flow_map(Ps, Pt), flow_map(Pt, Ps)):
        np.testing.assert_allclose(L @ L.T, integral, atol=1e-12)


def test_the_flow_between_equal_subspaces_is_their_projector():
    P = basis(np.random.default_rng(0))
    L = flow_map(P, P)
    np.testing.assert_allclose(L @ L.T, P @ P.T, atol=1e-12)


def test_disagreement_follows_the_largest_principal_angles(monkeypatch):
    monkeypatch.setattr(subspace, "_SEARCH_STAGES", (2, 256))
    rng = np.random.default_rng(1)
    source, target = rng.normal(size=(2, 80, 60)) * np.linspace(2, 1, 60)
    Ps, Pt, joint = (svd_directions(X, 30) for X in (source, target, np.vstack([source, target])))
    sines = [
        np.mean([np.sin(subspace_angles(P[:, :d], joint[:, :d]).max()) for P in (Ps, Pt)])
        for d in range(1, 31)
    ]
    expected = 1 + np.flatnonzero(np.array(sines) >= 0.995)[0]
    assert disagreement_dimension(source, target) == expected > 2


@pytest.mark.parametrize(("shape", "expected"), [((40, 10), 5), ((4, 30), 3)])
def test_domains_that_agree_use_every_dimension_searched(shape, expected):
    X = np.random.default_rng(0).normal(size=shape)
    assert disagreement_dimension(X, X) == expected


def test_alignment_ignores_a_shift_of_the_target(shifted):
    case = shifted()
    near, far = (
        SubspaceAlignment(n_components=3).fit(case.X, case.y, X_target=T).decision_function(T)
        for T in (case.target, case.target + 50)
    )
    np.testing.assert_allclose(near, far, atol=1e-6)


@pytest.mark.parametrize("method", [SubspaceAlignment, GeodesicFlow])
def test_classes_that_lie_between_others_are_not_lost(method):
    rng, y = np.random.default_rng(0), np.arange(100) % 5
    source, target = y[:, None] + rng.normal(size=(2, 100, 4)) / 10
    assert method(n_components=1).fit(source, y, X_target=target).score(target, y) > 0.95


@pytest.mark.parametrize("scale", [1e-3, 1e6])
def test_the_votes_are_validated_at_any_scale(shifted, scale):
    case = shifted()
    model = SubspaceAlignment(n_components=3).fit(scale * case.X, case.y, X_target=scale * case.X)
    assert model.score(scale * case.X, case.y) > 0.9


def test_no_square_matrix_even_with_more_rows_than_features(monkeypatch):
    monkeypatch.setattr(subspace, "_LARGEST_GRAM", 300)
    X = np.random.default_rng(0).normal(size=(401, 400)) * np.linspace(3, 0.1, 400)
    tracemalloc.start()
    principal_directions(X, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 400 * 400 * 8 / 2


def test_too_few_samples_or_features_for_a_subspace(shifted):
    case = shifted()
    for method, target, message in [
        (SubspaceAlignment(n_components=5), case.target[:5], "target has 5 and needs at least 6"),
        (SubspaceAlignment(), case.target[:1], "target has 1 and needs at least 2"),
        (GeodesicFlow(), np.full((9, 12), 0.1), "target's 9 span only 0"),
        (GeodesicFlow(n_components=7), case.target, "needs at least 14 features"),
        (GeodesicFlow(n_components=0), case.target, "n_components must be a whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            method.fit(case.X, case.y, X_target=target)


def test_standardize_survives_empty_rows_constant_columns_and_bytes():
    counts = np.array([[200, 200, 0], [0, 0, 0], [255, 0, 0]], dtype=np.uint8)
    root = 1.5**0.5
    expected = [[0, 2**0.5, 0], [-root, -(0.5**0.5), 0], [root, -(0.5**0.5), 0]]
    np.testing.assert_allclose(standardize(counts, histograms=True), expected, atol=1e-12)
    assert not standardize(np.full((3, 2), 0.1)).any()
    with pytest.raises(InputError, match="negative"):
        standardize([[1, -1], [2, 0]], histograms=True)
