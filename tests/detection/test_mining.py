from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st

import dpmbias as db
from dpmbias.data._classes import ClassSpec
from dpmbias.detection import class_models
from dpmbias.detection._calibration import MatchedImage
from dpmbias.detection._detector import fit_together
from dpmbias.detection._feature_maps import HogMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import PyramidRequest, run_on_image
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._training.cache import Cache, Negatives
from dpmbias.detection._training.held_out import FinalModels
from dpmbias.detection._training.images import training_images
from dpmbias.detection._training.negatives import NegativeSearch, schedule
from dpmbias.metrics import ImageMatches, iou

MIXTURE = Mixture(np.array([[2, 3], [4, 2]]), np.array([[1, 2], [2, 1]]), HogMap(8, False))


def stored(examples):
    rows = examples.rows
    return [
        rows.values[start:][:length]
        for start, length in zip(rows.starts, rows.lengths, strict=True)
    ]


@given(st.integers(1, 3000), st.integers(1, 12))
def test_the_rounds_read_every_image(images, rounds):
    plan = schedule(images, rounds, 0)
    assert len(plan) == rounds + 1
    assert set(np.concatenate(plan[1:])) == set(range(images))
    assert all(len(set(chosen)) == len(chosen) for chosen in plan)


@given(st.integers(0, 60), st.integers(0, 40), st.integers(12, 60), st.integers(12, 50))
def test_placements_are_the_windows_that_overlap(x, y, width, height):
    box, size = np.array([x, y, x + width, y + height], float), (120, 90)
    pyramid = db.hog_pyramid(np.zeros(size[::-1], np.uint8), 3, padding=MIXTURE.padding)
    every = MIXTURE.bank([np.zeros(MIXTURE.size)]).scan(pyramid, -1).locations[:, :4]
    every = every - [0, *MIXTURE.padding, 0]
    overlaps = iou(MIXTURE.windows(every, pyramid.scales).clip(0, size * 2), [box])[:, 0]
    locations, shares = MIXTURE.placements(box, size, MIXTURE.features.layout(size, 3), 0.7)
    found, expected = (
        set(map(tuple, locations)),
        dict(zip(map(tuple, every), overlaps, strict=True)),
    )
    np.testing.assert_allclose(shares, [expected[tuple(location)] for location in locations])
    assert set(map(tuple, every[overlaps > 0.7001])) <= found
    assert found <= set(map(tuple, every[overlaps > 0.6999]))


def test_a_window_is_hard_for_either_vector_and_clear_of_objects(model, drawn):
    sample, mixture = drawn[1][0], class_models(model)[0].mixture
    world, own = (model.weights_[name].copy() for name in ("world", "marked"))
    world[mixture.offsets + mixture.lengths] -= 10
    own[mixture.offsets + mixture.lengths] += 10
    objects, ignored = np.array([sample.boxes[0], [0, 0, 128, 160]]), np.array([False, True])
    search = NegativeSearch(mixture, objects, ignored)

    def mine(vectors, known=None):
        def use(image, pyramid):
            bank = mixture.bank(vectors)
            found = search.hard(bank, known, image, pyramid)
            every = bank.scan(pyramid, -1, peaks=True).locations
            chosen = every[np.isin(search._keys(every, pyramid), found.keys)]
            return mixture.clipped_windows(chosen, pyramid, image.size), found

        return run_on_image(
            LazyImage(sample), [PyramidRequest(mixture.features, mixture.padding, 4, use)]
        )[0]

    assert len(mine([world])[0]) == 0
    boxes, found = mine([world, own])
    assert len(boxes) > 5
    np.testing.assert_array_equal(mine([own, world])[0], boxes)
    assert iou(boxes, objects).max() < 0.25
    assert ((boxes[:, 0] + boxes[:, 2]) / 2 >= 128).all()
    assert not set(mine([own], np.sort(found.keys))[1].keys) & set(found.keys)


def test_the_cache_keeps_the_hardest_within_its_limit():
    cache = Cache(MIXTURE, 6000, np.array([0]), np.array([0]))
    cache.set_positives(np.full(192, 255, np.uint8), np.array([0]))
    for image in range(100):
        hardness, component = image * 37 % 100, image % 2
        cells = np.full(MIXTURE.lengths[component], hardness, np.uint8)
        cache.add(Negatives(cells, *np.array([[component], [7], [hardness]])), 0, image)
        assert cache.used <= 6000
    examples = cache.examples(1)
    rows = stored(examples)
    assert (rows[0] == 255).all()
    for row, image in zip(rows[1:], examples.images[1:], strict=True):
        assert row.tolist() == [image * 37 % 100] * MIXTURE.lengths[image % 2]
    assert {row[0] for row in rows[1:]} >= set(range(85, 100))


