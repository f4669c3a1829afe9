import logging
import pickle

import numpy as np
import pytest

from dpmbias import Dataset, InputError, Sample, load_dataset
from dpmbias.data._classes import ClassSpec
from dpmbias.data._reading.toml import read_config
from dpmbias.data._validation import as_datasets, check_classes, choose_task

BLANK = np.zeros((8, 10), np.uint8)
BOX = [1, 2, 5, 6]


def of_labels(*labels, **options):
    count = len(labels)
    return Dataset.from_arrays([BLANK] * count, [[BOX]] * count, list(labels), **options)


def test_class_words():
    words = ClassSpec.parse(r" Person , traffic_light,a\,b")
    assert (words.name, words.words[2]) == ("Person", "a,b")
    assert ClassSpec.parse(str(words)) == words
    assert all(
        map(words.matches, ["PERSON", "Traffic Light", "PASpersonWalking", "PASperson", None])
    )
    assert not any(map(words.matches, ["persons", "person walking", "PAScarSide", "light"]))
    with pytest.raises(InputError, match="no name"):
        ClassSpec.parse(" , ")


def test_labelme_free_text(load, files):
    labels = "car occluded", "carSide", "Car side crop", "red car", "cars", "car window", "carpet"
    (sample,) = load({"a.xml": files.labelme_xml(*labels)}, "a.jpg")
    assert sample.labels == labels
    assert sample._find("car") == {0: False, 1: False, 2: False, 3: True, 4: True}


def test_kitti_ignores_vans_for_cars_and_dont_care_for_all(load, files):
    rows = "".join(files.KITTI.replace("Car", label) for label in ("Van", "DontCare", "Tram"))
    (sample,) = load({"a.txt": rows}, "a.jpg")
    assert sample.objects("car")[1].tolist() == [True, True]
    assert sample.objects("car,van")[1].tolist() == [False, True]
    assert (sample.has("car"), sample.has("tram"), len(sample.regions("car"))) == (None, True, 1)
    assert Sample(BLANK, [BOX], "Van").has("car") is False


@pytest.mark.parametrize(
    ("splits", "training", "testing"),
    [
        (["train", "val", "trainval", "test"], "trainval", "test"),
        (["training", "valid"], "training", "valid"),
        (["val"], "all", "val"),
        ([], "all", "all"),
    ],
)
def test_default_splits_are_announced(caplog, splits, training, testing):
    caplog.set_level(logging.INFO)
    dataset = of_labels(*"abcd", splits={name: [index] for index, name in enumerate(splits)})
    assert (dataset.for_training().split, dataset.for_testing().split) == (training, testing)
    assert caplog.text.count(" takes ") == 2
    assert len(dataset.select([0, 1]).for_training().for_testing()) == 2


def test_select(make, files, caplog):
    stems = "day/Penn1", "day/Fudan1", "night/Penn1"
    root = make({f"{s}.xml": files.voc() for s in stems}, *(f"{s}.jpg" for s in stems))
    make({"some.txt": "night/Penn1.jpg\r\n\r\nFudan1 1\nlost\n", "vague.txt": "Penn1"})
    dataset = load_dataset(root)
    for which, positions in [
        ("Penn*", [1, 2]),
        ("day", [0, 1]),
        ("night/*", [2]),
        ("some.txt", [0, 2]),
        ([-1], [2]),
        (np.array([True, False, True]), [0, 2]),
    ]:
        assert list(dataset.select(which)) == [dataset[position] for position in positions]
    assert "1 listed images are not in set" in caplog.text
    assert list(dataset[1:]) == list(dataset)[1:]
    for which, cause in [("tset", "no split"), ("vague.txt", "may be"), ([7], "can't select")]:
        with pytest.raises(InputError, match=cause):
            dataset.select(which)


def test_a_path_that_exists_wins_over_the_syntax(make, files, monkeypatch):
    root = make({"train/a.xml": files.voc()}, "train/a.jpg", root="x=y@z")
    monkeypatch.chdir(root.parent)
    assert (load_dataset("x=y@z").name, load_dataset("x=y@z").split) == ("x=y@z", None)
    named = load_dataset("n=x=y@z@train")
    assert (named.name, named.split) == ("n", "train")
    with pytest.raises(InputError, match=r"^nowhere: no such file"):
        load_dataset("n=nowhere@train")


