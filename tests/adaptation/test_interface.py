"""What holds for every method."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from dpmbias import InputError
from dpmbias.adaptation import AdaptationMachine, Landmarks, NoAdaptation
from dpmbias.adaptation._registry import METHODS, make_method

every_method = pytest.mark.parametrize("name", METHODS)


def fit(method, case, **changes):
    given = {"X": case.X, "y": case.y, "X_target": case.target, "datasets": case.datasets}
    return method.fit(**given | changes)


@every_method
def test_it_learns_repeats_itself_and_leaves_its_input_alone(shifted, name):
    case, untouched = shifted(), shifted()
    words = np.array(["mug", "bike", "lamp"])[case.y]
    method = fit(make_method(name), case, y=words)
    assert method.score(case.target, words) > 0.9
    scores = method.decision_function(case.target)
    again = pickle.loads(pickle.dumps(fit(clone(method), case, y=words)))
    np.testing.assert_array_equal(again.decision_function(case.target), scores)
    np.testing.assert_allclose(method.decision_function(case.target[:1]), scores[:1], atol=1e-9)
    np.testing.assert_array_equal([case.X, case.target], [untouched.X, untouched.target])
    expected = ["X", "y", "X_target", "datasets", *["labelled_target"] * ("dam" in name)]
    assert list(inspect.signature(method.fit).parameters) == expected


@every_method
def test_minus_one_is_an_ordinary_label(shifted, name):
    case = shifted(rows=24, classes=2, spread=0.3)
    signs = 2 * case.y - 1
    method = fit(make_method(name), case, y=signs)
    assert method.score(case.target, signs) > 0.9
    predicted = method.predict(case.target)
    np.testing.assert_array_equal(np.sign(method.decision_function(case.target)), predicted)


@every_method
def test_no_square_matrix_of_5376_features(shifted, name):
    case = shifted(rows=16, features=5376, classes=2)
    method = make_method(name, C=None if "1nn" in name else 1.0)
    fit(clone(method), shifted(rows=16, classes=2))  # Keeps imports out of the measurement.
    tracemalloc.start()
    fit(method, case).predict(case.target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5376**2 * 4 / 2


@pytest.mark.parametrize(("method", "limit"), [(Landmarks(), 6_000), (AdaptationMachine(), 10_000)])
def test_kernel_methods_refuse_before_allocating(shifted, method, limit):
    case = shifted(features=2)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"at most {limit:,}"):
        fit(method, case, X_target=np.zeros((limit + 1, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def with_value(value):
    X = np.ones((48, 12))
    X[7, 2] = value
    return X


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": with_value(np.nan)}, "X holds NaN in row 7, column 2"),
        ({"X_target": with_value(-np.inf)}, "X_target holds -inf in row 7"),
        ({"X": with_value(1e200)}, "must be finite and within"),
        ({"X_target": np.ones((5, 11))}, "has 11 features, but the source has 12"),
        ({"X_target": np.ones((0, 12))}, "one row per sample"),
        ({"X_target": None}, "must hold real numbers"),
        ({"X": csr_array(np.ones((48, 12)))}, "sparse"),
        ({"y": np.zeros(48)}, "only the class 0"),
        ({"y": np.zeros(47)}, "each of 48 rows"),
        ({"y": np.full(48, np.nan)}, "without NaN"),
        ({"y": ["a", None] * 24}, "different types"),
        ({"datasets": [0, 1]}, "datasets must have one value"),
    ],
)
def test_bad_input_is_named(shifted, changes, message):
    with pytest.raises(InputError, match=message):
        fit(NoAdaptation(), shifted(), **changes)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("svm", {"C": 0}),
        ("svm", {"seed": -1}),
        ("svm", {"n_components": 3}),
        ("sa-1nn", {"C": 1}),
        ("gfk", {"classifier": "tree"}),
        ("landmarks", {"settings": "mine"}),
        ("dam", {"gamma": [1, 1, 1]}),
        ("dam", {"gamma": [1, -1]}),
        ("dam", {"theta": 0}),
        ("reshape", {"n_domains": 1}),
        ("self-labelling", {"per_class": 0}),
    ],
)
def test_bad_settings_are_named(shifted, name, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fit(make_method(name, **setting), shifted())


def test_predicting_needs_a_fit():
    with pytest.raises(NotFittedError):
        NoAdaptation().predict([[1.0]])
