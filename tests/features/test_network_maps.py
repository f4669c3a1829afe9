"""The kernels for a network's maps, against NumPy, OpenCV and scikit-learn."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA

from dpmbias import features as f
from dpmbias.features._networks import projection

pytestmark = pytest.mark.usefixtures("vector_path")


def of_one_length(cells):
    return projection.CELL_LENGTH * cells / np.linalg.norm(cells, axis=-1, keepdims=True)


@pytest.fixture
def cells():
    cells = np.random.default_rng(0).standard_normal((12, 20, 64)).astype(np.float32)
    cells[..., -1] = 0
    return cells


def pyramid_of(cells, scales):
    shapes = np.rint(np.outer(scales, cells.shape[:2])).astype(int)
    layout = f.Layout(14, 1, False, shapes, np.array(scales), shapes)
    return f.resampled_pyramid(cells, (280, 168), layout, (2, 3))


def test_the_projection_spans_the_principal_components():
    random = np.random.default_rng(0)
    values = (random.standard_normal((11, 23, 120)) * np.linspace(30, 1, 120)).astype(np.int8)
    found = f.ByteMap(values, random.uniform(1, 2, (11, 23)).astype(np.float32))
    projected = f.Projection.fit([found])(found).reshape(253, -1)
    peer = PCA(projected.shape[1] - 1, svd_solver="full")
    expected = peer.fit_transform((values * found.steps[..., None]).reshape(253, -1).astype(float))
    expected /= peer.explained_variance_**projection._WHITENING
    expected *= np.linalg.norm(projected) / np.linalg.norm(expected)
    np.testing.assert_allclose(np.abs(projected[:, :-1]), np.abs(expected), atol=2e-3)
    assert not projected[:, -1].any()


def test_levels_are_opencvs_resampling_within_marked_padding(cells):
    pyramid = pyramid_of(cells, [2, 1, 0.75, 0.25])
    for level, scale in zip(pyramid, pyramid.scales, strict=True):
        how = {
            "fx": scale,
            "fy": scale,
            "interpolation": cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA,
        }
        expected = np.dstack([cv2.resize(cells[..., c], None, **how) for c in range(64)])
        np.testing.assert_allclose(level[2:-2, 3:-3], of_one_length(expected), atol=1e-4)
        for outside in (level[:2], level[-2:], level[:, :3], level[:, -3:]):
            assert (outside == of_one_length(np.eye(64, dtype=np.float32)[-1])).all()
    box = f.resampled_box(cells, (280, 168), np.array([28.0, 14, 98, 56]), (3, 5))
    np.testing.assert_allclose(box, of_one_length(cells[1:4, 2:7]), atol=1e-5)


def test_scanning_and_bytes_agree_with_numpy(cells):
    pyramid, random = pyramid_of(cells, [1.25, 0.25]), np.random.default_rng(1)
    templates = random.standard_normal((2, 4, 5, 64))
    stars = [[f.Star(templates[0], 0.5)], [f.Star(templates[1], -1)]]
    hits = f.FilterBank(stars, np.array([[2, 3]]), mirror=False).scan(pyramid, -np.inf)
    windows = [sliding_window_view(level, (4, 5, 64))[:, :, 0] for level in pyramid]
    windows = np.concatenate([its.reshape(-1, 4 * 5 * 64) for its in windows])
    expected = windows @ templates.reshape(2, -1).T
    np.testing.assert_allclose(hits.scores, (expected + np.array([0.5, -1])).max(axis=1), atol=1e-3)
    cut = f.cut_from_pyramid(pyramid, hits.locations, np.tile([4, 5], (len(windows), 1)))
    stored = cut.reshape(windows.shape) * f.SIGNED_BYTE_SCALE
    np.testing.assert_allclose(stored, windows, atol=0.51 * f.SIGNED_BYTE_SCALE)
    table = f.whole_windows(np.arange(len(windows)) * windows.shape[1], (4, 5, 64))
    scores = f.score_windows(cut, table, templates[0])[:, 0]
    np.testing.assert_allclose(scores, stored @ templates[0].ravel(), atol=1e-3)


def test_tiles_join_into_the_map_of_the_whole_image():
    def patch_means(pixels):
        sides.append(max(pixels.shape))
        return pixels.reshape(len(pixels) // 14, 14, -1, 14, 3).mean(axis=(1, 3), dtype=np.float32)

    sides, image = [], np.random.default_rng(0).integers(0, 256, (61, 117, 3), np.uint8)
    large = image.repeat(14, 0).repeat(14, 1)
    network = SimpleNamespace(patch=14, feature_map=patch_means)
    found = f.byte_map(network, None, (117 * 14, 61 * 14), lambda: large)
    np.testing.assert_allclose(found.values * found.steps[..., None], image, atol=1.01)
    assert len(sides) == 6
    assert max(sides) <= 784
