"""A named sequence of samples, with its splits."""

import copy
import hashlib
import html
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, SupportsIndex, overload

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._classes import ClassSpec, is_dont_care
from dpmbias.data._load_report import LoadReport
from dpmbias.data._repairs import printable
from dpmbias.data._sample import Sample
from dpmbias.data._selection import choose
from dpmbias.data._splits import TESTING_SPLITS, TRAINING_SPLITS, splits_by_image

NO_LABEL = "(no label)"

_SHOWN = 8  # classes and splits, in a notebook
_SMALL_ID = re.compile(r"0|[1-9][0-9]{0,2}")
_log = logging.getLogger(__name__)


class Dataset(Sequence[Sample]):
    """A sequence of samples. Make one with `load_dataset`, `from_arrays`, or from samples.

    A number as an index gives a `Sample`. A slice, a mask or a list of numbers gives a `Dataset`.

    Parameters
    ----------
    samples : iterable of Sample
        Its images.
    name : str, default "dataset"
        What results and weights call it.
    splits : dict of str to iterable of int, optional
        The positions of each split's samples, by its name.
    background : bool, default False
        A class that this dataset never labels is absent from it.
    exhaustive : bool, default True
        Every object of a labelled class has a box. If not, an image that holds the class gives
        no negatives.

    Attributes
    ----------
    format : str
        The annotation format that it was read from.
    split : str or None
        The split that was chosen.
    load_report : LoadReport
        Where it came from, and what was repaired or left out.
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
        self._set_splits({key: self._positions(value) for key, value in (splits or {}).items()})
        self._labels = {
            (label, sample.dialect) for sample in self._samples for label in sample.labels
        }
        self.load_report = LoadReport()

    def _set_splits(self, splits: dict[str, np.ndarray]) -> None:
        self._splits = splits
        self._splits_by_image: list[tuple[str, ...]] | None = None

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

        Parameters
        ----------
        images : iterable of array_like or path
            The images.
        boxes, labels, ignore : sequence, optional
            One entry for each image, as `Sample` takes them. One string labels every box.
            Without `boxes`, labels describe whole images.
        name : str, default "arrays"
            What results and weights call it.
        splits : dict of str to iterable of int, optional
            The positions of each split's images, by its name.

        Returns
        -------
        Dataset
            Its samples are named by their positions.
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
        return map(self._sample, range(len(self)))

    def _sample(self, position: SupportsIndex) -> Sample:
        sample = self._samples[position]
        if not self._splits:
            return sample._in_dataset(self.name, ())
        if self._splits_by_image is None:
            self._splits_by_image = splits_by_image(self._splits, len(self))
        return sample._in_dataset(self.name, self._splits_by_image[position])

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Dataset": ...
    def __getitem__(self, index: Any) -> "Sample | Dataset":
        if isinstance(index, SupportsIndex) and not getattr(index, "ndim", 0):
            return self._sample(index)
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

        Parameters
        ----------
        which : str, path, array_like or callable
            A split's name, a file that lists images, a pattern over file names, positions, a
            mask, or a function of a sample.
        name : str, optional
            By default, this dataset's.

        Returns
        -------
        Dataset
            It shares this one's samples.
        """
        split = "subset"
        chosen: Any = which
        if isinstance(which, str | os.PathLike):
            names, root = [sample.name for sample in self._samples], self.load_report.root or ""
            split, chosen = choose(os.fspath(which), self.name, names, self._splits, root)
        elif callable(which):
            chosen = [position for position, sample in enumerate(self) if which(sample)]
        positions = self._positions(chosen)
        moved = np.full(len(self), -1)
        moved[positions] = np.arange(len(positions))
        splits = {key: moved[members] for key, members in self._splits.items()}
        subset = self.with_samples(
            [self._samples[position] for position in positions.tolist()],
            {key: kept for key, members in splits.items() if len(kept := members[members >= 0])},
        )
        subset.name, subset.split = name or self.name, split
        return subset

    def _positions(self, which: Iterable[int]) -> np.ndarray:
        try:
            index = which if isinstance(which, np.ndarray) else np.array(list(which))
            if index.ndim != 1:
                raise IndexError("give one list of positions, or one mask")
            return np.arange(len(self))[index] if index.size else np.empty(0, int)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"{self.name}: can't select these samples: {error}") from error

    def for_training(self) -> "Dataset":
        """The split already chosen, else trainval, else train or training, else everything."""
        return self._default_split(TRAINING_SPLITS, "training")

    def for_testing(self) -> "Dataset":
        """The split already chosen, else test, else val or valid, else everything."""
        return self._default_split(TESTING_SPLITS, "evaluation")

    def _default_split(self, preferred: Sequence[str], purpose: str) -> "Dataset":
        if self.split is not None:
            return self
        split = next((name for name in preferred if len(self._splits.get(name, ()))), None)
        chosen = self.select(split) if split else copy.copy(self)
        chosen.split = split or "all"
        taken = f"the split {split}" if split else "everything"
        _log.info("%s: %s takes %s (%d images)", self.name, purpose, taken, len(chosen))
        return chosen

    @property
    def all_samples(self) -> Sequence[Sample]:
        """The samples of the dataset as it was loaded, before any `select`."""
        return self._whole

    def with_samples(
        self, samples: Iterable[Sample], splits: Mapping[str, Iterable[int]] | None = None
    ) -> "Dataset":
        """The dataset's name, classes and settings around other samples.

        Parameters
        ----------
        samples : iterable of Sample
            The new ones.
        splits : dict of str to iterable of int, optional
            Their positions by split. By default this dataset's, if there are as many samples.

        Returns
        -------
        Dataset
            A shallow copy.
        """
        result = copy.copy(self)
        result._samples = list(samples)
        if splits is not None or len(result) != len(self):
            result._set_splits({key: result._positions(its) for key, its in (splits or {}).items()})
        return result

    def knows(self, spec: ClassSpec | str) -> bool:
        """Whether the dataset, before any `select`, has a label of a class.

        Parameters
        ----------
        spec : str
            The class, such as "car,car_side".

        Returns
        -------
        bool
            True also if some box has no label, and so takes any class.
        """
        spec = ClassSpec.parse(spec)
        return any(spec.matches(label, dialect=dialect) for label, dialect in self._labels)

    def labels_class(self, spec: ClassSpec | str) -> bool:
        """Whether an image without a class's label is known to be without the class.

        Parameters
        ----------
        spec : str
            The class, such as "car,car_side".

        Returns
        -------
        bool
            True if the dataset `knows` the class, or is `background`.
        """
        return self.background or self.knows(spec)

    def presence(self, classes: Sequence[ClassSpec | str]) -> np.ndarray:
        """Which classes each image holds.

        Parameters
        ----------
        classes : sequence of str
            Such as ["car,car_side", "person"].

        Returns
        -------
        ndarray of int8, of shape (images, classes)
            1 if present, -1 if absent, and 0 if unknown: the image has only ignored or unboxed
            instances, or the dataset never labels the class.
        """
        codes, rows = {True: 1, False: -1, None: 0}, {}
        labels = np.zeros((len(self), len(classes)), np.int8)
        for index, sample in enumerate(self._samples):
            if (key := sample._label_key()) not in rows:
                rows[key] = [codes[sample.has(spec)] for spec in classes]
            labels[index] = rows[key]
        return labels * np.array([self.labels_class(spec) for spec in classes], bool)

    def fingerprint(self) -> str:
        """A digest that changes when any image, box or label does."""
        digest = hashlib.sha256(repr((self.background, self.exhaustive)).encode())
        for sample in self._samples:
            digest.update(ascii((sample.key, sample.labels, sample.dialect)).encode())
            digest.update(sample.boxes.tobytes() + sample.ignore.tobytes())
            digest.update("".join(sorted(map(ascii, sample._info.unboxed))).encode())
            if sample.checked_classes:
                digest.update(ascii(sorted(sample.checked_classes.labels)).encode())
        return digest.hexdigest()[:32]


