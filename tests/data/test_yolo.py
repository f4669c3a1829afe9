"""YOLO's YAML files, as Ultralytics resolves them, and the rows that it writes."""

import numpy as np
import pytest

from dpmbias import InputError, load_dataset

POLYGON = "0 0.1 0.25 0.5 0.25 0.5 0.75 0.1 0.75"


@pytest.fixture
def two_datasets(make, files):
    stems = [(f"datasets/{it}", f"{part}/{it}_{part}") for it in ("cars", "birds") for part in "xy"]
    labels = {f"{home}/labels/{stem}.txt": files.YOLO for home, stem in stems}
    lists = {f"datasets/cars/lists/{p}.txt": f"./../images/{p}/cars_{p}.jpg" for p in "xy"}
    lists |= {"datasets/birds/classes.txt": "bird", "datasets/birds/labels/x/lone.txt": files.YOLO}
    return make(labels | lists, *(f"{home}/images/{stem}.jpg" for home, stem in stems))


@pytest.mark.parametrize(
    ("where", "text"),
    [
        ("cars.yaml", "path: cars\ntrain: images/x\nval: images/y"),
        ("cars.yaml", "path: /gone/cars\ntrain: images/x\nvalidation: [images/y]"),
        ("cars.yaml", "train: datasets/cars/images/x\nval: datasets/cars/images/y\ntest:"),
        ("cars.yaml", "path: datasets/cars\ntrain: lists/x.txt\nval: lists/y.txt"),
        ("a/cars.yaml", "path: cars\ntrain: images/x\nval: images/y"),
        ("a/cars.yaml", "train: ../datasets/cars/images/x\nval: ROOT/datasets/cars/images/y"),
        ("a/cars.yaml", "train: ../datasets/cars/lists/x.txt\nval: ../datasets/cars/lists/y.txt"),
        ("datasets/cars/data.yaml", "path: cars\ntrain: ../images/x\nval: images\\y"),
    ],
)
@pytest.mark.parametrize(("names", "label"), [("names: [car]", "car"), ("nc: 1", "0")])
def test_a_yaml_file_gives_its_own_splits_and_no_neighbour(
    make, two_datasets, where, text, names, label
):
    file = make({where: f"{text}\n{names}".replace("ROOT", str(two_datasets))}) / where
    for path in file, file.parent:
        dataset = load_dataset(path, strict=True)
        assert dataset.classes == {label: 2}
        assert [sample.path.stem for sample in dataset.for_training()] == ["cars_x"]
        assert [sample.path.stem for sample in dataset.for_testing()] == ["cars_y"]


def test_paths_that_lead_nowhere_are_named(make, two_datasets, note):
    make({"a.yaml": "path: cats\ntrain: images/x\nval: images/y\nnames: [cat]"})
    with pytest.raises(InputError, match=r"a\.yaml: its images were not found.*path cats"):
        load_dataset(two_datasets / "a.yaml")
    make({"a.yaml": "path: cars\ntrain: images/x\nval: images/z\nnames: [car]"})
    dataset = load_dataset(two_datasets / "a.yaml")
    assert note(dataset, "were not found").examples[0].endswith("a.yaml, val: images/z")


def test_the_yaml_files_splits_overrule_the_folders_names(load, files):
    splits = ("train", "test", "val")
    contents = {f"labels/{split}/{split}.txt": files.YOLO for split in splits}
    contents["data.yaml"] = "train: [images/train, images/test]\nval: images/val\nnames: [car]"
    dataset = load(contents, *(f"images/{split}/{split}.jpg" for split in splits))
    assert [sample.path.stem for sample in dataset.for_testing()] == ["val"]


def test_the_yaml_files_names_overrule_nearer_lists(load, files, note):
    contents = {"labels/x/a.txt": files.YOLO, "data.yaml": "names: [Car]"}
    contents |= {"labels/x/classes.txt": "auto", "labels/classes.txt": "car"}
    dataset = load(contents, "images/x/a.jpg", strict=True)
    assert dataset.classes == {"Car": 1}
    assert note(dataset, "differ from data.yaml").examples == ["labels/x/classes.txt"]


@pytest.mark.parametrize("shape", ["0 0.3 0.5 0.4 0.5", POLYGON])
@pytest.mark.parametrize("endings", [["0.9", "0.8"], ["0.9 1", "0.8 17"], ["1", "2"]])
def test_scores_and_track_ids_are_no_points(load, files, note, shape, endings):
    contents = {f"{stem}.txt": f"{shape} {end}" for stem, end in zip("ab", endings, strict=True)}
    dataset = load(contents, "a.jpg", "b.jpg", strict=True)
    np.testing.assert_allclose([sample.boxes for sample in dataset], [[files.BOX]] * 2)
    assert note(dataset, "scores or track ids").count == 2


def test_the_other_rows_tell_an_edge_from_a_track_and_damage_from_a_score(load, files, note):
    triangle = "0 0.3 0.5 0.4 0.5 0.9 1"
    assert load({"a.txt": triangle}, "a.jpg")[0].boxes[0] == pytest.approx(files.BOX)
    dataset = load({"a.txt": f"{triangle}\n{POLYGON[:-5]}\n{POLYGON}"})
    np.testing.assert_allclose(dataset[0].boxes, [(30, 40, 90, 80), files.BOX])
    assert note(dataset, "unreadable boxes").examples[0].startswith("a.txt, line 2")
