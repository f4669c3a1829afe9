"""Confident detections where nothing is labelled.

Scores may be on any scale, so the labels themselves say what is confident. A model's *recall* here
is the share of labelled objects that it finds while one detection in three is still right, which
missing labels hardly lower. The lower that is, the fewer of its best detections are confident.

The thresholds are rules of thumb that favour precision; `benchmarks/checking.py` measures what they
find. Detections are those of one class in each image, best first.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dpmbias.curation._label_issues import Confidence, IssueKind, LabelIssue, LabelIssues
from dpmbias.data import ClassSpec, Detections, Sample
from dpmbias.metrics import (
    FALSE,
    HIT,
    IGNORED,
    MIN_OVERLAP,
    ImageMatches,
    Ranking,
    iou,
    share_inside,
)

# Which detections are confident.
_LEAST_PRECISION = 1 / 3  # at which recall is read off
_LEAST_LABELS = 5  # objects, to measure a recall on
_NEARLY_ALL = 0.98  # of a model's hits; the last few lie among its false alarms
_STEADY_RATIO = 1.2  # false alarms among the lower half of the hits, for one among the upper

# When a label explains a detection, which is then no sign of a missing one.
SAME_OBJECT = 0.25  # IoU from which two boxes, however drawn, are around one object
_BESIDE = 0.3  # IoU with a label of the class; also the share inside one that nothing fits well
_TOUCHING = 0.1  # IoU with a label that nothing fits well
_PART = 0.5  # share of the detection inside a label, or inside a better detection
_AROUND = 0.8  # share of a label inside the detection
_OTHER_CLASS = 0.4  # IoU with a label of any class

# Which of the others are issues.
_SMALL_LABELS = 0.05  # the quantile of sides that stands for a dataset's smallest labels
_TOO_SMALL = 0.8  # times that side: smaller objects were left out on purpose
_NEARLY_HALF = 0.45  # of real objects score above the median hit
_MOST_HALVINGS = 2  # so at least the upper quarter of the scores is kept
_POORER_HITS = 0.25  # the quantile of its hits' scores from which a second model agrees
_LEAST_AGREEMENTS = 2  # issues that a second model must agree with, and half of those it saw


def confidence(found: Mapping[Sample, Detections], spec: ClassSpec) -> Confidence:
    return _confidence([loose_matches(sample, found[sample], spec) for sample in found])


def _confidence(matches: list[ImageMatches]) -> Confidence:
    ranking = Ranking.of_matches(matches)
    labels = ranking.positives.sum()
    recall, precision = ranking.curve()
    reached = float(recall[precision >= _LEAST_PRECISION].max(initial=0))
    if labels < _LEAST_LABELS or not reached:
        return Confidence(0.0, np.inf)
    hits = np.flatnonzero(ranking.hits)
    false_above = hits - np.arange(len(hits))
    last = int(_NEARLY_ALL * reached * labels)
    upper = false_above[last // 2]
    lower = false_above[last] - upper
    # A good model that is as precise on the lower half of its hits as on the upper, within two
    # standard deviations, is confident throughout.
    throughout = Confidence(reached, float(ranking.scores[hits[last]]))
    if throughout.is_good and lower <= _STEADY_RATIO * upper + 2 * upper**0.5 + 1:
        return throughout
    last = int(min(last * reached**2, labels / 2))
    return Confidence(reached, float(ranking.scores[hits[last]]))


def find_missing_labels(
    dataset: str,
    found: Mapping[Sample, Detections],
    spec: ClassSpec,
    least_share: float,
    known: Confidence | None = None,
) -> LabelIssues:
    """The confident detections that have no label.

    They are clear from `least_share` of all confident ones; a poorer model needs more. For images
    with no labels to measure the model by, its confidence must be `known`.
    """
    matches = [loose_matches(sample, found[sample], spec) for sample in found]
    model = known or _confidence(matches)
    least_side = _least_side(found, spec)
    hits, issues = [], []
    for (sample, detections), image in zip(found.items(), matches, strict=True):
        boxes, scores = detections.boxes, detections.scores
        confident = scores >= (np.inf if model.is_weak else model.threshold)
        hits += scores[confident & (image.outcomes == HIT)].tolist()
        for row in np.flatnonzero(confident & (image.outcomes == FALSE)):
            if _sides(boxes[row]) >= least_side:
                issues.append(LabelIssue(float(scores[row]), sample, boxes[row]))
    issues.sort(key=lambda issue: -issue.score)
    labelled, issues = _like_labelled(sorted(hits, reverse=True), issues)
    is_clear = model.is_clear(len(issues), labelled + len(issues), least_share)
    return LabelIssues(
        IssueKind.MISSING, dataset, spec, issues, len(found), labelled, model, is_clear
    )


def second_model_agrees(
    issues: Sequence[LabelIssue], second: Mapping[Sample, Detections], spec: ClassSpec
) -> bool:
    """Whether a `second` model, on its images, takes most of the issues for the class too."""
    ranking = Ranking.of_matches([loose_matches(sample, second[sample], spec) for sample in second])
    hits = ranking.scores[ranking.hits][ranking.curve()[1] >= _LEAST_PRECISION]
    least = np.quantile(hits, _POORER_HITS) if len(hits) else np.inf
    votes = [
        (iou([issue.box], found.boxes[found.scores >= least]) >= MIN_OVERLAP).any()
        for issue in issues
        if (found := second.get(issue.sample)) is not None
    ]
    return bool(sum(votes) >= max(_LEAST_AGREEMENTS, len(votes) / 2))


def _like_labelled(hits: list[float], issues: list[LabelIssue]) -> tuple[int, list[LabelIssue]]:
    """The number of hits, and the issues, from the score at which the two are spread alike.

    Unlabelled objects score as labelled ones do, whereas false alarms gather at the bottom. So
    while the share of issues above the median hit is a standard deviation short, the rest go.
    """
    if not hits:
        return 0, issues
    for _ in range(_MOST_HALVINGS):
        median = hits[len(hits) // 2]
        upper = [issue for issue in issues if issue.score >= median]
        if len(upper) >= _NEARLY_HALF * len(issues) - len(issues) ** 0.5 / 2:
            break
        hits, issues = [score for score in hits if score >= median], upper
    return len(hits), issues


def _least_side(found: Mapping[Sample, Detections], spec: ClassSpec) -> float:
    sides = _sides(labelled_boxes(found, [spec]))
    return _TOO_SMALL * float(np.quantile(sides, _SMALL_LABELS)) if len(sides) else 0.0


def labelled_boxes(samples: Iterable[Sample], specs: Sequence[ClassSpec]) -> np.ndarray:
    """The boxes (n, 4) of these classes that are not to be ignored."""
    objects = (sample.objects(spec) for sample in samples for spec in specs)
    return np.concatenate([np.empty((0, 4)), *(boxes[~ignore] for boxes, ignore in objects)])


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt(np.prod(boxes[..., 2:] - boxes[..., :2], axis=-1))


def loose_matches(sample: Sample, found: Detections, spec: ClassSpec) -> ImageMatches:
    """Match an image's detections, best first, forgiving how boxes are drawn.

    A detection is false only if it is no part of a labelled object, does not lie around one, is
    not an object of another class, and does not repeat a better false one.
    """
    boxes, scores = found.boxes, found.scores
    own, ignore = sample.objects(spec)
    if not len(boxes):
        return ImageMatches(scores, np.empty(0, np.int8), int((~ignore).sum()))
    overlaps, inside = iou(boxes, own), share_inside(boxes, own)
    # A label that has a well-placed detection no longer explains those that only touch it.
    settled = (overlaps >= MIN_OVERLAP).any(axis=0) & ~ignore
    explained = (overlaps > _BESIDE) | (inside > _PART) | (share_inside(own, boxes).T > _AROUND)
    explained |= ((overlaps > _TOUCHING) | (inside > _BESIDE)) & ~settled
    outcomes = np.where(explained.any(axis=1), IGNORED, FALSE)
    outcomes[(iou(boxes, sample.boxes) > _OTHER_CLASS).any(axis=1)] = IGNORED
    if len(false := np.flatnonzero(outcomes == FALSE)) > 1:
        repeats = (share_inside(boxes[false], boxes[false]) > _PART) & (false[:, None] > false)
        outcomes[false[repeats.any(axis=1)]] = IGNORED
    # In a crowd, a detection belongs to the label that it fits best.
    overlaps = overlaps[:, ~ignore]
    close = overlaps >= overlaps.max(axis=1, keepdims=True, initial=SAME_OBJECT)
    outcomes[close.argmax(axis=0)[close.any(axis=0)]] = HIT
    return ImageMatches(scores, outcomes, int((~ignore).sum()))
