"""A user's own model against a dataset's labels: its AP, its errors, and the labels' errors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dpmbias._match_sample import match_sample
from dpmbias.curation._fixes import Fix
from dpmbias.curation._label_issues import IssueKind, LabelIssue, LabelIssues
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._missing_labels import find_missing_labels
from dpmbias.data import ClassSpec, Dataset, Detections, Sample
from dpmbias.metrics import MIN_OVERLAP, Estimate, Ranking, Resampler, iou, lost_ap, mended_matches

_LEAST_MISSING = 0.05  # share of the confident detections from which missing labels are clear
_LEAST_WRONG = 0.03  # the same for wrong classes and misplaced boxes
_NEAR = 0.15  # IoU from which a label of the detection's class may be that object, misplaced
_SAME_BOX = 0.6  # IoU from which a label of another class may be that object, misnamed


class ClassScore(NamedTuple):
    """A class's AP, how many objects there are to find, and the AP lost to each type of error."""

    ap: Estimate
    positives: int
    lost: list[float]


@dataclass(frozen=True, eq=False)
class PredictionReview:
    """What predictions on `images` of a dataset say: scores by class number, and issues by kind."""

    dataset: str
    images: int
    scores: dict[int, ClassScore]
    issues: dict[IssueKind, list[LabelIssues]]
    weak: list[ClassSpec]  # the classes that the model finds too poorly to raise an issue


def review_predictions(
    dataset: Dataset, predicted: Mapping[Sample, Detections], label_map: LabelMap, seed: int
) -> PredictionReview:
    """Review the classes that the dataset labels and that the model is seen to know."""
    numbered = {sample: _numbered(found, label_map) for sample, found in predicted.items()}
    known = set().union(*(found.data["class"].tolist() for found in numbered.values()))
    labels = {sample: label_map.of(sample) for sample in numbered}
    resampler = Resampler(len(numbered), seed=seed)
    # For each class, the positions of the images that have a detection or a label of it.
    holders: dict[int, dict[Sample, int]] = defaultdict(dict)
    for position, (sample, found) in enumerate(numbered.items()):
        for number in {*found.data["class"].tolist(), *labels[sample].tolist()}:
            holders[number][sample] = position
    scores, missing = {}, {}
    for number in label_map.wanted:
        if number not in known or not label_map.images[dataset.name][number]:
            continue
        spec, of_class, stages = label_map.classes[number], {}, []
        for sample in holders[number]:
            ours = numbered[sample].data["class"] == number
            found = of_class[sample] = numbered[sample][ours]
            matches = match_sample(sample, found, spec, "all-point")
            boxes, ignore = sample.objects(spec)
            others = sample.boxes[(labels[sample] != number) & (labels[sample] != REGION)]
            misnamed = numbered[sample].boxes[~ours]
            stages.append(mended_matches(matches, found.boxes, boxes[~ignore], others, misnamed))
        ranking = Ranking.of_matches([image[0] for image in stages])
        if positives := int(ranking.positives.sum()):
            counts = resampler.counts[:, list(holders[number].values())]
            ap = Estimate(ranking.ap(), ranking.resampled_ap(counts))
            scores[number] = ClassScore(ap, positives, lost_ap(stages))
            missing[number] = find_missing_labels(dataset.name, of_class, spec, _LEAST_MISSING)
    issues = _by_kind(numbered, labels, missing)
    weak = [search.spec for search in missing.values() if search.confidence.is_weak]
    return PredictionReview(dataset.name, len(numbered), scores, issues, weak)


def model_fixes(reviews: Sequence[PredictionReview]) -> Iterator[Fix]:
    """A fix for every issue: by kind, then by dataset, then best score first."""
    for kind in IssueKind:
        for review in reviews:
            fixes = [fix for of_class in review.issues[kind] for fix in of_class.fixes()]
            yield from sorted(fixes, key=lambda fix: -(fix.score or 0))


def _numbered(found: Detections, label_map: LabelMap) -> Detections:
    """Best first, with each class's number as "class". A class that no dataset has is left out."""
    numbers = [REGION if n is None else n for n in label_map.named(found.labels.tolist())]
    found = found.replace(data={"class": np.array(numbers, int)})
    order = np.argsort(-found.scores, kind="stable")
    return found[order[found.data["class"][order] != REGION]]


def _by_kind(
    numbered: Mapping[Sample, Detections],
    labels: Mapping[Sample, np.ndarray],
    missing: Mapping[int, LabelIssues],
) -> dict[IssueKind, list[LabelIssues]]:
    """The missing labels, with wrong classes and misplaced boxes under the model's class."""
    thresholds = {n: m.confidence.threshold for n, m in missing.items() if not m.confidence.is_weak}
    gathered = defaultdict(list)
    for sample, found in numbered.items():
        for kind, number, issue in _contradictions(sample, labels[sample], found, thresholds):
            gathered[kind, number].append(issue)
    by_kind: dict[IssueKind, list[LabelIssues]] = {kind: [] for kind in IssueKind}
    by_kind[IssueKind.MISSING] += missing.values()
    for (kind, number), issues in gathered.items():
        issues.sort(key=lambda issue: -issue.score)
        search, count = missing[number], len(issues)
        is_clear = search.confidence.is_clear(count, search.confident + count, _LEAST_WRONG)
        by_kind[kind].append(replace(search, kind=kind, issues=issues, is_clear=is_clear))
    return by_kind


def _contradictions(
    sample: Sample, labels: np.ndarray, found: Detections, thresholds: Mapping[int, float]
) -> Iterator[tuple[IssueKind, int, LabelIssue]]:
    """Labels that no confident detection supports, where one that fits no label lies on them."""
    boxes, scores, numbers = found.boxes, found.scores, found.data["class"]
    overlaps = iou(boxes, sample.boxes)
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
            issue = LabelIssue(float(scores[index]), sample, boxes[index], label)
            kind = IssueKind.MISPLACED if same[index, label] else IssueKind.WRONG_CLASS
            yield kind, int(numbers[index]), issue
