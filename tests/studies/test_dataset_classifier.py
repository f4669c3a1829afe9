import numpy as np
import pytest

from dpmbias import InputError
from dpmbias.studies._dataset_classifier import name_datasets

IDS, NAMES = np.repeat([0, 1, 2], 60), ["a", "b", "c"]


def test_only_the_dataset_that_differs_is_told_apart():
    X = np.random.default_rng(0).normal(size=(180, 10))
    X[IDS == 2, 0] += 8
    naming = name_datasets(1000 * X + 5000, IDS, NAMES)
    assert naming.confusion.sum(axis=1).tolist() == [60] * 3
    assert naming.confusion[2, 2] >= 59
    assert 15 < naming.confusion[0, 1] < 45
    assert np.array_equal(naming.margins > 0, naming.predicted == IDS)


def test_copies_pass_for_bias_unless_they_are_grouped():
    X = np.repeat(np.random.default_rng(0).normal(size=(90, 300)), 2, axis=0)
    assert name_datasets(X, IDS, NAMES).accuracy.low > 0.7
    grouped = name_datasets(X, IDS, NAMES, groups=np.arange(180) // 2)
    assert grouped.accuracy.low < grouped.chance == pytest.approx(1 / 3)


def test_constant_features_are_at_chance():
    assert name_datasets(np.ones((180, 2)), IDS, NAMES).accuracy.value == pytest.approx(
        1 / 3, abs=0.1
    )


def test_too_few_images_are_refused():
    with pytest.raises(InputError, match="at least two images each"):
        name_datasets(np.eye(3), [0, 0, 1], NAMES[:2])
