"""The AP of a user's predictions for each class, and what the rest is lost to."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.data import Detections, Sample
from dpmbias.metrics import (
    HIT,
    IGNORED,
    Estimate,
    Ranking,
    Resampler,
    iou,
    lost_ap,
    match_detections,
    mended_matches,
)


class ClassScore(NamedTuple):
    """A class's AP, how many objects there are to find, and the AP lost to each type of error."""

    ap: Estimate
    positives: int
    lost: list[float]


def class_scores(
    numbered: Mapping[Sample, Detections], label_map: LabelMap, numbers: Collection[int], seed: int
) -> dict[int, ClassScore]:
    """Those of the classes that have objects. Detections are as `numbered` gives them."""
    if not numbered:
        return {}
    detections, objects = [], []
    for image, (sample, found) in enumerate(numbered.items()):
        classes, labels = found.data["class"], label_map.of(sample)[: len(sample.boxes)]
        is_object = labels != REGION
        outcomes, to_find = mended_matches(
            _outcomes(sample, found, labels, label_map),
            iou(found.boxes, sample.boxes[is_object]),
            classes[:, None] == labels[is_object],
            ~sample.annotations.ignore[is_object],
        )
        detections.append((np.full(len(found), image), classes, found.scores, outcomes))
        objects.append((np.full(len(to_find), image), labels[is_object], to_find))
    images, classes, scores, outcomes = map(np.concatenate, zip(*detections, strict=True))
    object_images, object_classes, to_find = map(np.concatenate, zip(*objects, strict=True))

    best_first = np.argsort(-scores, kind="stable")
    ranked_classes, resampler = classes[best_first], Resampler(len(numbered), seed=seed)
    results = {}
    for number in numbers:
        own = object_classes == number
        if not to_find[own, 0].any():
            continue
        rows = best_first[ranked_classes == number]
        # What scores under the last hit changes no AP, and nor does an image with nothing else.
        least = scores[rows[(outcomes[rows] == HIT).any(axis=1)]].min(initial=np.inf)
        rows = rows[scores[rows] >= least]
        used, columns = np.unique(np.append(images[rows], object_images[own]), return_inverse=True)
        of_rows, of_objects = columns[: len(rows)], columns[len(rows) :]
        stages = []
        for stage, wanted in zip(outcomes[rows].T, to_find[own].T, strict=True):
            counts = stage != IGNORED
            positives = np.bincount(of_objects[wanted], minlength=len(used))
            stages.append(
                Ranking(scores[rows[counts]], stage[counts] == HIT, of_rows[counts], positives)
            )
        aps = [ranking.ap() for ranking in stages]
        ap = Estimate(aps[0], stages[0].resampled_ap(resampler.counts[:, used]))
        results[number] = ClassScore(ap, int(stages[0].positives.sum()), lost_ap(aps))
    return results


def _outcomes(
    sample: Sample, found: Detections, labels: np.ndarray, label_map: LabelMap
) -> np.ndarray:
    """What `match_sample` gives class by class, in one call: the classes lie side by side."""
    classes, objects = found.data["class"], sample.annotations
    if sample.is_fully_labelled and sample.dialect is None and REGION not in labels:
        truth, ignore, truth_classes = objects.boxes, objects.ignore, labels
        regions, region_classes = truth[objects.crowd], labels[objects.crowd]
    elif len(found):  # A box may then bear on other classes than its own.
        present = np.unique(classes)
        specs = [label_map.classes[number] for number in present]
        boxes, flags = zip(*map(sample.objects, specs), strict=True)
        areas = list(map(sample.regions, specs))
        truth, ignore, regions = map(np.concatenate, (boxes, flags, areas))
        truth_classes, region_classes = (present.repeat([*map(len, it)]) for it in (boxes, areas))
    else:
        return np.empty(0, np.int8)
    reach = max(np.abs(each).max(initial=0) for each in (found.boxes, truth))
    step = np.array([1, 0, 1, 0]) * np.ceil(2 * reach + 1)
    return match_detections(
        found.boxes + classes[:, None] * step,
        found.scores,
        truth + truth_classes[:, None] * step,
        ignore,
        regions=regions + region_classes[:, None] * step,
    ).outcomes
