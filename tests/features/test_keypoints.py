"""The kernels of the search for copies, against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from dpmbias.features import gradient_harmonics, nearest_in_tree, strongest_blobs


def scale_space(image):
    return np.array([ndimage.gaussian_filter(image, 1.15 * 1.35**k) for k in range(6)], np.float32)


@pytest.fixture(params=[19, 48])
def blurred(request):
    return scale_space(np.random.default_rng(0).uniform(0, 255, (request.param, request.param)))


def test_blobs_are_the_peaks_over_place_and_scale(vector_path, blurred):
    strengths = np.abs(np.diff(blurred, axis=0))
    inside = np.zeros(blurred.shape[1:], np.uint8)
    inside[2:-1, 1:-1] = 1
    is_peak = strengths == ndimage.maximum_filter(strengths, 3, mode="constant")
    expected = []
    for level, y, x in np.argwhere(is_peak & (strengths > 0.5) & (inside > 0)):
        near = strengths[level, y - 1 : y + 2, x - 1 : x + 2].astype(float)
        mixed = (near[0, 0] + near[2, 2] - near[0, 2] - near[2, 0]) / 4
        hessian = [[np.diff(near[1], 2)[0], mixed], [mixed, np.diff(near[:, 1], 2)[0]]]
        if 12 * np.linalg.det(hessian) > np.trace(hessian) ** 2:
            fits = (np.polyfit([-1, 0, 1], line, 2) for line in (near[1], near[:, 1]))
            across, down = (-b / (2 * a) for a, b, _ in fits)
            expected.append((-near[1, 1], level, x + across, y + down))
    expected = np.array(sorted(expected)[:30])
    blobs = strongest_blobs(blurred, inside, 30, 0.5, 12)
    assert len(expected) > 5
    assert blobs.levels.tolist() == expected[:, 1].tolist()
    np.testing.assert_allclose(blobs.places, expected[:, 2] + 1j * expected[:, 3], atol=1e-3)


def test_a_larger_spot_is_a_blob_of_a_larger_scale_at_its_centre(vector_path):
    y, x = np.mgrid[:48, :48]
    found = []
    for sigma in (2.0, 2.2, 2.4):
        spot = 200 * np.exp(-((x - 20.3) ** 2 + (y - 26.6) ** 2) / (2 * sigma**2))
        found.append(strongest_blobs(scale_space(spot), np.ones((48, 48), np.uint8), 1, 0.5, 12))
        assert abs(found[-1].places[0] - (20.3 + 26.6j)) < 0.05
    steps = np.diff([blobs.scales[0] for blobs in found])
    np.testing.assert_allclose(steps, np.diff(np.log([2.0, 2.2, 2.4])) / np.log(1.35), atol=0.03)


@pytest.mark.parametrize("from_root", [False, True])
def test_harmonics_are_of_the_interpolated_gradients(vector_path, blurred, from_root):
    rng = np.random.default_rng(1)
    blobs = strongest_blobs(blurred, np.ones(blurred.shape[1:], np.uint8), 20, 0.5, 12)
    spans = rng.normal(0, 12, (len(blobs.places), 2)) @ [1, 1j]  # Many pass the image's edge.
    grid = rng.uniform(-1, 1, (37, 2)) @ [1, 1j]
    gradients = np.zeros(blurred.shape, complex)
    gradients[:, 1:-1, 1:-1] = blurred[:, 1:-1, 2:] - blurred[:, 1:-1, :-2]
    gradients[:, 1:-1] += 1j * (blurred[:, 2:] - blurred[:, :-2])
    found = gradient_harmonics(blurred, blobs, spans, grid, from_root=from_root)
    for place, level, span, ours in zip(blobs.places, blobs.levels, spans, found, strict=True):
        points = place + span * grid
        seen = ndimage.map_coordinates(
            gradients[int(level)], [points.imag, points.real], order=1, mode="grid-constant"
        )
        seen *= abs(span) / span
        first = np.sqrt(np.abs(seen)) if from_root else seen
        expected = first * np.exp(1j * np.angle(seen) * np.arange(4)[:, None])
        np.testing.assert_allclose(ours[:, 0] + 1j * ours[:, 1], expected, atol=5e-3)


@pytest.mark.parametrize("count", [0, 1, 7, 256, 257, 1500])
def test_a_tree_finds_the_nearest_of_another_owner_in_each_leaf(vector_path, count):
    rng = np.random.default_rng(count)
    descriptors = rng.integers(-127, 128, (count, 32), np.int8)
    descriptors[: count // 4] = rng.choice([-127, 127], (count // 4, 1))
    owners = rng.integers(0, 5, count)
    directions = rng.integers(-1000, 1000, (3, 32), np.int16)
    leaves = [np.arange(count)]
    for direction in directions.astype(int):
        ordered = [its[np.lexsort((its, descriptors[its] @ direction))] for its in leaves]
        halves = [np.split(its, [len(its) // 2] if len(its) > 256 else []) for its in ordered]
        leaves = [half for pair in halves for half in pair]
    nearest, distances = nearest_in_tree(descriptors, owners, directions)
    assert len(nearest) == count
    for leaf in leaves:
        squares = cdist(descriptors[leaf], descriptors[leaf], "sqeuclidean")
        squares[owners[leaf, None] == owners[leaf]] = np.inf
        for row, its in zip(leaf, squares, strict=True):
            if np.isinf(its).all():
                assert nearest[row] == -1
            else:
                assert distances[row] == its.min() == its[leaf == nearest[row]].item()
