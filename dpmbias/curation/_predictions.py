"""A user's own model against a dataset's labels: its AP, its errors, and the labels' errors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._missing_labels import Found, LabelIssue, MissingLabels, find_missing_labels
from dpmbias.data import Dataset, Predicted, Sample
from dpmbias.metrics import (
    MIN_OVERLAP,
    Estimate,
    ImageMatches,
    Ranking,
    Resampler,
    iou,
    lost_ap,
    match_detections,
    mended_matches,
)

_LEAST_SHARE = 0.05
_NEAR = 0.15
_SAME_BOX = 0.6

NumberedBoxes = Mapping[Sample, tuple[np.ndarray, np.ndarray, np.ndarray]]


class ClassScore(NamedTuple):
    """A class's AP, how many objects there are to find, and the AP lost to each type of error."""

    ap: Estimate
    positives: int
    lost: list[float]


@dataclass(frozen=True, eq=False)
class PredictionReview:
    """What predictions on `images` of a dataset say, by class. Suspects are best first.

    A suspect of `wrong_classes` is listed under the class that the model gives it.
    """

    dataset: str
    images: int
    scores: dict[int, ClassScore]
    missing: dict[int, MissingLabels]
    wrong_classes: dict[int, list[LabelIssue]]
    misplaced: dict[int, list[LabelIssue]]


def review_predictions(
    dataset: Dataset, predicted: Mapping[Sample, Predicted], label_map: LabelMap, seed: int
) -> PredictionReview:
    """Of the classes that the dataset labels and that the model is seen to know."""
    numbered = {sample: _numbered(sample, one, label_map) for sample, one in predicted.items()}
    known = {number for _, _, numbers in numbered.values() for number in numbers.tolist()}
    judged = [n for n in label_map.wanted if n in known and label_map.images[dataset.name][n]]
    found = _by_class(numbered, judged, label_map)
    resampler, positions = (
        Resampler(len(numbered), seed=seed),
        {s: i for i, s in enumerate(numbered)},
    )
    scores, missing = {}, {}
    for number in judged:
        words = label_map.classes[number]
        stages = [_matches(sample, numbered, number, label_map) for sample in found[number]]
        ranking = Ranking.of_matches([image[0] for image in stages])
        counts = resampler.counts[:, [positions[sample] for sample in found[number]]]
        if positives := int(ranking.positives.sum()):
            ap = Estimate(ranking.ap(), ranking.resampled_ap(counts))
            scores[number] = ClassScore(ap, positives, lost_ap(stages))
            missing[number] = find_missing_labels(found[number], words, least_share=_LEAST_SHARE)
    believed = {
        n: its.confidence.threshold for n, its in missing.items() if not its.confidence.is_weak
    }
    wrong: dict[int, list[LabelIssue]] = defaultdict(list)
    misplaced: dict[int, list[LabelIssue]] = defaultdict(list)
    for sample, detections in numbered.items():
        for number, is_renamed, suspect in _contradictions(
            sample, *detections, believed, label_map
        ):
            (wrong if is_renamed else misplaced)[number].append(suspect)
    for suspects in (*wrong.values(), *misplaced.values()):
        suspects.sort(key=lambda suspect: -suspect.score)
    return PredictionReview(
        dataset=dataset.name,
        images=len(numbered),
        scores=scores,
        missing=missing,
        wrong_classes=dict(wrong),
        misplaced=dict(misplaced),
    )


def _numbered(
    sample: Sample, found: Predicted, label_map: LabelMap
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes, scores and classes, best first. A class that no dataset has is left out."""
    numbers = np.array([REGION if n is None else n for n in label_map.named(found.labels)], int)
    order = np.argsort(-found.scores, kind="stable")
    order = order[numbers[order] != REGION]
    return found.boxes[order], found.scores[order], numbers[order]


def _by_class(numbered: NumberedBoxes, judged: list[int], classes: LabelMap) -> dict[int, Found]:
    """Each class's detections, in the images that have one or a label."""
    found: dict[int, dict] = {number: {} for number in judged}
    for sample, (boxes, scores, numbers) in numbered.items():
        for number in found.keys() & {*numbers.tolist(), *classes.of(sample).tolist()}:
            found[number][sample] = boxes[numbers == number], scores[numbers == number]
    return dict(found)


def _matches(
    sample: Sample, numbered: NumberedBoxes, number: int, label_map: LabelMap
) -> list[ImageMatches]:
    (boxes, scores, numbers), labels = numbered[sample], label_map.of(sample)
    ours, words = numbers == number, label_map.classes[number]
    truth, ignore = sample.objects(words)
    matches = match_detections(
        boxes[ours], scores[ours], truth, ignore, regions=sample.regions(words)
    )
    misnamed = iou(truth[~ignore], boxes[~ours]).max(axis=1, initial=0) >= MIN_OVERLAP
    others = sample.boxes[(labels != number) & (labels != REGION)]
    return mended_matches(matches, boxes[ours], truth[~ignore], others, misnamed)


def _contradictions(
    sample: Sample,
    boxes: np.ndarray,
    scores: np.ndarray,
    numbers: np.ndarray,
    thresholds: Mapping[int, float],
    label_map: LabelMap,
) -> Iterator[tuple[int, bool, LabelIssue]]:
    """Labels that no confident detection supports, where one that fits no label lies on them."""
    labels, overlaps = label_map.of(sample), iou(boxes, sample.boxes)
    confident = scores >= np.array([thresholds.get(n, np.inf) for n in numbers.tolist()])
    same = numbers[:, None] == labels
    agrees = same & (overlaps >= MIN_OVERLAP)
    support = np.where(agrees, scores[:, None], -np.inf).max(axis=0, initial=-np.inf)
    # The model says nothing against a label of a class that it can't find.
    usual = np.array([thresholds.get(n, -np.inf) for n in labels.tolist()])
    doubted = (support < usual) & ~sample.ignore
    for index in np.flatnonzero(confident & ~agrees.any(axis=1)):
        fits = overlaps[index] >= np.where(same[index], _NEAR, _SAME_BOX)
        if (candidates := fits & doubted & (support < scores[index])).any():
            label = int(np.argmax(overlaps[index] * candidates))
            doubted[label] = False
            suspect = LabelIssue(float(scores[index]), sample, boxes[index], label)
            yield int(numbers[index]), not same[index, label], suspect
