"""An image's labels in the merged dataset: fixed, renamed, and of the wanted classes only."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.curation._fixes import MODEL, Fix
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._places import Place
from dpmbias.data import Sample, relabelled
from dpmbias.metrics import iou

_SAME_PROPOSAL, _SAME_LABEL = 0.5, 0.9
_DONE = {"add": "added", "change": "changed", "remove": "removed"}


class NewLabels(NamedTuple):
    """`from_model` counts, from 1, the boxes that a model proposed; `applied` counts the fixes."""

    sample: Sample
    changes: list[str]
    from_model: list[int]
    applied: int


class NewBox(NamedTuple):
    """`origin` is the position of the box that it was, if any."""

    corners: np.ndarray
    number: int
    origin: int | None
    is_from_model: bool = False


def new_labels(place: Place, fixes: Sequence[Fix], label_map: LabelMap) -> NewLabels:
    sample, numbers = place.sample, label_map.of(place.sample).tolist()
    boxes = {i: NewBox(box, numbers[i], i) for i, box in enumerate(sample.boxes)}
    added: list[NewBox] = []
    done: Counter[str] = Counter()
    touched: set[int | None] = set()
    for fix in fixes:
        index, box = fix.position, None
        if fix.new is not None:
            (number,) = label_map.named([fix.new.name])
            if number is None:
                continue
            box = NewBox(fix.new.box, number, index, fix.source == MODEL)
        if index is not None and index not in touched:
            touched.add(index)
            del boxes[index]
            boxes |= {index: box} if box else {}
        elif fix.action == "add" and box and box.number in label_map.wanted:
            if _repeats(box, added, _SAME_PROPOSAL) or _repeats(
                box, [*boxes.values()], _SAME_LABEL
            ):
                continue
            added.append(box)
        else:
            continue
        done[f"{_DONE[fix.action]} as proposed by {fix.source or 'a fix'}"] += 1
    every = [*(boxes[index] for index in sorted(boxes)), *added]
    kept = [box for box in every if box.number in label_map.wanted]
    from_model = [position for position, box in enumerate(kept, 1) if box.is_from_model]
    kept += [box for box in every if box.number == REGION]  # Last, since YOLO has no row for them.
    counts = done + Counter({"of other classes left out": len(every) - len(kept)})
    labels = [
        str(sample.labels[origin or 0]) if number == REGION else label_map.classes[number].name
        for _, number, origin, _ in kept
    ]
    name = f"{place.dataset}_{os.path.basename(sample.name)}".replace("/", "_")
    return NewLabels(
        relabelled(sample, name, [b.corners for b in kept], labels, [b.origin for b in kept]),
        [f"{count} {'box' if count == 1 else 'boxes'} {what}" for what, count in counts.items()],
        from_model,
        done.total(),
    )


def _repeats(box: NewBox, others: Sequence[NewBox], overlap: float) -> bool:
    same_class = [other.corners for other in others if other.number == box.number]
    return bool((iou([box.corners], same_class) >= overlap).any())
