"""A merge loses no label, and teaches no unlabelled object as background."""

import json
from collections import Counter

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given, settings, strategies as st

import dpmbias as db
from dpmbias.data import Annotations, LoadReport

NAMES = np.array(["car", "person", "dog"])
# What is done to a copy of a 160×120 picture, and to its boxes.
CHANGES = {
    "none": (lambda image: image, lambda boxes: boxes),
    "mirror": (
        lambda image: image[:, ::-1],
        lambda b: b[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (160, 0, 160, 0),
    ),
    "double": (lambda image: cv2.resize(image, (320, 240)), lambda boxes: 2 * boxes),
}


def written(folder):
    """By file name, each image's labels and boxes, read without our own reader."""
    images = {}
    for path in sorted((folder / "annotations").iterdir()):
        document = json.loads(path.read_text())
        names = {category["id"]: category["name"] for category in document["categories"]}
        for image in document["images"]:
            its = [each for each in document["annotations"] if each["image_id"] == image["id"]]
            images[image["file_name"][:-4]] = [
                each | {"label": names[each["category_id"]]} for each in its
            ]
    return images


def corners(objects):
    boxes = np.reshape([each["bbox"] for each in objects], (-1, 4))
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def declaring(dataset, *names):
    dataset.load_report = LoadReport(declared_classes=names)
    return dataset


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.lists(st.sampled_from(sorted(CHANGES)), min_size=2, max_size=3))
def test_a_kept_picture_has_each_object_of_its_copies_once(
    picture, grid, tmp_path_factory, seed, changes
):
    random, out = np.random.default_rng(seed), tmp_path_factory.mktemp("out")
    labels, seen = random.choice(NAMES, len(grid)), random.random((len(changes), len(grid))) < 0.5
    seen[:, 0] = True
    datasets = [
        db.Dataset.from_arrays(
            [CHANGES[change][0](picture(seed))],
            [CHANGES[change][1](grid[rows])],
            [labels[rows]],
            name=f"d{number}",
        )
        for number, (change, rows) in enumerate(zip(changes, seen, strict=True))
    ]
    db.merge(datasets, out=out, to="coco", n_jobs=1)
    ((name, objects),) = written(out).items()
    expected = CHANGES[changes[int(name[1])]][1](grid[seen.any(axis=0)])
    overlaps = db.metrics.iou(corners(objects), expected)
    assert sorted(overlaps.argmax(axis=1)) == list(range(len(expected)))
    assert overlaps.max(axis=1).min() > 0.9
    assert [it["label"] for it in objects] == list(
        labels[seen.any(axis=0)][overlaps.argmax(axis=1)]
    )


@settings(max_examples=20)
@given(st.lists(st.sets(st.sampled_from(NAMES.tolist()), min_size=1), min_size=2, max_size=3))
def test_no_image_is_written_that_was_not_searched_for_every_class(
    dataset_of, tmp_path_factory, labelled
):
    """Each dataset has pictures of its own, and one that all share."""
    datasets = [
        dataset_of(f"d{number}", [0, 10 * number + 1, 10 * number + 2], sorted(names))
        for number, names in enumerate(labelled)
    ]
    every, out = set().union(*labelled), tmp_path_factory.mktemp("out")
    if any(names != every for names in labelled):
        with pytest.raises(db.InputError, match="unlabelled="):
            db.merge(datasets, out=out, n_jobs=1)
    db.merge(datasets, out=out, to="coco", unlabelled="leave-out", n_jobs=1)
    own = Counter(name[:2] for name in written(out) if not name.endswith("_0"))
    assert own == {f"d{number}": 2 for number, names in enumerate(labelled) if names == every}
    assert sum(name.endswith("_0") for name in written(out)) == 1


def test_the_command_stops_and_each_choice_that_it_names_works(cli, dataset_of, tmp_path):
    for name, numbers, labels in (
        ("both", range(5), ["car", "dog"]),
        ("cars", range(5, 10), ["car"]),
    ):
        db.data.write_dataset(dataset_of("", numbers, labels), tmp_path / name, format="voc")
    command = "merge", tmp_path / "both", tmp_path / "cars", "--to", "coco", "-o"
    message = cli(*command, tmp_path / "out", code=2).stderr
    assert "cars: 5 images" in message
    assert "never labels 'dog'" in message
    assert not (tmp_path / "out").exists()
    for number, (options, images) in enumerate(
        [
            (["--unlabelled", "cars=leave-out"], 5),
            (["--unlabelled", "cars=background"], 10),
            (["--unlabelled", "leave-out", "--unlabelled", "cars=background"], 10),
            (["--background", "cars"], 10),
            (["--class", "car"], 10),
        ]
    ):
        cli(*command, tmp_path / str(number), *options)
        assert len(written(tmp_path / str(number))) == images
    for wrong, cause in ("vans=background", "no dataset is named 'vans'"), ("drop", "leave-out"):
        assert cause in cli(*command, tmp_path / "out", "--unlabelled", wrong, code=2).stderr


