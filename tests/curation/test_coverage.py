"""The rule that turns detections into coverage and fixes, on simulated models."""

import numpy as np
import pytest
from scipy.stats import binomtest

import dpmbias as db
from dpmbias._match_sample import match_sample
from dpmbias.curation import Labelling, LabelMap, match_labels, prediction_rules
from dpmbias.curation._coverage.batches import in_batches
from dpmbias.curation._prediction_scores import class_scores
from dpmbias.data import Detections
from dpmbias.metrics import average_precision

BLANK = np.zeros((400, 400, 3), np.uint8)
CELLS = np.array([(x, y) for x in range(10, 400, 80) for y in range(10, 400, 80)])


def objects(images, count, seed=0):
    random = np.random.default_rng(seed)
    corners = [
        random.permutation(CELLS)[:count] + random.uniform(0, 20, (count, 2)) for _ in range(images)
    ]
    return [np.hstack([each, each + 40]) for each in corners]


def coverage(labels, found):
    dataset = db.Dataset.from_arrays([BLANK] * len(labels), labels, "cell", name="d")
    return first_class_coverage(dataset, found)


def first_class_coverage(dataset, found):
    label_map = LabelMap([dataset])
    matches = match_labels(zip(dataset, found, strict=True), label_map)
    rules = prediction_rules({"d": matches}, label_map)
    return rules["d"].coverage(0)


def some(truth, share):
    random = np.random.default_rng(1)
    return [boxes[random.random(len(boxes)) < share] for boxes in truth]


@pytest.mark.parametrize("share", [0.2, 0.5, 0.95])
@pytest.mark.parametrize("scores", [np.ones, np.random.default_rng(2).random])
def test_a_perfect_model_finds_the_removed_boxes(share, scores):
    truth = objects(60, 8)
    labels = some(truth, share)
    result = coverage(labels, [Detections(it, scores(8), labels="cell") for it in truth])
    labelled = sum(map(len, labels))
    assert len(result.missing) >= 0.75 * (480 - labelled)
    assert result.share.value == pytest.approx(labelled / 480, abs=0.06)
    assert result.labelling is (Labelling.FULL if share > 0.8 else Labelling.PARTIAL)


def test_only_the_order_of_scores_matters():
    truth, random = objects(60, 10), np.random.default_rng(3)
    labels = some([boxes[:8] for boxes in truth], 0.5)
    scores = [np.append(random.uniform(0.4, 1, 8), random.uniform(0, 0.5, 2)) for _ in truth]
    first, second = (
        coverage(
            labels,
            [Detections(b, scale(s), labels="cell") for b, s in zip(truth, scores, strict=True)],
        )
        for scale in (np.array, lambda each: 100 * each**3 - 50)
    )
    assert first.share == second.share
    assert [it.box.tolist() for it in first.missing] == [it.box.tolist() for it in second.missing]
    false = sum(
        any((it.box == boxes[8:]).all(axis=1).any() for boxes in truth) for it in first.missing
    )
    assert false < 0.1 * len(first.missing)


def test_the_interval_of_independent_objects_is_wilsons():
    truth = objects(100, 1)
    labels = [boxes[: int(number < 40)] for number, boxes in enumerate(truth)]
    result = coverage(labels, [Detections(it, labels="cell", probabilities=[0.9]) for it in truth])
    assert result.share == pytest.approx(
        (0.4, *binomtest(40, 100).proportion_ci(method="wilson")), abs=1e-4
    )


def test_labels_that_go_image_by_image_widen_the_interval():
    truth = objects(20, 10)
    found = [Detections(it, labels="cell", probabilities=[0.9] * 10) for it in truth]
    by_image = coverage([boxes[: 10 * (number % 2)] for number, boxes in enumerate(truth)], found)
    assert by_image.share[1:] == pytest.approx(
        binomtest(10, 20).proportion_ci(method="wilson"), abs=1e-4
    )


def test_boxes_that_hit_no_more_than_chance_are_not_trusted():
    random = np.random.default_rng(4)
    corners = [random.uniform(0, 360, (400, 2)) for _ in range(30)]
    found = [
        Detections(np.hstack([it, it + 40]), labels="cell", probabilities=[0.9] * 400)
        for it in corners
    ]
    result = coverage(objects(30, 20), found)
    assert result.test.recall > 0.7
    assert (result.is_trusted, result.labelling) == (False, Labelling.UNKNOWN)
    assert not list(result.fixes(doubtful=True))


def test_parts_and_repeats_of_an_object_are_no_missing_labels():
    label, unlabelled = [100, 100, 200, 200], [300, 300, 360, 360]
    repeats = [110, 110, 150, 150], [60, 60, 260, 260], [305, 305, 365, 365], [310, 310, 330, 330]
    found = Detections(
        [label, unlabelled, *repeats], 1 - np.arange(6) / 10, labels="cell", probabilities=[0.9] * 6
    )
    result = coverage([[label]] * 20, [found] * 20)
    assert [it.box.tolist() for it in result.missing] == [unlabelled] * 20
    assert result.test.fragments == 20


def confused_coverage(count):
    """All `count` objects of an image are taken for cells. One is labelled so, and one "other"."""
    truth = objects(30, count)
    dataset = db.Dataset.from_arrays(
        [BLANK] * 30, [boxes[:2] for boxes in truth], [["cell", "other"]] * 30, name="d"
    )
    found = [Detections(boxes, labels="cell", probabilities=[0.9] * count) for boxes in truth]
    return first_class_coverage(dataset, found)


def test_a_model_that_confuses_two_classes_shows_no_missing_labels():
    """The other class is labelled in part, so mistakes on it look like missing cells."""
    assert confused_coverage(3).labelling is Labelling.UNKNOWN


def test_confusions_that_explain_only_some_candidates_leave_the_labels_partial():
    result = confused_coverage(4)
    assert (result.labelling, result.test.confusions) == (Labelling.PARTIAL, 30)
    assert result.share.value == pytest.approx(1 / 3)


def test_the_box_convention_is_the_labels_size_over_the_detections():
    truth = objects(20, 4)
    labels = [boxes + np.array([-5, 0, 5, 0]) for boxes in truth]
    result = coverage(labels, [Detections(it, labels="cell") for it in truth])
    assert result.box_scale == pytest.approx([1.25, 1])


def test_all_classes_at_once_score_as_each_alone():
    random, samples, found = np.random.default_rng(5), [], []
    for number, boxes in enumerate(objects(40, 6)):
        labels = random.choice(["a", "b", "c", "DontCare"][: 3 + number % 2], 6).tolist()
        crowd, ignore = random.random((2, 6)) < 0.15
        samples.append(
            db.Sample(BLANK, db.data.Annotations(boxes, labels, crowd=crowd, ignore=ignore))
        )
        guesses = boxes.repeat(3, axis=0) + random.normal(0, 5, (18, 4))
        found.append(Detections(guesses, random.random(18), labels=random.choice(list("abc"), 18)))
    dataset = db.Dataset(samples)
    label_map, pairs = LabelMap([dataset]), list(zip(dataset, found, strict=True))
    scores = class_scores([*in_batches(pairs, label_map)], label_map, range(3), 0)
    for number, spec in enumerate(label_map.classes):
        alone = [match_sample(s, f[f.labels == spec.name], spec, "all-point") for s, f in pairs]
        assert 0 < scores[number].ap.value == pytest.approx(average_precision(alone))
