"""The cascade against the exact search, which other tests hold to plain NumPy."""

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st
from scipy.ndimage import zoom

import dpmbias as db
from dpmbias.detection._mixture import MAX_TEMPLATE_SIDE
from dpmbias.features import FilterBank, Shortlist, Star
from dpmbias.features._scoring.principal_axes import AXES

pytestmark = pytest.mark.usefixtures("vector_path")


def clouds(height, width):
    coarse = np.random.default_rng(0).uniform(0, 255, (height // 8 + 2, width // 8 + 2))
    return zoom(coarse, 8, order=1)[:height, :width].astype(np.uint8)


def on_the_axes(random, *shape):
    """Weights that the simplified model holds in full."""
    weights = random.normal(0, 0.06, (*shape, 6))
    return np.concatenate([weights[..., :5] @ AXES[:, :5].T, weights[..., 5:] / 4], axis=-1)


def random_bank(shape, with_parts, extra_padding=0):
    random, overhang = np.random.default_rng(1), 1 + np.array([shape]) // 3
    root = on_the_axes(random, *shape)
    if not with_parts:
        return FilterBank([[Star(root, 0.3)]], overhang), tuple(overhang[0] + extra_padding)
    anchors = random.integers(0, 2 * np.array(shape) - [3, 4] + 1, (1, 3, 2)).repeat(2, axis=0)
    anchors[1, :, 1] = 2 * shape[1] - 4 - anchors[0, :, 1]
    costs = np.tile([0.01, 0.02, 0.015, -0.03], (3, 1))
    star = Star(root, 0.3, on_the_axes(random, 3, 3, 4), anchors, costs, 0.1)
    padding = tuple(2 * overhang[0])
    return FilterBank([[star]], overhang, padding), tuple(np.add(padding, extra_padding))


@settings(max_examples=15)
@given(
    st.tuples(st.integers(2, 12), st.integers(2, 12)),
    st.tuples(st.integers(1, 150), st.integers(1, 150)),
    st.booleans(),
)
@example((5, 9), (140, 330), True)
@example((9, 5), (200, 290), False)
@example((2, MAX_TEMPLATE_SIDE), (140, 900), False)
def test_a_model_on_the_axes_loses_no_strong_peak(shape, size, with_parts):
    bank, padding = random_bank(shape, with_parts)
    pyramid = db.hog_pyramid(clouds(*size), 2, padding=padding, finer_octave=with_parts)
    every = bank.scan(pyramid, -np.inf)
    best = bank.scan(pyramid, -np.inf, peaks=True).best(15)
    found = bank.scan(pyramid, -np.inf, peaks=True, shortlist=Shortlist(40))
    clear = 0
    for location, score in zip(best.locations, best.scores, strict=True):
        around = every.scores[(abs(every.locations - location)[:, :3] <= [0, 1, 1]).all(axis=1)]
        if np.count_nonzero(around > score - 0.13) == 1:  # Rounding can't move such a peak.
            there = (found.locations == location)[:, :3].all(axis=1)
            assert found.scores[there] == pytest.approx([score], abs=0.05)
            clear += 1
    if size[1] > 150:
        assert clear >= 3
        assert 35 <= len(found.scores) <= 40


@pytest.mark.parametrize("with_parts", [False, True])
def test_the_padding_that_another_class_needs_changes_nothing(with_parts):
    results = []
    for extra in (0, 9):
        bank, padding = random_bank((4, 6), with_parts, extra)
        pyramid = db.hog_pyramid(clouds(90, 120), 3, padding=padding, finer_octave=with_parts)
        hits = bank.scan(pyramid, -np.inf, shortlist=Shortlist(60))
        results.append(np.column_stack([hits.locations - [0, *padding, 0, 0], hits.scores]))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("intercept", [-30, 0, 30])
def test_the_shortlist_has_its_length_however_far_the_scores_lie_from_zero(intercept):
    root = on_the_axes(np.random.default_rng(1), 5, 5)
    pyramid = db.hog_pyramid(clouds(200, 300), 2, padding=1)
    found, usual = (
        FilterBank([[Star(root, each)]], np.array([[1, 1]])).scan(
            pyramid, -np.inf, shortlist=Shortlist(20)
        )
        for each in (intercept, 0.3)
    )
    assert len(found.scores) == 20
    np.testing.assert_array_equal(found.locations, usual.locations)


def test_a_crowd_of_likely_objects_outgrows_the_shortlist():
    bank, padding = random_bank((5, 5), False)
    pyramid = db.hog_pyramid(clouds(200, 300), 2, padding=padding)
    sure = float(bank.scan(pyramid, -np.inf, peaks=True).best(100).scores[-1])
    few, crowd = (bank.scan(pyramid, -np.inf, shortlist=Shortlist(50, s)) for s in (np.inf, sure))
    assert len(few.scores) == 50
    assert 140 <= len(crowd.scores) <= 160


def test_a_flat_image_does_not_flood_the_shortlist():
    bank, padding = random_bank((5, 5), False)
    pyramid = db.hog_pyramid(np.zeros((300, 400), np.uint8), 2, padding=padding)
    assert len(bank.scan(pyramid, -np.inf, shortlist=Shortlist(50)).scores) < 150


@pytest.mark.parametrize(("name", "photo"), [("car", "000034"), ("person", "000061")])
def test_released_models_find_the_same_best_boxes_without_the_cascade(shared, name, photo):
    image = np.load(shared / "reference/photos.npz")[f"img_{photo}"]
    model = db.load_model(shared / f"reference/models/{name}_final.mat").set_params(interval=3)
    quick = model.predict(image, threshold=-1.2)[:3]
    exact = model.set_params(cascade=False).predict(image, threshold=-1.2)[:3]
    assert len(exact) == 3
    np.testing.assert_allclose(quick.scores, exact.scores, atol=0.02)
    assert db.metrics.iou(quick.boxes, exact.boxes).diagonal().min() > 0.8
