"""Detections that contradict the labels, as tables, pictures and proposed fixes."""

from collections.abc import Sequence
from typing import NamedTuple

from dpmbias._table import Cell, Table
from dpmbias.curation import MODEL, Fix, Label, LabelIssue
from dpmbias.data import ClassSpec, original, original_box
from dpmbias.plots import AMBER, SKY
from dpmbias.report._findings import Evidence, Gallery, photo, quoted

_PICTURES, _GALLERIES = 6, 6


class SuspectList(NamedTuple):
    """One dataset's suspects, best first, all of which the model takes for one class."""

    dataset: str
    words: ClassSpec
    suspects: Sequence[LabelIssue]

    def fixes(self, reason: str) -> list[Fix]:
        fixes = []
        for score, sample, box, index in self.suspects:
            new, old = Label(self.words.name, original_box(sample, box)), None
            if index is not None:
                old = Label(sample.labels[index] or self.words.name, sample.boxes[index])
                new = new._replace(box=old.box) if reason == "wrong class" else new
            action = "add" if old is None else "change"
            fixes.append(
                Fix(action, self.dataset, original(sample), reason, MODEL, score, new, old)
            )
        return fixes


def suspect_evidence(
    name: str, title: str, explanation: str, lists: Sequence[SuspectList]
) -> Evidence:
    rows: list[list[Cell]] = []
    for dataset in dict.fromkeys(each.dataset for each in lists):
        ranked = [
            (s, each.words) for each in lists if each.dataset == dataset for s in each.suspects
        ]
        for (score, sample, box, index), words in sorted(ranked, key=lambda one: -one[0].score):
            corners = original_box(sample, box).round(1).tolist()
            label = None if index is None else sample.labels[index]
            rows.append([dataset, sample.name, score, *corners, words.name, label])
    columns = ["dataset", "image", "score", "x0", "y0", "x1", "y1", "class", "labelled"]
    longest = sorted((each for each in lists if each.suspects), key=lambda e: -len(e.suspects))
    return Evidence(
        name,
        5,
        title,
        explanation + (" Some will be false alarms. The JSON file lists them all." if rows else ""),
        Table(title, columns, rows),
        "hidden",
        galleries=lambda: [_gallery(each) for each in longest[:_GALLERIES]],
    )


def _gallery(listing: SuspectList) -> Gallery:
    pictures = []
    for _, sample, box, index in listing.suspects[:_PICTURES]:
        labels, caption = sample.objects(listing.words)[0], sample.name
        if index is not None:
            labels, caption = sample.boxes[[index]], f"Labelled {sample.labels[index]}: {caption}"
        boxes = [(labels, SKY), (box[None], AMBER)]
        pictures.append(photo(sample, caption, boxes=boxes, around=box))
    count = len(listing.suspects)
    return Gallery(f"{listing.dataset}: {count:,} taken for {quoted(listing.words)}", pictures)
