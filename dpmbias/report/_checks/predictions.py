"""What a user's own model says: its AP and errors on each dataset, and the labels' errors."""

from functools import partial

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements, PredictionReview
from dpmbias.metrics import ERROR_TYPES, Estimate
from dpmbias.report._checks.label_issues import label_issues
from dpmbias.report._findings import (
    Content,
    Evidence,
    Finding,
    counted,
    listed,
    points,
    quoted,
    some,
    span,
)

_LOSSES = "badly placed boxes", "wrong classes", "false alarms on background", "missed objects"


def own_model(record: Measurements) -> Content:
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
    yield from label_issues(record.reviews)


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
    columns += [f"{error} errors" for error in ERROR_TYPES[:3]]
    return Evidence(
        "predictions",
        3,
        "Your model on each dataset",
        "Its AP, and the points that it would gain as each kind of error is mended in turn, up to "
        "100. Missing labels count as background errors.",
        Table("AP and its losses", [*columns, "misses"], means + rows),
        "errors",
    )


def _summary(record: Measurements, review: PredictionReview) -> Content:
    finding = partial(Finding, evidence="predictions", datasets=(review.dataset,), summary=True)
    if not review.scores:
        text = f"Your model predicts none of the classes that {review.dataset} labels."
        yield finding("predictions", "unclear", text, None, "?")
        return
    ap, lost = _mean(review)
    losses = [
        f"{points(loss)} to {cause}"
        for loss, cause in sorted(zip(lost, _LOSSES, strict=True), reverse=True)
        if loss >= 0.005
    ]
    subject = some(quoted(record.label_map.classes[number]) for number in review.scores)
    text = (
        f"On {counted(review.images, 'image')} of {review.dataset}, your model scores "
        f"{points(ap.value)} ({span(ap.interval)}) for {subject}."
    )
    if losses:
        text += f" It loses {listed(losses)}."
    yield finding("predictions", "note", text, ap.value, points(ap.value))
    if weak := [record.label_map.classes[number] for number in review.weak]:
        text = (
            f"Your model can't judge the labels of {some(map(quoted, weak))} in "
            f"{review.dataset}: there are too few, or it finds too few of those that random "
            "boxes would miss."
        )
        yield finding("weak model", "unclear", text, len(weak), "?")
