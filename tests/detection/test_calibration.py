import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import zoom
from sklearn.linear_model import Ridge

import dpmbias as db
from dpmbias.detection import Detections, _boxes, _regression, class_models
from dpmbias.detection._calibration import Calibration, MatchedImage
from dpmbias.detection._feature_maps import HogMap
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._regression import RegressionExamples, RootRegression
from dpmbias.detection._training.held_out import subsets
from dpmbias.metrics import ImageMatches, match_detections


def matched(scores, hits, components, positives):
    return [MatchedImage(ImageMatches(scores, np.asarray(hits, np.int8), positives), components)]


def test_each_component_gets_the_curve_that_made_its_hits():
    random = np.random.default_rng(0)
    scores, components = random.uniform(-1.5, 1, 20_000), random.integers(2, size=20_000)
    truth = 1 / (1 + np.exp(-np.where(components, 3 * scores, 7 * scores + 4)))
    fitted = Calibration.fit(matched(scores, random.random(20_000) < truth, components, 1), 2)
    reported = fitted.reported(scores, components)
    probabilities = fitted.probabilities(reported, components)
    np.testing.assert_allclose(probabilities, truth, atol=0.03)
    assert (np.diff(probabilities[reported.argsort()]) >= 0).all()


def test_boxes_are_ranked_and_cut_by_probability():
    """One shape is plain and the other faint, so that equal raw scores are not equally likely."""

    def scene(seed):
        random = np.random.default_rng(seed)
        image = zoom(random.integers(60, 190, (32, 40)), 5, order=1)
        width, height, ink = (110, 50, 160) if seed % 2 else (50, 110, 22)
        x, y = random.integers(5, (195 - width, 155 - height))
        image[y + 5 : y + height - 5, x + 5 : x + width - 5] += ink
        return db.Sample(image.clip(0, 255).astype("u1"), [[x, y, x + width, y + height]], "thing")

    model = db.Detector("thing", rounds=2, balance_components=False)
    model.fit(db.Dataset(map(scene, range(30))))
    scenes = db.Dataset(map(scene, range(100, 110)))
    found = Detections.concatenate(list(model.predict_many(scenes, threshold=-1.3)))
    assert set(found.components) == {0, 1}
    assert (np.diff(found.probabilities[found.scores.argsort()]) >= 0).all()
    threshold = np.sort(found.scores)[-8]
    cut = Detections.concatenate(list(model.predict_many(scenes, threshold=threshold)))
    assert sorted(cut.probabilities) == sorted(found.probabilities)[-8:]


def test_the_threshold_has_the_best_f1():
    scores = np.array([1.0, 0.6, 0.4, 0.2, -0.2, -0.5, -0.7, -0.9])
    images = matched(scores, [1, 1, 0, 1, 0, 0, 0, 1], np.zeros(8, int), 4)
    assert Calibration.fit(images, 1).threshold == pytest.approx(0)  # F1 is 2/5, 4/6, 6/8, 8/12


def test_calibrating_on_new_scenes_gives_their_best_f1(model, drawn):
    def f1(threshold):
        hits = reported = 0
        for sample, found in zip(scenes, everything, strict=True):
            found = found[found.scores >= threshold]
            hits += (match_detections(found.boxes, found.scores, sample.boxes).outcomes > 0).sum()
            reported += len(found)
        return 2 * hits / (reported + sum(len(sample.boxes) for sample in scenes))

    scenes, changed = drawn[2].select("test"), copy.deepcopy(model)
    everything = list(model.predict_many(scenes, threshold=-1.3))
    (its,) = class_models(changed)
    its.calibrations.update({n: replace(c, threshold=5.0) for n, c in its.calibrations.items()})
    assert changed.evaluate(scenes)[0].recall == 0
    (result,) = changed.calibrate(scenes, weights="world").evaluate(scenes)
    best = max(f1(score) for found in everything for score in found.scores)
    assert 2 / (1 / result.precision + 1 / result.recall) == pytest.approx(best)
    assert changed.evaluate(scenes, weights="marked")[0].recall == 0
    with pytest.raises(db.InputError, match="no box of car"):
        changed.calibrate(db.Dataset.from_arrays([scenes[0].read()], [[[0, 0, 9, 9]]], "dog"))


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_the_regression_is_scikit_learns_ridge(kind):
    random = np.random.default_rng(0)
    cells = random.integers(256, size=(200, 64)).astype(kind)
    X = cells / 64
    Y = X @ random.standard_normal((64, 4)) + random.standard_normal((200, 4))
    weights, intercepts = _regression.ridge(cells, 1 / 64, Y)
    peer = Ridge(_regression._RIDGE).fit(X, Y)
    np.testing.assert_allclose(weights, peer.coef_, atol=1e-3)
    np.testing.assert_allclose(intercepts, peer.intercept_, atol=1e-2)


def test_a_folds_regression_is_scikit_learns_on_the_other_folds():
    random, folds = np.random.default_rng(0), np.array([2, 0, 1, 1, 0, 2])
    mixture = Mixture(np.array([[1, 2], [3, 1]]), np.ones((2, 2), int), HogMap(8, False))
    examples = [
        RegressionExamples(
            random.integers(256, size=(200, length), dtype=np.uint8),
            random.standard_normal((200, 4)),
            random.choice(images, 200),
        )
        for length, images in zip(mixture.lengths, (range(6), [2, 3]), strict=True)
    ]
    vectors = [RootRegression.fit(mixture, examples, kept).vectors for kept in subsets(folds, 6)]
    for left_out, four in zip([None, 0, 1, 2], vectors, strict=True):
        for component, (cells, changes, images) in enumerate(examples):
            kept, X = folds[images] != left_out, cells / 255
            weights = np.array([mixture.templates(each)[component].ravel() for each in four])
            ours = X @ weights.T + [mixture.intercepts(each)[component] for each in four]
            peer = Ridge(_regression._RIDGE)
            theirs = peer.fit(X[kept], changes[kept]).predict(X) if kept.any() else 0
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_regression_targets_by_a_worked_example():
    window, box = np.array([[0.0, 0, 10, 20]]), np.array([[5.0, 0, 25, 10]])
    changes = RootRegression.targets(window, box)
    np.testing.assert_allclose(changes, [[1, -0.25, np.log(2), np.log(0.5)]])
    # That window is 2 × 1 cells of 10 pixels. Mirrored, it moves left, and is clipped.
    locations = np.array([[0, 2, 3, 0, 0], [0, 2, 3, 0, 1]], np.int32)
    geometry = np.array([10.0]), np.array([[2, 1]]), 3, 4, 100, 100
    moved = _boxes.regressed(locations, changes.repeat(2, axis=0).astype("f4"), *geometry)
    np.testing.assert_allclose(moved, [box[0], [0, 0, 5, 10]], atol=1e-5)
