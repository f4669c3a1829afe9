"""A named sequence of samples, with its splits."""

import copy
import hashlib
import html
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import asdict
from typing import Any, SupportsIndex, overload

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._classes import ClassSpec, is_dont_care
from dpmbias.data._load_report import LoadReport
from dpmbias.data._repairs import printable
from dpmbias.data._sample import Sample
from dpmbias.data._selection import choose

NO_LABEL = "(no label)"

_TRAINING_SPLITS = ("trainval", "train", "training")
TESTING_SPLITS = ("test", "testing", "val", "valid", "validation")
_SHOWN = 8  # classes and splits, in a notebook
_SMALL_ID = re.compile(r"0|[1-9][0-9]{0,2}")
_log = logging.getLogger(__name__)


class Dataset(Sequence[Sample]):
    """A sequence of samples. Make one with `load_dataset`, `from_arrays`, or from samples.

    A number as an index gives a `Sample`. A slice, a mask or a list of numbers gives a `Dataset`.

    Parameters
    ----------
    samples, name : its `Sample`s, and what results and weights call it.
    splits : the positions of each split's samples, by its name.
    background : a class that this dataset never labels is absent from it.
    exhaustive : every object of a labelled class has a box. If not, an image that holds the
        class gives no negatives.

    Attributes
    ----------
    format : the annotation format it was read from.
    split : the split that was chosen, or None.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        *,
        name: str = "dataset",
        splits: Mapping[str, Iterable[int]] | None = None,
        background: bool = False,
        exhaustive: bool = True,
    ) -> None:
        if not isinstance(name, str):
            raise InputError(f"a dataset's name must be text, not {name!r}")
        if not isinstance(splits, Mapping | None):
            raise InputError(f"{name}: splits must be a dict of each split's positions")
        self._samples = self._whole = list(samples) if isinstance(samples, Iterable) else [samples]
        if not all(isinstance(sample, Sample) for sample in self._samples):
            raise InputError(f"{name}: a Dataset is made of Samples; see Dataset.from_arrays")
        self.name = name
        self.format = "arrays"
        self.split: str | None = None
        self.background = background
        self.exhaustive = exhaustive
        self.has_boxes = any(len(sample.boxes) for sample in self._samples)
        self._splits = {key: self._positions(value) for key, value in (splits or {}).items()}
        self._vocabulary = {
            (label, sample.dialect) for sample in self._samples for label in sample.labels
        }
        self.load_report = LoadReport()

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[Any],
        boxes: Sequence[Any] | None = None,
        labels: str | Sequence[Any] | None = None,
        *,
        ignore: Sequence[Any] | None = None,
        name: str = "arrays",
        splits: Mapping[str, Iterable[int]] | None = None,
    ) -> "Dataset":
        """A dataset from images in memory, or their paths.

        `boxes`, `labels` and `ignore` have one entry per image, as `Sample` takes them; one
        string labels every box. Without `boxes`, labels describe whole images.
        """
        if isinstance(images, str) or not isinstance(images, Iterable):
            raise InputError(f"{name}: images must be a list of arrays or paths")
        images = list(images)
        columns = []
        for title, column in {"boxes": boxes, "labels": labels, "ignore": ignore}.items():
            if column is None or isinstance(column, str):
                columns.append([column] * len(images))
            elif not isinstance(column, Sized):
                raise InputError(f"{name}: {title} must have one entry for each image")
            elif len(column) == len(images):
                columns.append(list(column))
            else:
                raise InputError(f"{name}: {len(images)} images, but {title} for {len(column)}")
        samples = [
            Sample(image, its_boxes, its_labels, ignore=flags, name=f"{name}_{index:06d}")
            for index, (image, its_boxes, its_labels, flags) in enumerate(
                zip(images, *columns, strict=True)
            )
        ]
        return cls(samples, name=name, splits=splits)

    def __len__(self) -> int:
        return len(self._samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self._samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Dataset": ...
    def __getitem__(self, index: Any) -> "Sample | Dataset":
        if isinstance(index, SupportsIndex) and not getattr(index, "ndim", 0):
            return self._samples[index]
        if isinstance(index, tuple) and len(index) == 2 and index[1] is Ellipsis:
            return self[index[0]]  # How scikit-learn takes the rows of what has a `shape`.
        if isinstance(index, str):
            raise InputError(f"{self.name}: a split is taken with select({index!r})")
        return self.select(
            self._positions(range(len(self))[index] if isinstance(index, slice) else index)
        )

    @property
    def shape(self) -> tuple[int]:
        """(images,). With it, scikit-learn's folds of a `Dataset` are `Dataset`s."""
        return (len(self),)

    def __repr__(self) -> str:
        split = f"@{self.split}" if self.split else ""
        return f"<Dataset {self.name}{split}: {len(self)} images, {self.format}>"

    def _repr_html_(self) -> str:
        splits = {name: len(members) for name, members in self._splits.items()}
        facts = {
            "images": f"{len(self):,}",
            "format": self.format,
            "splits": _counts(splits),
            "boxes" if self.has_boxes else "labels": _counts(self.classes),
            "repairs": f"{len(self.load_report.notes)} kinds; see .warnings"
            if self.load_report.notes
            else "",
        }
        left = 'style="text-align:left"'
        rows = "".join(
            f"<tr><th {left}>{name}</th><td {left}>{html.escape(text)}</td></tr>"
            for name, text in facts.items()
            if text
        )
        title = printable(self.name + (f"@{self.split}" if self.split else ""))
        return f"<p><b>Dataset {html.escape(title)}</b></p><table>{rows}</table>"

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of its splits."""
        return tuple(self._splits)

    @property
    def classes(self) -> dict[str, int]:
        """Boxes per label, commonest first; images per label for class folders.

        Difficult and crowd boxes count. Don't-care regions are no class.
        """
        counts = Counter(label for sample in self._samples for label in sample.labels)
        return {
            NO_LABEL if label is None else label: count
            for label, count in counts.most_common()
            if not is_dont_care(label)
        }

    @property
    def warnings(self) -> list[str]:
        """Every kind of repair or skip made while reading, with its count and first files."""
        return [str(note) for note in self.load_report.notes]

    def select(
        self, which: PathLike | Iterable[int] | Callable[[Sample], Any], *, name: str | None = None
    ) -> "Dataset":
        """A subset, which training and evaluation then take whole.

        `which` is a split's name, a file that lists images, a pattern over file names,
        positions, a mask, or a function of a sample.
        """
        if isinstance(which, str | os.PathLike):
            names, root = [sample.name for sample in self], self.load_report.root or ""
            split, positions = choose(os.fspath(which), self.name, names, self._splits, root)
        elif callable(which):
            split, positions = "subset", [i for i, sample in enumerate(self) if which(sample)]
        else:
            split, positions = "subset", self._positions(which)
        subset = copy.copy(self)
        subset.name, subset.split = name or self.name, split
        subset._samples = [self._samples[position] for position in positions]
        moved = {old: new for new, old in enumerate(positions)}
        subset._splits = {
            key: kept
            for key, members in self._splits.items()
            if (kept := [moved[member] for member in members if member in moved])
        }
        return subset

    def _positions(self, which: Iterable[int]) -> list[int]:
        try:
            index = np.array(list(which))
            if index.ndim != 1:
                raise IndexError("give one list of positions, or one mask")
            return np.arange(len(self))[index].tolist() if index.size else []
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"{self.name}: can't select these samples: {error}") from error

    def for_training(self) -> "Dataset":
        """The split already chosen, else trainval, else train or training, else everything."""
        return self._default_split(_TRAINING_SPLITS, "training")

    def for_testing(self) -> "Dataset":
        """The split already chosen, else test, else val or valid, else everything."""
        return self._default_split(TESTING_SPLITS, "evaluation")

    def _default_split(self, preferred: Sequence[str], purpose: str) -> "Dataset":
        if self.split is not None:
            return self
        split = next((name for name in preferred if self._splits.get(name)), None)
        chosen = self.select(split) if split else copy.copy(self)
        chosen.split = split or "all"
        taken = f"the split {split}" if split else "everything"
        _log.info("%s: %s takes %s (%d images)", self.name, purpose, taken, len(chosen))
        return chosen

    @property
    def all_samples(self) -> Sequence[Sample]:
        """The samples of the dataset as it was loaded, before any `select`."""
        return self._whole

    def knows(self, spec: ClassSpec) -> bool:
        """Whether the dataset, before any `select`, has a label of the class."""
        return any(spec.matches(label, dialect=dialect) for label, dialect in self._vocabulary)

    def with_samples(self, samples: Iterable[Sample]) -> "Dataset":
        """The dataset's name, labels and settings around other samples."""
        result = copy.copy(self)
        result._samples = list(samples)
        return result

    def labels_class(self, words: ClassSpec | str) -> bool:
        """Whether an image without the class's label is known to be without the class.

        True if the whole dataset, before any `select`, labels the class, or is `background`.
        """
        return self.background or self.knows(ClassSpec.parse(words))

    def presence(self, classes: Sequence[ClassSpec | str]) -> np.ndarray:
        """Which of `classes` each image holds.

        Returns
        -------
        int8 (images, classes) : 1 if present, -1 if absent, and 0 if unknown: the image has only
            ignored or unboxed instances, or the dataset never labels the class.
        """
        codes, rows = {True: 1, False: -1, None: 0}, {}
        labels = np.zeros((len(self), len(classes)), np.int8)
        for index, sample in enumerate(self):
            if (key := sample._label_key()) not in rows:
                rows[key] = [codes[sample.has(words)] for words in classes]
            labels[index] = rows[key]
        return labels * np.array([self.labels_class(words) for words in classes], bool)

    def fingerprint(self) -> str:
        """A digest that changes when any image, box or label does."""
        digest = hashlib.sha256(repr((self.background, self.exhaustive)).encode())
        for sample in self._samples:
            digest.update(ascii((sample.key, sample.labels, sample.dialect)).encode())
            digest.update(sample.boxes.tobytes() + sample.ignore.tobytes())
            digest.update("".join(sorted(map(ascii, sample._unboxed))).encode())
            if sample._checked:
                digest.update(ascii(sorted(sample._checked.labels)).encode())
        return digest.hexdigest()[:32]


