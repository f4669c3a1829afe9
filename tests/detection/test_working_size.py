"""The same pictures, saved at another size, give the same detector."""

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.detection import class_models


def resized(dataset, scale, name=None):
    def one(sample):
        size = [round(side * scale) for side in sample.size]
        pixels = np.asarray(Image.fromarray(sample.read()).resize(size, Image.LANCZOS))
        return db.Sample(pixels, sample.boxes * scale, sample.labels, ignore=sample.ignore)

    return db.Dataset(map(one, dataset), name=name or dataset.name)


@pytest.mark.parametrize("scale", [0.25, 0.5, 2])
def test_synthetic_shapes_at_any_size(make_shapes, scale):
    train, test = make_shapes(8, 1), make_shapes(6, 9)
    usual, other = (db.Detector("ring", rounds=2).fit(d) for d in (train, resized(train, scale)))
    assert (
        class_models(other)[0].mixture.shapes.tolist()
        == class_models(usual)[0].mixture.shapes.tolist()
    )
    assert other.unreachable_ == usual.unreachable_
    assert other.score(resized(test, scale)) > 0.95
    assert usual.score(resized(test, scale)) > 0.95


def test_a_template_area_leaves_the_working_size_to_the_objects(make_shapes):
    train, test = (resized(make_shapes(8, seed), 0.25) for seed in (1, 9))
    assert db.Detector("ring", rounds=2, template_area=4000).fit(train).score(test) > 0.95


def test_small_cells_merged_with_large_ones(data):
    small = db.load_dataset(data / "blood/draaslan")
    large = db.load_dataset(data / "blood/bccd@train")[:16]
    aps = []
    for scale in (1, 2):
        train, test = (resized(part, scale, "small") for part in (small[:16], small[70:]))
        model = db.Detector("rbc", rounds=3).fit([train, large])
        tally = model.unreachable_["rbc"]["small"]
        assert tally["too small"] < 0.15 * tally["boxes"]
        aps.append(model.score(test))
    assert min(aps) > 0.6
    assert aps[0] == pytest.approx(aps[1], abs=0.03)


def test_a_mosaic_keeps_its_objects_size_and_all_of_them_count():
    def grid(seed, count):
        image = np.random.default_rng(seed).integers(
            0, 60, (count * 40 + 120, count * 40 + 40), "u1"
        )
        corners = 20 + 40 * np.indices((count, count)).reshape(2, -1).T
        for x, y in corners:
            image[y + 4 : y + 24, x + 4 : x + 24] = 220
        return db.Sample(image, np.hstack([corners, corners + 28]), "cell")

    model = db.Detector("cell", rounds=3).fit(db.Dataset([grid(seed, 8) for seed in range(3)]))
    assert model.score(db.Dataset([grid(9, 36)])) > 0.95  # 1,296 objects
