import copy
import logging
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone

import dpmbias as db
from dpmbias.detection import class_models
from dpmbias.detection._detector import fit_together
from dpmbias.metrics import iou


def same_weights(a, b):
    names = a.weights_.names
    return names == b.weights_.names and all((a.weights_[n] == b.weights_[n]).all() for n in names)


def rings(sizes, *, height=160, width=200):
    """One image for each (width, height), with a bright frame of that size on noise."""
    random, images, boxes = np.random.default_rng(0), [], []
    for w, h in sizes:
        image = random.integers(0, 60, (height, width), np.uint8)
        x, y = random.integers(2, (width - w - 1, height - h - 1))
        image[y + 1 : y + h - 1, x + 1 : x + w - 1] = 220
        image[y + h // 3 : y + h - h // 3, x + w // 3 : x + w - w // 3] = 30
        images.append(image)
        boxes.append([[x, y, x + w, y + h]])
    return db.Dataset.from_arrays(images, boxes, "ring", name="rings")


def test_finds_the_object_at_the_default_threshold(model, drawn):
    found_cars = cars = false_alarms = 0
    for dataset in drawn:
        for sample in dataset.select("test"):
            found = model.predict(sample.read())
            assert (np.diff(found.scores) <= 0).all()
            assert (found.scores >= model.threshold_["car"]).all()
            right = (iou(found.boxes, sample.boxes) >= 0.5).any(axis=1).sum()
            found_cars, cars = found_cars + right, cars + len(sample.boxes)
            false_alarms += len(found) - right
    assert found_cars > cars / 2
    assert false_alarms < found_cars


def test_the_seed_alone_decides_the_model(model, drawn):
    assert same_weights(clone(model).set_params(n_jobs=1).fit(drawn), model)
    assert same_weights(clone(model).set_params(n_jobs=3).fit(drawn), model)
    assert not same_weights(clone(model).set_params(seed=1).fit(drawn), model)


def test_training_together_equals_training_alone(model, drawn):
    other = db.Detector("car", method="pooled", rounds=2, components=1, template_area=3000)
    together = clone(model), clone(other)
    parts = [dataset.for_training() for dataset in drawn]
    fit_together([(together[0], parts), (together[1], parts[1:])])
    assert same_weights(together[0], model)
    assert same_weights(together[1], other.fit(drawn[1:]))


def test_pooled_is_one_svm_with_both_costs(drawn):
    pooled = db.Detector("car", method="pooled", C1=0.001, C2=0.003, rounds=2).fit(drawn[:2])
    assert same_weights(pooled, db.Detector("car", C1=0.004, C2=0, rounds=2).fit(drawn[:2]))
    assert pooled.weights_.world.any()
    assert not any(bias.any() for bias in pooled.weights_.biases.values())


def test_balancing_stretches_each_component_about_the_margin():
    data = rings([(110, 50), (60, 100), (120, 50)] * 4)
    halves = [data.select(range(6), name="a"), data.select(range(6, 12), name="b")]
    plain, balanced = (
        db.Detector("ring", rounds=2, balance_components=flag).fit(halves) for flag in (False, True)
    )
    before, after = ([np.linalg.norm(t) for t in m.templates()] for m in (plain, balanced))
    assert before[0] != pytest.approx(before[1], rel=0.01)
    assert after == pytest.approx([np.mean(before)] * 2)
    (mixture,) = (model.mixture for model in class_models(plain))
    intercepts = [mixture.intercepts(model.weights_["b"]) for model in (plain, balanced)]
    stretches = np.divide(after, before)
    np.testing.assert_allclose(intercepts[1] + 1, (intercepts[0] + 1) * stretches)
    own = zip(plain.templates("b"), balanced.templates("b"), stretches, strict=True)
    for template, stretched, stretch in own:
        np.testing.assert_allclose(stretched, stretch * template, atol=1e-12)


@pytest.mark.parametrize("weights", ["world", "marked"])
@pytest.mark.usefixtures("vector_path")
def test_cells_and_intercept_sum_to_the_score(model, drawn, weights):
    image = drawn[0][0].read()
    found = model.predict(image, weights=weights, threshold=-2)
    assert set(found.mirrored) == {False, True}
    for index in range(len(found)):
        shares = model.explain(image, found, index)
        assert shares.cells.sum() + shares.intercept == pytest.approx(found.scores[index], abs=1e-4)
        assert iou([shares.window.clip(0, [256, 160] * 2)], found.boxes[[index]]) > 0.5


def test_no_kept_window_lies_mostly_inside_a_better_one(drawn):
    """In a model of format 1, whose windows are not moved before they are suppressed."""
    model = db.load_model(Path(__file__).with_name("synthetic-format-1.npz"))
    image = drawn[2][0].read()
    found = model.predict(image, threshold=-3)
    windows = [model.explain(image, found, index).window for index in range(len(found))]
    boxes = np.clip(windows, 0, [256, 160] * 2)
    assert len(boxes) > 3
    low, high = (
        np.maximum(boxes[:, None, :2], boxes[:, :2]),
        np.minimum(boxes[:, None, 2:], boxes[:, 2:]),
    )
    covered = (high - low).clip(0).prod(2) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
    assert np.triu(covered, 1).max() <= 0.5 + 1e-9


def test_the_threshold_only_cuts_the_list(model, drawn):
    many = model.predict(drawn[2][0].read(), threshold=-3)
    few = model.predict(drawn[2][0].read(), threshold=many.scores[1])
    np.testing.assert_array_equal(few.boxes, many.boxes[:2])


def test_paths_grey_and_mirrored_images(model, drawn, tmp_path):
    sample = drawn[1][0]
    Image.fromarray(sample.read()).save(tmp_path / "图片 1.png")
    found = model.predict(sample.read())
    np.testing.assert_array_equal(model.predict(tmp_path / "图片 1.png").scores, found.scores)
    assert iou(model.predict(sample.read()[..., 1]).boxes[:1], sample.boxes) > 0.5
    mirrored = model.predict(sample.read()[:, ::-1]).boxes[:1]
    assert iou(mirrored[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [256, 0] * 2, sample.boxes) > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (16, 193), (193, 16), (30, 30)])
