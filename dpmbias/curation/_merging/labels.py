"""An image's labels in the merged dataset: fixed, joined, and of the wanted classes only."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.curation._coverage.convention import BOX_CONVENTION
from dpmbias.curation._coverage.overlaps import are_explained
from dpmbias.curation._fixes import ACCEPTED, MODEL, REJECTED, Fix, Label
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._merging.categories import MergedCategories
from dpmbias.curation._merging.join_labels import (
    CLOSE_FIT,
    are_outlined,
    is_tilted,
    join_objects,
    shows_all,
)
from dpmbias.curation._merging.unlabelled import SearchedClasses
from dpmbias.data import (
    A_MODEL,
    AREA,
    ATTRIBUTES,
    ID,
    LABELLED_BY,
    OUTLINES,
    Annotations,
    Sample,
    object_column,
    transform_objects,
)
from dpmbias.metrics import Objects, Pairs, iou

# Columns that a merge adds while it works, and takes off before it writes.
_CLASS = "merged_class"
_FROM_MODEL = "from_model"
_CONFIRMED = "confirmed"
_ROW = "source_row"  # None for an object that the image did not have
_MARKS = {_CLASS: int, _FROM_MODEL: bool, _CONFIRMED: bool}

_SAME_PROPOSAL = 0.5  # IoU at which two added boxes are one object
_SAME_LABEL = 0.9  # IoU at which an added box is one that the image has
_ROUNDING = 0.01  # pixels, in a file of fixes
_DONE = {"add": "added", "ignore": "set to be ignored", "change": "changed", "remove": "removed"}


class _Addition(NamedTuple):
    """A box that waits until the copies' labels are joined, since any of those comes first."""

    objects: Annotations  # one, or none if the kept image does not show it
    fix: Fix
    is_listed: bool  # in the fixes file


class FinishedLabels(NamedTuple):
    """The objects to write, those that a model proposed, and of these the accepted ones."""

    objects: Annotations
    from_model: np.ndarray
    confirmed: np.ndarray


