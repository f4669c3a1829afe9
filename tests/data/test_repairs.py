"""Faults that all formats share: each is mended or skipped, and counted."""

import json

import numpy as np
import pytest

from dpmbias import InputError, load_dataset


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_every_text_format_in_every_encoding_with_crlf(make, files, encoding):
    for name, contents in files.every_text_format("Vélo").items():
        saved = {path: t.replace("\n", "\r\n").encode(encoding) for path, t in contents.items()}
        dataset = load_dataset(make(saved, "a.jpg", root=name), strict=True)
        assert (dataset.format, dataset.classes) == (name, {"Vélo": 1})
        assert dataset[0].boxes[0] == pytest.approx(files.BOX)


def test_a_declared_encoding_and_bare_ampersands_in_xml(load, files):
    text = '<?xml version="1.0" encoding="gb2312"?>' + files.voc(label="汽车 & b")
    assert load({"a.xml": text.encode("gb2312")}, "a.jpg").classes == {"汽车 & b": 1}


def test_voc_decimals_in_any_order_keep_their_fraction(load):
    box = "<ymax>60</ymax><xmin>11,5</xmin><ymin>45.70000076293945</ymin><xmax>50</xmax>"
    text = f"<annotation><object><bndbox>{box}</bndbox><name> car </name></object></annotation>"
    (sample,) = load({"a.xml": text}, "a.jpg")
    assert sample.boxes.tolist() == [[10.5, 44.70000076293945, 50, 60]]
    assert (sample.labels, sample.ignore.tolist()) == (("car",), [False])


@pytest.mark.parametrize("value", ["NaN", "inf", "", "ten"])
def test_a_box_that_is_no_number_names_its_file_and_makes_no_background(load, files, note, value):
    with pytest.raises(InputError, match=r"a\.xml: .* is not a finite number"):
        load({"a.xml": files.voc((11, value, 50, 60))}, "a.jpg")
    dataset = load({"b.xml": files.voc()}, "b.jpg")
    assert [sample.name for sample in dataset] == ["b.jpg"]
    assert note(dataset, "unreadable boxes").count == 1


@pytest.mark.parametrize(
    ("shape", "points"),
    [
        ("rectangle", [[50, 20], [10, 60]]),
        ("rectangle", [[10, 20], [50, 20], [50, 60], [10, 60]]),
        ("polygon", [[30, 20], [50, 40], [10, 60]]),
    ],
)
def test_labelme_corners_in_drag_order(load, files, shape, points):
    (sample,) = load({"a.json": files.labelme_json(points, shape=shape)}, "a.jpg", strict=True)
    assert tuple(sample.boxes[0]) == files.BOX


def test_swapped_voc_corners_are_put_in_order(load, files, note):
    dataset = load({"a.xml": files.voc((50, 60, 11, 21))}, "a.jpg")
    assert tuple(dataset[0].boxes[0]) == files.BOX
    assert note(dataset, "swapped").count == 1


def test_a_box_with_no_area_is_dropped_and_its_image_kept(load, files, note):
    dataset = load({"c.json": files.coco("a.jpg", bbox=[10, 20, 5, 0])}, "a.jpg")
    assert (len(dataset), dataset.classes, note(dataset, "no area").count) == (1, {}, 1)
    with pytest.raises(InputError, match=r"c\.json, a\.jpg.*no area"):
        load({}, strict=True)


def test_voc_boxes_of_one_pixel_and_past_the_edge(load, files, note):
    boxes = (7, 7, 7, 9), (0, 1, 20, 20), (90, 1, 105, 20), (200, 1, 300, 20)
    dataset = load({"a.xml": files.voc(*boxes)}, "a.jpg")
    assert dataset[0].boxes.tolist() == [[6, 6, 7, 9], [0, 0, 20, 20], [89, 0, 100, 20]]
    assert (note(dataset, "clipped").count, note(dataset, "outside").count) == (2, 1)


