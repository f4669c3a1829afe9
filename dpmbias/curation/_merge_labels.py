"""An image's labels in the merged dataset: fixed, renamed, and of the wanted classes only."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dpmbias.curation._fixes import MODEL, Fix
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._merge_categories import MergedCategories
from dpmbias.data import AREA, ID, OUTLINES, Annotations, Sample
from dpmbias.metrics import iou

# Columns that a merge adds while it works, and takes off before it writes.
_CLASS = "merged_class"
_FROM_MODEL = "from_model"

_SAME_PROPOSAL = 0.5  # IoU at which two added boxes are one object
_SAME_LABEL = 0.9  # IoU at which an added box is one that the image has
_ROUNDING = 0.01  # pixels, in a file of fixes
_DONE = {"add": "added", "change": "changed", "remove": "removed"}


class MergedLabels:
    """The objects of one image, as a merge edits them. `changes` counts what it did, in words."""

    def __init__(self, sample: Sample, label_map: LabelMap, categories: MergedCategories) -> None:
        self._label_map = label_map
        numbers = label_map.of(sample)[: len(sample.boxes)]
        objects = categories.with_joined_keypoints(
            sample.annotations, numbers.tolist(), sample.dataset
        )
        marks = {_CLASS: numbers, _FROM_MODEL: np.zeros(len(numbers), bool)}
        self._objects = objects.replace(data=objects.data | marks)
        self.changes: Counter[str] = Counter()
        self.fixes_applied = 0

    def apply(self, fixes: Sequence[Fix]) -> None:
        """Skip those of unknown classes, a second fix of one box, and an object added twice."""
        if not fixes:
            return
        rows = {row: self._objects[[row]] for row in range(len(self._objects))}
        added, touched = self._objects[:0], set()
        for fix in fixes:
            new, row = self._proposed(fix), fix.position
            if fix.new is not None and new is None:
                continue
            if row is not None and row not in touched:
                touched.add(row)
                rows[row] = rows[row][:0] if new is None else self._changed(rows[row], new)
            elif fix.action == "add" and new is not None and self._is_wanted(new).all():
                labelled = Annotations.concatenate([added[:0], *rows.values()])
                if _repeats(new, added, _SAME_PROPOSAL) or _repeats(new, labelled, _SAME_LABEL):
                    continue
                added = Annotations.concatenate([added, new])
            else:
                continue
            self.fixes_applied += 1
            self.changes[f"{_DONE[fix.action]} as proposed by {fix.source or 'a fix'}"] += 1
        self._objects = Annotations.concatenate([*rows.values(), added])

    def _proposed(self, fix: Fix) -> Annotations | None:
        if fix.new is None or (number := self._label_map.named([fix.new.name])[0]) is None:
            return None
        marks = {_CLASS: np.array([number]), _FROM_MODEL: np.array([fix.source == MODEL])}
        return Annotations([fix.new.box], data=marks)

    def _changed(self, old: Annotations, new: Annotations) -> Annotations:
        """An outline that fitted the old box does not fit a moved one."""
        if np.allclose(old.boxes, new.boxes, rtol=0, atol=_ROUNDING):
            return old.replace(data=old.data | new.data)
        if any(old.column(name)[0] is not None for name in OUTLINES):
            self.changes["left without an outline, which no longer fitted"] += 1
        data = {name: column for name, column in old.data.items() if name not in (*OUTLINES, AREA)}
        return old.replace(boxes=new.boxes, data=data | new.data)

    def _is_wanted(self, objects: Annotations) -> np.ndarray:
        return (objects.data[_CLASS] >= 0) & (objects.data[_CLASS] < len(self._label_map.wanted))

    def finished(self, *, keep_ids: bool) -> tuple[Annotations, np.ndarray]:
        """The objects to write, regions last, and which of them a model proposed."""
        every, classes = self._objects, self._label_map.classes
        wanted, regions = self._is_wanted(every), every.data[_CLASS] == REGION
        if others := int(np.count_nonzero(~wanted & ~regions)):
            self.changes["of other classes left out"] = others
        kept = every[np.concatenate([np.flatnonzero(wanted), np.flatnonzero(regions)])]
        labels = [
            label if number == REGION else classes[number].name
            for label, number in zip(kept.labels, kept.data[_CLASS].tolist(), strict=True)
        ]
        removed = {_CLASS, _FROM_MODEL} if keep_ids else {_CLASS, _FROM_MODEL, ID}
        data = {name: column for name, column in kept.data.items() if name not in removed}
        return kept.replace(labels=np.array(labels, object), data=data), kept.data[_FROM_MODEL]


def _repeats(new: Annotations, others: Annotations, overlap: float) -> bool:
    same_class = others.boxes[others.data[_CLASS] == new.data[_CLASS][0]]
    return bool((iou(new.boxes, same_class) >= overlap).any())
