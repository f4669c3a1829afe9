"""Confident detections where nothing is annotated: likely missing labels."""

from typing import NamedTuple

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.data import ClassWords, Sample, original_box
from dpmbias.detection import Detections, detect_together
from dpmbias.metrics import FALSE, HIT, IGNORED, ImageMatches, Ranking, iou, share_inside
from dpmbias.plots import AMBER, SKY
from dpmbias.report import _findings
from dpmbias.report._checks.boxes import SAME_OBJECT
from dpmbias.report._models import Comparison
from dpmbias.report._plan import Plan
from dpmbias.studies import Outcome, Trial, without
from dpmbias.svm import WORLD

_LEAST_HITS = 3
_LEAST_PRECISION = 0.4
_LEAST_COUNT = 3
_LEAST_SHARE = 0.1
_WARNING_SHARE = 0.15
_LEAST_TO_COMPARE = 10
_TRAINED_ON_DISCOUNT = 0.8
_PER_IMAGE = 50
_SHOWN = 6


class Suspect(NamedTuple):
    score: float
    sample: Sample
    box: np.ndarray


class MissingLabels(NamedTuple):
    """Of one dataset's `confident` detections, those that no box accounts for, best first.

    `elsewhere` is the lowest share of such detections that the same model has on another dataset.
    """

    images: int
    confident: int
    suspects: list[Suspect]
    elsewhere: float

    @property
    def share(self) -> float:
        return len(self.suspects) / max(1, self.confident)

    @property
    def alarming(self) -> bool:
        return len(self.suspects) >= _LEAST_COUNT and self.share >= _LEAST_SHARE


def missing_labels(plan: Plan, comparison: Comparison) -> _findings.Content:
    name, words = f"missing-labels{comparison.suffix}", comparison.classes[0]
    searches = {n: search for n in plan.splits if (search := _search(plan, comparison, n))}
    rows: list[list[Cell]] = [
        [dataset, sample.name, score, *original_box(sample, box).round(1).tolist()]
        for dataset, search in searches.items()
        for score, sample, box in search.suspects
    ]
    columns = ["dataset", "image", "score", "x0", "y0", "x1", "y1"]
    unsearched = [dataset for dataset in plan.names if dataset not in searches]
    yield _findings.Evidence(
        name,
        5,
        f"Likely missing labels: {comparison.subject}",
        "Amber marks a place where a detector is as sure as it is of a typical labelled object, "
        "but nothing is annotated; blue boxes are existing labels. Some will be false alarms. The "
        "JSON file lists them all."
        + (
            f" No detector was good enough to search {_findings.listed(unsearched)}."
            if unsearched
            else ""
        ),
        Table("Confident detections without an annotation", columns, rows),
        "hidden",
        galleries=[_gallery(n, search, words) for n, search in searches.items() if search.suspects],
    )
    alarming = {dataset: search for dataset, search in searches.items() if search.alarming}
    for dataset, search in alarming.items():
        yield _alarm(dataset, search, comparison.subject, name)
    if searches and not alarming:
        confident = sum(search.confident for search in searches.values())
        text = (
            f"No sign of many missing labels for {comparison.subject}: {len(rows)} of "
            f"{_findings.counted(confident, 'confident detection')} have no box."
        )
        yield _findings.Finding("missing labels", "fine", text, len(rows), str(len(rows)), name)


def _alarm(dataset: str, search: MissingLabels, subject: str, evidence: str) -> _findings.Finding:
    count = len(search.suspects)
    stands_out = search.share > max(_WARNING_SHARE, 2 * search.elsewhere)
    text = (
        f"{dataset} may be missing labels for {subject}: {count} of "
        f"{_findings.counted(search.confident, 'confident detection')} in {search.images} of its "
        "images have no box."
    )
    if not stands_out:
        text += " The detector's own mistakes could explain that many, so look at the pictures."
    level: _findings.Level = "warning" if stands_out else "unclear"
    datasets = (dataset,)
    return _findings.Finding(
        "missing labels", level, text, count, str(count), evidence, datasets, stands_out
    )


