"""Detections that contradict the labels, by a user's own model."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter

from dpmbias._table import Cell, Table
from dpmbias.curation import IssueKind, LabelIssues, Labelling, PredictionReview
from dpmbias.plots import AMBER, SKY
from dpmbias.report._findings import Content, Evidence, Finding, Gallery, photo, quoted, some

_PICTURES = 6  # in a gallery
_GALLERIES = 6
_SETTLED = (Labelling.FULL, Labelling.ABSENT)
_WORDING = {
    # The kind of finding, its table, what the detections do, and what the pictures show.
    IssueKind.MISSING: (
        "missing labels",
        "predicted-missing-labels",
        "have no box",
        "Amber marks a place where your model is as sure as it is of labelled objects, but "
        "nothing is annotated; blue boxes are existing labels.",
    ),
    IssueKind.WRONG_CLASS: (
        "wrong classes",
        "wrong-classes",
        "lie on a box of another class",
        "Your model is sure of another class than the label's.",
    ),
    IssueKind.MISPLACED: (
        "misplaced boxes",
        "misplaced-boxes",
        "overlap their label by less than half",
        "Your model is sure of the amber box, and finds nothing that fits the blue label.",
    ),
}


def label_issues(reviews: Sequence[PredictionReview]) -> Content:
    for reason, (kind, table, claim, explanation) in _WORDING.items():
        every = [of_class for review in reviews for of_class in review.issues[reason]]
        yield _evidence(table, f"Likely {kind}, by your model", explanation, every)
        for review in reviews:
            dataset, found = review.dataset, [its for its in review.issues[reason] if its.issues]
            if not found and (judged := _judged(review)):
                which = "" if len(judged) == len(review.coverages) else f" for {some(judged)}"
                text = f"Your model finds no {kind} in {dataset}{which}."
                yield Finding(kind, "fine", text, 0, "0", table, (dataset,))
            found.sort(key=lambda its: -len(its.issues))
            for is_clear in (True, False):
                if classes := [its for its in found if its.is_clear == is_clear]:
                    which = some(
                        f"{len(its.issues):,} of {quoted(its.coverage.spec)}" for its in classes
                    )
                    text = f"{dataset} may have {kind}. Confident detections that {claim}: {which}."
                    if not is_clear:
                        text += " The model's own mistakes could explain that many."
                    yield _finding(kind, text, classes, table)


def _judged(review: PredictionReview) -> list[str]:
    """The classes of which the model finds enough for its silence to mean something."""
    coverages = review.coverages.values()
    return [quoted(its.spec) for its in coverages if its.labelling in _SETTLED]


def _finding(kind: str, text: str, classes: Sequence[LabelIssues], table: str) -> Finding:
    dataset, is_clear = classes[0].coverage.dataset, classes[0].is_clear
    count = sum(len(its.issues) for its in classes)
    return Finding(
        kind=kind,
        level="warning" if is_clear else "note",
        text=text,
        value=count,
        figure=f"{count:,}",
        evidence=table,
        datasets=(dataset,),
        summary=is_clear,
        headline=f"{dataset} seems to have {kind}.",
        extent=count / sum(its.confident for its in classes),
    )


def _evidence(name: str, title: str, explanation: str, found: Collection[LabelIssues]) -> Evidence:
    by_dataset: dict[str, list[list[Cell]]] = defaultdict(list)
    for its in found:
        for score, sample, box, row in its.issues:
            corners = box.round(1).tolist()
            label = None if row is None else sample.labels[row]
            cells = [
                its.coverage.dataset,
                sample.name,
                score,
                *corners,
                its.coverage.spec.name,
                label,
            ]
            by_dataset[its.coverage.dataset].append(cells)
    rows = [r for own in by_dataset.values() for r in sorted(own, key=itemgetter(2), reverse=True)]
    if rows:
        explanation += " Some will be false alarms. The JSON file lists them all."
    columns = ["dataset", "image", "score", "x0", "y0", "x1", "y1", "class", "labelled"]
    longest = sorted((its for its in found if its.issues), key=lambda its: -len(its.issues))
    table, shown = Table(title, columns, rows), longest[:_GALLERIES]
    return Evidence(name, 5, title, explanation, table, "hidden", lambda: [*map(_gallery, shown)])


def _gallery(found: LabelIssues) -> Gallery:
    pictures = []
    for _, sample, box, row in found.issues[:_PICTURES]:
        labels, caption = sample.objects(found.coverage.spec)[0], sample.name
        if row is not None:
            labels, caption = sample.boxes[[row]], f"Labelled {sample.labels[row]}: {caption}"
        boxes = [(labels, SKY), (box[None], AMBER)]
        pictures.append(photo(sample, caption, boxes=boxes, around=box))
    title = (
        f"{found.coverage.dataset}: {len(found.issues):,} taken for {quoted(found.coverage.spec)}"
    )
    return Gallery(title, pictures)