@pytest.mark.parametrize(
    ("declared", "written", "read", "kind"),
    [
        (None, (11, 21, 50, 60), (10, 20, 50, 60), None),
        ((0, 0), (11, 21, 50, 60), (10, 20, 50, 60), "zero"),
        (("Unspecified", ""), (11, 21, 50, 60), (10, 20, 50, 60), "zero"),
        ((80, 100), (11, 21, 50, 60), (10, 20, 50, 60), "kept as written"),
        ((640, 200), (11, 21, 50, 60), (10, 20, 50, 60), "kept as written"),
        ((25, 20), (11, 21, 50, 60), (10, 20, 50, 60), "kept as written"),
        ((200, 160), (21, 41, 100, 120), (10, 20, 50, 60), "scaled"),
        ((400, 160), (41, 41, 200, 120), (10, 20, 50, 60), "scaled"),
    ],
)
def test_a_declared_size_that_is_not_the_images(load, files, note, declared, written, read, kind):
    dataset = load({"a.xml": files.voc(written, size=declared)}, "a.jpg")
    assert (tuple(dataset[0].boxes[0]), dataset[0].size) == (read, (100, 80))
    assert note(dataset, kind).count == 1 if kind else not dataset.warnings


@pytest.mark.parametrize(
    ("orientation", "declared", "box", "exif", "upright", "guessed"),
    [
        (6, (40, 20), (2, 2, 35, 15), "auto", False, False),
        (6, (20, 40), (2, 2, 15, 15), "auto", True, False),
        (6, (40, 20), (2, 2, 15, 35), "auto", True, False),  # Label Studio's export
        (6, (40, 20), (2, 2, 15, 15), "auto", False, True),
        (6, None, (2, 2, 15, 15), "auto", True, True),
        (3, (40, 20), (2, 2, 15, 15), "auto", True, True),
        (3, (40, 20), (2, 2, 15, 15), "ignore", False, False),
        (6, (40, 20), (2, 2, 15, 15), "apply", True, False),
    ],
)
def test_exif_rotation(load, files, orientation, declared, box, exif, upright, guessed):
    photo = files.image((40, 20), orientation=orientation)
    dataset = load({"a.xml": files.voc(box, size=declared), "a.jpg": photo}, exif=exif)
    (sample,) = dataset
    assert sample.upright == upright
    assert sample.size == sample.read().shape[1::-1]
    assert sample.size == ((20, 40) if upright and orientation == 6 else (40, 20))
    assert sample.boxes.tolist() == [[1, 1, *box[2:]]]
    assert any("by a guess" in warning for warning in dataset.warnings) == guessed


def test_an_exif_guess_follows_the_images_that_leave_no_doubt(load, files):
    contents = {
        "a.jpg": files.image((40, 20), orientation=6),
        "a.xml": files.voc((2, 2, 35, 15), size=(40, 20)),
        "b.jpg": files.image((40, 20), orientation=3),
        "b.xml": files.voc((2, 2, 35, 15), size=(40, 20)),
    }
    assert [sample.upright for sample in load(contents)] == [False, False]


def test_upper_case_extensions_and_stray_files(load, files, note):
    annotations = {name: files.voc() for name in ("a.xml", "b.XML", "c.xml", "d.v2.xml")}
    dataset = load(annotations, "a.jpg", "b.JPG", "c.JPEG", "d.v2.png", "._a.jpg", strict=True)
    assert [sample.name for sample in dataset] == ["a.jpg", "b.JPG", "c.JPEG", "d.v2.png"]
    assert note(dataset, "stray").count == 1
    dataset = load({"__MACOSX/._a.xml": b"\0\5", "Thumbs.db": b"", ".git/e.xml": files.voc()})
    assert (len(dataset), note(dataset, "stray").count) == (4, 4)


