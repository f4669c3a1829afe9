"""Tight boxes, on synthetic shapes and a stand-in network."""

import json

import numpy as np
import pytest
from hypothesis import given, strategies as st

import dpmbias as db
from dpmbias.detection import _refinement, _rescoring, _sides, class_models
from dpmbias.detection._training import feature_choice
from dpmbias.detection._training.perceptron import laplace_loss, logistic_loss, loss_gradients
from dpmbias.metrics import iou

corners = st.floats(-2, 6)
extents = st.floats(0.1, 8)


@given(corners, corners, extents, extents)
def test_strips_are_interpolated_means_of_bands(x, y, width, height):
    maps = np.random.default_rng(0).random((2, 5, 7), np.float32).transpose(1, 2, 0)
    box, offsets = np.array([x, y, x + width, y + height]), np.array([-0.31, 0.0, 0.23])
    (found,) = _sides.strips(maps[None], box[None], offsets, 3, 2.0)
    for side, band in np.ndindex(4, 3):
        lines = maps.swapaxes(0, 1) if side % 2 else maps
        across, along = (height, width) if side % 2 else (width, height)
        middle = box[1 - side % 2] + (band + 0.5) * along / 3
        # The mean of many points along the band, each of which takes its own cell's value.
        points = middle + max(along / 3, 1) * (np.arange(4000) / 4000 - 0.5)
        cells = np.floor(points).astype(int)
        line = lines[cells[(cells >= 0) & (cells < len(lines))]].sum(axis=0, dtype=float) / 4000
        positions = box[side] + offsets * max(across, 2) * (1 if side > 1 else -1)
        expected = [np.interp(positions, np.arange(len(line)) + 0.5, each) for each in line.T]
        expected = np.transpose(expected) * ((positions >= 0) & (positions <= len(line)))[:, None]
        np.testing.assert_allclose(found[side, :, band], expected, atol=2e-3)


def test_the_gradients_are_those_of_the_loss():
    random = np.random.default_rng(0)
    layers = tuple(random.normal(0, 0.3, shape) for shape in [(6, 4), (5, 3), (4, 2)])
    inputs, shifts = random.normal(size=(20, 5)), random.normal(0, 0.3, 20)

    def misses_and_errors():
        hidden = inputs
        for layer in layers:
            outputs = hidden @ layer[:-1] + layer[-1]
            hidden = outputs.clip(0)
        return abs(outputs[:, 0] - shifts), np.exp(outputs[:, 1] - 1)

    def loss():
        """Each of the two outputs takes the other as a constant."""
        misses, errors = misses_and_errors()
        likelihoods = fixed_misses / errors + np.log(errors)
        return np.mean(misses / np.sqrt(np.e * fixed_errors) + 0.3 * likelihoods)

    fixed_misses, fixed_errors = misses_and_errors()
    assert_gradients(layers, loss_gradients(layers, inputs, shifts, laplace_loss), loss)


def test_the_gradients_of_overlaps_are_those_of_the_cross_entropy():
    random = np.random.default_rng(0)
    layers = random.normal(0, 0.3, (6, 4)), random.normal(0, 0.3, (5, 1))
    inputs, targets = random.normal(size=(20, 5)), random.random(20)

    def loss():
        hidden = (inputs @ layers[0][:-1] + layers[0][-1]).clip(0)
        logits = hidden @ layers[1][:-1, 0] + layers[1][-1]
        return np.mean(np.logaddexp(0, logits) - targets * logits)

    assert_gradients(layers, loss_gradients(layers, inputs, targets, logistic_loss), loss)


def assert_gradients(layers, gradients, loss):
    for layer, gradient in zip(layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            before = loss()
            layer[index] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-5)
            layer[index] -= 1e-7


def test_bins_hold_the_means_of_a_box_and_its_margins():
    channels = np.random.default_rng(0).random((6, 9, 2), np.float32)
    (found,) = _rescoring.bin_means(channels, np.array([[1.0, 2.5, 7.0, 5.5]]))
    # Tenths of cells, with two empty cells all round. The margins are 1.8 and 1.5 cells.
    fine = np.pad(channels, [(2, 2), (2, 2), (0, 0)]).repeat(10, axis=0).repeat(10, axis=1)
    xs, ys = [12, 30, 50, 70, 90, 108], [30, 45, 55, 65, 75, 90]
    for row, column in np.ndindex(5, 5):
        expected = fine[ys[row] : ys[row + 1], xs[column] : xs[column + 1]].mean(axis=(0, 1))
        np.testing.assert_allclose(found[row, column], expected, atol=1e-5)


