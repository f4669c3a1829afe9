import numpy as np
import pytest

from dpmbias.features import window_products, window_sums


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("rows", [1, 2, 3, 13, 50])
@pytest.mark.parametrize(("cells", "count"), [(1, 4), (7, 12)])
def test_products_with_bytes_match_numpy(rows, cells, count):
    random = np.random.default_rng(rows)
    windows = random.integers(0, 256, (rows, 32 * cells), np.uint8)
    vectors, factors = (random.standard_normal((count, n), np.float32) for n in windows.shape[::-1])
    exact = windows.astype(np.float64)
    np.testing.assert_allclose(window_products(windows, vectors), vectors @ exact.T, atol=0.01)
    np.testing.assert_allclose(window_sums(windows, factors), factors @ exact, atol=0.01)
