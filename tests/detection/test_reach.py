"""Merging costs no dataset a box, and a dataset's examples can be weighted."""

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data import ClassSpec
from dpmbias.detection import checked_settings
from dpmbias.detection._training.feature_choice import FeatureChoice
from dpmbias.detection._training.trainer import Trainer


def untrained(spec, datasets, **settings):
    choice = FeatureChoice(device="cpu", cache=False, n_jobs=1)
    given = checked_settings(db.Detector(spec, **settings))
    return Trainer(given, ClassSpec.parse(spec), datasets, choice)


def reached(trainer):
    return {
        (trainer.names[image.dataset], image.sample.name, *positive.box)
        for image in trainer.images
        for positive in image.positives
    }


def blank(name, width, height, count):
    """Synthetic: empty images, each with one box of about this size."""
    random = np.random.default_rng(count)
    sizes = np.array([width, height]) * random.uniform(0.85, 1.15, (count, 2))
    boxes = [[[20, 20, *(20 + size)]] for size in sizes]
    return db.Dataset.from_arrays([np.zeros((336, 400, 3), "u1")] * count, boxes, "car", name=name)


def block_means(image):
    rows, columns = image.shape[0] // 14, image.shape[1] // 14
    return np.random.default_rng(0).random((rows, columns, 8), np.float32)


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ("car,car_side", ["openimages", "caltech101", "roadside", "kitti"]),
        ("chair", ["voc2007", "caltech101", "coco_yolo"]),
    ],
)
def test_a_merge_reaches_each_box_that_its_dataset_alone_would(data, spec, names):
    datasets = [db.load_dataset(data / name).for_training() for name in names]
    merged = reached(untrained(spec, datasets))
    for dataset in datasets:
        alone = reached(untrained(spec, [dataset]))
        assert alone
        assert alone <= merged


@pytest.mark.parametrize("features", ["hog", block_means])
def test_a_small_dataset_of_another_shape_gets_a_component(features):
    datasets = [blank("wide", 150, 60, 40), blank("tall", 50, 160, 6)]
    trainer = untrained("car", datasets, features=features)
    assert len(reached(trainer)) == 46
    rows, columns = trainer.mixture.box_shapes[-1]
    assert rows > 2 * columns
    assert len(untrained("car", datasets, features=features, components=1).mixture.shapes) == 1


def test_weighting_every_dataset_is_raising_the_costs(make_shapes, tmp_path):
    datasets = [make_shapes(6, 1), make_shapes(6, 2)]
    datasets[0].name, datasets[1].name = "a", "b"
    options = {"rounds": 1, "method": "pooled", "C2": 0, "n_jobs": 1}

    def world(C1, weights):
        db.Detector("ring", C1=C1, dataset_weights=weights, **options).fit(datasets).save(path)
        assert db.load_model(path).dataset_weights == weights
        return db.load_model(path).weights_.world

    path = tmp_path / "model.npz"
    doubled = world(2**-12, None)
    assert world(2**-13, {"a": 2, "b": 2}) == pytest.approx(doubled, abs=1e-6)
    assert world(2**-13, {"a": 2}) != pytest.approx(doubled, abs=1e-4)
    with pytest.raises(db.InputError, match="must be one of a, b, not 'c'"):
        world(1, {"c": 2})
