"""Proposed changes to labels and images, with what a person has decided about each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_write, check_replaceable, check_writable
from dpmbias.curation._fixes_file import (
    BYTE_ORDER_MARK,
    FixesFile,
    Names,
    cell_text,
    csv_bytes,
    pixels,
    read_fixes_file,
    saved_number,
    text_cell,
)
from dpmbias.data import Dataset, Sample, normalize_label, number
from dpmbias.metrics import iou

FIXES_FORMAT = 2
MODEL = "model"
ACCEPTED = "accepted"
REJECTED = "rejected"

NEW_COLUMNS = ("class", "x0", "y0", "x1", "y1")
OLD_COLUMNS = tuple(f"old_{name}" for name in NEW_COLUMNS)
PROPOSED_COLUMNS = tuple(f"proposed_{name}" for name in NEW_COLUMNS)
_SIZE_COLUMNS = ("image_width", "image_height")
FIX_COLUMNS = (
    "action",
    "dataset",
    "image",
    "reason",
    "source",
    "score",
    *NEW_COLUMNS,
    *OLD_COLUMNS,
    "decision",
    *PROPOSED_COLUMNS,
    *_SIZE_COLUMNS,
    "format_version",
)
ACTIONS = ("add", "ignore", "change", "remove", "drop")

_KIND = "fixes"  # of output, as its stamp has it
_DECISIONS = {
    **dict.fromkeys(("", "undecided"), ""),
    **dict.fromkeys((ACCEPTED, "accept", "yes"), ACCEPTED),
    **dict.fromkeys((REJECTED, "reject", "no"), REJECTED),
}
_SAME_BOX = 0.9  # IoU from which a label is the old box of a fix
_SAME_PROPOSAL = 0.5  # IoU from which two proposed boxes are one object
_LEAST_INSIDE = 0.5  # share of a new box's width, and of its height, that must be in the image


class Label(NamedTuple):
    name: str
    box: np.ndarray


class Fix(NamedTuple):
    """One change: add a box or an ignore region, change or remove a box, or drop an image.

    `source` is `MODEL`, or says where the fix comes from. `decision` is `ACCEPTED`, `REJECTED`,
    or empty. Once a person has moved or renamed `new`, `proposed` holds what it was at first.
    """

    action: str
    dataset: str
    sample: Sample
    reason: str
    source: str
    score: float | None = None
    new: Label | None = None
    old: Label | None = None
    proposed: Label | None = None
    decision: str = ""

    @property
    def position(self) -> int | None:
        """The position of the old box in its sample, if it is still there."""
        if self.old is None or not len(self.sample.boxes):
            return None
        named = [
            label is None or normalize_label(label) == normalize_label(self.old.name)
            for label in self.sample.labels
        ]
        fits = iou([self.old.box], self.sample.boxes)[0] * named
        return int(fits.argmax()) if fits.max() >= _SAME_BOX else None

    def answers(self, proposal: "Fix") -> bool:
        """Whether this fix, however a person has edited it, is about the same as `proposal`.

        An added box and an ignore region of one object are about the same.
        """
        if (self.dataset, self.sample.name) != (proposal.dataset, proposal.sample.name):
            return False
        if self.old is not None or proposal.old is not None:
            return _is_same(self.old, proposal.old, _SAME_BOX)
        if self.new is None and proposal.new is None:
            return True
        labels = (self.proposed, self.new)
        return any(_is_same(label, proposal.new, _SAME_PROPOSAL) for label in labels)


def _is_same(first: Label | None, second: Label | None, overlap: float) -> bool:
    if first is None or second is None:
        return False
    is_same_class = normalize_label(first.name) == normalize_label(second.name)
    return is_same_class and bool(iou([first.box], [second.box])[0, 0] >= overlap)


def check_fixes_path(path: PathLike) -> None:
    """Refuse a file that can't be written, or that holds anything but untouched proposals."""
    check_writable(path, kind=_KIND)
    check_replaceable(path, _KIND)


