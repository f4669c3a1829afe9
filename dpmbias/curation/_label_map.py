"""Every label of some datasets, sorted into classes."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from dpmbias.data import NO_LABEL, ClassSpec, Dataset, Sample, images_per_label, normalize_label

REGION = -1
"""The class of a region that is to be ignored, whatever it holds."""


class LabelMap:
    """The `chosen` classes, then one for each other label, in the order of the alphabet.

    Labels that differ only in case are one class, unless both are chosen.
    Boxes with no label take the chosen class if there is just one, and are otherwise a class of
    their own. With `everything`, the given classes only join labels, and none counts as chosen.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        chosen: Sequence[ClassSpec] = (),
        *,
        everything: bool = False,
    ) -> None:
        self.chosen = 0 if everything else len(chosen)
        labels = dict.fromkeys(key for dataset in datasets for key in images_per_label(dataset))
        by_word = {normalize_label(word): spec for spec in reversed(chosen) for word in spec.words}
        as_spelt = {word: spec for spec in reversed(chosen) for word in spec.words}
        found = {}
        # The shortest come first, so that "PASpersonWalking" and LabelMe's "car side" find theirs.
        for label, dialect in sorted(labels, key=lambda key: len(key[0] or "")):
            name, spec = NO_LABEL if label is None else label, as_spelt.get(label or "")
            if label is None and self.chosen == 1:
                spec = chosen[0]
            elif normalize_label(name) not in by_word and (
                dialect == "labelme" or name.startswith("PAS")
            ):
                spec = next((w for w in by_word.values() if w.matches(name, dialect=dialect)), None)
            found[label, dialect] = spec or by_word.setdefault(
                normalize_label(name), ClassSpec((name,))
            )
        first = list(chosen[: self.chosen])
        others = {*by_word.values(), *chosen}.difference(first)
        self.classes = first + sorted(
            others, key=lambda spec: (normalize_label(spec.name), spec.name)
        )
        numbers = {spec: number for number, spec in enumerate(self.classes)}
        self._numbers = {key: numbers[spec] for key, spec in found.items()}
        self._by_word = {word: numbers[spec] for word, spec in by_word.items()}
        self._as_spelt = {word: numbers[spec] for word, spec in as_spelt.items()}
        self.images = {dataset.name: self._count(dataset) for dataset in datasets}
        """By dataset, how many images hold each class."""

    @property
    def wanted(self) -> range:
        """The numbers of the chosen classes, or of all."""
        return range(self.chosen or len(self.classes))

    def of(self, sample: Sample) -> np.ndarray:
        """The class (n,) of each of the sample's labels."""
        dialect = sample.dialect
        return np.array(
            [self._numbers.get((label, dialect), REGION) for label in sample.labels], int
        )

    def named(self, labels: Iterable[str]) -> list[int | None]:
        """The class of each label from elsewhere, such as a model's."""
        return [
            self._as_spelt.get(label, self._by_word.get(normalize_label(label))) for label in labels
        ]

    def holders(self, number: int) -> list[str]:
        """The datasets that label a class."""
        return [name for name, counts in self.images.items() if counts[number]]

    def _count(self, dataset: Dataset) -> Counter[int]:
        counts = Counter(number for sample in dataset for number in set(self.of(sample).tolist()))
        del counts[REGION]
        return counts
