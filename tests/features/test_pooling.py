import numpy as np
import pytest
from hypothesis import given, strategies as st

from dpmbias import InputError
from dpmbias.features import Codes, pool_pyramid


@given(count=st.integers(1, 60), n_words=st.integers(2, 6), levels=st.integers(1, 4))
def test_it_matches_the_maximum_of_dense_codes(count, n_words, levels):
    random = np.random.default_rng(count)
    words = random.random((count, n_words)).argsort(axis=1)[:, :2]
    weights = random.normal(size=(count, 2))
    centres = random.integers(0, [48, 32], (count, 2))
    dense = np.zeros((count, n_words))
    np.put_along_axis(dense, words, weights, axis=1)
    expected = []
    for side in 2 ** np.arange(levels)[::-1]:
        for row, column in np.ndindex(side, side):
            inside = dense[(centres * side // [48, 32] == [column, row]).all(axis=1)]
            expected.extend(inside.max(axis=0) if len(inside) else np.zeros(n_words))
    pooled = pool_pyramid(Codes(words, weights, n_words), centres, (32, 48), levels=levels)
    np.testing.assert_allclose(pooled, expected / (np.linalg.norm(expected) or 1), atol=1e-6)


def test_no_codes_give_zeros():
    codes = Codes(np.empty((0, 3), int), np.empty((0, 3)), 256)
    np.testing.assert_array_equal(pool_pyramid(codes, np.empty((0, 2)), (5, 5)), np.zeros(5376))


@pytest.mark.parametrize(
    ("word", "weight", "centres"),
    [
        (4, 1, [[1, 1]]),
        (-1, 1, [[1, 1]]),
        (0, np.nan, [[1, 1]]),
        (0, 1, [[1, 5]]),
        (0, 1, [[np.nan, 1]]),
        (0, 1, [[1, 1], [2, 2]]),
    ],
)
def test_bad_input_is_refused(word, weight, centres):
    with pytest.raises(InputError):
        pool_pyramid(Codes(np.array([[word]]), np.array([[weight]]), 4), centres, (5, 9))
