"""The VGG Image Annotator's files."""

import csv
import io
import json
import math

import numpy as np
import pytest

from dpmbias import InputError

RECT = {"name": "rect", "x": 10, "y": 20, "width": 40, "height": 40}
TRIANGLE = {"name": "polygon", "all_points_x": [10, 50, 30], "all_points_y": [20, 20, 60]}


def export(*regions, name="a.jpg"):
    """From (shape, attributes) pairs."""
    listed = [{"shape_attributes": shape, "region_attributes": its} for shape, its in regions]
    return {f"{name}1": {"filename": name, "size": 1, "regions": listed, "file_attributes": {}}}


def as_table(document):
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["#filename", "region_count", "region_shape_attributes", "region_attributes"])
    for image in document.values():
        for region in image["regions"] or [{"shape": {}, "attributes": {}}]:
            cells = map(json.dumps, region.values())
            writer.writerow([image["filename"], len(image["regions"]), *cells])
    return text.getvalue()


@pytest.mark.parametrize("form", ["export", "version 1", "project", "csv"])
def test_every_form_keeps_its_polygons_and_empty_images(load, form):
    document = export((TRIANGLE, {"class": "car", "colour": "red"})) | export(name="b.jpg")
    if form == "version 1":
        for image in document.values():
            image["regions"] = dict(enumerate(image["regions"]))
    elif form == "project":
        document = {"_via_settings": {}, "_via_img_metadata": document}
    file = (
        {"val/v.csv": as_table(document)} if form == "csv" else {"val/v.json": json.dumps(document)}
    )
    dataset = load(file, "val/a.jpg", "val/b.jpg", "predict/c.jpg")
    assert (dataset.format, dataset.splits) == ("via", ("val",))
    assert [sample.has("car") for sample in dataset] == [True, False]
    objects = dataset[0].annotations
    assert objects.data["polygons"][0][0].tolist() == [[10, 20], [50, 20], [30, 60]]
    assert objects.data["attributes"][0] == {"colour": "red"}


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        (RECT, [10, 20, 50, 60]),
        ({"name": "circle", "cx": 30, "cy": 40, "r": 20}, [10, 20, 50, 60]),
        (
            {"name": "ellipse", "cx": 30, "cy": 40, "rx": 20, "ry": 5, "theta": math.pi / 2},
            [25, 20, 35, 60],
        ),
        (
            {
                "name": "polyline",
                "all_points_x": [10, 50, 30, 11],
                "all_points_y": [20, 20, 60, 21],
            },
            [10, 20, 50, 60],
        ),
        (TRIANGLE | {"name": "polyline"}, None),
        ({"name": "point", "cx": 30, "cy": 40}, None),
        (TRIANGLE | {"all_points_y": [20]}, None),
    ],
)
def test_shapes(load, shape, box):
    document = export((RECT, {"class": "bus"}), (shape, {"class": "car"}))
    (sample,) = load({"v.json": json.dumps(document)}, "a.jpg")
    assert sample.has("car") is (True if box else None)
    np.testing.assert_allclose(sample.boxes[1:].ravel(), box or [], atol=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ({}, {}, (None, None)),
        ({"animal": "cat"}, {"animal": "dog", "note": ""}, ("cat", "dog")),
        ({"name": "Tom", "type": "cat"}, {"name": "Rex", "type": "dog"}, ("cat", "dog")),
        ({"kind": {"cat": True, "dog": False}}, {"kind": {"dog": True}}, ("cat", "dog")),
        ({"cat": "1", "dog": ""}, {"cat": "", "dog": "yes"}, ("cat", "dog")),
        ({"class": "1"}, {"class": "2"}, ("cat", "dog")),
        ({"class": "cat"}, {"note": "blurred"}, ("cat", "DontCare")),
    ],
)
def test_which_attribute_is_the_class(load, first, second, labels):
    options = {"region": {"class": {"type": "dropdown", "options": {"1": "cat", "2": "dog"}}}}
    images = export((RECT, first), (RECT | {"x": 55}, second))
    project = {"_via_img_metadata": images, "_via_attributes": options}
    assert load({"v.json": json.dumps(project)}, "a.jpg")[0].labels == labels


def test_the_class_is_not_guessed_among_attributes(load):
    with pytest.raises(InputError, match="animal, colour may be the class; rename"):
        load({"v.json": json.dumps(export((RECT, {"animal": "cat", "colour": "red"})))}, "a.jpg")
