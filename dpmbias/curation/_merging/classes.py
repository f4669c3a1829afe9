"""Which classes a merge writes, under which names, and in which order."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Sequence

from dpmbias._errors import InputError, worded
from dpmbias.curation._class_names import SameClass, is_spelling_variant, joined
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._measure import Measurements
from dpmbias.data import ClassSpec, Dataset, declared_classes, normalize_label, printable

_log = logging.getLogger(__name__)


def merged_classes(record: Measurements, given: Sequence[ClassSpec]) -> list[ClassSpec]:
    """The `given` classes, or all, each with every spelling of its name.

    Names that may or may not be one class raise `InputError`, since only the user can know.
    """
    as_labelled, datasets = record.as_labelled, record.datasets
    names = [spec.name for spec in as_labelled.classes]
    certain = [it for it in record.same_classes if is_spelling_variant(names[it[0]], names[it[1]])]
    specs = joined(as_labelled, certain)
    for spec in specs:
        if spec not in as_labelled.classes:
            _log.info("%s are one class", " and ".join(repr(printable(w)) for w in spec.words))
    ordered = _as_given(specs, given, datasets) if given else _as_declared(specs, datasets)
    if record.classes != specs:
        doubtful = [pair for pair in record.same_classes if pair not in certain]
        raise InputError(_question(record, doubtful, ordered))
    return ordered


def _question(record: Measurements, pairs: Sequence[SameClass], ordered: list[ClassSpec]) -> str:
    """The options that join the doubtful names, and those that keep them apart."""
    by_word = {word: spec for spec in record.classes for word in spec.words}
    classes = record.as_labelled.classes
    pairs = [pair for pair in pairs if classes[pair.first].name in by_word]
    others = [classes[number] for pair in pairs for number in pair[:2]]
    listed = {word for spec in ordered for word in spec.words}
    apart = [*ordered, *dict.fromkeys(spec for spec in others if spec.name not in listed)]
    together = dict.fromkeys(by_word.get(spec.name, spec) for spec in ordered)
    examples = "; ".join(
        f"{classes[first].name!r} and {classes[second].name!r} ({reason})"
        for first, second, reason in pairs
    )
    return (
        f"these may be two names of one class: {examples}.\n"
        f"To join them, give: {_options(list(together))}\n"
        f"To keep them apart, give: {_options(apart)}"
    )


def _options(specs: Sequence[ClassSpec]) -> str:
    texts = list(map(str, specs))
    return worded(f"classes={texts}", shlex.join(part for it in texts for part in ("--class", it)))


def _told_apart(spec: ClassSpec, datasets: Sequence[Dataset]) -> tuple[Dataset, list[str]] | None:
    """A dataset that declares several of the class's spellings, each with an id of its own."""
    for dataset in datasets:
        if len(labels := list(filter(spec.matches, dataset.load_report.declared_classes))) > 1:
            return dataset, labels
    return None


def _as_given(
    specs: list[ClassSpec], given: Sequence[ClassSpec], datasets: Sequence[Dataset]
) -> list[ClassSpec]:
    """Two classes may differ only in case, such as K and k, if one dataset declares both."""
    words, by_key = {word for spec in given for word in spec.words}, defaultdict(list)
    for spec in given:
        for key, word in {normalize_label(word): word for word in spec.words}.items():
            by_key[key].append(word)
    for key, spellings in by_key.items():
        dataset, labels = _told_apart(ClassSpec((key,)), datasets) or (None, [])
        if len(spellings) > 1 and not set(spellings) <= set(labels):
            raise InputError(
                f"{key!r} is given twice, for two classes; commas join a class's words"
            )
        used = [label for label in labels if dataset and label in dataset.classes]
        if dataset and len(used) > 1 and not words.issuperset(used):
            raise InputError(
                f"{dataset.name}: declares {' and '.join(map(repr, used))} as two classes; "
                f"give {_options([ClassSpec(tuple(used))])} to join them, "
                f"or {_options([ClassSpec((label,)) for label in used])} to keep them apart"
            )
    return specs


def _as_declared(specs: list[ClassSpec], datasets: Sequence[Dataset]) -> list[ClassSpec]:
    """In the order of the sources' ids, unused classes too, if they agree on one."""
    specs = [part for spec in specs for part in _split(spec, datasets)]
    label_map, unused = LabelMap(datasets, specs), dict[str, ClassSpec]()
    orders = []
    for dataset in datasets:
        labels, order = declared_classes(dataset), []
        for label, number in zip(labels, label_map.named(labels), strict=True):
            if number is None:
                order.append(unused.setdefault(normalize_label(label), ClassSpec((label,))))
            else:
                order.append(label_map.classes[number])
        orders.append(order)
    longest = max(orders, key=len)
    if all(order == longest[: len(order)] for order in orders):
        return list(dict.fromkeys([*longest, *specs]))
    return [spec for number, spec in enumerate(specs) if label_map.holders(number)]


def _split(spec: ClassSpec, datasets: Sequence[Dataset]) -> list[ClassSpec]:
    """One class for each spelling that a dataset declares. The others go to the first in use."""
    if (found := _told_apart(spec, datasets)) is None:
        return [spec]
    dataset, labels = found
    used = dataset.classes
    first, *rest = sorted(labels, key=lambda label: label not in used)
    others = (word for word in spec.words if word not in labels)
    return [ClassSpec((first, *others)), *(ClassSpec((label,)) for label in rest)]