def write_fixes(path: PathLike, fixes: Iterable[Fix]) -> None:
    """Write a fixes file. One that holds a person's decisions is never replaced by a later call."""
    check_fixes_path(path)
    fixes = list(fixes)
    kind = None if any(fix.decision for fix in fixes) else _KIND
    with atomic_write(path, kind=kind) as file:
        file.write(BYTE_ORDER_MARK.encode() + csv_bytes([FIX_COLUMNS, *map(_row, fixes)]))


def _row(fix: Fix) -> list[str]:
    return [
        fix.action,
        *map(text_cell, (fix.dataset, fix.sample.name, fix.reason, fix.source)),
        "" if fix.score is None else f"{fix.score:.6g}",
        *label_cells(fix.new),
        *label_cells(fix.old),
        fix.decision,
        *label_cells(fix.proposed),
        *map(str, ("", "") if fix.new is None else fix.sample.size),
        str(FIXES_FORMAT),
    ]


def label_cells(label: Label | None) -> list[str]:
    if label is None:
        return [""] * len(NEW_COLUMNS)
    return [text_cell(label.name), *(f"{round(value, 2):.10g}" for value in label.box.tolist())]


def read_fixes(path: PathLike, datasets: Sequence[Dataset]) -> tuple[list[Fix], set[str]]:
    """The fixes of these datasets, and the names of the others that the file speaks of.

    Rejected fixes are among them, but for those that no longer fit their dataset.
    """
    file = read_fixes_file(os.fspath(path))
    parser = FixParser(file, datasets)
    fixes, others = [], set()
    for index, line in enumerate(file.lines):
        row = file.record(index)
        try:
            if row["dataset"].strip() and parser.dataset(row["dataset"]) is None:
                others.add(cell_text(row["dataset"]))
            else:
                fixes.append(parser.fix(row))
        except ValueError as error:
            if _DECISIONS.get(normalize_label(row["decision"])) != REJECTED:
                raise InputError(f"{path}, line {line}: {error}") from error
    if others and not fixes:
        raise other_datasets_error(path, others, datasets)
    return fixes, others


def other_datasets_error(
    path: PathLike, others: Iterable[str], datasets: Sequence[Dataset]
) -> InputError:
    return InputError(
        f"{path}: has fixes for {', '.join(map(repr, sorted(others)[:3]))}, "
        f"but the datasets are named {', '.join(dataset.name for dataset in datasets)}"
    )


def parse_decision(cell: str) -> str:
    if (decision := _DECISIONS.get(normalize_label(cell))) is None:
        raise ValueError(f"the decision must be {ACCEPTED}, {REJECTED} or empty, not {cell!r:.40}")
    return decision


def number_or_none(cell: str) -> float | None:
    """For a cell such as the score, which only orders the fixes, and so should stop nothing."""
    try:
        return number(cell) if cell else None
    except ValueError:
        return None