def _search(plan: Plan, comparison: Comparison, name: str) -> MissingLabels | None:
    words, split = comparison.classes[0], plan.splits[name]
    trial, ranking = _best_model(comparison, name)
    threshold, outcome = _typical_score(ranking), comparison.outcomes[trial]
    if threshold is None:
        return None
    tested = trial.test == name
    found = dict(zip(outcome.dataset, outcome.detections, strict=True)) if tested else {}
    unseen = [sample for sample in (*split.train, *split.test) if sample not in found]
    answers = detect_together([(outcome.model, trial.weights)], unseen, n_jobs=plan.n_jobs)
    found |= {s: answer[0] for s, answer in zip(unseen, answers, strict=True) if answer}
    labelled, suspects = 0, []
    for sample, detections in found.items():
        matches = _loose_matches(sample, detections, words)
        confident = matches.scores >= threshold
        labelled += int((matches.outcomes[confident] == HIT).sum())
        for index in np.flatnonzero(confident & (matches.outcomes == FALSE)):
            suspects.append(Suspect(float(matches.scores[index]), sample, detections.boxes[index]))
    suspects.sort(key=lambda suspect: -suspect.score)
    elsewhere = _false_share_elsewhere(comparison, trial, name, threshold)
    return MissingLabels(len(found), labelled + len(suspects), suspects, elsewhere)


def _false_share_elsewhere(
    comparison: Comparison, trial: Trial, name: str, threshold: float
) -> float:
    shares = []
    for other in without(comparison.names, name):
        if outcome := comparison.outcomes.get(trial._replace(test=other)):
            ranking = _loose_ranking(outcome, comparison.classes[0])
            hits = ranking.hits[: max(_LEAST_TO_COMPARE, (ranking.scores >= threshold).sum())]
            shares += [1 - hits.mean()] if len(hits) else []
    return min(shares, default=0.0)


def _best_model(comparison: Comparison, name: str) -> tuple[Trial, Ranking]:
    """The model to search a dataset with, and its answers on test images that have labels.

    A model that trained on the dataset was taught that its unlabelled objects are background,
    so one that did not is preferred unless it is much worse. Where no model could be tested,
    it is one of those that trained on the most datasets.
    """
    trials = [t for t in comparison.outcomes if t.test == name and t.weights == WORLD]
    trials = trials or [trial for trial in comparison.outcomes if trial.sources == comparison.names]
    rankings = {t: _loose_ranking(comparison.outcomes[t], comparison.classes[0]) for t in trials}
    best = max(
        trials, key=lambda t: rankings[t].ap() * (_TRAINED_ON_DISCOUNT if name in t.sources else 1)
    )
    return best, rankings[best]


def _loose_ranking(outcome: Outcome, words: ClassWords) -> Ranking:
    images = zip(outcome.dataset, outcome.detections, strict=True)
    return Ranking.of_matches([_loose_matches(sample, found, words) for sample, found in images])


def _loose_matches(sample: Sample, found: Detections | None, words: ClassWords) -> ImageMatches:
    """Match an image's best detections, forgiving how boxes are drawn.

    A detection is false only if it is no part of a labelled object, does not lie loosely around
    one, and is not an object of another class.
    """
    own, ignore = sample.objects(words)
    if found is None or not len(found):
        return ImageMatches(np.empty(0), np.empty(0, np.int8), int((~ignore).sum()))
    boxes, scores = found.boxes[:_PER_IMAGE], found.scores[:_PER_IMAGE]
    overlaps = iou(boxes, own)
    accounted = ((share_inside(boxes, own) > 0.3) | (overlaps > 0.1)).any(axis=1)
    accounted |= (iou(boxes, sample.boxes) > 0.4).any(axis=1)
    outcomes = np.where(accounted, IGNORED, FALSE)
    close = overlaps[:, ~ignore] >= SAME_OBJECT
    outcomes[close.argmax(axis=0)[close.any(axis=0)]] = HIT
    return ImageMatches(scores, outcomes, int((~ignore).sum()))


def _typical_score(ranking: Ranking) -> float | None:
    """The median score of the right detections; higher, if too many others score that well."""
    hits = np.flatnonzero(ranking.hits)
    precision = np.arange(1, len(hits) + 1) / (hits + 1)
    good = np.flatnonzero(precision[: len(hits) // 2 + 1] >= _LEAST_PRECISION)
    if not len(good) or good[-1] + 1 < _LEAST_HITS:
        return None
    return float(ranking.scores[hits[good[-1]]])


def _gallery(name: str, search: MissingLabels, words: ClassWords) -> _findings.Gallery:
    pictures = [
        _findings.photo(
            sample,
            sample.name,
            boxes=[(sample.objects(words)[0], SKY), (box[None], AMBER)],
            around=box,
        )
        for _, sample, box in search.suspects[:_SHOWN]
    ]
    return _findings.Gallery(
        f"{name}: {len(search.suspects)} of {search.confident} have no box", pictures
    )