def test_an_image_smaller_than_the_window_has_no_boxes(model, shape):
    found = model.predict(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    assert found.boxes.shape == (0, 4)
    assert len(found.scores) == 0


def test_awkward_boxes_are_counted_and_ignored(caplog):
    caplog.set_level(logging.INFO, "dpmbias")
    data = rings([(80, 80)] * 20 + [(40, 150), (6, 6)])
    model = db.Detector("ring", rounds=2).fit(data)
    assert model.unreachable_["ring"] == {"rings": {"boxes": 22, "too small": 1, "wrong shape": 1}}
    assert "uses 91% of them" in caplog.text
    assert "1 of the 2 components" in caplog.text
    assert not data[21].ignore.any()
    assert model.score(data[:20]) > 0.95


@pytest.mark.parametrize(
    "data",
    [
        rings([(771, 61)] * 6, height=130, width=900),
        rings([(70, 90)]),
        rings([(18, 18)] * 12, height=90, width=90),
    ],
    ids=["long", "one positive", "tiny"],
)
def test_unusual_objects_train(data):
    model = db.Detector("ring", rounds=3).fit(data)
    assert model.unreachable_["ring"]["rings"]["too small"] == 0
    assert model.score(data) > 0.9


def test_evaluating_on_training_images_warns(model, drawn, caplog):
    (result,) = model.evaluate(drawn[0])
    assert (result.split, result.images, result.positives) == ("test", 8, 6)
    assert "trained on" not in caplog.text
    model.score(drawn[0].select("train"))
    assert "trained on 12 of these 12" in caplog.text


def test_a_dataset_that_never_labels_the_class_has_no_ap(model):
    assert np.isnan(model.score(rings([(80, 80)] * 2)))


def test_an_image_that_turns_unreadable_is_skipped(drawn, tmp_path, caplog):
    samples = []
    for index, sample in enumerate(drawn[0].select("train")):
        Image.fromarray(sample.read()).save(tmp_path / f"{index}.jpg")
        samples.append(db.Sample(tmp_path / f"{index}.jpg", sample.boxes, sample.labels))
    (tmp_path / "0.jpg").write_bytes((tmp_path / "0.jpg").read_bytes()[:2000])
    (tmp_path / "1.jpg").unlink()
    model = db.Detector("car", rounds=2).fit(db.Dataset(samples))
    assert caplog.text.count("skipped") == 2
    assert model.score(drawn[0]) > 0.7


def test_edited_weights_take_effect(model, drawn):
    edited, image = copy.deepcopy(model), drawn[0][0].read()
    before = edited.predict(image, threshold=-3).scores[0]
    edited.weights_.world[:] *= 2
    assert edited.predict(image, threshold=-3).scores[0] == pytest.approx(2 * before, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": "cra"}, "Near matches: car"),
        ({"classes": ["car", "Car"]}, "given twice"),
        ({"features": "sift"}, "must be hog, dinov2"),
        ({"features": "dinov2", "cell_size": 4}, "cell_size is for HOG"),
        ({"working_size": 5}, "working_size"),
        ({"method": "best"}, "unbias, pooled"),
        ({"C1": 0, "C2": 0}, "both be 0"),
        ({"lam": -1}, "lam"),
        ({"lam": 0, "method": "multitask"}, "no shared weights"),
        ({"components": 0}, "components"),
        ({"cell_size": 7, "parts": 2}, "even"),
        ({"template_area": 1e6}, "can be reached"),
        ({"cache_mb": float("nan")}, "cache_mb"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_refused(drawn, settings, message):
    with pytest.raises(db.InputError, match=message):
        db.Detector(**{"classes": "car", **settings}).fit(drawn[0])


def test_misuse_is_explained(model, drawn):
    image = drawn[0][0].read()
    with pytest.raises(db.InputError, match="fit first"):
        db.Detector("car").predict(image)
    with pytest.raises(db.InputError, match="world, tilted, marked, fenced"):
        model.predict(image, weights="kitti")
    with pytest.raises(db.InputError, match="no detection 9"):
        model.explain(image, model.predict(image), 9)
    boxes = [[0, 0, 70, 70], [0, 0, 256, 160]]
    regions = [db.Sample(image, boxes, "car", ignore=[False, True])]
    with pytest.raises(db.InputError, match="no negatives"):
        db.Detector("car", rounds=1, template_area=4900).fit(db.Dataset(regions))
    with pytest.raises(db.InputError, match="--task classify"):
        db.Detector("car").fit(db.Dataset.from_arrays([image, image], labels=["car", "dog"]))
