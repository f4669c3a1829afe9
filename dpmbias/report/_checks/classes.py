"""Which classes the datasets share, and which only some of them label."""

from collections import Counter
from collections.abc import Sequence

from dpmbias._table import Table
from dpmbias.data._classes import ClassWords, fold, is_dont_care
from dpmbias.data._dataset import Dataset
from dpmbias.report._findings import Content, Evidence, Finding, counted, listed

_LEAST_IMAGES = 8
_MOST_CANDIDATES = 300
_NAMED = 3


def class_counts(
    datasets: Sequence[Dataset], chosen: Sequence[ClassWords] = ()
) -> dict[ClassWords, list[int]]:
    """Images per dataset of the `chosen` classes, then of the commonest other labels."""
    counts = [_images_per_label(dataset) for dataset in datasets]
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


def _images_per_label(dataset: Dataset) -> Counter[tuple[str | None, str | None]]:
    return Counter(
        (label, sample._dialect)
        for sample in dataset
        for label in dict.fromkeys(sample.labels)
        if not is_dont_care(label)
    )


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


def class_coverage(datasets: Sequence[Dataset], classes: Sequence[ClassWords]) -> Content:
    """Classes that one dataset labels and another doesn't."""
    names = [dataset.name for dataset in datasets]
    counts = class_counts(datasets, classes)
    ordered = sorted(counts, key=lambda words: (words not in classes, -sum(counts[words])))
    partial = [words for words in ordered if not all(counts[words])]
    rows = [[words.name, *(count or None for count in counts[words])] for words in ordered]
    yield Evidence(
        "classes",
        5,
        "Which dataset labels what",
        "Images with each label. A dash means that the dataset never labels it. If the "
        "objects are there all the same, a merged model is taught that they are background. "
        "If two datasets use different words for one class, join them: --class car,automobile.",
        Table("Images per class", ["class", *(f"in {name}" for name in names)], rows),
    )
    if not partial:
        text = "No class is labelled in one dataset and not in another."
        yield Finding("classes", "fine", text, 0, "0", "classes")
        return
    lacking = {
        words: [n for n, c in zip(names, counts[words], strict=True) if not c] for words in partial
    }
    examples = "; ".join(f"no “{w.name}” in {listed(lacking[w])}" for w in partial[:_NAMED])
    matters = partial[0] in classes
    yield Finding(
        "classes",
        "warning" if matters else "note",
        f"{len(partial)} of {counted(len(counts), 'class', 'classes')} "
        f"{'is' if len(partial) == 1 else 'are'} labelled in only some of the datasets: "
        f"{examples}{'; and more' * (len(partial) > _NAMED)}.",
        len(partial),
        str(len(partial)),
        "classes",
        tuple(lacking[partial[0]]),
        summary=matters,
    )