class MergedLabels:
    """The objects of one image, as a merge edits them. `changes` counts what it did, in words."""

    def __init__(self, sample: Sample, label_map: LabelMap, categories: MergedCategories) -> None:
        self.sample, self._label_map, self._categories = sample, label_map, categories
        numbers = label_map.of(sample)[: len(sample.boxes)]
        objects = categories.with_joined_keypoints(
            sample.annotations, numbers.tolist(), sample.dataset
        )
        unmarked = np.zeros(len(numbers), bool)
        marks = {_CLASS: numbers, _FROM_MODEL: unmarked, _CONFIRMED: unmarked}
        self.objects = objects.replace(data=objects.data | marks | {_ROW: np.arange(len(numbers))})
        self._refused = self.objects[:0]  # What fixes took away, so that no copy brings it back.
        self.rejected = self.objects[:0]  # Proposals that a person has refused, or has redrawn.
        self.additions: list[_Addition] = []
        self._most_outlines: Counter[int] = Counter()  # By class, on any one copy.
        self.changes: Counter[str] = Counter()
        self.fixes_applied = 0
        self.proposals_taken: list[Fix] = []

    def apply(self, listed: Sequence[Fix], proposals: Sequence[Fix]) -> None:
        """Apply the rows of a fixes file, and then this merge's own proposals.

        Those of unknown classes are skipped, as are a second fix of one box and a repeated object.
        """
        if not listed and not proposals:
            return
        rows = {row: self.objects[[row]] for row in range(len(self.objects))}
        added, touched = self.objects[:0], set()
        for number, fix in enumerate([*listed, *proposals]):
            is_listed = number < len(listed)
            self._remember_refusal(fix)
            new, row = self._as_object(fix.new, fix), fix.position
            if fix.decision == REJECTED or (fix.new is not None and new is None):
                continue
            if row is not None and row not in touched:
                touched.add(row)
                if fix.reason != BOX_CONVENTION:
                    self._refused = Annotations.concatenate([self._refused, rows[row]])
                rows[row] = rows[row][:0] if new is None else self._changed(rows[row], new)
                self._count_fix(fix, is_listed)
            elif fix.old is None and new is not None and self._is_wanted(new).all():
                if fix.source == MODEL or fix.action == "ignore":
                    self.additions.append(_Addition(new, fix, is_listed))
                    continue
                labelled = Annotations.concatenate([added[:0], *rows.values()])
                if _repeats(new, added, _SAME_PROPOSAL) or _repeats(new, labelled, _SAME_LABEL):
                    continue
                added = Annotations.concatenate([added, new])
                self._count_fix(fix, is_listed)
        self.objects = Annotations.concatenate([*rows.values(), added])

    def _remember_refusal(self, fix: Fix) -> None:
        """Of a box that was proposed, and that a person has rejected or put another in place of."""
        label = fix.proposed or (fix.new if fix.decision == REJECTED else None)
        if fix.old is None and (refused := self._as_object(label, fix)) is not None:
            self._refused = Annotations.concatenate([self._refused, refused])
            self.rejected = Annotations.concatenate([self.rejected, refused])

    def _add_waiting_boxes(self) -> None:
        """What a person confirmed goes in first, and this merge's own proposals last."""
        self.additions.sort(key=lambda each: (each.fix.decision != ACCEPTED, not each.is_listed))
        for new, fix, is_listed in self.additions:
            if not len(new) or _repeats(new, self.objects, _SAME_PROPOSAL):
                continue
            if fix.decision != ACCEPTED and _overlapping(new, self.rejected).any():
                continue
            if not is_listed and _is_explained(new, self.objects):
                continue
            self.objects = Annotations.concatenate([self.objects, new])
            self._count_fix(fix, is_listed)

    def _count_fix(self, fix: Fix, is_listed: bool) -> None:
        self.changes[f"{_DONE[fix.action]} as proposed by {fix.source or 'a fix'}"] += 1
        if is_listed:
            self.fixes_applied += 1
        else:
            self.proposals_taken.append(fix)

    def _as_object(self, label: Label | None, fix: Fix) -> Annotations | None:
        if label is None or (number := self._label_map.named([label.name])[0]) is None:
            return None
        from_model = fix.source == MODEL
        marks = {
            _CLASS: np.array([number]),
            _FROM_MODEL: np.array([from_model]),
            _CONFIRMED: np.array([from_model and fix.decision == ACCEPTED]),
        }
        return Annotations([label.box], ignore=fix.action == "ignore", data=marks)

    def _changed(self, old: Annotations, new: Annotations) -> Annotations:
        """An outline that fitted the old box does not fit a moved one."""
        if np.allclose(old.boxes, new.boxes, rtol=0, atol=_ROUNDING):
            return old.replace(data=old.data | new.data)
        if any(old.column(name)[0] is not None for name in OUTLINES):
            self.changes["left without an outline, which no longer fitted"] += 1
        data = {name: column for name, column in old.data.items() if name not in (*OUTLINES, AREA)}
        return old.replace(boxes=new.boxes, data=data | new.data)

    def join(
        self,
        copy: "MergedLabels",
        affine: np.ndarray,
        searched: SearchedClasses,
        prefer: Sequence[str],
    ) -> None:
        """Take, class by class, the better of these labels and a dropped copy's.

        The better ones are the preferred dataset's, or else the more. Objects that only the
        other labels have are added, unless a preferred dataset has overruled them.
        """
        ours, theirs = self.sample.dataset, copy.sample.dataset
        self.fixes_applied += copy.fixes_applied
        self.proposals_taken += copy.proposals_taken
        self.additions += [
            addition._replace(objects=self._moved(addition.objects, affine))
            for addition in copy.additions
        ]
        if len(copy.rejected):
            self.rejected = Annotations.concatenate(
                [self.rejected, self._moved(copy.rejected, affine)]
            )
        moved = self._in_this_image(copy, affine)
        is_exact = not is_tilted(affine) and shows_all(copy.sample, affine, self.sample)
        our_rank, their_rank = ([*prefer, name].index(name) for name in (ours, theirs))
        moved = moved[~self._disputed(moved, theirs, searched)]
        # A crowd is no box of one object, so the two kinds are joined apart.
        for number, crowd in sorted({*zip(moved.data[_CLASS].tolist(), moved.crowd, strict=True)}):
            is_ours, is_theirs = (
                (each.data[_CLASS] == number) & (each.crowd == crowd)
                for each in (self.objects, moved)
            )
            mine, other = self.objects[is_ours], moved[is_theirs]
            are_theirs_better = is_exact and (their_rank, -len(other)) < (our_rank, -len(mine))
            better, further = (
                join_objects(other, mine) if are_theirs_better else join_objects(mine, other)
            )
            _check_nothing_is_lost(self.sample, [mine, other], [better, further])
            if are_theirs_better:
                is_overruled = their_rank < our_rank
            else:
                is_overruled = our_rank < their_rank and searched.labels(ours, number)
            if is_overruled:
                self._count(len(further), "left out, which the preferred dataset does not have")
                further = further[:0]
            elif is_tilted(affine) and len(other) <= len(mine):
                further = further[are_outlined(further)]  # The others may only be loose.
            joined = Annotations.concatenate([better, further])
            self.objects = _typed(Annotations.concatenate([self.objects[~is_ours], joined]))
            self._count(len(joined) - len(mine), f"added from a copy in {theirs}")
            outlines = max(are_outlined(mine).sum(), are_outlined(other).sum())
            self._most_outlines[number] = max(self._most_outlines[number], outlines)

    def _moved(self, objects: Annotations, affine: np.ndarray) -> Annotations:
        moved = transform_objects(objects, affine, self.sample.size)
        return _typed(moved.replace(data=moved.data | {_ROW: np.full(len(moved), None)}))

    def _in_this_image(self, copy: "MergedLabels", affine: np.ndarray) -> Annotations:
        """The copy's wanted objects and regions, less those that a fix took from this image."""
        moved = self._moved(copy.objects, affine)
        if np.linalg.det(affine) < 0:
            moved = self._categories.mirrored(moved, moved.data[_CLASS].tolist())
        is_wanted = self._is_wanted(moved) | (moved.data[_CLASS] == REGION)
        return moved[is_wanted & ~_overlapping(moved, self._refused)]

    def _disputed(self, moved: Annotations, theirs: str, searched: SearchedClasses) -> np.ndarray:
        """Which of a copy's objects have another class here, though both datasets label both."""

        def labelled_in(dataset: str, objects: Annotations) -> np.ndarray:
            known = [searched.labels(dataset, number) for number in objects.data[_CLASS].tolist()]
            return self._is_wanted(objects) & np.array(known, bool)

        rivals = self.objects[
            labelled_in(theirs, self.objects) & ~_overlapping(self.objects, moved)
        ]
        disputed = labelled_in(self.sample.dataset, moved) & ~_overlapping(moved, self.objects)
        disputed &= (iou(moved.boxes, rivals.boxes) >= CLOSE_FIT).any(axis=1)
        self._count(disputed.sum(), f"that a copy in {theirs} gives another class")
        return disputed

    def _count(self, boxes: int, change: str) -> None:
        if boxes > 0:
            self.changes[change] += int(boxes)

    def _is_wanted(self, objects: Annotations) -> np.ndarray:
        return (objects.data[_CLASS] >= 0) & (objects.data[_CLASS] < len(self._label_map.wanted))

    def finished(self, *, keep_ids: bool, has_no_flags: bool) -> FinishedLabels:
        """Regions come last, and with `has_no_flags` all ignored objects, which then get no row."""
        self._add_waiting_boxes()
        rows = [len(self.sample.boxes) if row is None else row for row in self.objects.column(_ROW)]
        every, classes = self.objects[np.argsort(rows, kind="stable")], self._label_map.classes
        wanted, regions = self._is_wanted(every), every.data[_CLASS] == REGION
        for number, outlines in self._most_outlines.items():
            unfit = outlines - are_outlined(every[every.data[_CLASS] == number]).sum()
            self._count(unfit, "left without a copy's outline, which fits none")
        self._count((~wanted & ~regions).sum(), "of other classes left out")
        is_last = regions | (wanted & every.ignore & has_no_flags)
        kept = every[np.concatenate([np.flatnonzero(wanted & ~is_last), np.flatnonzero(is_last)])]
        labels = [
            label if number == REGION else classes[number].name
            for label, number in zip(kept.labels, kept.data[_CLASS].tolist(), strict=True)
        ]
        removed = {*_MARKS, _ROW} if keep_ids else {*_MARKS, _ROW, ID}
        data = {name: column for name, column in kept.data.items() if name not in removed}
        from_model, confirmed = kept.data[_FROM_MODEL], kept.data[_CONFIRMED]
        if from_model.any() and not has_no_flags:
            data[ATTRIBUTES] = _marked(kept.column(ATTRIBUTES), from_model, confirmed)
        objects = kept.replace(labels=np.array(labels, object), data=data)
        return FinishedLabels(objects, from_model, confirmed)