def _counts(counts: Mapping[str, int]) -> str:
    shown = [f"{printable(str(name))} ({count:,})" for name, count in counts.items()]
    more = f" and {len(shown) - _SHOWN} more" if shown[_SHOWN:] else ""
    return ", ".join(shown[:_SHOWN]) + more


def images_per_label(dataset: Dataset) -> Counter[tuple[str | None, str | None]]:
    """Counts by label, and by the format whose conventions it follows."""
    return Counter(
        (label, sample.dialect)
        for sample in dataset
        for label in dict.fromkeys(sample.labels)
        if not is_dont_care(label)
    )


def declared_classes(dataset: Dataset) -> list[str]:
    """The labels by their ids in the source, unused ones too; none if the source has no ids.

    Labels that are small whole numbers are ids already, so each keeps its place.
    """
    declared = [label for label in dataset.load_report.declared_classes if not is_dont_care(label)]
    labels = _used_labels(dataset)
    if labels and not declared and all(map(_SMALL_ID.fullmatch, labels)):
        return list(map(str, range(max(map(int, labels)) + 1)))
    return declared


def class_order(dataset: Dataset) -> list[str]:
    """The declared classes, then the other labels, sorted."""
    return list(dict.fromkeys([*declared_classes(dataset), *sorted(_used_labels(dataset))]))


def _used_labels(dataset: Dataset) -> set[str]:
    return {label for label, _ in dataset._labels if label and not is_dont_care(label)}


def first_classes(samples: Iterable[Sample], classes: Sequence[ClassSpec]) -> np.ndarray:
    """The first of `classes` that each image holds, or -1: its stratum when images are sampled."""
    return np.array([next((k for k, w in enumerate(classes) if s.has(w)), -1) for s in samples])
