"""How well detections lie on labels, whatever their class, and on which labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from dpmbias.data._classes import is_dont_care
from dpmbias.data._predictions.evidence import Support, is_significant
from dpmbias.data._predictions.images import Matching
from dpmbias.data._predictions.results import Layout, Results
from dpmbias.data._sample import Sample

Hits = Counter[tuple[str | int, str]]  # labelled boxes, by their best detection's class and label

_NO_FIT = 0.4  # IoU up to which a detection counts for nothing; an exact box counts 1
_ON_LABEL = 0.5  # IoU from which a detection lies on a label
_EVIDENT_FIT = 0.35  # share of a perfect fit that random boxes don't reach, even in a crowd
# Only an image's best detections count, or enough random boxes would fit any label.
_DETECTIONS_PER_LABEL = 2
_SPARE_DETECTIONS = 3
_Item = TypeVar("_Item")


def evenly(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """At most so many of the items, spread over all."""
    return items[:: 1 + (len(items) - 1) // most] if items else items


def pixel_boxes(results: Results, layout: Layout, rows: np.ndarray, sample: Sample) -> np.ndarray:
    """The boxes of some rows of one image, in the sample's pixels."""
    boxes = layout.corners(rows)
    if not len(rows):
        return boxes
    if layout.in_fractions:
        return boxes * np.tile(sample.size, 2)
    declared = results.sizes.get(results.images[results.image_of[rows[0]]])
    if declared and sorted(declared) != sorted(sample.size):  # The model saw a resized copy.
        return boxes * np.tile(np.divide(sample.size, declared), 2)
    return boxes


def location_support(
    results: Results, layout: Layout, matching: Matching, images: Sequence[int]
) -> Support:
    """The fit in each of `images`. Chance is what the same boxes reach in other images."""
    fit, most, by_chance = np.zeros((3, len(images)))
    meaning = np.zeros(len(images), np.int64)
    cases = [(case, image) for case, image in enumerate(images) if image in matching.samples]
    found = {}
    for case, image in cases:
        sample = matching.samples[image]
        meaning[case] = hash((sample, layout))
        rows = _best_rows(results, layout, image, sample)
        found[case] = pixel_boxes(results, layout, rows, sample)
        fit[case] = _fit(sample.boxes, found[case])
        most[case] = min(len(sample.boxes), len(rows))
    if fit.sum() > _EVIDENT_FIT * most.sum():
        return Support(fit, most, meaning, True)
    # Half the list away, so as not to be a neighbouring frame of a video.
    half = len(cases) // 2
    for (case, image), (other, other_image) in zip(cases, cases[half:] + cases[:half], strict=True):
        sample = matching.samples[image]
        scale = np.tile(np.divide(sample.size, matching.samples[other_image].size), 2)
        by_chance[case] = _fit(sample.boxes, found[other] * scale)
    return Support(fit, most, meaning, is_significant(fit - by_chance))


def total_fit(results: Results, layout: Layout, matching: Matching, images: Iterable[int]) -> float:
    """The sum of the fit in those of `images` that the matching has."""
    total = 0.0
    for image in filter(matching.samples.__contains__, images):
        sample = matching.samples[image]
        rows = _best_rows(results, layout, image, sample)
        total += _fit(sample.boxes, pixel_boxes(results, layout, rows, sample))
    return total


def labels_hit(results: Results, layout: Layout, matching: Matching, images: Iterable[int]) -> Hits:
    """Count the labels of `images` on which a detection lies."""
    hits: Hits = Counter()
    for image in images:
        sample = matching.samples[image]
        rows = _best_rows(results, layout, image, sample)
        if len(rows):
            lies_on = _iou(sample.boxes, pixel_boxes(results, layout, rows, sample)) >= _ON_LABEL
            best = results.class_of[rows[lies_on.argmax(axis=1)]].tolist()
            pairs = zip(best, sample.labels, strict=True)
            for written, label in compress(pairs, lies_on.max(axis=1).tolist()):
                if label is not None and not is_dont_care(label):
                    hits[results.classes[written], label] += 1
    return hits


def _best_rows(results: Results, layout: Layout, image: int, sample: Sample) -> np.ndarray:
    rows, labels = results.rows(image), len(sample.boxes)
    count = _DETECTIONS_PER_LABEL * labels + _SPARE_DETECTIONS if labels else 0
    return rows[np.argsort(-layout.scores[rows], kind="stable")[:count]]


def _fit(labels: np.ndarray, boxes: np.ndarray) -> float:
    if not len(labels) or not len(boxes):
        return 0.0
    return np.maximum(_iou(labels, boxes).max(axis=1) - _NO_FIT, 0).sum() / (1 - _NO_FIT)


def _iou(labels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Of shape (labels, boxes). A box with a negative side overlaps nothing."""
    ours, theirs = labels.T.copy()[:, :, None], boxes.T.copy()[:, None]
    shared = _area(np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2]))
    return shared / (_area(ours[2:] - ours[:2]) + _area(theirs[2:] - theirs[:2]) - shared)


def _area(sides: np.ndarray) -> np.ndarray:
    width, height = np.maximum(sides, 0)
    return width * height
