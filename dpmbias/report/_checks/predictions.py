"""What a user's own model says: its AP and errors on each dataset, and the labels' errors."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import LabelIssue, Measurements, PredictionReview
from dpmbias.metrics import ERROR_TYPES, Estimate
from dpmbias.report._checks.suspects import SuspectList, suspect_evidence
from dpmbias.report._findings import (
    Content,
    Evidence,
    Finding,
    LabelGap,
    Level,
    counted,
    listed,
    points,
    quoted,
    some,
    span,
)

_LEAST_SHARE = 0.03
_LOSSES = "badly placed boxes", "wrong classes", "false alarms on background", "missed objects"


class LabelError(NamedTuple):
    """A kind of finding, and its words."""

    kind: str
    table: str
    reason: str
    claim: str
    explanation: str
    suspects: Callable[[PredictionReview], Mapping[int, list[LabelIssue]]]


_ERRORS = (
    LabelError(
        "missing labels",
        "predicted-missing-labels",
        "missing label",
        "have no box",
        "Amber marks a place where your model is as sure as it is of labelled objects, but "
        "nothing is annotated; blue boxes are existing labels.",
        lambda review: {number: its.suspects for number, its in review.missing.items()},
    ),
    LabelError(
        "wrong classes",
        "wrong-classes",
        "wrong class",
        "lie on a box of another class",
        "Your model is sure of another class than the label's.",
        lambda review: review.wrong_classes,
    ),
    LabelError(
        "misplaced boxes",
        "misplaced-boxes",
        "misplaced box",
        "overlap their label by less than half",
        "Your model is sure of the amber box, and finds nothing that fits the blue label.",
        lambda review: review.misplaced,
    ),
)


def predictions(record: Measurements) -> Content:
    if not record.reviews:
        return
    yield _scores(record)
    for review in record.reviews:
        yield from _summary(record, review)
    text = (
        "A model that was trained on these images has learnt their mistakes: its AP is too high, "
        "and it hides wrong labels. Give predictions of images that it never saw, as "
        "cross-validation does."
    )
    yield Finding("trained on", "note", text, None, "!", "predictions", summary=True)
    for error in _ERRORS:
        lists = [
            each for review in record.reviews for each in _lists(record, review, error).values()
        ]
        title = f"Likely {error.kind}, by your model"
        yield suspect_evidence(error.table, title, error.explanation, lists)
        for review in record.reviews:
            yield from _findings(record, review, error)


def _lists(
    record: Measurements, review: PredictionReview, error: LabelError
) -> dict[int, SuspectList]:
    return {
        number: SuspectList(review.dataset, record.label_map.classes[number], suspects)
        for number, suspects in error.suspects(review).items()
        if suspects
    }


def _findings(record: Measurements, review: PredictionReview, error: LabelError) -> Content:
    lists = _lists(record, review, error)
    judged = {n: its for n, its in review.missing.items() if not its.confidence.is_weak}
    if judged and not lists:
        text = f"Your model finds no {error.kind} in {review.dataset}."
        yield Finding(error.kind, "fine", text, 0, "0", error.table, (review.dataset,))
    levels: dict[Level, list[int]] = {"warning": [], "note": []}
    for number, listing in sorted(lists.items(), key=lambda item: -len(item[1].suspects)):
        found, count = judged[number], len(listing.suspects)
        is_clear = found.is_clear
        if error.kind != "missing labels":
            is_clear = found.confidence.is_clear(count, found.confident + count, _LEAST_SHARE)
        elif is_clear:
            yield LabelGap(review.dataset, listing.words, found.share)
        levels["warning" if is_clear else "note"].append(number)
    for level, numbers in levels.items():
        if not numbers:
            continue
        count = sum(len(lists[number].suspects) for number in numbers)
        which = some(f"{len(lists[n].suspects):,} of {quoted(lists[n].words)}" for n in numbers)
        text = f"{review.dataset} may have {error.kind}. Confident detections that {error.claim}: "
        text += f"{which}."
        if level == "note":
            text += " The model's own mistakes could explain that many."
        yield Finding(
            kind=error.kind,
            level=level,
            text=text,
            value=count,
            figure=f"{count:,}",
            evidence=error.table,
            datasets=(review.dataset,),
            summary=level == "warning",
            headline=f"{review.dataset} seems to have {error.kind}.",
            extent=count / (count + sum(judged[number].labelled for number in numbers)),
        )
    fixes = [fix for listing in lists.values() for fix in listing.fixes(error.reason)]
    yield from sorted(fixes, key=lambda fix: -(fix.score or 0))


def _mean(review: PredictionReview) -> tuple[Estimate, list[float]]:
    scores = review.scores.values()
    lost = np.mean([score.lost for score in scores], axis=0)
    return Estimate.mean([score.ap for score in scores]), lost.tolist()


def _scores(record: Measurements) -> Evidence:
    means: list[list[Cell]] = []
    rows: list[list[Cell]] = []
    for review in record.reviews:
        if len(review.scores) > 1:
            ap, lost = _mean(review)
            objects = sum(score.positives for score in review.scores.values())
            means.append([review.dataset, "(mean)", review.images, objects, ap.interval, *lost])
        for number, (ap, objects, lost) in review.scores.items():
            name = record.label_map.classes[number].name
            rows.append([review.dataset, name, review.images, objects, ap.interval, *lost])
    columns = ["dataset", "class", "images", "objects", "ap"]
    return Evidence(
        "predictions",
        3,
        "Your model on each dataset",
        "Its AP, and the points that it would gain as each kind of error is mended in turn, up to "
        "100. Missing labels count as background errors.",
        Table(
            "AP and its losses",
            [*columns, *(f"{e} errors" for e in ERROR_TYPES[:3]), "misses"],
            means + rows,
        ),
        "errors",
    )


def _summary(record: Measurements, review: PredictionReview) -> Content:
    name, classes = (review.dataset,), record.label_map.classes
    if not review.scores:
        text = f"Your model predicts none of the classes that {review.dataset} labels."
        yield Finding("predictions", "unclear", text, None, "?", "predictions", name, True)
        return
    ap, lost = _mean(review)
    losses = [
        f"{points(loss)} to {cause}"
        for loss, cause in sorted(zip(lost, _LOSSES, strict=True), reverse=True)
        if loss >= 0.005
    ]
    subject = some(quoted(classes[number]) for number in review.scores)
    text = (
        f"On {counted(review.images, 'image')} of {review.dataset}, your model scores "
        f"{points(ap.value)} ({span(ap.interval)}) for {subject}."
    )
    text += f" It loses {listed(losses)}." if losses else ""
    yield Finding(
        "predictions", "note", text, ap.value, points(ap.value), "predictions", name, True
    )
    if weak := [number for number, its in review.missing.items() if its.confidence.is_weak]:
        text = (
            f"Your model can't judge the labels of {some(quoted(classes[n]) for n in weak)} in "
            f"{review.dataset}: there are too few, or it finds under half of them with fair "
            "precision. That also happens where most labels are missing."
        )
        yield Finding("weak model", "unclear", text, len(weak), "?", "predictions", name, True)
