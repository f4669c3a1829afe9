import json

import numpy as np
from PIL import Image

from dpmbias import Dataset
from dpmbias.cli._datasets import DatasetReader
from dpmbias.plots import plot_contact_sheet


def test_json_has_the_released_keys_and_repairs_by_kind(cli, data):
    result = cli("inspect", data / "kitti", f"oi={data}/openimages@valid", "--json")
    kitti, valid = json.loads(result.stdout)["datasets"]
    assert (kitti["name"], kitti["format"], kitti["images"]) == ("kitti", "kitti", 45)
    assert (kitti["classes"]["Car"], kitti["ignored"], kitti["warnings"]) == (
        216,
        {"DontCare": 75},
        [],
    )
    assert (valid["name"], valid["images"], valid["image_modes"]) == ("oi", 90, {"RGB JPEG": 90})
    (note,) = valid["notes"]
    assert (note["count"], len(note["examples"]), note["is_repair"]) == (85, 3, True)
    assert "clipped: 85" in valid["warnings"][0]


def test_text_gives_each_note_once_and_strict_makes_it_an_error(cli, data):
    result = cli("inspect", data / "pennfudan")
    assert "PASpersonWalking   372" in result.stdout
    assert result.output.count("another name or extension: 170") == 1
    assert "FudanPed00001.txt" in cli("inspect", data / "pennfudan", "--strict", code=2).stderr


def test_bad_arguments_exit_with_2(cli, data, tmp_path):
    assert "no such file" in cli("inspect", tmp_path / "none", code=2).stderr
    assert "no images" in cli("inspect", tmp_path, code=2).stderr
    assert "its splits are training" in cli("inspect", f"{data}/kitti@tset", code=2).stderr
    assert "must end in" in cli("inspect", tmp_path, "--sheet", "a.txt", code=2).stderr
    assert "there are kitti" in cli("inspect", data / "kitti", "--background", "x", code=2).stderr


def test_a_toml_file_names_datasets_settings_and_classes(data, tmp_path):
    (tmp_path / "near").symlink_to(data / "kitti")
    (tmp_path / "two.txt").write_text("000019\n000053\n")
    (tmp_path / "d.toml").write_text(
        'classes = ["car,van", "tram"]\n'
        '[datasets.a]\npath = "near"\nsplit = "two.txt"\nbackground = true\n'
        f'[datasets]\nb = "{data}/coco_json"\n'
    )
    reader = DatasetReader({}, main_object_only=("b",))
    found = [
        (d.name, len(d), d.background, d.exhaustive) for d in reader.load([f"{tmp_path}/d.toml"])
    ]
    assert found == [("a", 2, True, True), ("b", 50, False, False)]
    assert reader.classes([]) == ["car,van", "tram"]
    assert reader.classes(["Car", "dog"]) == ["car,van", "dog"]


def test_the_contact_sheet_is_written(cli, data, tmp_path):
    cli("inspect", f"{data}/kitti@000019", "--sheet", tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert (np.array(sheet.convert("RGB")) == (255, 193, 7)).all(axis=2).any()


def test_the_contact_sheet_puts_boxes_where_they_are():
    boxes = [[[10, 20, 50, 60], [1, 2, 3, 4]]]
    dataset = Dataset.from_arrays([np.zeros((80, 1000))], boxes, "$a^$", ignore=[[False, True]])
    figure = plot_contact_sheet(dataset)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert [patch.get_bbox().extents.tolist() for patch in axes.patches] == boxes[0]
    assert [patch.get_linestyle() for patch in axes.patches] == ["-", "--"]
    assert list(axes.images[0].get_extent()) == [0, 1000, 80, 0]


def test_convert_names_unlabelled_boxes_and_refuses_to_overwrite(cli, data, tmp_path):
    arguments = "convert", f"{data}/roadside@vid_4_100*", "--to", "yolo", "-o", tmp_path / "out"
    assert "wrote" in cli(*arguments, "--label", "roadside=car").stdout
    (summary,) = json.loads(cli("inspect", tmp_path / "out", "--json").stdout)["datasets"]
    assert (summary["format"], list(summary["classes"])) == ("yolo", ["car"])
    assert "not empty" in cli(*arguments, code=2).stderr
