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
    ("splits", "train", "val"),
    [
        ({}, [0, 1, 2, 3], [0, 1, 2, 3]),
        ({"train": [0, 1], "test": [2, 3]}, [0, 1], [2, 3]),
        ({"trainval": [0, 1, 2], "test": [3]}, [0, 1, 2], [3]),
        ({"test": [3]}, [0, 1, 2], [3]),
        ({"training": [0], "val": [1], "valid": [2, 3]}, [0], [1, 2, 3]),
        ({"train": [0, 1, 2], "hard": [1], "val": [3]}, [0, 1, 2], [3]),
        ({"names": [0], "download": [1], "images": [2], "Val": [3]}, [0, 1, 2], [3]),
    ],
)
def test_yolo_always_has_train_and_val_and_loses_no_image(tmp_path, splits, train, val):
    write_dataset(four_images(splits), tmp_path, format="yolo")
    keys = settings(tmp_path)
    assert (images_of(tmp_path, keys["train"]), images_of(tmp_path, keys["val"])) == (train, val)
    assert (keys["names"], "download" in keys) == ({0: "car"}, False)
    for path in tmp_path, tmp_path / "data.yaml":
        back = load_dataset(path, strict=True)
        assert len(back) == 4
        assert [int(sample.path.stem[-1]) for sample in back.for_testing()] == val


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
    assert "1 don't-care regions are left out" in result.stderr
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
