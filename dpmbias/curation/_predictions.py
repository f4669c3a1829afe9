"""A user's own model against a dataset's labels: its AP, its errors, and the labels' errors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.curation._coverage.coverage import Coverage
from dpmbias.curation._coverage.matching import MISPLACED_OVERLAP, numbered
from dpmbias.curation._coverage.overlaps import OTHER_CLASS_OVERLAP
from dpmbias.curation._coverage.rule import CoverageRule, prediction_rules
from dpmbias.curation._fixes import Fix
from dpmbias.curation._label_issues import IssueKind, LabelIssue, LabelIssues
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._prediction_scores import ClassScore, class_scores
from dpmbias.data import Detections, Sample
from dpmbias.metrics import MIN_OVERLAP, iou


@dataclass(frozen=True, eq=False)
class PredictionReview:
    """What predictions on `images` of a dataset say, by class number or by kind of issue.

    There are `scores` for the classes that it labels, if the model detects any of them, and
    `coverages` for those that the model detects.
    """

    dataset: str
    images: int
    scores: dict[int, ClassScore]
    coverages: dict[int, Coverage]
    issues: dict[IssueKind, list[LabelIssues]]

    @property
    def weak(self) -> list[int]:
        """The classes that the model finds too poorly to raise an issue."""
        trusted = {number for number, its in self.coverages.items() if its.is_trusted}
        return sorted({*self.scores, *self.coverages} - trusted)


def review_predictions(
    predictions: Mapping[str, Mapping[Sample, Detections]], label_map: LabelMap, seed: int
) -> list[PredictionReview]:
    """One review for each dataset that has predictions."""
    by_dataset = {
        name: {sample: numbered(found, label_map) for sample, found in its.items()}
        for name, its in predictions.items()
    }
    rules = prediction_rules(by_dataset, label_map)
    return [_review(name, its, rules[name], label_map, seed) for name, its in by_dataset.items()]


def _review(
    dataset: str,
    found: Mapping[Sample, Detections],
    rule: CoverageRule,
    label_map: LabelMap,
    seed: int,
) -> PredictionReview:
    coverages = {n: rule.coverage(n) for n in label_map.wanted if n in rule.known}
    labelled = [number for number in label_map.wanted if label_map.images[dataset][number]]
    scores = class_scores(found, label_map, labelled, seed) if coverages.keys() & labelled else {}
    issues: dict[IssueKind, list[LabelIssues]] = {kind: [] for kind in IssueKind}
    for coverage in coverages.values():
        missing = [LabelIssue(each.score, each.sample, each.box) for each in coverage.missing]
        issues[IssueKind.MISSING].append(LabelIssues(IssueKind.MISSING, coverage, missing))

    sure_scores = np.full(len(label_map.classes) + 1, np.nan)  # The last is for regions.
    for number, coverage in coverages.items():
        if coverage.is_trusted and coverage.test.is_possible:
            sure_scores[number] = coverage.sure_score
    gathered = defaultdict(list)
    for sample, its in found.items():
        labels = label_map.of(sample)[: len(sample.boxes)]
        for kind, number, issue in _contradictions(sample, labels, its, sure_scores):
            gathered[kind, number].append(issue)
    for (kind, number), own in gathered.items():
        own.sort(key=lambda issue: -issue.score)
        issues[kind].append(LabelIssues(kind, coverages[number], own))
    return PredictionReview(dataset, len(found), scores, coverages, issues)


def model_fixes(reviews: Sequence[PredictionReview]) -> Iterator[Fix]:
    """A fix for every issue: by kind, then by dataset, then best score first."""
    for kind in IssueKind:
        for review in reviews:
            fixes = [fix for of_class in review.issues[kind] for fix in of_class.fixes()]
            yield from sorted(fixes, key=lambda fix: -(fix.score or 0))


def _contradictions(
    sample: Sample, labels: np.ndarray, found: Detections, sure_scores: np.ndarray
) -> Iterator[tuple[IssueKind, int, LabelIssue]]:
    """Labels that no sure detection supports, where one that fits no label lies on them.

    `sure_scores` are by class, and NaN for a class that the model can't find.
    """
    boxes, scores, numbers = found.boxes, found.scores, found.data["class"]
    overlaps, same = iou(boxes, sample.boxes), numbers[:, None] == labels
    agrees = same & (overlaps >= MIN_OVERLAP)
    support = np.where(agrees, scores[:, None], -np.inf).max(axis=0, initial=-np.inf)
    doubted = (support < sure_scores[labels]) & ~sample.annotations.ignore
    if not doubted.any():
        return
    for index in np.flatnonzero((scores >= sure_scores[numbers]) & ~agrees.any(axis=1)):
        fits = overlaps[index] >= np.where(same[index], MISPLACED_OVERLAP, OTHER_CLASS_OVERLAP)
        if (candidates := fits & doubted & (support < scores[index])).any():
            label = int(np.argmax(overlaps[index] * candidates))
            doubted[label] = False
            issue = LabelIssue(float(scores[index]), sample, boxes[index], label)
            kind = IssueKind.MISPLACED if same[index, label] else IssueKind.WRONG_CLASS
            yield kind, int(numbers[index]), issue
