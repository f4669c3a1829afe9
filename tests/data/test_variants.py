"""The ways in which tools depart from a format."""

import base64
import json

import numpy as np
import pytest

from dpmbias import InputError, load_dataset
from dpmbias.data import write_dataset


def test_each_variant_gives_the_car(make, files):
    voc, yolo = files.voc(), {"a.txt": files.YOLO, "classes.txt": "car"}
    tables = [
        "file,width,height,class,x,y,bbox_width,bbox_height\na.jpg,100,80,car,10,20,40,40",
        "file,width,height,class,xmin,ymin,box_w,box_h\na.jpg,100,80,car,10,20,40,40",
        "file,width,height,class,x,y,x2,y2\na.jpg,100,80,car,10,20,50,60",
        "file,class,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,car,10,20,50,21,49,60,11,59",
        "image,xmin,ymin,xmax,ymax,class,name\na.jpg,10,20,50,60,2,car",
        "image_id,name,class,xmin,ymin,xmax,ymax\n17,a.jpg,car,10,20,50,60",
        'file,class,xmin,ymin,xmax,ymax,note\na.jpg,car,10,20,50,60,"red,\nparked"',
        "file,class,xmin,ymin,xmax,ymax,width,height\na.jpg,car,10,20,50,60,40,40",
        files.csv("https://example.org/photos/%61.jpg?raw=1"),
    ]
    long_labelme = {"imageData": "A" * 9000, "shapes": json.loads(files.labelme_json())["shapes"]}
    variants = [
        *({"t.csv": table} for table in tables),
        {"a.xml": voc.replace("object>", "Object>").replace("annotation>", "Annotation>")},
        {"a.xml": voc.replace("<annotation>", '<annotation xmlns="urn:x">')},
        {"a.xml": voc.replace("object>", "item>")},
        {"c.json": files.coco("a.jpg", bbox=[10, 20, 50, 60], bbox_mode=0)},
        {"a.json": json.dumps(long_labelme | {"flags": "x" * 9000})},
        yolo | {"classes.txt": "0: car\n1: dog\n"},
        yolo | {"classes.txt": "car, dog\n"},
        yolo | {"a.txt": files.YOLO + "\x1a"},
        yolo | {"a.txt": "0 0.3 0.5 0.4 0.5 0.2 0.3 2 0 0 0"},
        yolo | {"deploy.yaml": "a: 1\n---\nb: 2"},
        yolo | {"about.xml": "<dataset><title>Cars</title></dataset>"},
        yolo | {"project.xml": "<!-- <annotation> --><project><annotations/></project>"},
        {"t.csv": files.csv("a.jpg"), "sample_submission.csv": files.csv("a.jpg", label="dog")},
        {"c.json": files.coco("a.jpg"), "predictions.json": files.coco("a.jpg", label="dog")},
        yolo | {"about.json": '{"images": 1}'},
        yolo | {"notes.json": json.dumps({"categories": [{"name": "car"}] * 900})},
        yolo
        | {"runs/detect/p/labels/a.txt": "0 .5 .5 .1 .1", "runs/detect/p/a.jpg": files.image()},
    ]
    for number, contents in enumerate(variants):
        (sample,) = load_dataset(make(contents, "a.jpg", root=f"v{number}"), strict=True)
        assert sample.labels == ("car",), contents
        assert sample.boxes[0] == pytest.approx(files.BOX), contents
        assert len(sample.objects("car")[0]) == 1, contents


def test_a_voc_object_with_two_boxes_and_a_capital_flag(load, files):
    second = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    (sample,) = load({"a.xml": files.voc(extra="<Difficult>1</Difficult>" + second)}, "a.jpg")
    assert sample.boxes.tolist() == [[0, 0, 9, 9], list(files.BOX)]
    assert sample.ignore.tolist() == [True, True]


def test_a_folder_column_tells_namesakes_apart(load):
    text = "folder,file,class,x1,y1,x2,y2\nday,a.jpg,car,1,2,5,6\nnight,a.jpg,dog,1,2,5,6"
    dataset = load({"t.csv": text}, "day/a.jpg", "night/a.jpg")
    assert [(s.name, *s.labels) for s in dataset] == [("day/a.jpg", "car"), ("night/a.jpg", "dog")]


def test_a_missing_image_does_not_lend_its_boxes_to_a_namesake(load, files):
    text = files.csv("C:/photos/day/a.jpg") + "C:/photos/night/a.jpg,dog,1,2,5,6"
    assert load({"t.csv": text}, "day/a.jpg").classes == {"car": 1}


def test_placeholder_rows_do_not_turn_pixels_into_fractions(load, files):
    text = files.csv("a.jpg") + "b.jpg,none,0,0,0,0\nc.jpg,none,-1,-1,-1,-1"
    dataset = load({"t.csv": text}, "a.jpg", "b.jpg", "c.jpg")
    assert [sample.boxes.tolist() for sample in dataset] == [[list(files.BOX)], [], []]


def test_a_headerless_table_may_start_with_an_empty_image(load):
    dataset = load({"t.csv": "b.jpg,,,,,\na.jpg,10,20,50,60,car"}, "a.jpg", "b.jpg")
    assert [sample.labels for sample in dataset] == [("car",), ()]


@pytest.mark.parametrize("last", ["c.jpg", '"c.jpg"'])
def test_an_open_quotation_mark_does_not_swallow_rows(load, files, last):
    text = files.csv("a.jpg", '"b.jpg', last)
    with pytest.raises(InputError, match="line 3: a quotation mark is not closed"):
        load({"t.csv": text}, "a.jpg", "b.jpg", "c.jpg")


def test_a_few_files_of_another_format_do_not_decide(load, files):
    contents = {f"{stem}.txt": files.YOLO for stem in "abc"} | {"d.xml": files.voc()}
    dataset = load(contents, *(f"{stem}.jpg" for stem in "abcd"))
    assert (dataset.format, len(dataset)) == ("yolo", 3)


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["cars_train", "cars_test"], ("train", "test")),
        (["seg_train/seg_train", "seg_test/seg_test"], ("train", "test")),
        (["train", "dev", "test"], ("train", "val", "test")),
        (["train", "val", "eval"], ("train", "val", "eval")),
    ],
)
def test_splits_that_only_their_neighbours_reveal(load, folders, splits):
    dataset = load({}, *(f"{top}/{label}/a.jpg" for top in folders for label in ("car", "train")))
    assert dataset.splits == splits
    assert all(dataset.select(split).classes == {"car": 1, "train": 1} for split in splits)


def test_pixels_inside_labelme_json(make, files, tmp_path):
    def embedding(content):
        return json.dumps(json.loads(files.labelme_json()) | {"imageData": content})

    pixels = base64.b64encode(files.image(format="PNG")).decode()
    root = make({"x.json": embedding(pixels), "y.json": embedding("AAAA"), "test.txt": "x.png"})
    dataset = load_dataset(root, split="test")
    write_dataset(dataset, tmp_path / "copy", format="voc")
    for (sample,) in (dataset, load_dataset(root / "x.json"), load_dataset(tmp_path / "copy")):
        assert np.array_equal(sample.read(), np.full((80, 100, 3), (200, 30, 30)))
        assert sample.boxes.tolist() == [list(files.BOX)]
    assert "annotations whose image is missing: 1 (y.json)" in dataset.warnings
