from itertools import compress

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dpmbias import Dataset, InputError, load_dataset
from dpmbias.data import write_dataset
from dpmbias.data._classes import ClassSpec
from dpmbias.data._writing.predictions import find_coco_ids, write_coco_results, write_voc_results

FORMATS = ["coco", "voc", "yolo"]
ROUNDING = {"coco": 1e-4, "voc": 0.5, "yolo": 1e-4}


@pytest.fixture(scope="module")
def real(data):
    voc = load_dataset(data / "voc2007")
    return [voc[::40], load_dataset(data / "coco_json"), load_dataset(data / "kitti")[:8]]


@pytest.mark.parametrize("form", FORMATS)
def test_a_round_trip_keeps_boxes_labels_and_splits(real, tmp_path, form):
    for before in real:
        write_dataset(before, tmp_path / before.name, format=form)
        after = load_dataset(tmp_path / before.name, strict=True)
        assert after.format == form
        by_stem = {sample.path.stem: sample for sample in after}
        assert len(by_stem) == len(before)
        for old in before:
            new = by_stem[old.path.stem]
            kept = ~old.ignore | (form != "yolo")
            np.testing.assert_allclose(new.boxes, old.boxes[kept], atol=ROUNDING[form])
            assert (new.labels, new.key) == (tuple(compress(old.labels, kept)), old.key)
            if form != "yolo":
                assert new.ignore.tolist() == old.ignore.tolist()
                assert new.annotations.crowd.tolist() == old.annotations.crowd.tolist()
        for split in before.splits:
            old, new = ({s.path.stem for s in each.select(split)} for each in (before, after))
            if form == "yolo" and "val" not in before.splits and split.startswith("train"):
                new |= {sample.path.stem for sample in after.select("val")}
            assert new == old


@pytest.mark.parametrize("form", FORMATS)
def test_awkward_names_stay_text_and_rotations_are_baked_in(load, files, tmp_path, form):
    label = "<a>&\"b: '#c, ../é"
    contents = {
        "x/a.json": files.labelme_json([[1, 2], [1.5, 35]], label=label),
        "x/a.jpg": files.image((40, 20), orientation=6),
        "y/a.json": files.labelme_json(label="no"),
    }
    before = load(contents, "y/a.jpg")
    write_dataset(before, tmp_path / "out", format=form)
    after = load_dataset(tmp_path / "out", strict=True, exif="ignore")
    after = sorted(after, key=lambda sample: sample.path.name)
    assert [sample.path.name for sample in after] == ["x_a.jpg", "y_a.jpg"]
    for old, new in zip(before, after, strict=True):
        assert new.labels == old.labels
        np.testing.assert_allclose(new.boxes, old.boxes, atol=ROUNDING[form])
        np.testing.assert_allclose(new.read(), old.read().astype(int), atol=2)


def test_arrays_without_labels_go_into_an_empty_folder(tmp_path):
    dataset = Dataset.from_arrays([np.zeros((8, 10))], [[[1, 2, 5, 6]]])
    write_dataset(dataset, tmp_path, format="voc", label="car")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "Annotations",
        "ImageSets",
        "JPEGImages",
    ]
    assert load_dataset(tmp_path).classes == {"car": 1}


def test_a_failure_leaves_nothing_and_inputs_are_never_touched(load, files, tmp_path):
    dataset = load({"a.xml": files.voc()}, "a.jpg")
    for folder, cause in [("set", "not empty"), ("set/copy", "inside the dataset")]:
        with pytest.raises(InputError, match=cause):
            write_dataset(dataset, tmp_path / folder, format="coco")
    dataset[0].path.unlink()
    with pytest.raises(InputError, match=r"a\.jpg"):
        write_dataset(dataset, tmp_path / "out", format="coco")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_pycocotools_scores_exact_results_on_our_export_as_perfect(real, tmp_path):
    dataset = real[1]
    write_dataset(dataset, tmp_path / "out", format="coco")
    annotations = tmp_path / "out/annotations/instances_val.json"
    predictions = [
        (sample.path, "person", box, 1.0)
        for sample in dataset
        for box, ignore in zip(*sample.objects("person"), strict=True)
        if not ignore
    ]
    ids = find_coco_ids([s.path for s in dataset], [ClassSpec.parse("person")], annotations)
    write_coco_results(tmp_path / "results.json", predictions, ids)
    truth = COCO(annotations)
    evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), "bbox")
    evaluation.params.catIds = [ids.categories["person"]]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_result_ids(make, files):
    car = [ClassSpec.parse("car")]
    assert find_coco_ids(["x/000139.jpg"], car) == ({"x/000139.jpg": 139}, {"car": 1})
    assert find_coco_ids(["1.jpg", "01.jpg"], car).images == {"1.jpg": "1", "01.jpg": "01"}
    with pytest.raises(InputError, match="same id"):
        find_coco_ids(["x/a.jpg", "y/a.png"], car)
    with pytest.raises(InputError, match="no images named 'b'"):
        find_coco_ids(["b.jpg"], car, make({"c.json": files.coco("a.jpg")}) / "c.json")


def test_voc_results_are_one_based_with_a_file_for_every_class(tmp_path):
    predictions = [("x/000004.jpg", "car", (10, 20, 50, 60), 0.5)]
    car, other = write_voc_results(tmp_path, predictions, ["car", "../dog"], task="detect")
    assert car.name == "comp3_det_test_car.txt"
    assert car.read_text() == "000004 0.500000 11.00 21.00 50.00 60.00\n"
    assert (other.parent, other.read_text()) == (tmp_path, "")
    (car,) = write_voc_results(tmp_path, [("a.jpg", "car", None, -1)], ["car"], task="classify")
    assert (car.name, car.read_text()) == ("comp1_cls_test_car.txt", "a -1.000000\n")
