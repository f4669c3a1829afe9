"""Labels that a folder holds in an unexpected place or under an unexpected name."""

import json

import pytest

import dpmbias as db
from dpmbias import InputError

IN_FOLDERS = ("north/a1.jpg", "north/a2.jpg", "south/b1.jpg")
VIA_3 = {"file": {"1": {"fname": "a1.jpg"}}, "metadata": {"1_x": {"xy": [2, 10, 20, 40, 40]}}}


@pytest.mark.parametrize(
    "contents",
    [
        {"project.json": json.dumps(VIA_3)},
        {"export.ndjson": '{"external_id": "a1.jpg", "bounding_box": {"top": 1, "left": 2}}'},
        {"north/a1.json": '{"objects": []}'},
        {"bounding_boxes.txt": "image 1\n1 60.0 27.0 325.0 304.0\n"},
        {"train.csv": "id,label\na1,cat\na2,dog\nb1,cat\n"},
        {"train.csv": "path,label\nnorth/a1.jpg,cat\nsouth/b1.jpg,dog\n"},
        {"data.xml": '<set><photo file="a1.jpg"><thing x="1" y="2" w="3" h="4"/></photo></set>'},
        {"annotations.parquet": b"PAR1\0\0"},
        {"train.tfrecord": b"\1\0\0"},
    ],
)
def test_unread_annotations_are_never_taken_for_class_folders(load, contents):
    with pytest.raises(InputError, match=f"{next(iter(contents))}.*the format 'folders'"):
        load(contents, *IN_FOLDERS)
    assert load({}, format="folders").classes == {"north": 2, "south": 1}


@pytest.mark.parametrize(
    "contents",
    [
        {"labels.json": '{"0": "north", "1": "south"}'},
        {"credits.csv": "file,author\nnorth/a1.jpg,Ann\n"},
        {"list.csv": "path,label\nnorth/a1.jpg,North\nsouth/b1.jpg,South\n"},
        {"labels.csv": "path,label\nnorth/a1.jpg,0\nsouth/b1.jpg,1\n"},
        {"features.npy": b"\x93NUMPY\1\0", "original.zip": b"PK\0"},
    ],
)
def test_other_files_leave_class_folders_alone(load, contents):
    assert load(contents, *IN_FOLDERS).classes == {"north": 2, "south": 1}


def test_masks_are_no_class(load):
    with pytest.raises(InputError, match="like a mask"):
        load({}, "images/1.jpg", "images/2.jpg", "masks/1.png", "masks/2.png")


@pytest.mark.parametrize("prefix", ["3fa91c07-", "3fa91c07__", "0b1c2d3e__3fa91c07-"])
@pytest.mark.parametrize("form", ["yolo", "voc", "coco", "csv", "label-studio"])
def test_the_upload_prefix_is_undone_in_every_export(load, files, form, prefix):
    stem = f"{prefix}my_car_1"
    task = files.every_text_format()["label-studio"]["project.json"]
    contents = {
        "yolo": {f"labels/{stem}.txt": files.YOLO, "classes.txt": "car"},
        "voc": {f"Annotations/{stem}.xml": files.voc(name=f"{stem}.jpg")},
        "coco": {"result.json": files.coco(f"..\\media\\upload\\4\\{stem}.jpg")},
        "csv": {"boxes.csv": files.csv(f"{stem}.jpg")},
        "label-studio": {"p.json": task.replace("a.jpg", f"/data/upload/4/{stem}.jpg")},
    }
    (sample,) = load(contents[form], "images/my car (1).jpg", strict=True)
    assert sample.boxes.round().tolist() == [list(files.BOX)]


@pytest.mark.parametrize("prefixes", [["3fa91c07", "b02e77d4"], ["20240131"]])
def test_two_uploads_of_one_name_and_dates_are_given_to_no_image(load, files, prefixes):
    labels = {f"labels/{prefix}-a.txt": files.YOLO for prefix in prefixes}
    dataset = load(labels | {"labels/b.txt": files.YOLO}, "images/a.jpg", "images/b.jpg")
    assert [sample.name for sample in dataset] == ["images/b.jpg"]


def test_open_images_counts_an_image_only_for_its_verified_classes(load, note):
    boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n" + "".join(
        f"{image},/m/{label},0.1,0.5,0.2,0.6,0\n" for image, label in ("ac", "bd", "cd", "dd")
    )
    contents = {"val-bbox.csv": boxes, "class-descriptions.csv": "/m/c,Car\n/m/d,Dog\n"}
    images = [f"val/{name}.jpg" for name in "abcdef"]
    assert note(load(contents, *images), "no table of verified labels")
    header = "ImageID,Source,LabelName,Confidence\n"
    rows = "".join(f"{i},verification,/m/c,{sure}\n" for i, sure in ("a1", "c0", "d1", "e0"))
    dataset = load(
        {
            "val-human-imagelabels.csv": header + rows,
            "val-imagelabels.csv": header + "b,machine,/m/c,0\n",
        }
    )
    assert [sample.has("car") for sample in dataset] == [True, None, False, None, False]
    assert [sample.has("dog") for sample in dataset] == [None, True, True, True, None]
    assert dataset.load_report.unread_file is None


def test_a_comma_may_be_part_of_a_class_name(cli, make, files, tmp_path):
    name = "crane, the bird"
    contents = {"a.xml": files.voc(label=name), "b.xml": files.voc(label="crane")}
    folder = make(contents, "a.jpg", "b.jpg")
    dataset = db.load_dataset(folder)
    assert dataset[0].has(name)
    assert dataset[0].has(name.replace(",", "\\,"))
    db.data.write_voc_results(
        tmp_path / "p", [("a.jpg", name, files.BOX, 1)], [name], task="detect"
    )
    printed = cli("evaluate", tmp_path / "p", folder, "--class", name, "--json").stdout
    (row,) = json.loads(printed)["results"]
    assert (row["class"], row["positives"], row["ap"]) == (name, 1, 1)
