"""Outlines, keypoints, attributes, licences and ids pass into every format that holds them."""

import base64
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import dpmbias as db
from dpmbias.data import write_dataset

TRIANGLE = [[10, 20], [50, 20], [10, 60]]
# The box 10, 30, 50, 50, turned by 90 degrees about its centre.
TURNED = [[40, 20], [40, 60], [20, 60], [20, 20]]


pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def coco_of(folder):
    (path,) = (folder / "annotations").iterdir()
    return COCO(path)


def yolo_rows(folder):
    text = "".join(path.read_text() for path in sorted((folder / "labels").rglob("*.txt")))
    return [list(map(float, row.split())) for row in text.splitlines()]


def cvat(shape):
    return f'<annotations><image name="a.jpg" width="100" height="80">{shape}</image></annotations>'


def label_studio(**region):
    result = {"original_width": 100, "original_height": 80, "value": region | {"labels": ["car"]}}
    return json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}])


def test_every_formats_polygon_is_read(load, files):
    vertices = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in TRIANGLE)
    numbered = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(TRIANGLE, 1))
    flat = np.ravel(TRIANGLE).tolist()
    objects = {"bbox": [[10, 20, 40, 40]], "category": ["car"], "segmentation": [[flat]]}
    sources = [
        {"a.txt": "0 0.1 0.25 0.5 0.25 0.1 0.75"},
        {"c.json": files.coco("a.jpg", segmentation=[flat])},
        {"c.json": files.coco("a.jpg", segmentation=flat, bbox=[])},
        {"c.json": files.coco("a.jpg", segmentation=[TRIANGLE])},
        {"a.json": files.labelme_json(TRIANGLE, shape="polygon")},
        {"a.xml": f"<annotation><object><polygon>{vertices}</polygon></object></annotation>"},
        {"a.xml": files.voc(extra=f"<polygon>{numbered}</polygon>")},
        {"c.xml": cvat('<polygon label="car" points="10,20;50,20;10,60"/>')},
        {"p.json": label_studio(points=[[10, 25], [50, 25], [10, 75]])},
        {"metadata.jsonl": json.dumps({"file_name": "a.jpg", "objects": objects})},
    ]
    for number, contents in enumerate(sources):
        (sample,) = load({f"{number}/{k}": v for k, v in contents.items()}, only=number)
        np.testing.assert_allclose(sample.annotations.data["polygons"][0], [TRIANGLE])
        np.testing.assert_allclose(sample.boxes, [files.BOX])


@pytest.fixture
def load(make):
    def read(contents, *images, only=""):
        root = make(contents, *images or [f"{only}/a.jpg".lstrip("/")])
        return db.load_dataset(root / str(only))

    return read


