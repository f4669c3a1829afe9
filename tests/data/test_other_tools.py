"""What `convert` writes, held to what Ultralytics, Detectron2 and the VOC devkit read."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image

from dpmbias import Dataset, InputError, load_dataset
from dpmbias._files import atomic_folder
from dpmbias.data import write_dataset


def four_images(splits):
    return Dataset.from_arrays([np.zeros((8, 8))] * 4, [[[1, 1, 5, 5]]] * 4, "car", splits=splits)


def settings(folder):
    return yaml.safe_load((folder / "data.yaml").read_text())


def images_of(folder, entry):
    """The numbers of the images that an entry of data.yaml leads to."""
    paths = []
    for path in (folder / part for part in ([entry] if isinstance(entry, str) else entry)):
        paths += path.rglob("*.*") if path.is_dir() else path.read_text().split()
    return sorted(int(str(path)[-5]) for path in paths)


@pytest.mark.parametrize(
    ("splits", "training", "val"),
    [
        ({}, [0, 1, 2, 3], None),
        ({"train": [0, 1], "test": [2, 3]}, [0, 1], None),
        ({"trainval": [0, 1, 2], "test": [3]}, [0, 1, 2], None),
        ({"test": [3]}, [0, 1, 2], None),
        ({"train": range(4), "val": range(4)}, [0, 1, 2, 3], None),
        ({"train": [0, 1, 2], "val": [3], "test": [3]}, [0, 1, 2], None),
        ({"train": [0, 1, 2], "val": [2, 3]}, [0, 1], [2, 3]),
        ({"trainval": range(4), "val": [3]}, [0, 1, 2], [3]),
        ({"train": [0, 1, 2], "dev": [3]}, [0, 1, 2], [3]),
        ({"training": [0], "val": [1], "valid": [2, 3]}, [0], [1, 2, 3]),
        ({"train": [0, 1, 2], "hard": [1], "val": [3]}, [0, 1, 2], [3]),
        ({"names": [0], "download": [1], "images": [2], "Val": [3]}, [0, 1, 2], [3]),
    ],
)
def test_yolos_val_is_neither_train_nor_test_and_no_image_is_lost(tmp_path, splits, training, val):
    """With no `val` of its own, one of the `training` images becomes it."""
    write_dataset(four_images(splits), tmp_path, format="yolo")
    keys = settings(tmp_path)
    found = {key: images_of(tmp_path, keys.get(key, [])) for key in ("train", "val", "test")}
    if val is None:
        assert (sorted(found["train"] + found["val"]), len(found["val"])) == (training, 1)
    else:
        assert (found["train"], found["val"]) == (training, val)
    assert found["test"] == list(splits.get("test", []))
    assert (keys["names"], "download" in keys) == ({0: "car"}, False)
    for path in tmp_path, tmp_path / "data.yaml":
        back = load_dataset(path, strict=True)
        assert len(back) == 4
        assert [int(sample.path.stem[-1]) for sample in back.select("val")] == found["val"]


def test_held_out_images_alone_are_not_named_as_training_images(tmp_path):
    write_dataset(four_images({"val": range(4)}), tmp_path, format="yolo")
    assert (settings(tmp_path)["train"], settings(tmp_path)["val"]) == (None, "images/val")
    assert len(load_dataset(tmp_path / "data.yaml", strict=True)) == 4


def test_convert_keeps_copies_on_one_side_of_the_val_that_it_makes(cli, tmp_path):
    pictures = [np.random.default_rng(n).integers(0, 255, (12, 16, 3), np.uint8) for n in range(10)]
    images = [np.array(Image.fromarray(each).resize((160, 120))) for each in pictures]
    dataset = Dataset.from_arrays(images + images, [[[1, 1, 5, 5]]] * 20, "car")
    write_dataset(dataset, tmp_path / "set", format="voc")
    cli("convert", tmp_path / "set", "--to", "yolo", "-o", tmp_path / "out")
    train, val = (images_of(tmp_path / "out", f"images/{split}") for split in ("train", "val"))
    assert (len(train), len(val), set(train) & set(val)) == (16, 4, set())


def test_yolo_gets_only_images_that_ultralytics_reads(make, files, tmp_path):
    kinds = {"a.jfif": "JPEG", "b.gif": "GIF", "c.jpg": "GIF", "d.ppm": "PPM", "e.TIF": "TIFF"}
    contents = {name: files.image(format=kind) for name, kind in kinds.items()}
    root = make(contents | {"t.csv": files.csv(*kinds, "f.png")})
    Image.fromarray(np.full((80, 100), 4000, np.uint16)).save(root / "f.png")
    paths = write_dataset(load_dataset(root), tmp_path / "out", format="yolo")
    assert [path.name for path in paths] == ["a.jpg", "b.png", "c.png", "d.png", "e.TIF", "f.png"]
    assert (tmp_path / "out" / paths[0]).read_bytes() == contents["a.jfif"]
    with Image.open(tmp_path / "out" / paths[-1]) as deep:
        assert deep.getpixel((0, 0)) == (250, 250, 250)


def test_class_ids_keep_the_sources_order(load, files, tmp_path):
    rows = "".join(f"{index}{files.YOLO[1:]}" for index in (0, 2))
    dataset = load({"a.txt": rows, "data.yaml": "names: [zebra, yak, ant]"}, "a.jpg")
    write_dataset(dataset, tmp_path / "coco", format="coco")
    write_dataset(load_dataset(tmp_path / "coco"), tmp_path / "yolo", format="yolo")
    assert settings(tmp_path / "yolo")["names"] == {0: "zebra", 1: "yak", 2: "ant"}
    assert [row[0] for row in (tmp_path / "yolo/labels/a.txt").read_text().splitlines()] == [*"02"]
    write_dataset(dataset, tmp_path / "given", format="coco", classes=["cow", "zebra"])
    categories = json.loads((tmp_path / "given/annotations/instances.json").read_text())
    assert [it["name"] for it in categories["categories"]] == ["cow", "zebra", "ant"]


def test_ids_with_no_names_stay_the_same_ids(load, files, tmp_path):
    dataset = load({"a.txt": f"10{files.YOLO[1:]}2{files.YOLO[1:]}"}, "a.jpg")
    write_dataset(dataset, tmp_path / "out", format="yolo")
    assert (tmp_path / "out/labels/a.txt").read_text().split()[::5] == ["10", "2"]


def test_dont_care_is_no_yolo_class(cli, make, files, tmp_path):
    root = make({"a.txt": files.KITTI.replace("Car", "DontCare") + files.KITTI}, "a.jpg")
    result = cli("convert", root, "--to", "yolo", "-o", tmp_path / "out")
    assert "leaves out: 1 don't-care regions" in result.stderr
    assert "1 images and 1 boxes" in result.stdout
    assert settings(tmp_path / "out")["names"] == {0: "Car"}
    assert load_dataset(tmp_path / "out")[0].labels == ("Car",)


def test_voc_has_listed_jpg_files_whole_numbers_and_every_tag(load, files, tmp_path):
    rows = "filename,class,xmin,ymin,xmax,ymax\nmy car.png,car,10.4,20.6,49.5001,60\n"
    rows += "my car.png,car,99.7,0.1,100,0.3"
    dataset = load({"t.csv": rows, "my car.png": files.image(format="PNG")})
    write_dataset(dataset, out := tmp_path / "out", format="voc")
    (name,) = (out / "ImageSets/Main/all.txt").read_text().split()
    with Image.open(out / f"JPEGImages/{name}.jpg") as image:
        assert image.format == "JPEG"
    xml = ElementTree.parse(out / f"Annotations/{name}.xml")
    boxes = [[int(side.text) for side in box] for box in xml.iterfind("object/bndbox")]
    assert boxes == [[11, 22, 50, 60], [100, 1, 100, 1]]
    tags = "segmented source/database source/image object/pose object/truncated object/difficult"
    assert all(map(xml.findtext, tags.split()))
    assert load_dataset(out, strict=True).splits == ()


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_writer_is_refused_and_a_killed_one_is_no_obstacle(tmp_path, exists):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    with atomic_folder(out) as draft:
        (draft / "first").touch()
        with pytest.raises(InputError, match="another command is writing there"):
            write_dataset(four_images({}), out, format="coco")
    assert os.listdir(out) == ["first"]
    (out / "first").unlink()
    if not exists:
        out.rmdir()
    killed = "import os, sys; from dpmbias._files import atomic_folder\n"
    killed += "with atomic_folder(sys.argv[1]) as draft: (draft / 'half').touch(); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", killed, out]).returncode == 9
    write_dataset(four_images({}), out, format="coco")
    assert (os.listdir(tmp_path), sorted(os.listdir(out))) == (["out"], ["annotations", "images"])


def test_a_folder_that_cannot_be_listed_is_refused(tmp_path, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", refuse)
        with pytest.raises(InputError, match="can't be listed"):
            write_dataset(four_images({}), tmp_path, format="coco")
