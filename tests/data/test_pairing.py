"""Which image an annotation is about, where a name occurs in several folders."""

import pytest


def boxed(dataset):
    return [sample.name for sample in dataset if len(sample.boxes)]


@pytest.mark.parametrize(
    ("stated", "namesake"),
    [
        ("vans/train/1.jpg", "buses/train/1.jpg"),
        ("vans/1.jpg", "buses/1.jpg"),
        ("01/1.jpg", "02/1.jpg"),
        ("train/1.jpg", "test/1.jpg"),
        ("cars/1.jpg", "1.jpg"),
        ("vans/1.jpg", "1.jpg"),
        ("vans/images/1.jpg", "buses/images/1.jpg"),
    ],
)
@pytest.mark.parametrize("start", ["", "C:/old/"])
def test_a_box_never_crosses_a_stated_folder(load, files, note, stated, namesake, start):
    contents = {"c.json": files.coco(f"{start}cars/0.jpg", start + stated)}
    dataset = load(contents, "cars/0.jpg", namesake)
    assert boxed(dataset) == ["cars/0.jpg"]
    assert note(dataset, "image is missing").count == 1


@pytest.mark.parametrize(
    ("stated", "actual"),
    [
        ("/home/me/cars/1.jpg", "images/1.jpg"),
        ("data/1.jpg", "photos_small/1.jpg"),
        ("raw/1.jpg", "train/1.jpg"),
        ("val2017/1.jpg", "valid/1.jpg"),
        ("cars/1.jpg", "cars/train/1.jpg"),
        ("/work/test/cars/1.jpg", "cars/1.jpg"),
    ],
)
def test_a_folder_that_only_moved_is_still_found(load, files, stated, actual):
    dataset = load({"c.json": files.coco(stated)}, actual, "test/2.jpg", strict=True)
    assert boxed(dataset) == [actual]


def test_an_image_at_the_top_of_a_moved_dataset(load, files):
    dataset = load({"c.json": files.coco("old/1.jpg", "old/cars/0.jpg")}, "1.jpg", "cars/0.jpg")
    assert boxed(dataset) == ["1.jpg", "cars/0.jpg"]


def test_another_machines_renamed_folder_is_taken_with_a_note(load, files, note):
    dataset = load({"c.json": files.coco("/home/me/raw/1.jpg")}, "small/1.jpg")
    assert (boxed(dataset), note(dataset, "another folder").count) == (["small/1.jpg"], 1)


def test_a_label_files_own_folder_counts_as_stated(load, files):
    contents = {"labels/day/0.txt": files.YOLO, "labels/dusk/1.txt": files.YOLO}
    assert boxed(load(contents, "images/day/0.jpg", "images/night/1.jpg")) == ["images/day/0.jpg"]


def test_a_split_list_does_not_take_a_namesake(load, files):
    contents = {
        "c.json": files.coco("day/0.jpg", "night/1.jpg"),
        "test.txt": "day/0.jpg\nday/1.jpg",
    }
    assert boxed(load(contents, "day/0.jpg", "night/1.jpg").for_testing()) == ["day/0.jpg"]


def test_identical_copies_are_no_ambiguity_and_no_background(load, files):
    images = "a/1.jpg", "b/1.jpg", "b/2.jpg"
    dataset = load({"boxes.csv": files.csv("1.jpg", "2.jpg")}, *images, strict=True)
    assert [sample.name for sample in dataset] == boxed(dataset) == ["b/1.jpg", "b/2.jpg"]


def test_a_cvat_project_keeps_its_subsets_apart(load):
    box = '<box frame="0" label="{0}" xtl="10" ytl="20" xbr="50" ybr="60"/>'
    both = f'<track label="{{0}}" subset="{{0}}">{box}</track>'
    both += f'<image name="a.jpg" subset="{{0}}">{box}</image>'
    text = "".join(map(both.format, ("Train", "night", "gone")))
    images = [f"images/{s}/{n}.jpg" for s in ("Train", "night") for n in ("a", "frame_000000")]
    dataset = load({"annotations.xml": f"<annotations>{text}</annotations>"}, *images)
    assert [sample.labels for sample in dataset] == [("Train",)] * 2 + [("night",)] * 2
    assert dataset.splits == ("train", "night")