def test_main_objects_and_unverified_images_stop_a_merge(dataset_of, tmp_path):
    main = dataset_of("main", range(3))
    main.exhaustive = False
    with pytest.raises(db.InputError, match=r"main: 3 images.*only the main object"):
        db.merge([dataset_of("full", range(3, 6)), main], out=tmp_path / "out")
    db.data.write_dataset(dataset_of("", range(4)), lvis := tmp_path / "lvis", format="coco")
    document = json.loads((file := lvis / "annotations/instances.json").read_text())
    for image in document["images"]:
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": [1][: image["id"] == 2]}
    file.write_text(json.dumps(document))
    with pytest.raises(db.InputError, match=r"lvis: 1 images, such as images/1.png"):
        db.merge(lvis, out=tmp_path / "out")
    db.merge(lvis, out=tmp_path / "out", to="coco", unlabelled="leave-out")
    assert sorted(written(tmp_path / "out")) == ["lvis_0", "lvis_2", "lvis_3"]
    db.data.write_dataset(db.load_dataset(lvis), tmp_path / "copy", format="coco")
    assert [s.may_hide("car") for s in db.load_dataset(tmp_path / "copy")] == [0, 1, 0, 0]


def test_a_declared_class_may_be_absent_only_if_it_is_rare(dataset_of, tmp_path):
    small = declaring(dataset_of("small", range(20, 25)), "car", "dog")
    common = declaring(dataset_of("common", range(5), ["car", "dog"]), "car", "dog")
    with pytest.raises(db.InputError, match="small: 5 images"):
        db.merge([common, small], out=tmp_path / "out")
    rare = declaring(
        db.Dataset([common[0], *dataset_of("", range(5, 12))], name="rare"), "car", "dog"
    )
    assert len(db.merge([rare, small], out=tmp_path / "out").manifest.rows) == 13


def two_labellings(picture, first, second):
    return [
        db.Dataset([db.Sample(picture(0), objects, name="0")], name=name)
        for name, objects in (("a", first), ("b", second))
    ]


def test_outlines_keypoints_and_attributes_come_from_a_mirrored_copy(picture, grid, tmp_path):
    plain = Annotations(grid[:2], "car", data={"attributes": [{"colour": "red"}, None]})
    data = {"polygons": [[[(133, 2), (157, 2), (157, 22)]]], "attributes": [{"doors": 4}]}
    rich = Annotations(
        [[133, 2, 157, 22]], "car", data=data | {"keypoints": [[(135, 9, 2), (150, 9, 1)]]}
    )
    first = db.Dataset([db.Sample(picture(0), plain, name="0")], name="a")
    second = db.Dataset([db.Sample(picture(0)[:, ::-1], rich, name="0")], name="b")
    second.load_report = LoadReport(category_fields={"car": {"keypoints": ["left", "right"]}})
    db.merge([first, second], out=tmp_path / "out", to="coco")
    joined, other = written(tmp_path / "out")["a_0"]
    assert joined["segmentation"] == [pytest.approx([27, 2, 3, 2, 3, 22], abs=0.5)]
    assert joined["keypoints"] == pytest.approx([10, 9, 1, 25, 9, 2], abs=0.5)
    assert joined["attributes"] == {"doors": 4, "colour": "red"}
    assert other["segmentation"] == []


def test_an_object_with_two_classes_or_in_pieces_is_not_labelled_twice(picture, grid, tmp_path):
    first = Annotations(
        [*grid[:3], [100, 60, 120, 110], [120, 60, 150, 110]], ["car", "car", "dog", "car", "car"]
    )
    second = Annotations([*grid[:3], [100, 60, 150, 110]], ["dog", "car", "dog", "car"])
    merged = db.merge(two_labellings(picture, first, second), out=tmp_path / "out", to="coco")
    objects = written(tmp_path / "out")["a_0"]
    assert sorted(corners(objects).tolist()) == sorted(first.boxes.tolist())
    assert Counter(each["label"] for each in objects) == {"car": 4, "dog": 1}
    assert "1 box that a copy in b gives another class" in merged.manifest.records()[0]["reason"]


def test_a_copys_crowd_or_difficult_flag_swallows_no_object(picture, grid, tmp_path):
    crowded = Annotations([[0, 0, 110, 30], *grid[3:7]], "car", crowd=[1, 0, 0, 0, 0], ignore=True)
    db.merge(two_labellings(picture, Annotations(grid[:4], "car"), crowded), out=tmp_path / "out")
    (sample,) = db.load_dataset(tmp_path / "out")
    np.testing.assert_allclose(sorted(sample.boxes.tolist()), grid[:4], atol=1e-4)


