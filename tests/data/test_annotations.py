"""The one record of boxes, and the samples that are views of it."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from pycocotools import mask as coco_mask

import dpmbias as db
from dpmbias.data import Annotations
from dpmbias.data._geometry import clip_polygon, join_polygons, polygon_area
from dpmbias.data._masks import Mask

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

BOXES = [[0, 0, 4, 2], [5, 5, 9, 9], [1, 1, 2, 2]]


def test_an_index_cuts_every_column_alike():
    objects = Annotations(BOXES, [*"abc"], crowd=[0, 1, 0], data={"id": [7, 8, 9]})
    for rows in ([2, 1], slice(2, 0, -1)):
        chosen = objects[rows]
        assert chosen.boxes.tolist() == [BOXES[2], BOXES[1]]
        assert [chosen.labels.tolist(), chosen.data["id"].tolist()] == [["c", "b"], [9, 8]]
        assert chosen.ignore.tolist() == chosen.crowd.tolist() == [False, True]
    both = Annotations.concatenate([objects[:1], Annotations(BOXES[1:2], "d", data={"x": [1]})])
    assert {name: its.tolist() for name, its in both.data.items()} == {
        "id": [7, None],
        "x": [None, 1],
    }
    with pytest.raises(db.InputError, match="3 boxes, but id has 2"):
        Annotations(BOXES, data={"id": [1, 2]})


def test_a_sample_is_an_immutable_view_that_knows_its_dataset_and_split(load, files):
    lists = {"train.txt": "a\nb", "val.txt": "b\nc", "trainval.txt": "a\nb\nc\nd"}
    contents = {f"{name}.xml": files.voc() for name in "abcd"} | lists
    dataset = load(contents, *(f"{name}.jpg" for name in "abcd"), name="cars")
    assert [s.splits for s in dataset] == [("train",), ("train", "val"), ("val",), ("trainval",)]
    assert {sample.dataset for sample in dataset} == {"cars"}
    assert {dataset[1]: "found"}[dataset.select("val")[0]] == "found"
    assert dataset[0] != dataset[1]
    assert dataset[0].boxes.base is dataset[3].boxes.base
    with pytest.raises(ValueError, match="read-only"):
        dataset[0].boxes[0, 0] = 0
    with pytest.raises(AttributeError):
        dataset[0].name = "other"
    sent = pickle.loads(pickle.dumps(dataset))  # As to a worker of a cluster.
    assert sent[2] == sent.select("val")[1]
    assert sent.fingerprint() == dataset.fingerprint()


def test_a_loaded_image_with_seven_boxes_takes_about_a_kilobyte(make, files):
    names = [f"{number}.jpg" for number in range(300)]
    rows = "".join(f"{name},car,{x},20,50,60\n" for name in names for x in range(7))
    root = make({"boxes.csv": files.csv() + rows}, *names)
    db.load_dataset(root)
    tracemalloc.start()
    dataset = db.load_dataset(root)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / len(dataset) < 1700


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 40), st.floats(0, 1))
def test_masks_are_read_and_written_as_pycocotools_does(seed, width, height, share):
    pixels = np.random.default_rng(seed).random((height, width)) < share
    theirs = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    read = Mask.from_coco(theirs | {"counts": theirs["counts"].decode()})
    np.testing.assert_array_equal(read.pixels(), pixels)
    assert read.area() == pixels.sum()
    ours = {"size": [height, width], "counts": list(Mask.from_pixels(pixels).counts)}
    assert coco_mask.frPyObjects(ours, height, width)["counts"] == theirs["counts"]


def test_a_mask_follows_a_turn_and_a_scaling_exactly():
    pixels = np.random.default_rng(0).random((6, 9)) < 0.5
    turn = np.array([[0, 1, 0], [-1, 0, 9], [0, 0, 1.0]])
    mask = Mask.from_pixels(pixels)
    np.testing.assert_array_equal(mask.transformed(turn, (6, 9)).pixels(), np.rot90(pixels))
    doubled = mask.transformed(np.diag([2, 2, 1.0]), (18, 12)).pixels()
    np.testing.assert_array_equal(doubled, pixels.repeat(2, axis=0).repeat(2, axis=1))


def drawn(*polygons):
    rles = coco_mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], 60, 80)
    return coco_mask.decode(coco_mask.merge(rles)) > 0


def test_one_outline_covers_a_mask_with_pieces_and_a_hole():
    pixels = np.zeros((60, 80), bool)
    pixels[5:45, 5:45], pixels[15:30, 15:30], pixels[40:60, 60:80] = True, False, True
    outline = join_polygons(Mask.from_pixels(pixels).outlines())
    assert (drawn(outline) != pixels).sum() < 15


@given(st.integers(0, 10**6))
def test_a_clipped_polygon_covers_the_same_pixels(seed):
    random = np.random.default_rng(seed)
    angles = np.sort(random.uniform(0, 2 * np.pi, 12))
    polygon = (40, 30) + random.uniform(20, 70, (12, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    clipped = clip_polygon(polygon, (80, 60))
    assert ((clipped >= 0) & (clipped <= (80, 60))).all()
    assert polygon_area(clipped) == pytest.approx(drawn(polygon).sum(), abs=40)
