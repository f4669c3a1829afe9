"""The fixes that follow from copies of a picture, and which fixes can matter to a merge."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dpmbias._errors import worded
from dpmbias.curation._duplicates.links import UNCHANGED
from dpmbias.curation._fixes import MODEL, Fix, Label
from dpmbias.curation._measure import Measurements
from dpmbias.curation._merge_plan import Entry, parse_group, settle
from dpmbias.curation._merging.join_labels import SAME_OBJECT
from dpmbias.data import transform_boxes
from dpmbias.metrics import iou

_log = logging.getLogger(__name__)


def proposed_fixes(
    record: Measurements,
    of_models: Iterable[Fix] = (),
    *,
    prefer: Sequence[str] = (),
    seed: int = 0,
) -> list[Fix]:
    """Copies to drop, boxes that another dataset has on the same picture, and then `of_models`.

    Fixes that would change nothing in a merge with this `prefer` and `seed` are left out.
    """
    fixes = [*_changed_copies(record), *_missing_boxes(record), *of_models]
    if not fixes:
        return []
    entries = _merge_plan(record, prefer, seed)
    kept = {(e.sample.dataset, e.sample.name) for e in entries if e.is_kept}
    keepers = {
        (copy.sample.dataset, copy.sample.name): (entry, affine)
        for entry in entries
        for copy, affine in entry.copies
    }
    # Of such a dataset the merge keeps nothing, so it was given in order to be preferred.
    replaced = {dataset.name for dataset in record.datasets} - {dataset for dataset, _ in kept}

    def matters(fix: Fix) -> bool:
        image = fix.dataset, fix.sample.name
        if image in kept or fix.dataset in replaced:
            return True
        return image in keepers and _changes_the_kept_picture(fix, *keepers[image], record)

    wanted = list(filter(matters, fixes))
    option = worded("prefer", "--prefer")
    boxes = Counter(fix.dataset for fix in fixes if fix.new is not None)
    for name, count in (boxes - Counter(f.dataset for f in wanted if f.new is not None)).items():
        advice = "" if name in prefer else f"; to keep its copies, give {option} {name}"
        text = "%s: %d fixes are not proposed, since a merge drops their images%s"
        _log.info(text, name, count, advice)
    for name in sorted(replaced.intersection(boxes)):
        _log.info("%s: a merge keeps none of its images, or their fixes, without %s", name, option)
    return wanted


def _merge_plan(record: Measurements, prefer: Sequence[str], seed: int) -> list[Entry]:
    label_map, entries = record.label_map, []
    for sample, is_readable in zip(record.samples, record.duplicates.readable, strict=True):
        numbers = label_map.of(sample)[: len(sample.boxes)].tolist()
        entries.append(Entry(sample, [number for number in numbers if number in label_map.wanted]))
        if not is_readable:
            entries[-1].drop("can't be decoded")
    group = parse_group(None, record.samples)
    with _no_warnings_of_the_plan():
        found = record.duplicates
        settle(entries, record.datasets, found, prefer=prefer, group=group, split=None, seed=seed)
    return entries


@contextmanager
def _no_warnings_of_the_plan() -> Iterator[None]:
    """They speak of a merged folder, and none is written here."""
    logger = logging.getLogger("dpmbias.curation._merge_plan")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _changes_the_kept_picture(
    fix: Fix, kept: Entry, affine: np.ndarray, record: Measurements
) -> bool:
    """Whether a model's box on a dropped copy is one that the kept picture lacks."""
    if fix.source != MODEL or fix.new is None:
        return False
    (number,) = record.label_map.named([fix.new.name])
    boxes = kept.sample.boxes
    same_class = boxes[record.label_map.of(kept.sample)[: len(boxes)] == number]
    return not (iou(transform_boxes(fix.new.box[None], affine), same_class) >= SAME_OBJECT).any()


def _changed_copies(record: Measurements) -> Iterator[Fix]:
    """Each is itself a copy of a better image of its split, which stays.

    `merge` drops unchanged copies by itself. The others may be meant as augmentation.
    """
    samples, found = record.samples, record.duplicates
    is_derived = found.derived()
    for group in found.members():
        staying: dict[tuple[str, tuple[str, ...], int], int] = {}
        for position in sorted(group, key=lambda p: (is_derived[p], -len(samples[p].boxes))):
            sample = samples[position]
            for file, link in found.copies_of(position).items():
                better = staying.get((sample.dataset, sample.splits, file))
                if better is not None and link.is_inside and link.relation not in UNCHANGED:
                    reason = f"{link.relation} copy of {samples[better].name}"
                    yield Fix("drop", sample.dataset, sample, reason, "copies")
                    break
            else:
                file = int(found.identical[position])
                staying.setdefault((sample.dataset, sample.splits, file), position)


def _missing_boxes(record: Measurements) -> Iterator[Fix]:
    for comparison in record.label_gaps():
        name, source = record.label_map.classes[comparison.number].name, comparison.own
        for own, other, index in comparison.unmatched:
            new, sample = Label(name, own.moved[index]), other.sample
            yield Fix("add", sample.dataset, sample, "missing label", f"dataset {source}", new=new)
