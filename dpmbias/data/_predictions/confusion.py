"""What the labels under a model's detections say of its classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from dpmbias.data._classes import ClassSpec, label_forms, normalize_label
from dpmbias.data._dataset import Dataset
from dpmbias.data._predictions.evidence import Rank, Support
from dpmbias.data._predictions.numberings import Numbering
from dpmbias.data._predictions.overlap import Hits

Written = str | int  # a class as the file gives it

# A written class and a label are a pair if each goes with the other far more than with the next.
_PAIR_RATIO = 2.0
_PAIR_Z = 1.7  # standard deviations of the lead; three boxes against none reach it
# Among many classes, a model may confuse two rare ones. A pair refutes a numbering from:
_REFUTING_BOXES = 10  # so many boxes,
_REFUTING_SHARE = 0.25  # or this share of all the labels that were found
# With no such pair, it is refuted if it names few of the labels found right:
_FEW_AGREE = 0.25  # under this share,
_MANY_HITS = 20  # of at least so many;
_FEW_HITS = 3  # or of so many,
_CONSISTENT = 0.8  # if this share of all are found by their class's usual number
_MOST_CLASSES = 0.75  # share of the classes found that a far-fetched numbering must name right
_STRAY_SHARE = 0.05  # of the labels found, that a number which stays nameless may lie on


class Confusion:
    """How often each written class lies on each of the dataset's classes.

    `pairs` has the label of each written class that clearly has one, and no other shares.
    """

    def __init__(self, hits: Hits, dataset: Dataset, specs: Sequence[ClassSpec]) -> None:
        self._dataset, self._specs = dataset, specs
        self._spec = cache(self._find_spec)
        self._dialect = dataset[0].dialect
        self._spellings: dict[str, str] = {}
        self._hits: Hits = Counter()
        self._labels_under: dict[Written, Counter[str]] = defaultdict(Counter)
        self._classes_on: dict[str, Counter[Written]] = defaultdict(Counter)
        for (written, spelt), count in hits.items():
            label = self._one_spelling(spelt)
            self._hits[written, label] += count
            self._labels_under[written][label] += count
            self._classes_on[label][written] += count
        # A model that never mixes two classes up is believed on its rare ones too.
        is_exact = len(self._hits) == len(self._labels_under) == len(self._classes_on)
        is_exact = is_exact and self._hits.total() >= _MANY_HITS
        self.pairs = {
            written: label
            for written, label in self._hits
            if is_exact
            or (
                _leads(self._labels_under[written], label)
                and _leads(self._classes_on[label], written)
            )
        }

    def _find_spec(self, name: str) -> ClassSpec:
        return next((spec for spec in self._specs if spec.matches(name)), ClassSpec((name,)))

    def _class(self, name: str) -> str:
        return normalize_label(self._spec(name).name)

    def _classes_of(self, label: str) -> set[str]:
        return set(map(self._class, label_forms(label, self._dialect)))

    def _one_spelling(self, label: str) -> str:
        return self._spellings.setdefault(self._class(label), label)

    def _agree(self, name: str | None, label: str) -> bool:
        return name is not None and self._class(name) in self._classes_of(label)

    def _named(self, names: Iterable[str]) -> set[str]:
        """The labels found that have one of these names."""
        classes = set(map(self._class, names))
        return {label for label in self._classes_on if self._classes_of(label) & classes}

    def support(self, numbering: Numbering) -> Support:
        """For each label that a numbered detection lies on, whether that has the label's class."""
        cases = [case for case in self._hits if isinstance(case[0], int)]
        counts = [self._hits[case] for case in cases]
        names = [numbering.names.get(int(written)) for written, _ in cases]
        agrees = [self._agree(name, label) for name, (_, label) in zip(names, cases, strict=True)]
        fit = np.repeat(np.array(agrees, float), counts)
        meaning = np.repeat(np.array(names, str), counts)
        # One common class can be right by coincidence, so classes are counted, not boxes.
        usual = {label: its.most_common(1)[0][0] for label, its in self._classes_on.items()}
        right = sum(
            agree for (w, label), agree in zip(cases, agrees, strict=True) if usual[label] == w
        )
        least = _MOST_CLASSES * len(usual) if numbering.rank == Rank.FAR_FETCHED else 1
        is_supported = 2 * fit.sum() > len(fit) and right >= least
        return Support(fit, np.ones(len(fit)), meaning, bool(is_supported))

    def objection(self, numbering: Numbering) -> str | None:
        """What refutes the numbering, if the labels do."""
        names: dict[Written, str] = dict(numbering.names.items())
        strays = self.strays(names)
        if numbering.is_stated:  # The model may have another word for the label's class.
            named = self._named(names.values())
            strays = {
                written: label
                for written, label in strays.items()
                if self._dataset.knows(self._spec(names[written])) or label in named
            }
        counts = {written: self._hits[written, label] for written, label in strays.items()}
        is_exchange = not self._named(map(names.__getitem__, strays)).isdisjoint(strays.values())
        if counts and (
            is_exchange
            or max(counts.values()) >= _REFUTING_BOXES
            or sum(counts.values()) >= _REFUTING_SHARE * self._hits.total()
        ):
            worst = max(counts, key=counts.__getitem__)
            return (
                f"by {numbering.description}, class {worst} is {names[worst]!r}, "
                f"but {counts[worst]} of its detections lie on {strays[worst]!r}"
            )
        used = {written: names[written] for written in names if written in self._labels_under}
        right, found = self.agreement(used)
        consistent = sum(max(its.values()) for its in self._classes_on.values())
        is_consistent = found >= _FEW_HITS and consistent >= _CONSISTENT * self._hits.total()
        if right < _FEW_AGREE * found and (found >= _MANY_HITS or is_consistent):
            return (
                f"by {numbering.description}, only {right} of the {found} labels that it finds "
                "get their own class"
            )
        return None

    def strays(self, names: Mapping[Written, str]) -> dict[Written, str]:
        """The pairs whose label is not what `names` says.

        A class that is also the one to find its own labels is merely too eager: cars and vans.
        """
        return {
            written: label
            for written, label in self.pairs.items()
            if written in names and not self._finds_its_own(written, names[written])
        }

    def _finds_its_own(self, written: Written, name: str) -> bool:
        own = (self._classes_on[it] for it in self._labels_under[written] if self._agree(name, it))
        return any(counts[written] == max(counts.values()) for counts in own)

    def agreement(self, names: Mapping[Written, str]) -> tuple[int, int]:
        """Of the labels found whose class is among `names`: how many got it, and their count."""
        named = self._named(names.values())
        right = found = 0
        for (written, label), count in self._hits.items():
            if written in names and label in named:
                found += count
                if self._agree(names[written], label):
                    right += count
        return right, found

    def inferred_names(
        self, numbers: Sequence[int], labels: Iterable[str]
    ) -> dict[int, str] | None:
        """Each number's paired label, if that leaves no number or else none of `labels` open."""
        names = {number: self.pairs[number] for number in numbers if number in self.pairs}
        open_labels = set(map(self._one_spelling, labels)).difference(names.values())
        if not names or (open_labels and len(names) < len(numbers)):
            return None
        for number in set(numbers).difference(names):  # Two of the model's classes may be one here.
            under = self._labels_under.get(number, Counter())
            if under.total() > _STRAY_SHARE * self._hits.total():
                return None
        return {number: names.get(number, f"class {number}") for number in numbers}


def _leads(counts: Counter, key: Written) -> bool:
    own = counts[key]
    rival = max((count for other, count in counts.items() if other != key), default=0)
    return own >= _PAIR_RATIO * rival and own - rival >= _PAIR_Z * math.sqrt(own + rival)
