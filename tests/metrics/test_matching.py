import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dpmbias import InputError
from dpmbias.metrics import METRICS, CocoPrecision, average_precision, iou, match_detections

SQUARE, FAR = [0, 0, 10, 10], [50, 50, 60, 60]


def test_overlap_of_worked_examples():
    others = [SQUARE, [5, 0, 15, 10], [10, 0, 20, 10], [0, 0, 10, 5], [3, 3, 3, 3]]
    np.testing.assert_allclose(iou([SQUARE], others), [[1, 1 / 3, 0, 0.5, 0]])
    assert iou([], others).shape == (0, 5)


@pytest.mark.parametrize("metric", METRICS)
def test_the_best_detection_takes_the_box_and_ignored_boxes_absorb_any_number(metric):
    boxes, scores = [SQUARE, SQUARE, FAR, FAR, [20, 20, 30, 30]], [1, 2, 3, 4, 5]
    found = match_detections(boxes, scores, [SQUARE, FAR], [False, True], metric=metric)
    assert found.outcomes.tolist() == [0, 1, -1, -1, 0]
    assert found.positives == 1


def test_voc_calls_false_what_coco_gives_to_the_next_free_box():
    arguments = [SQUARE, SQUARE], [2, 1], [SQUARE, [0, 0, 10, 12]]
    assert match_detections(*arguments).outcomes.tolist() == [1, 0]
    assert match_detections(*arguments, metric="coco").outcomes.tolist() == [1, 1]


def test_a_region_absorbs_what_lies_inside_it_and_a_difficult_box_does_not():
    crowd, boxes = [0, 0, 100, 100], [SQUARE, FAR, [96, 0, 106, 10]]
    arguments = boxes, [3, 2, 1], [SQUARE, crowd], [False, True]
    assert match_detections(*arguments).outcomes.tolist() == [1, 0, 0]
    assert match_detections(*arguments, regions=[crowd]).outcomes.tolist() == [1, -1, 0]


@pytest.mark.parametrize("metric", METRICS)
def test_images_without_detections_or_objects(metric):
    nothing_found = match_detections([], [], [SQUARE], metric=metric)
    nothing_there = match_detections([SQUARE], [1], [], [], metric=metric)
    assert average_precision([nothing_found, nothing_there], metric=metric) == 0
    assert np.isnan(average_precision([nothing_there], metric=metric))
    assert np.isnan(average_precision([], metric=metric))


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="metric must be one of"):
        match_detections([], [], [], metric="voc")
    with pytest.raises(InputError, match="one score per detection"):
        match_detections([SQUARE], [1, 2], [])
    with pytest.raises(InputError, match=r"shape \(n, 4\)"):
        iou(SQUARE, [SQUARE])


def random_boxes(random, count, largest):
    corners = random.uniform(0, 60, (count, 2))
    return np.hstack([corners, corners + random.uniform(15, largest, (count, 2))])


def coco_set(boxes, images):
    coco = COCO()
    for number, entry in enumerate(boxes, 1):
        x0, y0, x1, y1 = entry["bbox"]
        entry.update(id=number, category_id=1, bbox=[x0, y0, x1 - x0, y1 - y0], area=1)
    pictures = [{"id": image} for image in range(images)]
    coco.dataset = {"images": pictures, "categories": [{"id": 1}], "annotations": boxes}
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(4))
def test_the_coco_rule_equals_pycocotools(seed):
    random, ours, labelled, detected = np.random.default_rng(seed), [], [], []
    tight = CocoPrecision()
    for image in range(12):
        truth = random_boxes(random, random.integers(6), 40)
        crowds = random_boxes(random, random.integers(2), 70)
        near = np.repeat(truth, 2, axis=0) + random.normal(0, 3, (2 * len(truth), 4))
        boxes = np.vstack([near, random_boxes(random, 130 if image == 0 else 5, 40)])
        scores = random.random(len(boxes))
        ours.append(match_detections(boxes, scores, truth, regions=crowds, metric="coco"))
        tight.add(boxes, scores, truth, np.zeros(len(truth), bool), crowds)
        labelled += [{"image_id": image, "bbox": box, "iscrowd": 0} for box in truth]
        labelled += [{"image_id": image, "bbox": box, "iscrowd": 1} for box in crowds]
        pairs = zip(boxes, scores, strict=True)
        detected += [{"image_id": image, "bbox": box, "score": score} for box, score in pairs]
    peer = COCOeval(coco_set(labelled, 12), coco_set(detected, 12), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    assert 0.05 < peer.stats[1] < 0.95
    assert average_precision(ours, metric="coco") == pytest.approx(peer.stats[1], abs=1e-12)
    assert peer.stats[2] > 0
    assert tight.summary() == pytest.approx({"ap75": peer.stats[2], "ap50_95": peer.stats[0]})
