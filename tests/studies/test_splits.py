import numpy as np
import pytest
from PIL import Image

from dpmbias import Dataset, InputError
from dpmbias.data import ClassSpec, array_dataset, parse_classes
from dpmbias.studies._engine.splits import own_split, split_datasets
from dpmbias.svm._folds import stratified_folds

CAR = [ClassSpec.parse("car")]


def picture(seed, side=64):
    blobs = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(blobs).resize((side, side), Image.Resampling.BICUBIC))


def split_alone(dataset, seed=0):
    return split_datasets([dataset], CAR, seed=seed, n_jobs=1)[dataset.name]


def pictures(name, seeds, **options):
    """Each repeat of a seed is a copy at another size. Even seeds are cars."""
    images = [picture(seed, 64 + 8 * list(seeds[:n]).count(seed)) for n, seed in enumerate(seeds)]
    labels = ["dog" if seed % 2 else "car" for seed in seeds]
    return Dataset.from_arrays(images, labels=labels, name=name, **options)


def places(part):
    return [int(sample.name[-6:]) for sample in part]


def test_a_seeded_split_is_stratified_repeatable_and_keeps_near_duplicates_together():
    seeds = [*range(18)] * 2
    dataset = pictures("a", seeds)
    splits = [split_alone(dataset, seed) for seed in (0, 0, 1, 2)]
    for split in splits:
        assert sorted(places(split.train) + places(split.test)) == list(range(36))
        assert {seeds[n] for n in places(split.train)}.isdisjoint(
            seeds[n] for n in places(split.test)
        )
        assert split.test.classes == {"car": 6, "dog": 6}
    assert places(splits[0].test) == places(splits[1].test) != places(splits[2].test)


@pytest.mark.parametrize(
    ("splits", "train", "test"),
    [
        ({"train": [0, 1], "val": [2], "test": [3]}, [0, 1], [3]),
        ({"trainval": [0, 1, 2], "val": [2]}, [0, 1], [2]),
        ({"test": [1]}, [0, 2, 3], [1]),
    ],
)
def test_own_splits_never_overlap(splits, train, test):
    split = own_split(pictures("a", range(4), splits=splits))
    assert (places(split.train), places(split.test)) == (train, test)


def test_a_lone_or_chosen_split_is_divided_by_seed():
    assert own_split(pictures("a", range(4), splits={"train": range(4)})) is None
    chosen = pictures("a", range(12), splits={"train": range(9), "test": [9]}).select("train")
    split = split_alone(chosen)
    assert (split.rule, sorted(places(split.train) + places(split.test))) == ("seeded", [*range(9)])


def test_a_test_image_that_another_dataset_trains_on_is_left_out():
    datasets = [pictures("a", [0, 1, 2]), pictures("b", [2, 2, 3])]
    a, b = split_datasets(datasets, CAR, whole=True, n_jobs=1).values()
    assert (places(a.train), places(a.test), a.copies) == ([0, 1, 2], [0, 1], 1)
    assert (places(b.train), places(b.test), b.copies) == ([0, 1, 2], [2], 2)


def test_what_cannot_be_split_is_refused():
    with pytest.raises(InputError, match="a: can't be split"):
        split_alone(pictures("a", [0, 0, 0]))
    with pytest.raises(InputError, match="a: every test image is a near duplicate"):
        split_datasets([pictures("a", [0, 1]), pictures("b", [0, 1])], CAR, whole=True, n_jobs=1)


def test_folds_do_not_depend_on_how_groups_are_numbered():
    groups, strata = np.arange(30) // 2, np.arange(30) // 10
    folds = stratified_folds(strata, 5, groups=groups)
    assert np.array_equal(folds, stratified_folds(strata, 5, groups=99 - groups))
    assert np.bincount(folds).tolist() == [6] * 5


def test_a_limit_samples_within_each_split_and_keeps_a_rare_class():
    labels = ["car" if n % 4 == 0 else "dog" for n in range(80)]
    labels[1] = "cat"
    X, classes = np.random.default_rng(0).random((80, 3)), parse_classes(["car", "cat"])
    splits = {"train": range(60), "test": range(60, 80)}
    official = Dataset(array_dataset("a", X, labels), name="a", splits=splits)
    one, again, other = (
        split_datasets([official], classes, max_images=16, seed=seed)["a"] for seed in (0, 0, 1)
    )
    assert set(one.train) <= set(official[:60])
    assert set(one.test) <= set(official[60:])
    assert one.train.classes == {"dog": 11, "car": 4, "cat": 1}
    assert (one.test.classes, one.test.split, one.rule) == ({"dog": 12, "car": 4}, "test", "own")
    assert list(one.train) == list(again.train) != list(other.train)
    seeded = split_datasets([array_dataset("b", X, labels)], classes, max_images=10)["b"]
    assert (len({*seeded.train, *seeded.test}), seeded.sampled) == (20, True)
