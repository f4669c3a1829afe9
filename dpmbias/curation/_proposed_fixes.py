"""The fixes that follow from copies of a picture, with no model."""

from collections.abc import Iterator

from dpmbias.curation._duplicates.links import UNCHANGED
from dpmbias.curation._fixes import Fix, Label
from dpmbias.curation._measure import Measurements


def proposed_fixes(record: Measurements) -> list[Fix]:
    """Changed copies to drop, then boxes that another dataset has on the same picture."""
    return [*_changed_copies(record), *_missing_boxes(record)]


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