def test_an_image_with_too_many_windows_gives_its_hardest():
    length = int(MIXTURE.lengths[0])
    cache = Cache(MIXTURE, 3 * length + 1, np.array([0]), np.array([0]))
    cache.set_positives(np.full(length, 255, np.uint8), np.array([0]))
    hardness = np.array([9, 8, 7, 6, 5])
    cache.add(Negatives(hardness.repeat(length), 0 * hardness, hardness, hardness), 0, 4)
    assert [row[0] for row in stored(cache.examples(1))] == [255, 9, 8, 7]
    assert cache.known_keys([4])[4].tolist() == [7, 8, 9]


def test_a_negative_leaves_only_when_easy_for_both():
    cache = Cache(MIXTURE, 10**5, np.array([0]), np.array([0]))
    cells = np.repeat(np.arange(4, dtype=np.uint8), 192)
    cache.add(Negatives(cells, np.zeros(4, int), np.arange(4), np.zeros(4)), 0, 5)
    cache.examples(1)
    cache.remember(np.zeros((5, 2)), np.array([[9, 9], [9, 9], [0.5, 9], [9, 0.5], [9, 9]]))
    cache.evict_easy_negatives()
    assert cache.known_keys([5])[5].tolist() == [1, 2]
    assert [row[0] for row in stored(cache.examples(1))[1:]] == [1, 2]


def test_a_weak_component_does_not_crowd_out_a_strong_one():
    components = np.repeat([0, 1], [3000, 100])
    size = MIXTURE.lengths[components].sum()
    cache = Cache(MIXTURE, size, np.array([0]), np.array([0]))
    keys = np.arange(len(components))
    cache.add(Negatives(np.zeros(size, np.uint8), components, keys, np.zeros(len(keys))), 0, 5)
    cache.examples(1)
    margins = np.r_[0, np.where(components, 1.5, 1.01)]
    cache.remember(np.zeros((len(margins), 2)), margins[:, None])
    cache.evict_easy_negatives()
    assert cache.used <= size // 2
    assert set(cache.known_keys([5])[5]) >= set(keys[components == 1])


def test_a_small_cache_holds_every_dataset(drawn):
    model = db.Detector("car", rounds=3, cache_mb=1)
    (examples,) = fit_together([(model, [dataset.for_training() for dataset in drawn])])
    negative = examples.y < 0
    assert 2**18 < examples.rows.lengths[negative].sum() <= 2**20
    assert np.bincount(examples.datasets[negative]).min() > 20
    assert model.score(drawn[0]) > 0.7


def test_unlabelled_is_not_absent():
    image, box, spec = np.zeros((19, 19), np.uint8), [[0, 0, 5, 5]], ClassSpec.parse("person")
    both = db.Dataset.from_arrays([image] * 2, [box, box], [["person"], ["car"]], name="both")
    cars = db.Dataset.from_arrays([image], [box], "car", name="cars")

    def negatives():
        return [i.number for i in training_images([both, cars], spec) if i.gives_negatives]

    assert negatives() == [0, 1]
    cars.background = True
    assert negatives() == [0, 1, 2]
    both.exhaustive = False
    assert negatives() == [1, 2]
    with pytest.raises(db.InputError, match="no negatives"):
        training_images([both[:1]], spec)


def test_stock_backgrounds_serve_only_filled_photos_and_never_show_the_class():
    def added(label, side, empty=0):
        boxes = [[[0, 0, side, side]]] * 3 + [[]] * empty
        data = db.Dataset.from_arrays([np.zeros((30, 40), np.uint8)] * len(boxes), boxes, label)
        return [i.sample for i in training_images([data], ClassSpec.parse(label)) if i.is_added]

    assert [sample.size for sample in added("dog", 25)] == [(40, 30)] * 70
    assert added("dog", 12) == added("dog", 25, empty=70) == []
    # The first photo, which the first crop is from, is of an astronaut.
    dog, faces, walker = (added(c, 25)[0].read() for c in ("dog", "Faces", "PASpersonWalking"))
    assert (faces == walker).all()
    assert (faces != dog).any()


@pytest.mark.parametrize("weak_hits", [True, False])
def test_components_are_balanced_only_if_held_out_images_gain(weak_hits):
    """The second template is weak. It finds either the object, or only background."""
    weights = db.Weights(np.repeat([0.1, 0.02], MIXTURE.lengths + 1), {"a": np.zeros(MIXTURE.size)})
    outcomes = np.array([0, 1] if weak_hits else [1, 0], np.int8)
    final = object.__new__(FinalModels)
    final._trainer = trainer = SimpleNamespace(mixture=MIXTURE, weights=weights)
    matches = ImageMatches(np.array([-0.2, -0.5]), outcomes, 1)
    final._matched = {"world": [MatchedImage(matches, np.array([0, 1]))]}
    final.balance_if_better()
    first, second = map(np.linalg.norm, MIXTURE.templates(trainer.weights.world))
    assert (first == pytest.approx(second)) == weak_hits