def test_fingerprint_follows_content_and_survives_a_move(make, files):
    contents = {"a.xml": files.voc(), "a.jpg": files.image()}
    changes = [{"a.jpg": files.image(format="PNG")}, {"a.xml": files.voc((1, 1, 9, 9))}]
    changes += [{"a.xml": files.voc(label="dog")}, {}, {}]
    datasets = [load_dataset(make(contents | c, root=f"r{i}")) for i, c in enumerate(changes)]
    prints = [pickle.loads(pickle.dumps(dataset)).fingerprint() for dataset in datasets]
    assert len(set(prints)) == 4
    assert prints[-1] == prints[-2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[BOX], [BOX]], "car"), "1 images, but boxes for 2"),
        (([[[5, 2, 1, 6]]], "car"), "x0 < x1"),
        (([[[1, 2, np.nan, 6]]], "car"), "finite"),
        (([[[1, 2, 3]]], "car"), r"shape \(n, 4\)"),
        (([[BOX]], [["a", "b"]]), "1 boxes but 2 labels"),
    ],
)
def test_bad_arrays(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Dataset.from_arrays([BLANK], *arguments)


def test_arrays_with_labels_for_whole_images():
    dataset = Dataset.from_arrays(np.zeros((2, 8, 10)), labels=np.array([3, 4]))
    assert [sample.has("3") for sample in dataset] == [True, False]
    assert (dataset.has_boxes, dataset[0].size) == (False, (10, 8))


def test_refusals_before_work(make, files):
    without_images = make({"c.json": files.coco("a.jpg")}) / "c.json"
    for datasets, cause in [
        ([], "no dataset"),
        (of_labels(), "no images"),
        (without_images, "none of the images"),
        ([of_labels("a"), of_labels("b")], "two datasets are named 'arrays'"),
        (of_labels("a", name="world"), "shared weights"),
        ([BLANK], "expected a Dataset"),
    ]:
        with pytest.raises(InputError, match=cause):
            as_datasets(datasets)


def test_classes_that_cannot_be_trained():
    for dataset, classes, cause in [
        (of_labels("Person", "dog"), ["persn"], "Near matches: Person"),
        (of_labels("car_side"), ["car"], "Near matches: car_side"),
        (of_labels("dog"), ["zebra"], "The labels are: dog"),
        (of_labels("car", ignore=[[True]]), ["car"], "no positives"),
        (of_labels("dog", "car")[:1], ["car"], "no positives"),
        (of_labels(None), ["car", "dog"], "only one class"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_classes([dataset], list(map(ClassSpec.parse, classes)))


def test_not_annotated_is_not_absent(caplog):
    both, cars = of_labels("car", "person", name="A"), of_labels("car", name="B")
    check_classes([both, cars], [ClassSpec.parse("person")])
    assert "B never labels 'person'" in caplog.text
    assert both[:1].labels_class("person")
    assert not cars.labels_class("person")
    cars.background = True
    assert cars.labels_class("person")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[datasets", "not valid TOML"),
        ('classes = ["car"]', "names no dataset"),
        ('classes = "car"', "classes must be a list"),
        ('version = 2\ndatasets.a = "x"', "version 2"),
        ('datasets.a = { pth = "x" }', "needs a path"),
        ('datasets.a = { path = "x", spilt = "y" }', "unknown key 'spilt'"),
        ('datasets.a = { path = "x", background = "no" }', "true or false"),
    ],
)
def test_bad_toml(make, text, cause):
    with pytest.raises(InputError, match=cause):
        read_config(make({"d.toml": text}) / "d.toml")


@pytest.mark.parametrize(
    ("kinds", "train", "study", "audit"),
    [
        (["boxes", "boxes"], "detect", "detect", "detect"),
        (["boxes", "bare"], "detect", "detect", "classify"),
        (["boxes", "labels"], "detect", "classify", "classify"),
        (["labels", "bare"], "classify", "classify", "classify"),
    ],
)
def test_each_command_says_which_task_it_takes(kinds, train, study, audit, caplog):
    columns = {"boxes": ([[[0, 0, 5, 5]]], "car"), "labels": (None, "car"), "bare": (None, None)}
    image = np.zeros((9, 9), np.uint8)
    datasets = [Dataset.from_arrays([image], *columns[kind], name=kind) for kind in kinds]
    caplog.set_level("INFO")
    for command, task in {"train": train, "study": study, "audit": audit}.items():
        assert choose_task(None, datasets, command) == task
        assert caplog.messages[-1].startswith(f"the task is {task}")
        if task == "classify":
            with pytest.raises(InputError, match="has no boxes"):
                choose_task("detect", datasets, command)
