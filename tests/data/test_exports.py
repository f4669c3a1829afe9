"""Annotation tools' exports: fields that change a box's meaning, and files that are not read."""

import csv
import io
import json

import numpy as np
import pytest

from dpmbias import InputError, load_dataset
from dpmbias.data import ClassSpec, check_known, note_coverage

SIZE = {"original_width": 100, "original_height": 80}
CAR = {"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": ["car"]}


def test_cvats_rotation_in_coco_and_voc(load, files):
    coco = files.coco("a.jpg", bbox=[20, 30, 40, 10], attributes={"rotation": 270.0})
    assert load({"c.json": coco}, "a.jpg")[0].boxes.tolist() == [[35, 15, 45, 55]]
    angle = "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"
    (sample,) = load({"a.xml": files.voc((21, 31, 60, 40), extra=angle)}, format="voc")
    assert sample.boxes[0] == pytest.approx([20.18, 20.67, 59.82, 49.33], abs=0.01)


@pytest.mark.parametrize(
    "bbox",
    [
        {"height": 40, "width": 40, "y": 20, "x": 10},
        {"left": 10, "top": 20, "w": 40, "h": 40},
        {"x_min": 10, "y_min": 20, "x_max": 50, "y_max": 60},
        {"cx": 30, "cy": 40, "w": 40, "h": 40},
    ],
)
def test_a_coco_box_that_names_its_sides(load, files, bbox):
    (sample,) = load({"c.json": files.coco("a.jpg", bbox=bbox)}, "a.jpg", strict=True)
    assert sample.boxes.tolist() == [list(files.BOX)]


def test_a_category_with_no_name_may_be_any_class(load, files, note):
    document = json.loads(files.coco("a.jpg", "b.jpg"))
    document["categories"].append({"id": 2, "name": " "})
    document["annotations"][1]["category_id"] = 2
    dataset = load({"c.json": json.dumps(document)}, "a.jpg", "b.jpg")
    assert (dataset.classes, dataset[1].has("car")) == ({"car": 1}, None)
    assert note(dataset, "no name").is_repair


def test_lvis_images_count_only_for_the_classes_checked_in_them(load, files):
    document = json.loads(files.coco("a.jpg", "b.jpg", "c.jpg"))
    document["categories"] += [{"id": 2, "name": "dog"}, {"id": 3, "name": "van"}]
    document["annotations"][2]["category_id"] = 2
    plain = load({"c.json": json.dumps(document)}, "a.jpg", "b.jpg", "c.jpg")
    for image, absent, partial in zip(
        document["images"], ([2], [], [1]), ([], [1], []), strict=True
    ):
        image |= {"neg_category_ids": absent, "not_exhaustive_category_ids": partial}
    dataset = load({"c.json": json.dumps(document)}, strict=True)
    assert dataset.presence(["car", "dog", "car,van"]).tolist() == [
        [1, -1, 1],
        [1, 0, 1],
        [-1, 1, 0],
    ]
    assert [len(sample.regions("car")) for sample in dataset] == [0, 1, 0]
    assert dataset.fingerprint() != plain.fingerprint()


def test_a_repeated_box_is_kept_once(load, files, note):
    rows = "a.jpg,Car,10.0001,20,50,60\na.jpg,dog,10,20,50,60\na.jpg,car,10,20,50,61"
    dataset = load({"t.csv": files.csv("a.jpg") + rows}, "a.jpg")
    assert (dataset[0].labels, note(dataset, "repeated").count) == (("car", "dog", "car"), 1)


def label_studio(form, tasks):
    """`tasks` has each image's annotations, as lists of regions."""
    if form == "json":
        results = {
            image: [{"result": [SIZE | {"value": it} for it in regions]} for regions in annotations]
            for image, annotations in tasks.items()
        }
        return json.dumps([{"data": {"photo": k}, "annotations": v} for k, v in results.items()])
    rows = [
        {"photo": image, "annotation_id": "" if regions is None else 7}
        | {"label": [SIZE | it for it in regions] if regions else ""}
        for image, annotations in tasks.items()
        for regions in annotations or [None]
    ]
    if form == "min.json":
        return json.dumps(rows)
    table = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    table.writeheader()
    table.writerows(row | {"label": row["label"] and json.dumps(row["label"])} for row in rows)
    return text.getvalue()