class FixParser:
    """Turns the rows of a file into fixes of some datasets. A row that can't is a ValueError."""

    def __init__(self, file: FixesFile, datasets: Sequence[Dataset]) -> None:
        self._file = file
        self._datasets = Names(dataset.name for dataset in datasets)
        self._spellings = {normalize_label(dataset.name): dataset.name for dataset in datasets}
        self._classes = Names(name for dataset in datasets for name in dataset.classes)
        self._samples: dict[str, dict[str, list[Sample]]] = {}
        for dataset in datasets:
            named = self._samples[dataset.name] = defaultdict(list)
            for sample in dataset:  # Only these know their splits.
                named[sample.name].append(sample)
            unselected = [sample for sample in dataset.all_samples if sample.name not in named]
            for sample in unselected:
                named[sample.name].append(sample)
        self._images = {name: Names(samples) for name, samples in self._samples.items()}

    def dataset(self, cell: str) -> str | None:
        """The name of the dataset that a cell stands for, if it is one of ours."""
        return self._datasets.find(cell) or self._spellings.get(normalize_label(cell_text(cell)))

    def sample(self, dataset: str, cell: str) -> Sample:
        name = self._images[dataset].find(cell)
        samples = [] if name is None else self._samples[dataset][name]
        if len(samples) != 1:
            count = len(samples) or "no"
            raise ValueError(f"{dataset} has {count} images named {cell_text(cell)!r:.200}")
        return samples[0]

    def fix(self, row: Mapping[str, str]) -> Fix:
        version = number(row["format_version"]) if row["format_version"].strip() else 1
        if version not in range(1, FIXES_FORMAT + 1):
            raise ValueError(f"has the format version {row['format_version']:.20}; upgrade dpmbias")
        action = normalize_label(row["action"])
        if action not in ACTIONS:
            raise ValueError(f"the action must be one of {', '.join(ACTIONS)}, not {action!r:.40}")
        if (dataset := self.dataset(row["dataset"])) is None:
            raise ValueError("names none of the datasets")
        sample = self.sample(dataset, row["image"])
        new = old = proposed = None
        if action in ("add", "ignore", "change"):
            _check_size(sample, [row[column] for column in _SIZE_COLUMNS])
            new = _inside(self._label(row, NEW_COLUMNS, sample, version), sample)
            if any(row[column].strip() for column in PROPOSED_COLUMNS):
                proposed = self._label(row, PROPOSED_COLUMNS, sample, version)
        if action in ("change", "remove"):
            old = self._label(row, OLD_COLUMNS, sample, version)
        fix = Fix(
            action,
            dataset,
            sample,
            reason=cell_text(row["reason"]),
            source=cell_text(row["source"]),
            score=number_or_none(row["score"]),
            new=new,
            old=old,
            proposed=proposed,
            decision=parse_decision(row["decision"]),
        )
        if old is not None and fix.position is None:
            raise ValueError(
                f"{sample.name} has no such box of {old.name!r:.80}; have its labels changed?"
            )
        return fix

    def _label(
        self, row: Mapping[str, str], columns: Sequence[str], sample: Sample, version: float
    ) -> Label:
        if empty := [column for column in columns if not row[column].strip()]:
            raise ValueError(f"this action needs a value for {empty[0]}")
        x0, y0, x1, y1 = (pixels(row[column], max(sample.size)) for column in columns[1:])
        if x0 >= x1 or y0 >= y1:
            raise ValueError("a box needs x0 < x1 and y0 < y1")
        cell = row[columns[0]]
        # Format 1 wrote a class such as 3.10 with no apostrophe.
        is_bare_number = version == 1 and saved_number(cell) is not None
        name = self._classes.find(cell, may_be_rounded=is_bare_number and self._may_be_rounded)
        return Label(name or cell_text(cell), np.array([x0, y0, x1, y1]))

    @cached_property
    def _may_be_rounded(self) -> bool:
        """Whether no cell, such as 45.0 or 007, shows that numbers were saved as they stood."""
        cells = (cell.strip().replace(",", ".") for row in self._file.rows for cell in row)
        padded = (cell for cell in cells if cell.startswith("0") or cell.endswith("0"))
        return all(saved_number(cell) in (None, cell) for cell in padded if len(cell) <= 15)


def _check_size(sample: Sample, cells: Sequence[str]) -> None:
    digits = [re.sub(r"\D(?=\d{3}(?!\d))", "", cell.strip()) for cell in cells]  # as of 1,600
    if all(digits) and tuple(map(number, digits)) != sample.size:
        width, height = sample.size
        raise ValueError(
            f"{sample.name} is {width} × {height} pixels, but the fix is for "
            f"{cells[0]:.20} × {cells[1]:.20}; has the image changed?"
        )


def _inside(label: Label, sample: Sample) -> Label:
    box = label.box.clip(0, np.tile(sample.size, 2))
    if (box[2:] - box[:2] < _LEAST_INSIDE * (label.box[2:] - label.box[:2])).any():
        raise ValueError(f"the box lies outside the image, which is {sample.size}")
    return Label(label.name, box)