def test_every_formats_rotated_box_is_read_and_written(load, files, tmp_path):
    rotation = (
        "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    )
    sources = [
        {"c.json": files.coco("a.jpg", bbox=[10, 30, 40, 20], attributes={"rotation": 90})},
        {"a.xml": files.voc((11, 31, 50, 50), extra=rotation)},
        {"c.xml": cvat('<box label="car" xtl="10" ytl="30" xbr="50" ybr="50" rotation="90"/>')},
        {"p.json": label_studio(x=40, y=25, width=40, height=25, rotation=90)},
        {"a.json": files.labelme_json(TURNED, shape="rotation")},
        {"t.csv": "filename,class,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,car,40,20,40,60,20,60,20,20"},
    ]
    for number, contents in enumerate(sources):
        dataset = load({f"{number}/{k}": v for k, v in contents.items()}, only=number)
        write_dataset(dataset, coco := tmp_path / f"coco{number}", format="coco")
        (again,) = db.load_dataset(coco)
        np.testing.assert_allclose(again.boxes, [[20, 20, 40, 60]], atol=1e-6)
        np.testing.assert_allclose(again.annotations.data["rotated_box"][0], TURNED, atol=1e-6)
        write_dataset(db.load_dataset(coco), yolo := tmp_path / f"yolo{number}", format="yolo")
        np.testing.assert_allclose(yolo_rows(yolo), [[0, *np.divide(TURNED, (100, 80)).ravel()]])


def test_the_masks_of_cvat_and_labelme_become_cocos(load, tmp_path):
    pixels, png = np.array([[0, 1, 1], [1, 1, 0]], np.uint8), io.BytesIO()
    Image.fromarray(255 * pixels).save(png, "PNG")
    shape = {"label": "car", "shape_type": "mask", "points": [[10, 20], [13, 22]]}
    shape["mask"] = base64.b64encode(png.getvalue()).decode()
    sources = [
        {
            "c.xml": cvat(
                '<mask label="car" rle="1, 4, 1" left="10" top="20" width="3" height="2"/>'
            )
        },
        {"a.json": json.dumps({"shapes": [shape], "imagePath": "a.jpg"})},
    ]
    for number, contents in enumerate(sources):
        dataset = load({f"{number}/{k}": v for k, v in contents.items()}, only=number)
        write_dataset(dataset, out := tmp_path / f"out{number}", format="coco")
        written = coco_of(out)
        (mask,) = map(written.annToMask, written.anns.values())
        np.testing.assert_array_equal(mask, np.pad(pixels, ((20, 58), (10, 87))))


def test_shapes_follow_an_image_that_was_resized(load, files, tmp_path):
    document = json.loads(files.coco("a.jpg", bbox=[20, 40, 80, 80], area=3200))
    document["images"][0] |= {"width": 200, "height": 160}
    first = document["annotations"][0]
    first |= {"segmentation": [np.ravel(TRIANGLE * np.array(2)).tolist()]}
    first |= {"keypoints": [30, 50, 2, 0, 0, 0]}
    left_half = {"size": [160, 200], "counts": [0, 16000, 16000]}
    document["annotations"].append(first | {"id": 5, "bbox": None, "segmentation": left_half})
    write_dataset(load({"c.json": json.dumps(document)}), tmp_path / "out", format="coco")
    written = coco_of(tmp_path / "out")
    outlined, masked = written.anns.values()
    assert outlined["segmentation"] == [np.ravel(TRIANGLE).tolist()]
    assert (outlined["keypoints"], outlined["area"]) == ([15, 25, 2, 0, 0, 0], 800)
    assert masked["bbox"] == [0, 0, 50, 80]
    np.testing.assert_array_equal(written.annToMask(masked), np.tile(np.arange(100) < 50, (80, 1)))


def test_a_polygon_stays_on_its_pixels_when_the_photo_is_turned_upright(make, files, tmp_path):
    upright, exif = np.zeros((100, 80, 3), np.uint8), Image.Exif()
    upright[20:60, 10:50], exif[0x0112] = 255, 6
    square = [[10, 20], [50, 20], [50, 60], [10, 60]]
    root = make({"a.json": files.labelme_json(square, shape="polygon")})
    Image.fromarray(np.rot90(upright)).save(root / "a.jpg", exif=exif, quality=95)
    (path,) = write_dataset(db.load_dataset(root, exif="apply"), tmp_path / "out", format="coco")
    written = coco_of(tmp_path / "out")
    (mask,) = map(written.annToMask, written.anns.values())
    np.testing.assert_array_equal(
        mask, np.asarray(Image.open(tmp_path / "out" / path))[..., 0] > 128
    )


@pytest.mark.parametrize("width", [2, 3])
def test_yolo_poses_go_to_coco_and_back(load, tmp_path, width):
    keypoints = np.array([[0.2, 0.5, 2], [0.4, 0.25, 1], [0, 0, 0]])[:, :width]
    row = [0, 0.3, 0.5, 0.4, 0.5, *keypoints.ravel().tolist()]
    settings = f"names: [car]\nkpt_shape: [3, {width}]\nflip_idx: [1, 0, 2]"
    dataset = load({"a.txt": " ".join(map(str, row)), "data.yaml": settings})
    write_dataset(dataset, tmp_path / "same", format="yolo")
    assert yolo_rows(tmp_path / "same") == [row]
    write_dataset(dataset, tmp_path / "coco", format="coco")
    written = coco_of(tmp_path / "coco")
    assert written.anns[1]["keypoints"] == [20, 40, 2, 40, 20, 4 - width, 0, 0, 0]
    assert (written.anns[1]["num_keypoints"], len(written.cats[1]["keypoints"])) == (2, 3)
    write_dataset(db.load_dataset(tmp_path / "coco"), tmp_path / "back", format="yolo")
    for name, shape in ("same", [3, width]), ("back", [3, 3]):
        keys = yaml.safe_load((tmp_path / name / "data.yaml").read_text())
        assert (keys["kpt_shape"], keys["flip_idx"]) == (shape, [1, 0, 2])


def test_what_a_format_cannot_hold_is_counted_and_named(load, files, tmp_path, caplog):
    document = json.loads(files.coco("a.jpg", "b.jpg", attributes={"colour": "red"}))
    document["annotations"][0] |= {"segmentation": [np.ravel(TRIANGLE).tolist()]}
    document["annotations"][1] |= {"keypoints": [20, 30, 2]}
    document["licenses"] = [{"id": 1, "name": "CC0"}, {"id": 2, "name": "CC BY"}]
    for number, image in enumerate(document["images"], 1):
        image["license"] = number
    dataset = load({"c.json": json.dumps(document)}, "a.jpg", "b.jpg")
    everywhere = {"1 polygons", "1 objects' keypoints", "2 object ids", "2 image ids"}
    for form, expected in {
        "coco": set(),
        "voc": everywhere,
        "yolo": everywhere | {"2 objects' attributes", "2 image licences"},
    }.items():
        caplog.clear()
        write_dataset(dataset, tmp_path / form, format=form)
        said = [text.partition("leaves out: ")[2] for text in caplog.messages if "hold" in text]
        assert {part for text in said for part in text.split(", ")} == expected
    assert [len(row) for row in yolo_rows(tmp_path / "yolo")] == [5, 5]
    from_voc = db.load_dataset(tmp_path / "voc")
    assert [sample.licence.name for sample in from_voc] == ["CC0", "CC BY"]
    assert from_voc[0].annotations.data["attributes"][0]["colour"] == "red"


def test_vocs_flags_parts_and_credits_survive(load, files, tmp_path):
    sides = "<xmin>12</xmin><ymin>22</ymin><xmax>20</xmax><ymax>30</ymax>"
    extra = "<pose>Left</pose><truncated>1</truncated><occluded>1</occluded>"
    extra += (
        f"<part><name>head</name><bndbox>{sides}</bndbox></part><actions><run>1</run></actions>"
    )
    text = files.voc(extra=extra).replace("<filename>", "<owner><name>Ann</name></owner><filename>")
    write_dataset(load({"a.xml": text}), tmp_path / "voc", format="voc")
    write_dataset(db.load_dataset(tmp_path / "voc"), tmp_path / "coco", format="coco")
    write_dataset(db.load_dataset(tmp_path / "coco"), tmp_path / "back", format="voc")
    expected = {"object/pose": "Left", "object/truncated": "1", "object/occluded": "1"}
    expected |= {"object/actions/run": "1", "owner/name": "Ann"}
    for name, its in ("voc", expected | {"object/part/bndbox/xmin": "12"}), ("back", expected):
        xml = ElementTree.parse(tmp_path / name / "Annotations/a.xml")
        assert {path: xml.findtext(path) for path in its} == its


@pytest.mark.parametrize("form", ["coco", "voc"])
def test_an_attribute_never_becomes_a_flag_or_an_angle(load, files, tmp_path, form):
    table = "filename,class,xmin,ymin,xmax,ymax,rotation,colour\na.jpg,car,10,20,50,60,45,red"
    write_dataset(load({"t.csv": table}), tmp_path / "out", format=form)
    (sample,) = db.load_dataset(tmp_path / "out")
    assert sample.boxes.tolist() == [list(files.BOX)]
    attributes = sample.annotations.data["attributes"][0]
    assert (attributes["source_rotation"], attributes["colour"]) == ("45", "red")


def test_a_mask_that_is_stored_smaller_is_enlarged_and_one_that_fits_nowhere_is_named(
    load, files, note
):
    document = json.loads(files.coco("a.jpg", "b.jpg"))
    for image, each, size in zip(
        document["images"], document["annotations"], ([40, 50], [50, 40]), strict=True
    ):
        image |= {"width": 100, "height": 80}
        each["segmentation"] = {"size": size, "counts": [0, 1000, 1000]}
    dataset = load({"c.json": json.dumps(document)}, "a.jpg", "b.jpg")
    masks = [sample.annotations.data["mask"][0] for sample in dataset]
    assert (masks[0].extent(), masks[1]) == ((0, 0, 50, 80), None)
    assert note(dataset, "unreadable outlines").count == 1


def test_two_objects_with_one_box_stay_two_if_their_outlines_differ(load):
    rows = ["0 0.1 0.1 0.5 0.1 0.1 0.5", "0 0.5 0.5 0.5 0.1 0.1 0.5", "0 0.1 0.1 0.5 0.1 0.1 0.5"]
    assert len(load({"a.txt": "\n".join(rows)})[0].boxes) == 2


@pytest.mark.parametrize(
    "shape",
    [
        {"segmentation": [[1, 2, 3]]},
        {"segmentation": [[1, 2, 3, 4, "five", 6]]},
        {"segmentation": {"size": [80, 100], "counts": [5, 5]}},
        {"segmentation": {"size": [10**9, 10**9], "counts": [10**18]}},
        {"segmentation": {"counts": "o" * 99}},
        {"keypoints": [1, 2]},
    ],
)
def test_a_damaged_shape_is_reported_and_costs_no_box(load, files, note, shape):
    dataset = load({"c.json": files.coco("a.jpg", **shape)})
    assert dataset[0].boxes.tolist() == [list(files.BOX)]
    assert note(dataset, "unreadable outlines").count == 1


@pytest.mark.parametrize("command", ["convert", "merge"])
def test_real_coco_keeps_its_masks_ids_and_licences(cli, data, tmp_path, command):
    before = coco_of(data / "coco_json")
    cli(command, data / "coco_json", "--to", "coco", "-o", tmp_path / "out")
    after = coco_of(tmp_path / "out")
    assert (after.cats, after.anns.keys()) == (before.cats, before.anns.keys())
    assert after.dataset["licenses"] == before.dataset["licenses"]
    for id, image in before.imgs.items():
        assert after.imgs[id] | {"file_name": ""} == image | {"file_name": ""}
    for id, old in before.anns.items():
        new = after.anns[id]
        assert new == old | {"bbox": pytest.approx(old["bbox"], abs=0.011)}
        np.testing.assert_array_equal(after.annToMask(new), before.annToMask(old))


def test_real_coco_becomes_yolo_polygons_that_cover_its_masks(data, tmp_path):
    before = coco_of(data / "coco_json")
    write_dataset(db.load_dataset(data / "coco_json"), tmp_path / "yolo", format="yolo")
    write_dataset(db.load_dataset(tmp_path / "yolo"), tmp_path / "coco", format="coco")
    after, overlaps = coco_of(tmp_path / "coco"), []
    ids = {image["file_name"]: id for id, image in after.imgs.items()}
    for id, image in before.imgs.items():
        single = [each for each in before.imgToAnns[id] if not each["iscrowd"]]
        pairs = zip(single, after.imgToAnns[ids[image["file_name"]]], strict=True)
        for old, new in pairs:
            one, other = before.annToMask(old), after.annToMask(new)
            if len(old["segmentation"]) == 1:
                np.testing.assert_allclose(new["segmentation"], old["segmentation"], atol=1e-9)
            overlaps.append((one & other).sum() / max(1, (one | other).sum()))
    assert np.mean(overlaps) > 0.995  # The bridges between pieces cover a few pixels.
