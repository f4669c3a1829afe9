import numpy as np
import pytest
from hypothesis import example, given, strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import dpmbias as db
from dpmbias.features import Pyramid, Star, mirror_hog
from dpmbias.features._scoring.byte_windows import cut_from_pyramid, cut_windows, score_windows
from dpmbias.features._scoring.filter_bank import FilterBank

pytestmark = pytest.mark.usefixtures("vector_path")

sides = st.integers(1, 16)


def bank_of(templates, intercepts, overhangs):
    """From each component's stack of alternative roots, and their intercepts."""
    components = [list(map(Star, *each)) for each in zip(templates, intercepts, strict=True)]
    return FilterBank(list(zip(*components, strict=True)), overhangs)


def pyramid_of_noise(height, width, padding):
    image = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    return db.hog_pyramid(image, 1, cell_size=2, padding=padding)


def plain_scores(pyramid, templates, intercepts, overhangs):
    """{(level, row, column, component): (score, mirrored)} by plain correlation."""
    expected = {}
    for index, level in enumerate(pyramid):
        for component, stack in enumerate(templates):
            top, left = np.subtract(pyramid.padding, overhangs[component])
            part = level[top : level.shape[0] - top, left : level.shape[1] - left]
            if level[..., 31].all() or np.less(part.shape, stack.shape[1:]).any():
                continue
            windows = sliding_window_view(part, stack.shape[1:])[:, :, 0]
            scores = np.einsum("yxijf,mkijf->yxmk", windows, np.stack([stack, mirror_hog(stack)]))
            scores = (scores + intercepts[component]).max(axis=3)
            for y, x in np.ndindex(scores.shape[:2]):
                expected[index, y + top, x + left, component] = scores[y, x]
    return expected


@given(
    st.lists(st.tuples(sides, sides), min_size=1, max_size=2),
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.integers(1, 2),
)
@example([(6, 12), (8, 9)], (130, 120), 2)
@example([(14, 5), (9, 8)], (120, 130), 1)
@example([(3, 40)], (30, 140), 1)
def test_scan_is_a_plain_correlation(shapes, size, alternatives):
    random = np.random.default_rng(1)
    templates = [random.normal(0, 0.05, (alternatives, *s, 32)).astype("f4") for s in shapes]
    intercepts = random.normal(size=(len(shapes), alternatives))
    overhangs = np.array(shapes) // 3
    pyramid = pyramid_of_noise(*size, tuple(overhangs.max(0) + np.array([1, 2])))
    hits = bank_of(templates, intercepts, overhangs).scan(pyramid, -np.inf)

    expected = plain_scores(pyramid, templates, intercepts, overhangs)
    locations = [tuple(location) for location in hits.locations[:, :4].tolist()]
    assert sorted(locations) == sorted(expected)
    both = np.reshape([expected[location] for location in locations], (-1, 2))
    np.testing.assert_allclose(hits.scores, both.max(1), atol=1e-4)
    np.testing.assert_allclose(hits.scores, both[range(len(both)), hits.locations[:, 4]], atol=1e-4)


def test_cut_windows_score_as_their_hits_did():
    template = np.random.default_rng(2).normal(0, 0.03, (5, 9, 32)).astype("f4")
    pyramid = pyramid_of_noise(60, 90, 2)
    bank = bank_of([template[None]], [[0.0]], np.array([[2, 2]]))
    everything = bank.scan(pyramid, -np.inf).scores
    threshold = float(np.sort(everything)[-100])
    hits = bank.scan(pyramid, threshold)
    assert len(hits.scores) == 100
    assert set(hits.locations[:, 4]) == {0, 1}

    block = cut_from_pyramid(pyramid, hits.locations, np.tile([5, 9], (100, 1)))
    windows = block.reshape(100, 5, 9, 32) / 255
    np.testing.assert_allclose((windows * template).sum((1, 2, 3)), hits.scores, atol=0.01)
    table = np.array([[i * template.size, 9 * 32, 5, 9, 1] for i in range(100)])
    expected = np.einsum("nijf,mijf->nm", windows, np.stack([template, mirror_hog(template)]))
    np.testing.assert_allclose(score_windows(block, table, template), expected, atol=1e-5)
    np.testing.assert_array_equal(cut_windows(block, table) / 255, mirror_hog(windows).ravel())
    with pytest.raises(IndexError):
        cut_windows(block[:-1], table)


@pytest.mark.parametrize("peaks", [False, True])
def test_estimates_lose_no_hit_on_a_photo(shared, peaks):
    photo = np.load(shared / "reference/photos.npz")["img_000034"]
    pyramid = db.hog_pyramid(photo, 1, padding=2)
    templates = [db.load_model(shared / "reference/models/car_final.mat").templates()[0][None]]
    settings = templates, np.zeros((1, 1)), np.array([[2, 2]])
    scores = {location: both.max() for location, both in plain_scores(pyramid, *settings).items()}
    ranked = np.sort(list(scores.values()))
    threshold = ranked[-400:-398].mean()
    around = list(np.ndindex(3, 3)) if peaks else []
    expected = [
        (k, y, x, c)
        for (k, y, x, c), score in scores.items()
        if score >= threshold
        and all(scores.get((k, y + i - 1, x + j - 1, c), -9) <= score for i, j in around)
    ]
    hits = bank_of(*settings).scan(pyramid, threshold, peaks=peaks)
    assert list(map(tuple, hits.locations[:, :4].tolist())) == expected
    for best, count in ((ranked[-1] - 1e-3, len(expected)), (ranked[-1] + 0.5, 0)):
        hits = bank_of(*settings).scan(pyramid, best, peaks=peaks, voters=best - threshold)
        assert len(hits.scores) == count


@pytest.mark.parametrize("shape", [(1, 1), (6, 14), (40, 40)])
def test_the_most_extreme_features_do_not_overflow_an_estimate(shape):
    template = np.random.default_rng(0).normal(0.01, 0.05, (*shape, 32))
    largest = np.repeat([0.4, 0.71, 1], [27, 4, 1])
    for cells in ((template > 0) * largest, (template < 0) * largest):
        table = np.array([[0, *shape]])
        pyramid = Pyramid(np.ones(1), 8, (0, 0), cells.astype("f4").ravel(), table)
        score = max(np.vdot(cells, template), np.vdot(cells, mirror_hog(template)))
        bank = bank_of([template[None]], [[0.0]], np.zeros((1, 2), int))
        hits = bank.scan(pyramid, score - 0.01 * abs(score) - 0.01)
        assert hits.scores == pytest.approx([score], rel=1e-4)


def test_responses_are_each_alternatives_score_on_the_given_side():
    templates = np.random.default_rng(3).normal(0, 0.05, (6, 4, 5, 32))
    pyramid = pyramid_of_noise(40, 50, 1)
    bank = bank_of([templates], [range(6)], np.array([[1, 1]]))
    locations = np.array([[0, 2, x, 0, x % 2] for x in range(9)], np.int32)
    sides = np.stack([templates, mirror_hog(templates)])
    expected = [
        np.einsum("kijf,ijf->k", sides[x % 2], pyramid[0][2:6, x : x + 5]) + range(6)
        for x in range(9)
    ]
    np.testing.assert_allclose(bank.responses(pyramid, locations), expected, atol=1e-5)
    with pytest.raises(IndexError):
        bank.responses(pyramid, np.array([[0, 17, 7, 0, 0]], np.int32))