@pytest.mark.parametrize("pairs_at_once", [1, 12, 1000])
def test_a_box_loses_by_its_nesting_with_better_ones(pairs_at_once, monkeypatch):
    monkeypatch.setattr(_rescoring, "_PAIRS_AT_ONCE", pairs_at_once)
    best, touching, part = [0, 0, 10, 10], [10, 0, 20, 10], [0, 0, 5, 10]
    both, half_in = [0, 0, 20, 20], [0, 15, 20, 25]
    inside, around = _rescoring._INSIDE_PENALTY, _rescoring._AROUND_PENALTY
    found = _rescoring.nesting_penalties(np.array([best, touching, part, both, half_in], float))
    expected = [0, 0, inside + around / 4, inside / 16 + around, inside / 4 + around / 16]
    assert found == pytest.approx(expected)


def fit(classes, network, datasets, **settings):
    model = db.Detector(classes, features=network, rounds=2, working_size=112, **settings)
    return model.fit(datasets)


@pytest.fixture(scope="module")
def training(make_shapes):
    return make_shapes(50, 1)


@pytest.fixture(scope="module")
def refined(network, training):
    return fit(["ring", "bar"], network, training, n_jobs=2)


def test_refinement_tightens_boxes(refined, network, training, make_shapes, monkeypatch):
    monkeypatch.setattr(feature_choice, "FEWEST_BOXES", 101)
    plain, test = fit(["ring", "bar"], network, training), make_shapes(20, 9)
    assert class_models(plain)[0].refinement is None
    for before, after in zip(plain.evaluate(test), refined.evaluate(test), strict=True):
        assert after.ap50_95 > max(0.8, before.ap50_95 + 0.05)
        assert min(after.precision, after.recall) > 0.9


def test_a_models_loose_boxes_do_not_teach_refinement(network, training, make_shapes):
    def tightness(labelled_by):
        loose = []
        for sample in make_shapes(50, 2):
            marks = {"attributes": [{"labelled_by": labelled_by}] * len(sample.boxes)}
            boxes = (sample.boxes + np.array([-4, -4, 4, 4])).clip(0, sample.size * 2)
            loose.append(sample.replace(sample.annotations.replace(boxes=boxes, data=marks)))
        model = fit(["ring"], network, db.Dataset([*training, *loose]))
        return model.evaluate(make_shapes(20, 9))[0].ap50_95

    assert tightness("model") > tightness("model, confirmed") + 0.05


def test_a_class_is_refined_as_it_would_be_alone(refined, network, training, make_shapes, tmp_path):
    fit("bar", network, training, n_jobs=1).save(tmp_path / "alone.npz")
    alone, image = db.load_model(tmp_path / "alone.npz", features=network), make_shapes(1, 9)[0]
    expected = refined.select("bar").predict(image.read(), threshold=-2)
    found = alone.predict(image.read(), threshold=-2)
    np.testing.assert_array_equal(found.boxes, expected.boxes)
    np.testing.assert_array_equal(found.probabilities, expected.probabilities)


@pytest.mark.parametrize("min_size", [None, 30])
def test_refined_boxes_keep_their_limits_and_are_explained(refined, make_shapes, min_size):
    image, model = make_shapes(1, 9)[0].read(), refined.select("ring")
    found = model.predict(image, threshold=-9, min_size=min_size, overlap=0.3)
    assert len(found) > 1
    assert np.triu(iou(found.boxes, found.boxes), 1).max() <= 0.3
    assert (found.boxes[:, 2:] - found.boxes[:, :2]).min() >= (min_size or 1)
    assert ((found.boxes >= 0) & (found.boxes <= [240, 160, 240, 160])).all()
    scores = [model.explain(image, found, k).score for k in range(len(found))]
    assert scores == pytest.approx(found.scores, abs=1e-4)


def test_a_threshold_only_cuts_the_list(refined, make_shapes):
    image, model = make_shapes(1, 9)[0].read(), refined.select("ring")
    many, few = model.predict(image, threshold=-1.3), model.predict(image)
    assert len(few)
    np.testing.assert_array_equal(few.scores, many.scores[many.scores >= model.threshold_["ring"]])


def test_batches_and_tiny_images_change_nothing(refined, make_shapes, monkeypatch):
    image = make_shapes(1, 9)[0].read()
    whole = refined.predict(image, threshold=-3)
    monkeypatch.setattr(_refinement, "_CELLS_AT_ONCE", 1)
    np.testing.assert_allclose(refined.predict(image, threshold=-3).boxes, whole.boxes, atol=0.01)
    for tiny in (image[:1, :1], image[:2], image[:, :2]):
        assert np.isfinite(refined.predict(tiny, threshold=-9).boxes).all()


@pytest.mark.parametrize(
    "member", ["coverage", "nearness_0", "side_layer_0_1", "overlap_layer_0_0"]
)
def test_a_damaged_refinement_is_refused(refined, member, tmp_path):
    refined.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as file:
        members = dict(file)
    assert json.loads(members["header"].tobytes())["format_version"] == 3
    np.savez(tmp_path / "model.npz", **members | {member: members[member][1:]})
    with pytest.raises(db.InputError, match=r"model\.npz: damaged"):
        db.load_model(tmp_path / "model.npz")
