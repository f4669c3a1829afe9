"""The AP of a user's predictions for each class, and what the rest is lost to."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.curation._coverage.batches import Batch
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.data import Sample
from dpmbias.metrics import (
    HIT,
    IGNORED,
    Estimate,
    Objects,
    Pairs,
    Ranking,
    Resampler,
    lost_ap,
    match_many,
    mended_matches,
)


class ClassScore(NamedTuple):
    """A class's AP, how many objects there are to find, and the AP lost to each type of error."""

    ap: Estimate
    positives: int
    lost: list[float]


def class_scores(
    batches: Sequence[Batch], label_map: LabelMap, numbers: Collection[int], seed: int
) -> dict[int, ClassScore]:
    """Those of the classes that have objects."""
    if not batches:
        return {}
    detections, objects, count = [], [], 0
    for batch in batches:
        kept = np.flatnonzero(batch.labelled.classes != REGION)
        found, labelled = batch.found, batch.labelled.take(kept)
        outcomes, to_find = mended_matches(
            _outcomes(batch, label_map), Pairs.of(found, labelled), ~batch.ignore[kept]
        )
        detections.append((count + found.images, found.classes, batch.scores, outcomes))
        objects.append((count + labelled.images, labelled.classes, to_find))
        count += len(batch.samples)
    images, classes, scores, outcomes = map(np.concatenate, zip(*detections, strict=True))
    object_images, object_classes, to_find = map(np.concatenate, zip(*objects, strict=True))

    best_first = np.argsort(-scores)
    ranked_classes, resampler = classes[best_first], Resampler(count, seed=seed)
    results = {}
    for number in numbers:
        own = np.flatnonzero(object_classes == number)
        if not to_find[own, 0].any():
            continue
        rows, stages = best_first[ranked_classes == number], []
        for stage, wanted in zip(outcomes[rows].T, to_find[own].T, strict=True):
            counted, hits = rows[stage != IGNORED], stage[stage != IGNORED] == HIT
            positives = np.bincount(object_images[own[wanted]], minlength=count)
            stages.append(Ranking(scores[counted], hits, images[counted], positives))
        ap = resampler.ap(stages[0])
        lost = lost_ap([ap.value, *(ranking.ap() for ranking in stages[1:])])
        results[number] = ClassScore(ap, int(stages[0].positives.sum()), lost)
    return results


def _outcomes(batch: Batch, label_map: LabelMap) -> np.ndarray:
    """What `match_sample` gives image by image and class by class."""
    images = np.arange(1, len(batch.samples))
    labels, detected = (
        np.split(its.classes, np.searchsorted(its.images, images))
        for its in (batch.labelled, batch.found)
    )
    each = [_truth(*its, label_map) for its in zip(batch.samples, labels, detected, strict=True)]
    boxes, classes, ignore, regions, region_classes = map(list, zip(*each, strict=True))
    return match_many(
        batch.found,
        Objects.of_images(boxes, classes),
        np.concatenate(ignore),
        Objects.of_images(regions, region_classes),
    )


def _truth(
    sample: Sample, labels: np.ndarray, detected: np.ndarray, label_map: LabelMap
) -> tuple[np.ndarray, ...]:
    """An image's true boxes, their classes and ignore flags; and its regions and their classes."""
    is_plain = sample.is_fully_labelled and sample.dialect is None and REGION not in labels.tolist()
    if is_plain or not len(detected):
        objects = sample.annotations
        crowds = objects.boxes[objects.crowd]
        return objects.boxes, labels, objects.ignore, crowds, labels[objects.crowd]
    # A box may bear on other classes than its own, and is then listed for each.
    present = np.unique(detected)
    specs = [label_map.classes[number] for number in present]
    boxes, flags = zip(*map(sample.objects, specs), strict=True)
    regions = list(map(sample.regions, specs))
    classes, region_classes = (present.repeat(list(map(len, its))) for its in (boxes, regions))
    truth, ignore, areas = map(np.concatenate, (boxes, flags, regions))
    return truth, classes, ignore, areas, region_classes