@pytest.mark.parametrize(
    "stated", ["patches\\0.jpg", "C:\\Users\\é\\patches\\0.jpg", "/home/x/0.PNG", "0", "./0.jpg"]
)
def test_paths_from_other_machines_and_wrong_extensions(load, files, stated):
    imglab = files.every_text_format()["imglab"]["d.xml"].replace("a.jpg", stated)
    assert [sample.name for sample in load({"d.xml": imglab}, "patches/0.jpg")] == ["patches/0.jpg"]


def test_a_renamed_pair_is_not_matched_by_its_stale_filename(load, files):
    contents = {"a.xml": files.voc(name="b.jpg"), "b.xml": files.voc(name="b.jpg", label="dog")}
    dataset = load(contents | {"c.xml": files.voc(name="d.jpg")}, "a.jpg", "b.jpg", "d.jpg")
    assert [(s.name, *s.labels) for s in dataset] == [
        ("a.jpg", "car"),
        ("b.jpg", "dog"),
        ("d.jpg", "car"),
    ]


def test_links_are_followed_once(make, files, note):
    elsewhere = make({}, "a.jpg", root="elsewhere")
    root = make({"Annotations/a.xml": files.voc()})
    (root / "JPEGImages").symlink_to(elsewhere)
    (root / "Annotations/loop").symlink_to(root)
    (root / "up").symlink_to(root.parent)
    (root / "self").symlink_to(root / "self")
    (root / "gone.jpg").symlink_to(root / "nothing")
    dataset = load_dataset(root)
    assert [sample.name for sample in dataset] == ["JPEGImages/a.jpg"]
    assert (note(dataset, "already read").count, note(dataset, "broken links").count) == (2, 2)


def test_damaged_and_missing_files_cost_only_their_own_image(load, files, note):
    contents = {f"{stem}.xml": files.voc() for stem in "abcde"}
    contents |= {"b.jpg": files.image()[:-40], "c.xml": files.voc()[:60], "e.xml": ""}
    dataset = load(contents, "a.jpg", "c.jpg", "e.jpg", "f.jpg")
    assert [sample.name for sample in dataset] == ["a.jpg"]
    assert "b.jpg" in note(dataset, "unreadable images").examples[0]
    assert note(dataset, "unreadable annotation").count == 2
    assert note(dataset, "image is missing").examples == ["d.xml"]
    assert note(dataset, "images with no annotation").examples == ["f.jpg"]


def test_an_image_that_breaks_after_loading_is_skipped_with_one_warning(load, files, caplog):
    (sample,) = load({"a.xml": files.voc()}, "a.jpg")
    sample.path.write_bytes(b"gone")
    assert sample.read_or_skip() is None
    assert sample.read_or_skip() is None
    assert caplog.text.count("skipped") == 1


def test_classes_join_on_names_and_images_on_their_own_dataset(make, files):
    first = {"c.json": files.coco("a.jpg", label="car", category=0)}
    second = {"c.json": files.coco("b.jpg", label="Automobile", category=7)}
    (a,) = load_dataset(make(first, "a.jpg", root="A"))
    (b,) = load_dataset(make(second, "b.jpg", root="B"))
    assert a.has("car,automobile")
    assert b.has("car,automobile")
    assert not b.has("car")
    assert a.key != b.key


def test_coco_with_string_ids_outlines_and_loose_ends(load, files, note):
    document = json.loads(files.coco("a.jpg", bbox=["10", "20", "40", "40"]))
    document["images"][0]["id"], document["categories"][0]["id"] = "0", "1"
    first = document["annotations"][0]
    document["annotations"] += [
        first | {"bbox": [], "segmentation": [[10, 20, 50, 20, 30, 60]], "iscrowd": "1"},
        first | {"category_id": 9},
        first | {"image_id": "x"},
    ]
    dataset = load({"c.json": json.dumps(document)}, "a.jpg")
    np.testing.assert_array_equal(dataset[0].boxes, [files.BOX] * 3)
    assert dataset[0].ignore.tolist() == [False, True, True]
    assert (dataset.classes, len(dataset[0].regions("car"))) == ({"car": 2}, 2)
    assert note(dataset, "unknown category").count == note(dataset, "not listed").count == 1
    document["images"].append({"id": 0, "file_name": "b.jpg"})
    with pytest.raises(InputError, match="two different images have the id 0"):
        load({"c.json": json.dumps(document)})


