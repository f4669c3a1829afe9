"""An object that has no readable box is neither background nor a false alarm."""

import json

import numpy as np
import pytest

from dpmbias import InputError, load_dataset
from dpmbias.data import write_dataset
from dpmbias.detection._boxes import clear_of
from dpmbias.detection._feature_maps import HogMap
from dpmbias.metrics import match_detections

ELSEWHERE = (70.0, 5.0, 95.0, 30.0)


def judge(sample, words, found):
    """Which of these boxes may be mined as negatives, and their outcomes as detections."""
    found, (truth, ignore) = np.array(found), sample.objects(words)
    matches = match_detections(
        found, np.ones(len(found)), truth, ignore, regions=sample.regions(words)
    )
    negatives = clear_of(found, truth, ignore.view(np.uint8), HogMap(8).rules.negative_overlap)
    return negatives.tolist(), matches.outcomes.tolist()


def with_a_bad_box(files):
    coco = json.loads(files.coco("a.jpg"))
    coco["annotations"].append({"image_id": 0, "category_id": 1, "bbox": [1, 2, 3]})
    labelme = json.loads(files.labelme_json())
    labelme["shapes"].append({"label": "car", "points": []})
    good = files.every_text_format()
    return [
        {"a.xml": files.voc((11, 21, 50, 60), (71, 6, "9S", 30))},
        {"c.json": json.dumps(coco)},
        {"a.json": json.dumps(labelme)},
        {"c.xml": good["cvat"]["c.xml"].replace("</image>", '<box label="car"/></image>')},
        {"d.xml": good["imglab"]["d.xml"].replace("</image>", "<box/></image>")},
        {"a.txt": files.KITTI + "Car 0 0"},
        {"a.txt": files.pascal_text("car") + 'Bounding box for object 2 "car" : (1'},
        {"a.txt": files.YOLO + "0 0.8 0.2", "classes.txt": "car"},
        {"t.csv": files.csv("a.jpg") + "a.jpg,car,70,5,?,30"},
        {"t.csv": files.csv("a.jpg") + "a.jpg,car,,,,"},
        {"t.csv": files.csv("a.jpg") + ",car,70,5,95,30"},
        {"t.csv": files.csv("a.jpg"), "u.csv": files.csv("a.jpg") + "a.jpg,car,70,5"},
    ]


def test_in_every_format_the_other_boxes_still_count(make, files):
    for number, contents in enumerate(with_a_bad_box(files)):
        (sample,) = load_dataset(make(contents, "a.jpg", root=str(number)))
        assert sample.boxes == pytest.approx(np.array([files.BOX])), contents
        assert judge(sample, "car", [files.BOX, ELSEWHERE]) == ([False, False], [1, -1]), contents


def test_only_the_class_of_the_lost_box_is_in_doubt(load, files):
    whole = load({"t.csv": files.csv("a.jpg")}, "a.jpg")
    dataset = load({"t.csv": files.csv("a.jpg") + "a.jpg,dog,70,5,?,30"})
    assert [dataset[0].has(words) for words in ("car", "dog", "cat")] == [True, None, False]
    assert judge(dataset[0], "car", [ELSEWHERE]) == ([True], [0])
    assert judge(dataset[0], "dog", [ELSEWHERE]) == ([False], [-1])
    assert dataset.fingerprint() != whole.fingerprint()


def test_a_box_that_fills_the_image_is_still_found(load, files):
    (sample,) = load({"a.xml": files.voc((5, 5, 95, 75), (1, 1, "", 1))}, "a.jpg")
    assert judge(sample, "car", [(0.0, 0.0, 100.0, 80.0)])[1] == [1]


def test_points_and_tags_say_that_the_class_is_there(load, files):
    marks = '<points label="car"/><points label="dog"/><tag label="cat"/></image>'
    text = files.every_text_format()["cvat"]["c.xml"].replace("</image>", marks)
    (sample,) = load({"c.xml": text}, "a.jpg")
    assert [sample.has(words) for words in ("dog", "cat", "bus")] == [None, None, False]
    assert judge(sample, "car", [ELSEWHERE]) == ([True], [0])


def test_converting_says_what_it_loses(load, files, tmp_path, caplog):
    write_dataset(load(with_a_bad_box(files)[0], "a.jpg"), tmp_path / "copy", format="coco")
    assert "1 images, such as a.jpg, hold objects with no readable box" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "image"),
    [
        ("t.csv", "17,car,10,20,50,60", "000017.jpg"),
        ("my photo.txt", "0 0.3 0.5 0.4 0.5", "my_photo.jpg"),
        ("b.xml", "<annotation></annotation>", "b.jpg"),
        ("t.csv", "", "a.png"),
    ],
)
def test_an_image_that_may_have_boxes_elsewhere_is_no_background(load, files, name, text, image):
    if name == "t.csv":
        contents, form = {name: files.csv("a.jpg") + text}, "csv"
    else:
        contents, form = {"a.txt": files.YOLO, name: text}, "yolo"
    dataset = load(contents, "a.jpg", "empty.jpg", image, format=form)
    assert [sample.name for sample in dataset] == ["a.jpg", "empty.jpg"]


def test_coco_boxes_that_all_miss_their_images_make_no_background(load, files):
    with pytest.raises(InputError, match="no annotation has the 'image_id' of a listed image"):
        load({"c.json": files.coco("a.jpg", image_id="a")}, "a.jpg")
