"""A user's own model against a dataset's labels: its AP, its errors, and the labels' errors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.curation._coverage.batches import Batch, in_batches
from dpmbias.curation._coverage.coverage import Coverage
from dpmbias.curation._coverage.matching import MISPLACED_OVERLAP, match_batches
from dpmbias.curation._coverage.overlaps import OTHER_CLASS_OVERLAP
from dpmbias.curation._coverage.rule import CoverageRule, prediction_rules
from dpmbias.curation._fixes import Fix
from dpmbias.curation._label_issues import IssueKind, LabelIssue, LabelIssues
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._pairing import pair_in_order
from dpmbias.curation._prediction_scores import ClassScore, class_scores
from dpmbias.data import Detections, Sample
from dpmbias.metrics import MIN_OVERLAP, Pairs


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
    by_dataset = {name: [*in_batches(its.items(), label_map)] for name, its in predictions.items()}
    matches = {name: match_batches(batches) for name, batches in by_dataset.items()}
    rules = prediction_rules(matches, label_map)
    return [_review(name, its, rules[name], label_map, seed) for name, its in by_dataset.items()]


def _review(
    dataset: str, batches: Sequence[Batch], rule: CoverageRule, label_map: LabelMap, seed: int
) -> PredictionReview:
    coverages = {n: rule.coverage(n) for n in label_map.wanted if n in rule.known}
    labelled = [number for number in label_map.wanted if label_map.images[dataset][number]]
    scores = class_scores(batches, label_map, labelled, seed) if coverages.keys() & labelled else {}
    issues: dict[IssueKind, list[LabelIssues]] = {kind: [] for kind in IssueKind}
    for coverage in coverages.values():
        missing = [LabelIssue(each.score, each.sample, each.box) for each in coverage.missing]
        issues[IssueKind.MISSING].append(LabelIssues(IssueKind.MISSING, coverage, missing))

    sure_scores = np.full(len(label_map.classes) + 1, np.nan)  # The last is for regions.
    for number, coverage in coverages.items():
        if coverage.is_trusted and coverage.test.is_possible:
            sure_scores[number] = coverage.sure_score
    gathered = defaultdict(list)
    for batch in batches:
        for kind, number, issue in _contradictions(batch, sure_scores):
            gathered[kind, number].append(issue)
    for (kind, number), own in gathered.items():
        own.sort(key=lambda issue: -issue.score)
        issues[kind].append(LabelIssues(kind, coverages[number], own))
    images = sum(len(batch.samples) for batch in batches)
    return PredictionReview(dataset, images, scores, coverages, issues)


def model_fixes(reviews: Sequence[PredictionReview]) -> Iterator[Fix]:
    """A fix for every issue: by kind, then by dataset, then best score first."""
    for kind in IssueKind:
        for review in reviews:
            fixes = [fix for of_class in review.issues[kind] for fix in of_class.fixes()]
            yield from sorted(fixes, key=lambda fix: -(fix.score or 0))


def _contradictions(
    batch: Batch, sure_scores: np.ndarray
) -> Iterator[tuple[IssueKind, int, LabelIssue]]:
    """Labels that no sure detection supports, where one that fits no label lies on them.

    `sure_scores` are by class, and NaN for a class that the model can't find.
    """
    found, labelled, scores = batch.found, batch.labelled, batch.scores
    pairs = Pairs.of(found, labelled)
    agrees = pairs.is_same_class & (pairs.iou >= MIN_OVERLAP)
    support = np.full(len(labelled.boxes), -np.inf)
    np.maximum.at(support, pairs.columns[agrees], scores[pairs.rows[agrees]])
    is_doubted = (support < sure_scores[labelled.classes]) & ~batch.ignore
    is_stray = scores >= sure_scores[found.classes]
    is_stray[pairs.rows[agrees]] = False
    fits = pairs.iou >= np.where(pairs.is_same_class, MISPLACED_OVERLAP, OTHER_CLASS_OVERLAP)
    fits &= is_stray[pairs.rows] & is_doubted[pairs.columns]
    order = pairs.closest_first(fits & (support[pairs.columns] < scores[pairs.rows]))
    labels, _ = pair_in_order(pairs.rows[order], pairs.columns[order], (len(scores), len(support)))
    for row in np.flatnonzero(labels >= 0).tolist():
        label, image, number = labels[row], found.images[row], int(found.classes[row])
        position = int(label - np.searchsorted(labelled.images, image))
        issue = LabelIssue(float(scores[row]), batch.samples[image], found.boxes[row], position)
        is_same = labelled.classes[label] == number
        yield IssueKind.MISPLACED if is_same else IssueKind.WRONG_CLASS, number, issue
