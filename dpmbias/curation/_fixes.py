"""Proposed changes to labels and images, as a CSV file that a person can prune."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike, check_writable, write_text
from dpmbias._table import Cell, Table
from dpmbias.data import Dataset, Sample, normalize_label, number, read_text
from dpmbias.metrics import iou

FORMAT_VERSION = 1
MODEL = "model"

_NEW = ("class", "x0", "y0", "x1", "y1")
_OLD = tuple(f"old_{name}" for name in _NEW)
_COLUMNS = ("action", "dataset", "image", "reason", "source", "score", *_NEW, *_OLD)
_ACTIONS = ("add", "change", "remove", "drop")
_SAME_BOX = 0.9  # IoU from which a label is the old box of a fix


class Label(NamedTuple):
    name: str
    box: np.ndarray


class Fix(NamedTuple):
    """Add, change or remove a box, or drop an image. `source` is `MODEL`, or says where from."""

    action: str
    dataset: str
    sample: Sample
    reason: str
    source: str
    score: float | None = None
    new: Label | None = None
    old: Label | None = None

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


def check_fixes_path(path: PathLike) -> None:
    """Refuse a file that can't be written, or that is something else, such as annotations."""
    check_writable(path)
    if os.path.exists(path) and os.path.getsize(path):
        header = normalize_label(read_text(os.fspath(path)).partition("\n")[0])
        if not all(name in header for name in ("action", "dataset", "old x0")):
            raise InputError(f"{path}: is not a file of fixes, and would be replaced")


def write_fixes(path: PathLike, fixes: Iterable[Fix]) -> None:
    check_fixes_path(path)
    rows = [
        [*fix[:2], fix.sample.name, *fix[3:6], *_cells(fix.new), *_cells(fix.old), FORMAT_VERSION]
        for fix in fixes
    ]
    # Without the mark, a spreadsheet reads the names of files in the wrong encoding.
    write_text(path, "\ufeff" + Table("Fixes", [*_COLUMNS, "format_version"], rows).to_csv())


def _cells(label: Label | None) -> list[Cell]:
    return [None] * 5 if label is None else [label.name, *label.box.round(2).tolist()]


def read_fixes(path: PathLike, datasets: Sequence[Dataset]) -> tuple[list[Fix], set[str]]:
    """The fixes of these datasets, and the names of the others that the file speaks of."""
    images = {d.name: _by_name(d.all_samples) for d in datasets}
    spellings = {normalize_label(name): name for name in images}
    fixes, others = [], set()
    for line, row in _rows(os.fspath(path)):
        name = _unescaped(row["dataset"], images)
        if name not in images:
            name = spellings.get(normalize_label(name), name)
        try:
            if name in images:
                fixes.append(_fix(row, name, images[name]))
            else:
                others.add(name)
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    if others and not fixes:
        raise InputError(
            f"{path}: has fixes for {', '.join(map(repr, sorted(others)[:3]))}, "
            f"but the datasets are named {', '.join(images)}"
        )
    return fixes, others


def _by_name(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    named = defaultdict(list)
    for sample in samples:
        named[sample.name].append(sample)
    return dict(named)


def _rows(path: str) -> Iterator[tuple[int, dict[str, str]]]:
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True)
        try:
            names = ([normalize_label(cell).replace(" ", "_") for cell in row] for row in reader)
            header = next((row for row in names if set(_COLUMNS[:3]) <= set(row)), None)
        except csv.Error:
            continue
        if header:
            break
    else:
        raise InputError(f"{path}: is not a file of fixes, with the columns action, dataset, image")
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error("has more cells than the header")
            if any(cell.strip() for cell in row):
                yield reader.line_num, defaultdict(str, zip(header, row, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _unescaped(cell: str, known: Iterable[str] = ()) -> str:
    """A cell as it was before the apostrophe that keeps a spreadsheet from running it."""
    if cell in known:
        return cell
    return re.sub(r"^'(?=\s*[=+@-])", "", cell).strip()


def _fix(row: dict[str, str], dataset: str, images: dict[str, list[Sample]]) -> Fix:
    if row["format_version"].strip() and number(row["format_version"]) != FORMAT_VERSION:
        raise ValueError(f"has the format version {row['format_version']:.20}; upgrade dpmbias")
    action, name = normalize_label(row["action"]), _unescaped(row["image"], images)
    if action not in _ACTIONS:
        raise ValueError(f"the action must be one of {', '.join(_ACTIONS)}, not {action!r:.40}")
    if len(samples := images.get(name, [])) != 1:
        raise ValueError(f"{dataset} has {len(samples) or 'no'} images named {name!r:.200}")
    new = _label(row, _NEW) if action in ("add", "change") else None
    old = _label(row, _OLD) if action in ("change", "remove") else None
    if new is not None:
        box = new.box.clip(0, np.tile(samples[0].size, 2))
        if (box[2:] - box[:2] < 0.5 * (new.box[2:] - new.box[:2])).any():
            raise ValueError(f"the box lies outside the image, which is {samples[0].size}")
        new = Label(new.name, box)
    reason, source = (_unescaped(row[column]) for column in ("reason", "source"))
    fix = Fix(action, dataset, samples[0], reason, source, new=new, old=old)
    if old is not None and fix.position is None:
        raise ValueError(f"{name} has no such box of {old.name!r:.80}; have its labels changed?")
    return fix


def _label(row: dict[str, str], columns: Sequence[str]) -> Label:
    if empty := [column for column in columns if not row[column].strip()]:
        raise ValueError(f"this action needs a value for {empty[0]}")
    box = np.array([number(row[column]) for column in columns[1:]])
    if (box[:2] >= box[2:]).any():
        raise ValueError("a box needs x0 < x1 and y0 < y1")
    return Label(_unescaped(row[columns[0]]), box)
