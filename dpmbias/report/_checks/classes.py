"""Classes that only some of the datasets label."""

from collections.abc import Sequence

from dpmbias._table import Table
from dpmbias.curation import class_counts
from dpmbias.data import ClassWords, Dataset
from dpmbias.report._findings import Content, Evidence, Finding, counted, listed

_NAMED = 3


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
        f"{examples}{'; and more' if len(partial) > _NAMED else ''}.",
        len(partial),
        str(len(partial)),
        "classes",
        tuple(lacking[partial[0]]),
        summary=matters,
    )