def test_a_preferred_dataset_and_a_fix_overrule_a_copy(picture, grid, tmp_path):
    few, many = Annotations(grid[:1], "car"), Annotations(grid[:4], ["car", "car", "car", "dog"])
    datasets = two_labellings(picture, few, many)
    db.merge(datasets, out=tmp_path / "preferred", to="coco", prefer="a")
    assert [each["label"] for each in written(tmp_path / "preferred")["a_0"]] == ["car", "dog"]
    (fixes := tmp_path / "fixes.csv").write_text(
        "action,dataset,image,old_class,old_x0,old_y0,old_x1,old_y1\nremove,b,0,car,3,2,27,22"
    )
    db.merge(datasets, out=tmp_path / "fixed", to="coco", fixes=fixes)
    assert sorted(corners(written(tmp_path / "fixed")["b_0"]).tolist()) == grid[1:4].tolist()


def test_check_does_not_say_that_labels_of_different_classes_agree(picture, grid, of_kind):
    first, second = Annotations(grid[:2], ["car", "dog"]), Annotations(grid[:1], "car")
    assert not of_kind(db.check(two_labellings(picture, first, second)), "shared labels")
    assert of_kind(db.check(two_labellings(picture, first, first)), "shared labels")


def test_ignored_boxes_are_no_yolo_rows(picture, grid, tmp_path, caplog):
    objects = Annotations(
        grid[:4], ["car"] * 3 + ["DontCare"], ignore=[1, 0, 0, 0], crowd=[0, 1, 0, 0]
    )
    merged = db.merge(db.Dataset([db.Sample(picture(0), objects)]), out=tmp_path / "out")
    np.testing.assert_allclose(db.load_dataset(tmp_path / "out")[0].boxes, grid[2:3], atol=1e-4)
    assert merged.manifest.records()[0]["boxes"] == 1
    assert "1 difficult boxes, 1 crowd regions, 1 don't-care regions" in caplog.text


@pytest.mark.parametrize(
    ("one", "other"), [("dining table", "diningtable"), ("Pothole", "potholes"), ("bus", "Buses")]
)
def test_spellings_are_joined(dataset_of, tmp_path, one, other):
    datasets = [dataset_of("a", range(3), [one]), dataset_of("b", range(3, 6), [other])]
    for name, classes in ("all", None), ("given", one):
        assert db.merge(datasets, classes, out=tmp_path / name).classes == [one]
        assert db.load_dataset(tmp_path / name).classes == {one: 6}


@pytest.mark.parametrize(("one", "other"), [("sofa", "couch"), ("glass", "glasses")])
def test_likely_synonyms_stop_and_both_printed_options_work(cli, dataset_of, tmp_path, one, other):
    for name, numbers, label in ("a", range(3), one), ("b", range(3, 6), other):
        db.data.write_dataset(
            dataset_of("", numbers, [label, "cat"]), tmp_path / name, format="voc"
        )
    command = "merge", tmp_path / "a", tmp_path / "b", "--to", "yolo", "--unlabelled", "background"
    lines = cli(*command, "-o", tmp_path / "out", code=2).stderr.splitlines()
    for line, expected in zip(lines[-2:], [{one: 6}, {one: 3, other: 3}], strict=True):
        cli(*command, *line.partition("give: ")[2].split(), "-o", out := tmp_path / line[3:7])
        assert db.load_dataset(out).classes == {"cat": 6} | expected


def test_one_declared_order_is_kept_with_its_unused_classes(dataset_of, tmp_path):
    order = ["Van", "Scooter", "Coach"]
    datasets = [
        declaring(dataset_of("a", range(3), ["Van", "Coach"]), *order),
        declaring(dataset_of("b", range(3, 6), ["van", "coach"]), *map(str.lower, order), "tram"),
        dataset_of("c", range(6, 9), ["Coach", "VAN"]),
    ]
    for name, classes, expected in ("all", None, [*order, "tram"]), ("given", order, order):
        assert db.merge(datasets, classes, out=tmp_path / name).classes == expected
        names = yaml.safe_load((tmp_path / name / "data.yaml").read_text())["names"]
        assert names == dict(enumerate(expected))
    declaring(datasets[2], "Coach", "VAN")
    assert db.merge(datasets, out=tmp_path / "differing").classes == ["Coach", "Van"]


def test_classes_that_one_dataset_tells_apart_by_case_stay_apart(dataset_of, tmp_path):
    chess = declaring(dataset_of("chess", range(3), ["k", "K", "K"]), "K", "k")
    for number, (classes, expected) in enumerate(
        [(None, {"K": 6, "k": 3}), (["k", "K"], {"K": 6, "k": 3}), ("K,k", {"K": 9})]
    ):
        db.merge(chess, classes, out=tmp_path / str(number))
        assert db.load_dataset(tmp_path / str(number)).classes == expected
    with pytest.raises(db.InputError, match="declares 'K' and 'k' as two classes"):
        db.merge(chess, "K", out=tmp_path / "out")
    with pytest.raises(db.InputError, match="given twice"):
        db.merge(dataset_of("typed", range(3), ["k", "K"]), ["K", "k"], out=tmp_path / "out")
