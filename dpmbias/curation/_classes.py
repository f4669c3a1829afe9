"""Which classes the datasets label, and which of them they share."""

from collections import Counter
from collections.abc import Sequence

from dpmbias.data import ClassWords, Dataset, fold, images_per_label

_LEAST_IMAGES = 8
_MOST_CANDIDATES = 300


def class_counts(
    datasets: Sequence[Dataset], chosen: Sequence[ClassWords] = ()
) -> dict[ClassWords, list[int]]:
    """Images per dataset of the `chosen` classes, then of the commonest other labels."""
    counts = [images_per_label(dataset) for dataset in datasets]
    spelling: dict[str, str] = {}
    holders: Counter[str] = Counter()
    for count in counts:
        labels = {fold(label): label for (label, _), _ in count.most_common() if label}
        spelling |= {key: label for key, label in labels.items() if key not in spelling}
        holders.update(list(labels))
    others = [
        ClassWords((spelling[key],))
        for key, _ in holders.most_common(_MOST_CANDIDATES)
        if not any(words.matches(spelling[key]) for words in chosen)
    ]
    return {
        words: [
            _images_of(words, count, unlabelled=not chosen or words in chosen) for count in counts
        ]
        for words in (*chosen, *others)
    }


def _images_of(words: ClassWords, count: Counter, *, unlabelled: bool) -> int:
    return sum(
        images
        for (label, dialect), images in count.items()
        if (unlabelled or label is not None) and words.matches(label, dialect=dialect)
    )


def shared_classes(datasets: Sequence[Dataset], most: int) -> list[ClassWords]:
    """Up to `most` of the classes that the most datasets hold, by their count in the poorest."""
    counts = class_counts(datasets)
    if any(None in sample.labels for dataset in datasets for sample in dataset):
        most = 1
        counts = counts or {ClassWords(("object",)): [len(dataset) for dataset in datasets]}
    enough = {words: [n for n in row if n >= _LEAST_IMAGES] for words, row in counts.items()}
    widest = max([2, *map(len, enough.values())])
    shared = [words for words, row in enough.items() if len(row) == widest]
    return sorted(shared, key=lambda words: (-min(enough[words]), -sum(enough[words])))[:most]
