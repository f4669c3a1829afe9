"""Annotations that resemble another format, or none."""

import pytest

from dpmbias import InputError

POSE = "0 0.3 0.5 0.4 0.5"


def test_voc_files_with_no_extension(load, files):
    contents = {
        "Annotation/n01-pug/n01_7": files.voc(label="pug", name="%s"),
        "Annotation/n02-collie/n02_9": files.voc(label="collie", name="n02_9"),
        "README": "Dogs, with one <annotation> an image.",
    }
    dataset = load(contents, "Images/n01-pug/n01_7.jpg", "Images/n02-collie/n02_9.jpg", strict=True)
    assert (dataset.format, dataset.classes) == ("voc", {"collie": 1, "pug": 1})
    assert [sample.boxes.tolist() for sample in dataset] == [[list(files.BOX)]] * 2


def test_kitti_sequences_are_no_classes(load, files):
    contents = {f"label_02/000{n}.txt": f"0 -1 {files.KITTI}" for n in (0, 1)}
    images = "image_02/0000/000000.png", "image_02/0001/000000.png"
    with pytest.raises(InputError, match=r"0000\.txt: holds KITTI tracking labels"):
        load(contents, *images)
    assert len(load(contents, *images, format="images")) == 2


def test_one_row_of_keypoints_explains_the_others_of_its_length(load, files):
    contents = {
        "a.txt": f"{POSE} 0.2 0.4 1 0 0 0",
        "b.txt": f"{POSE} 0.2 0.4 2 0.4 0.6 2",
        "c.txt": f"{POSE} 0 0 0 0 0 0",
    }
    dataset = load(contents, "a.jpg", "b.jpg", "c.jpg")
    for sample in dataset:
        assert sample.boxes[0] == pytest.approx(files.BOX)
    assert not any("keypoints" in warning for warning in dataset.warnings)


def test_keypoints_with_no_flags_get_a_warning(load, note):
    dataset = load({"a.txt": f"{POSE} 0.2 0.4 0.4 0.6", "b.txt": f"{POSE} 0 0 0.3 0.3"}, "a.jpg")
    assert note(dataset, "kpt_shape").examples == ["a.txt"]


@pytest.mark.parametrize(
    "rows", ["0 0.1 0.25 0.5 0.25 0.5 0.75 0.1 0.75", f"{POSE} 0.3 0.6\n{POSE} 0.4 0.6 0.3 0.6"]
)
def test_polygons_that_can_be_no_poses_get_none(load, rows):
    dataset = load({"a.txt": rows}, "a.jpg")
    assert dataset[0].boxes[0].tolist() in ([10, 20, 50, 60], [30, 40, 40, 48])
    assert not any("keypoints" in warning for warning in dataset.warnings)