def test_fractions_in_a_format_of_pixels_are_refused(load, files):
    with pytest.raises(InputError, match="fractions"):
        load({"c.json": files.coco("a.jpg", bbox=[0.1, 0.2, 0.4, 0.4])}, "a.jpg")


def test_yolo_missing_empty_and_malformed_label_files(load, files, note):
    contents = {
        "obj.names": "car\n\ndog\n",
        "empty.txt": "",
        "commas.txt": "0,0.3,0.5,0.4,0.5",
        "decimal.txt": "0 0,3 0,5 0,4 0,5",
        "polygon.txt": "1 0.1 0.25 0.5 0.25 0.3 0.75",
        "past.txt": files.YOLO + "\n5 0.5 0.5 0.2 0.2\n0 0.5 0.5\n0 30 40 40 40",
    }
    images = [name.replace(".txt", ".jpg") for name in contents if ".txt" in name]
    dataset = load(contents, "missing.jpg", *images)
    assert (len(dataset), dataset.classes) == (6, {"car": 3, "dog": 1})
    for sample in dataset.select(lambda sample: sample.labels):
        assert sample.boxes[0] == pytest.approx(files.BOX)
    assert note(dataset, "missing label").examples == ["missing.jpg"]
    assert note(dataset, "empty label").examples == ["empty.txt"]
    assert note(dataset, "commas").examples == ["commas.txt, line 1"]
    assert note(dataset, "past the list").examples == ["past.txt, line 3: class 5"]
    bad_rows = note(dataset, "unreadable boxes").examples
    assert [example[:16] for example in bad_rows] == ["past.txt, line 4", "past.txt, line 5"]


def test_yolo_keypoints_are_no_polygon_and_yaml_words_stay_text(load, files):
    settings = "kpt_shape: [2, 2]\nnames: [no]"
    dataset = load({"data.yaml": settings, "a.txt": "0 0.3 0.5 0.4 0.5 0 0 1 1"}, "a.jpg")
    assert dataset.classes == {"no": 1}
    assert dataset[0].boxes[0] == pytest.approx(files.BOX)


def test_cvat_shapes_and_tracks(load):
    text = """<annotations><image name="a.jpg">
      <box label="a" xtl="10" ytl="30" xbr="50" ybr="40" rotation="90"/>
      <ellipse label="b" cx="30" cy="40" rx="20" ry="10"/><points label="c" points="1,1"/>
      <polygon label="d" points="1,2;5,2;3,9"><attribute name="difficult">true</attribute></polygon>
    </image><track label="e">
      <box frame="3" xtl="1" ytl="2" xbr="3" ybr="4" outside="0"/>
      <box frame="4" xtl="1" ytl="2" xbr="3" ybr="4" outside="1"/>
    </track></annotations>"""
    still, third, fourth = load({"c.xml": text}, "a.jpg", "frame_000003.PNG", "frame_000004.PNG")
    np.testing.assert_allclose(still.boxes, [[25, 15, 35, 55], [10, 30, 50, 50], [1, 2, 5, 9]])
    assert still.ignore.tolist() == [False, False, True]
    assert (third.labels, fourth.labels) == (("e",), ())


def test_a_blank_line_among_class_names_is_ambiguous(load, files):
    with pytest.raises(InputError, match="blank line after 'dog'"):
        load({"classes.txt": "car\ndog\n\ncat\n", "a.txt": files.YOLO}, "a.jpg")


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_a_label_file_with_no_text_is_background_and_no_decoding_fault(
    load, files, content, caplog
):
    dataset = load({"a.txt": files.YOLO, "b.txt": content}, "a.jpg", "b.jpg", strict=True)
    assert [len(sample.boxes) for sample in dataset] == [1, 0]
    assert "decoded" not in caplog.text