@pytest.mark.parametrize("form", ["json", "min.json", "csv"])
def test_label_studio(load, files, note, form):
    shape = {key: CAR[key] for key in ("x", "y", "width", "height")}
    tasks = {
        "/data/upload/3/0a1b2c3d-a.jpg": [[CAR | {"x": 0}], [CAR]],
        "/data/local-files/?d=day/b%20b.jpg": [[CAR | {"x": 50, "rotation": 90}]],
        "s3://bucket/c.jpg": [[shape, shape | {"labels": ["car"]}, shape | {"choices": ["red"]}]],
        "d.jpg": [[{"points": [[10, 25], [50, 25], [30, 75]], "polygonlabels": ["car"]}]],
        "e.jpg": [[{"x": 30, "y": 50, "radiusX": 20, "radiusY": 25, "ellipselabels": ["car"]}]],
        "empty.jpg": [[]],
        "point.jpg": [[{"x": 1, "y": 1, "width": 0.3, "keypointlabels": ["car"]}]],
        "unseen.jpg": [],
    }
    images = "a.jpg", "c.jpg", "d.jpg", "day/b b.jpg", "e.jpg", "empty.jpg", "point.jpg"
    dataset = load({f"p.{form}": label_studio(form, tasks)}, *images, "unseen.jpg", strict=True)
    assert (dataset.format, tuple(sample.name for sample in dataset)) == ("label-studio", images)
    np.testing.assert_allclose([sample.boxes for sample in dataset[:5]], [[files.BOX]] * 5)
    assert [sample.has("car") for sample in dataset] == [True] * 5 + [False, None]
    assert note(dataset, "the latest").count == note(dataset, "nobody").count == 1


def test_label_studios_table_after_a_spreadsheet(load):
    text = label_studio("csv", {"a.jpg": [[CAR]]})
    assert load({"p.csv": "sep=,\n" + text.replace('"[', '" [')}, "a.jpg").classes == {"car": 1}
    with pytest.raises(InputError, match="line 2: is not valid JSON"):
        load({"p.csv": text.replace('"[{', '"')})


@pytest.mark.parametrize(
    "objects",
    [{"bbox": [[10, 20, 40, 40]], "categories": [1]}, [{"bbox": [10, 20, 40, 40], "label": "car"}]],
)
def test_hugging_face(load, files, objects):
    rows = [{"file_name": "a.jpg", "objects": objects}, {"file_name": "b.jpg", "objects": None}]
    contents = {"test/metadata.jsonl": "\n".join(map(json.dumps, rows)), "classes.txt": "dog\ncar"}
    dataset = load(contents, "test/a.jpg", "test/b.jpg", strict=True)
    assert (len(dataset), dataset.splits, dataset.classes) == (2, ("test",), {"car": 1})
    assert dataset[0].boxes.tolist() == [list(files.BOX)]


def test_a_box_list_named_after_its_split(load, files):
    contents = {"val.txt": "b.jpg\nmy a.jpg 10,20,50,60,1 1,2,3,4,0\n", "classes.txt": "dog\ncar"}
    dataset = load(contents, "my a.jpg", "b.jpg")
    assert [sample.labels for sample in dataset] == [(), ("car", "dog")]
    assert (dataset.splits, dataset.warnings) == (("val",), [])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s1/gt/gt.txt", "1,1,41,30,40,20,1,1,0.9", r"gt\.txt: holds MOT tracks"),
        ("annotations/s1.txt", "1,-1,4.5,30,40,20,1,-1,-1,-1", "holds MOT tracks"),
        ("annotations/1.txt", "12,40,60,30,1,4,0,0,\r\n", r"1\.txt: holds VisDrone annotations"),
    ],
)
def test_mot_and_visdrone_are_named(load, name, text, cause):
    with pytest.raises(InputError, match=cause):
        load({name: text}, "s1/img1/1.jpg", "s2/img1/1.jpg")


@pytest.mark.parametrize(
    ("name", "text", "given"),
    [
        ("info.dat", "a.jpg 1 10 20 40 40", ""),
        ("faces.txt", "a.jpg\n1\n10 20 40 40 0 0", ""),
        ("metadata.jsonl", '{"file_name": "a.jpg", "label": 1}', ""),
        ("train.parquet", "PAR1", ""),
        ("boxes.yaml", "- image: a.jpg\n  bbox: [1, 2]", ""),
        ("boxes.csv", "image,xmin,ymin,xmax,ymax\na.jpg,1,2,3,4", "images"),
    ],
)
def test_an_unread_file_is_named_in_place_of_advice(make, caplog, name, text, given):
    dataset = load_dataset(make({name: text}, "images/a.jpg") / given, format="images")
    assert any(name in warning for warning in dataset.warnings)
    note_coverage(dataset, car := ClassSpec.parse("car"))
    assert f"{name} was not read" in caplog.text
    assert "background" not in caplog.text
    with pytest.raises(InputError, match=f"{name} was not read"):
        check_known([dataset], car)


def test_prose_and_split_lists_are_no_annotations(load, caplog):
    dataset = load({"README.txt": "Sizes: 1, 2, 3, 4", "train.txt": "a.jpg"}, "a.jpg")
    note_coverage(dataset, ClassSpec.parse("car"))
    assert "background=True" in caplog.text
