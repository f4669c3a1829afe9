"""Files written by real tools, and the real datasets as they are."""

import json
import shutil

import numpy as np
import pytest
from pycocotools.coco import COCO
from scipy.io import loadmat

from dpmbias import load_dataset
from dpmbias.data._reading.guess_format import detect_format
from dpmbias.data._reading.scan import gather

FORMAT_OF_FOLDER = {
    "caltech101_mat": "caltech101",
    "coco_json": "coco",
    "csv": "csv",
    "cvat_xml": "cvat",
    "dlib_xml": "imglab",
    "kitti": "kitti",
    "labelme_json": "labelme-json",
    "labelme_xml": "labelme-xml",
    "pascal_v1_txt": "pascal-text",
    "voc_xml": "voc",
    "yolo": "yolo",
}


@pytest.mark.parametrize("folder", FORMAT_OF_FOLDER)
def test_each_annotation_file_gives_its_expected_answer(shared, folder):
    answers = json.loads((shared / "annotations/expected.json").read_text())["files"]
    assert {name.split("/")[0] for name in answers} == set(FORMAT_OF_FOLDER)
    for name, answer in answers.items():
        if not name.startswith(folder + "/") or answer.get("companion"):
            continue
        path = str(shared / "annotations" / name)
        source = gather(path, strict=False)
        form, found = detect_format(source, path, None)
        records = list(form.read(source, found))
        boxes = [(box, r) for r in records for box in r.boxes if box.label != "DontCare"]
        assert form.name == FORMAT_OF_FOLDER[folder], name
        assert len(boxes) == answer.get("count_grouped", answer["count"]), name
        assert len(records) == answer.get("images", 1), name
        if boxes:
            box, record = boxes[0]
            scale = np.tile(answer.get("image_size", (486, 500)), 2) if record.relative else 1
            assert box.label == answer["first_label"], name
            assert box.corners * np.array(scale) == pytest.approx(answer["first_box"], abs=0.01), (
                name
            )
        if "circle_box" in answer:
            assert boxes[1][0].corners == pytest.approx(answer["circle_box"], abs=0.01)


def test_a_real_file_loads_alone_and_beside_its_image(shared, make, files):
    alone = load_dataset(shared / "annotations/coco_json/roboflow.coco.json")
    assert (len(alone), alone.classes) == (9, {"shuttlecock": 36})
    root = make({"000000000139.jpg": files.image((640, 426))})
    shutil.copytree(
        shared / "annotations/yolo/segments", root / "labels", copy_function=shutil.copyfile
    )
    (root / "labels").chmod(0o755)
    (sample,) = load_dataset(root)
    assert sample.labels[0] == "person"
    assert sample.boxes[0] == pytest.approx([413, 158, 465, 295], abs=0.01)


@pytest.mark.parametrize(
    ("name", "form", "images", "splits", "label", "count"),
    [
        ("voc2007", "voc", 1200, ("train", "val", "trainval", "test"), "car", 903),
        ("caltech101", "caltech101", 746, (), "Faces", 150),
        ("openimages", "voc", 350, ("train", "valid"), "Car", 398),
        ("roadside", "csv", 240, ("train",), "(no label)", 284),
        ("kitti", "kitti", 45, ("training",), "Car", 216),
        ("pennfudan", "pascal-text", 170, (), "PASpersonStanding", 51),
        ("coco_yolo", "yolo", 256, ("train", "val"), "person", 604),
        ("coco_json", "coco", 50, ("val",), "person", 127),
        ("office_caltech/dslr", "folders", 157, (), "bike", 21),
    ],
)
def test_real_datasets(data, name, form, images, splits, label, count):
    dataset = load_dataset(data / name)
    assert (dataset.format, len(dataset), dataset.splits) == (form, images, splits)
    assert dataset.classes[label] == count
    assert dataset.exhaustive == (name != "caltech101")
    assert dataset[-1].read().shape[1::-1] == dataset[-1].size


def test_coco_agrees_with_pycocotools(data):
    coco = COCO(data / "coco_json/annotations/instances_val2017.json")
    by_name = {image["file_name"]: coco.imgToAnns[key] for key, image in coco.imgs.items()}
    for sample in load_dataset(data / "coco_json"):
        theirs = by_name[sample.path.name]
        boxes = np.array([item["bbox"] for item in theirs]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        np.testing.assert_allclose(sample.boxes, boxes, atol=0.02)
        assert sample.ignore.tolist() == [bool(item["iscrowd"]) for item in theirs]
        assert sample.labels == tuple(coco.cats[item["category_id"]]["name"] for item in theirs)


def test_caltech_agrees_with_scipy(data):
    planes = load_dataset(data / "caltech101/Annotations/Airplanes_Side_2")
    assert planes.classes == {"airplanes": 20}
    for sample in planes:
        name = sample.path.stem.replace("image", "annotation") + ".mat"
        stored = loadmat(data / "caltech101/Annotations/Airplanes_Side_2" / name)
        top, bottom, left, right = stored["box_coord"][0].astype(float)
        assert sample.path.parent.name == "airplanes"
        assert sample.boxes.tolist() == [[left - 1, top - 1, right, bottom]]