def _marked(attributes: np.ndarray, from_model: np.ndarray, confirmed: np.ndarray) -> np.ndarray:
    """The objects' attributes, with "labelled_by" on each that a model proposed."""
    marked = attributes.tolist()
    for row in np.flatnonzero(from_model).tolist():
        by = f"{A_MODEL}, confirmed" if confirmed[row] else A_MODEL
        marked[row] = (marked[row] or {}) | {LABELLED_BY: by}
    return object_column(marked)


def _check_nothing_is_lost(
    sample: Sample, given: list[Annotations], joined: list[Annotations]
) -> None:
    """The promise of a merge: every box that went into a join has an object that stands for it."""
    before, after = (np.vstack([objects.boxes for objects in each]) for each in (given, joined))
    if not (iou(before, after) > 0).any(axis=1).all():
        raise RuntimeError(f"nothing was written, since {sample.name} would have lost a label")


def _typed(objects: Annotations) -> Annotations:
    """Going through rows leaves the merge's own columns as Python objects, or absent if empty."""
    marks: dict[str, np.ndarray] = {
        name: objects.column(name).astype(kind) for name, kind in _MARKS.items()
    }
    return objects.replace(data=objects.data | marks)


def _is_explained(new: Annotations, others: Annotations) -> bool:
    """By the rule that kept a model's box clear of the image's own labels."""
    first, second = (Objects(it.boxes, it.data[_CLASS], np.zeros(len(it))) for it in (new, others))
    return bool(are_explained(Pairs.of(first, second), second).any())


def _overlapping(objects: Annotations, others: Annotations) -> np.ndarray:
    """Which objects have a close fit of their own class among the others."""
    same_class = objects.data[_CLASS][:, None] == others.data[_CLASS]
    return ((iou(objects.boxes, others.boxes) >= CLOSE_FIT) & same_class).any(axis=1)


def _repeats(new: Annotations, others: Annotations, overlap: float) -> bool:
    same_class = others.boxes[others.data[_CLASS] == new.data[_CLASS][0]]
    return bool((iou(new.boxes, same_class) >= overlap).any())