def _counts(counts: Mapping[str, int]) -> str:
    shown = [f"{printable(str(name))} ({count:,})" for name, count in counts.items()]
    more = f" and {len(shown) - _SHOWN} more" if shown[_SHOWN:] else ""
    return ", ".join(shown[:_SHOWN]) + more


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Counts and notes as plain JSON values. docs/formats.md lists the keys."""
    ignored = Counter(
        label or NO_LABEL
        for sample in dataset
        for label, ignore in zip(sample.labels, sample.ignore, strict=True)
        if ignore
    )
    modes = Counter(f"{s._header.mode} {s._header.format}" for s in dataset if s._header)
    return {
        "name": dataset.name,
        "format": dataset.format,
        "images": len(dataset),
        "split": dataset.split,
        "splits": {name: len(members) for name, members in dataset._splits.items()},
        "has_boxes": dataset.has_boxes,
        "classes": dataset.classes,
        "ignored": dict(ignored.most_common()),
        "images_without_objects": sum(not sample.labels for sample in dataset),
        "image_modes": dict(modes.most_common()),
        "warnings": dataset.warnings,
        "notes": [asdict(note) for note in dataset.load_report.notes],
    }


def images_per_label(dataset: Dataset) -> Counter[tuple[str | None, str | None]]:
    """Counts by label, and by the format whose conventions it follows."""
    return Counter(
        (label, sample.dialect)
        for sample in dataset
        for label in dict.fromkeys(sample.labels)
        if not is_dont_care(label)
    )


def class_order(dataset: Dataset) -> list[str]:
    """The labels by their ids in the source, unused ones too; then the others, sorted.

    Labels that are small whole numbers are ids already, so each keeps its place.
    """
    labels = {label for label, _ in dataset._vocabulary if label and not is_dont_care(label)}
    if (
        labels
        and not dataset.load_report.declared_classes
        and all(map(_SMALL_ID.fullmatch, labels))
    ):
        return list(map(str, range(max(map(int, labels)) + 1)))
    ordered = dict.fromkeys([*dataset.load_report.declared_classes, *sorted(labels)])
    return [label for label in ordered if not is_dont_care(label)]


def first_classes(samples: Iterable[Sample], classes: Sequence[ClassSpec]) -> np.ndarray:
    """The first of `classes` that each image holds, or -1: its stratum when images are sampled."""
    return np.array([next((k for k, w in enumerate(classes) if s.has(w)), -1) for s in samples])
