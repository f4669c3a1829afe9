"""What a merge is given: refusing what can't be merged, and the entries that it plans with."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike
from dpmbias.curation._fixes import REJECTED, Fix
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._measure import Measurements
from dpmbias.curation._merge_plan import Entry
from dpmbias.curation._merging.unlabelled import BACKGROUND
from dpmbias.data import NO_LABEL, ClassSpec, Dataset, Sample, as_background, check_outside

FixesByImage = Mapping[tuple[str, Sample], list[Fix]]

_LEAST_YOLO_SIDE = 10  # pixels
_log = logging.getLogger(__name__)


def checked_classes(
    datasets: Sequence[Dataset], classes: list[ClassSpec], prefer: Sequence[str], out: PathLike
) -> list[ClassSpec]:
    """Refuse what can't be merged. Boxes with no labels anywhere become the class "object"."""
    names = [dataset.name for dataset in datasets]
    if unknown := [name for name in prefer if name not in names]:
        raise InputError(f"can't prefer {unknown[0]!r}; the datasets are named {', '.join(names)}")
    for dataset in datasets:
        check_outside(out, dataset)
        if not dataset.has_boxes and not dataset.background:
            raise InputError(
                f"{dataset.name}: has no boxes; if its images show none of the classes, "
                f"say so with {as_background(dataset)}"
            )
    labels = {dataset.name: dataset.classes.keys() for dataset in datasets}
    if not classes and all(its <= {NO_LABEL} for its in labels.values()):
        return [ClassSpec(("object",))]
    nameless = [name for name, its in labels.items() if NO_LABEL in its]
    if nameless and len(classes) != 1:
        one = worded("class", "--class")
        raise InputError(f"{nameless[0]}: its boxes have no labels, so give exactly one {one}")
    return classes


def fixes_by_image(fixes: Sequence[Fix], label_map: LabelMap) -> FixesByImage:
    names = sorted({fix.new.name for fix in fixes if fix.new and fix.decision != REJECTED})
    for name, number in zip(names, label_map.named(names), strict=True):
        if number is None:
            _log.warning("no dataset has the class %r; its fixes are skipped", name)
    by_image = defaultdict(list)
    for fix in fixes:
        by_image[fix.dataset, fix.sample].append(fix)
    return dict(by_image)


def unrelated_datasets(
    datasets: Sequence[Dataset], label_map: LabelMap, choices: Mapping[str, str]
) -> set[str]:
    """Those that label none of the classes, and that the user has not called background."""
    unrelated = set()
    for dataset in datasets:
        specs = (label_map.classes[number] for number in label_map.wanted)
        if choices.get(dataset.name) != BACKGROUND and not any(map(dataset.labels_class, specs)):
            unrelated.add(dataset.name)
    return unrelated


def new_entries(
    record: Measurements, label_map: LabelMap, fixes: FixesByImage, unrelated: set[str], to: str
) -> list[Entry]:
    """One for each image. Those that can't or mustn't be written are dropped already."""
    entries = []
    for sample, is_readable in zip(record.samples, record.duplicates.readable, strict=True):
        numbers = label_map.of(sample)[: len(sample.boxes)].tolist()
        entries.append(entry := Entry(sample, [n for n in numbers if n in label_map.wanted]))
        listed = fixes.get((sample.dataset, sample), ())
        drops = [fix for fix in listed if fix.action == "drop" and fix.decision != REJECTED]
        if not is_readable:
            entry.drop("can't be decoded")
        elif sample.dataset in unrelated:
            entry.drop("its dataset labels none of the classes")
        elif to == "yolo" and min(sample.size) < _LEAST_YOLO_SIDE:
            entry.drop(f"under {_LEAST_YOLO_SIDE} pixels, which Ultralytics refuses")
        elif drops:
            entry.drop(
                f"dropped by a fix: {drops[0].reason or 'no reason given'}", "dropped by a fix"
            )
    return entries
