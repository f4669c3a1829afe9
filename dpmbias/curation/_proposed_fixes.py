"""The fixes that follow from copies of a picture, with no model."""

from collections import defaultdict
from collections.abc import Iterator

from dpmbias.curation._fixes import Fix, Label
from dpmbias.curation._measure import Measurements


def proposed_fixes(record: Measurements) -> list[Fix]:
    """Changed copies to drop, then boxes that another dataset has on the same picture."""
    return [*_changed_copies(record), *_missing_boxes(record)]


def _changed_copies(record: Measurements) -> Iterator[Fix]:
    """`merge` drops unchanged copies by itself. The others may be meant as augmentation."""
    samples = record.samples
    for group in record.duplicates.members():
        by_split = defaultdict(list)
        for position in group.tolist():
            for split in samples[position].splits or [None]:
                by_split[samples[position].dataset, split].append(position)
        for positions in by_split.values():
            best = max(positions, key=lambda position: len(samples[position].boxes))
            for position in positions:
                if (relation := record.duplicates.relation(position, best)) not in (
                    "exact",
                    "near",
                ):
                    sample, reason = samples[position], f"{relation} copy of {samples[best].name}"
                    yield Fix("drop", sample.dataset, sample, reason, "copies")


def _missing_boxes(record: Measurements) -> Iterator[Fix]:
    for comparison in record.label_gaps():
        name, source = record.label_map.classes[comparison.number].name, comparison.own
        for own, other, index in comparison.unmatched:
            new, sample = Label(name, own.moved[index]), other.sample
            yield Fix("add", sample.dataset, sample, "missing label", f"dataset {source}", new=new)
