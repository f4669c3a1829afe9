"""How two datasets' labels differ on the pictures that both hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dpmbias.curation._duplicates.duplicates import Duplicates
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._pairing import pair_greedily
from dpmbias.data import Sample, transform_boxes
from dpmbias.metrics import iou, share_inside

_SAME_CLASS_OVERLAP = 0.25  # IoU at which two boxes of one class are one object
_OTHER_CLASS_OVERLAP = 0.5  # and two of different classes
_LEAST_VISIBLE = 0.75  # share of a box that the other image must show
_LEAST_MISSING_COUNT = 5  # boxes that a dataset lacks, before that is more than chance
_LEAST_MISSING_SHARE = 0.1
_CLOSENESS = ("exact", "near", "flipped", "turned", "cropped")
_COPIES_TRIED = 8


class Labelling(NamedTuple):
    """One dataset's labels on a shared picture. Each array has a row for each box.

    `counted` boxes are not ignored, and lie in the part that both images show. `partners` are
    positions among the other dataset's boxes, or -1. `moved` are the boxes in its image's pixels.
    """

    sample: Sample
    counted: np.ndarray
    partners: np.ndarray
    moved: np.ndarray


SharedPicture = tuple[Labelling, Labelling]


class Difference(NamedTuple):
    """The box at `position` among `own` labels, and the `other` labels of the picture."""

    own: Labelling
    other: Labelling
    position: int


@dataclass
class LabelComparison:
    """The boxes of one class in the dataset `own`, against those of `other` on shared pictures."""

    own: str
    other: str
    number: int
    pictures: int
    boxes: int = 0
    unmatched: list[Difference] = field(default_factory=list)
    renamed: list[Difference] = field(default_factory=list)
    log_sizes: list[float] = field(default_factory=list)
    """For each box that both have, the log of its side here over its side there."""

    @property
    def lacks_many(self) -> bool:
        """Whether `other` lacks more of these boxes than two people's labels usually differ by."""
        return len(self.unmatched) >= max(_LEAST_MISSING_COUNT, _LEAST_MISSING_SHARE * self.boxes)


def shared_pictures(
    samples: Sequence[Sample], duplicates: Duplicates, label_map: LabelMap, boxed: set[str]
) -> list[SharedPicture]:
    """Pairs of copies in two of the `boxed` datasets, with their boxes matched."""
    pictures = []
    for group in duplicates.members():
        held = defaultdict(list)
        for position in group.tolist():
            if samples[position].dataset in boxed:
                held[samples[position].dataset].append(position)
        for ours, theirs in combinations(held.values(), 2):
            for one, other in _closest(ours[:_COPIES_TRIED], theirs[:_COPIES_TRIED], duplicates):
                mapping = duplicates.mapping(one, other)
                pictures.append(_matched(samples[one], samples[other], mapping, label_map))
    return pictures


def _closest(ours: list[int], theirs: list[int], found: Duplicates) -> Iterator[tuple[int, int]]:
    """Each image at most once, with its least changed copy. A rotation spoils boxes."""
    relations = {(one, other): found.relation(one, other) for one in ours for other in theirs}
    taken: set[int] = set()
    for closeness in _CLOSENESS:
        for pair, relation in relations.items():
            if relation == closeness and taken.isdisjoint(pair):
                # After one good pair, a cropped one would only count the same objects again.
                if relation == "exact" or not taken:
                    yield pair
                taken.update(pair)


def _matched(one: Sample, other: Sample, mapping: np.ndarray, classes: LabelMap) -> SharedPicture:
    to_other = np.diag([*other.size, 1]) @ mapping / (*one.size, 1)
    moved, counted = _moved(one, other, to_other, classes)
    moved_back, other_counted = _moved(other, one, np.linalg.inv(to_other), classes)
    clipped = transform_boxes(moved_back, to_other)
    ours, theirs = classes.of(one)[: len(moved)], classes.of(other)[: len(clipped)]
    overlaps, same = iou(moved, clipped), ours[:, None] == theirs
    fits = overlaps >= np.where(same, _SAME_CLASS_OVERLAP, _OTHER_CLASS_OVERLAP)
    fits &= (ours[:, None] != REGION) & (theirs != REGION)
    partners, other_partners = pair_greedily(overlaps + 0.25 * same, fits)
    return (
        Labelling(one, counted, partners, moved),
        Labelling(other, other_counted, other_partners, moved_back),
    )


def _moved(
    sample: Sample, target: Sample, mapping: np.ndarray, classes: LabelMap
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes clipped to the target's image, and which of them it should have a box for."""
    boxes = transform_boxes(sample.boxes, mapping)
    frame = np.array([0, 0, *target.size])
    counted = ~sample.ignore[: len(boxes)] & (share_inside(boxes, [frame])[:, 0] >= _LEAST_VISIBLE)
    boxes = boxes.clip(0, np.tile(frame[2:], 2))
    numbers = classes.of(sample)[: len(boxes)]
    if target.ignore.any() or not target.is_fully_labelled:
        for number in set(numbers[counted].tolist()):
            if len(regions := target.regions(classes.classes[number])):
                counted &= (numbers != number) | (share_inside(boxes, regions).max(axis=1) < 0.5)
    return boxes, counted


def compare_labels(
    pictures: Sequence[SharedPicture], label_map: LabelMap
) -> dict[tuple[str, str, int], LabelComparison]:
    """By `own`, `other` and class. Each comparison has its reverse."""
    by_pair = defaultdict(list)
    for one, other in pictures:
        by_pair[one.sample.dataset, other.sample.dataset].append((one, other))
        by_pair[other.sample.dataset, one.sample.dataset].append((other, one))
    found: dict[tuple[str, str, int], LabelComparison] = {}
    for (name, other_name), shared in by_pair.items():
        for own, other in shared:
            ours, theirs = label_map.of(own.sample), label_map.of(other.sample)
            sizes = _log_sides(own.moved), _log_sides(other.sample.boxes)
            for index in np.flatnonzero(own.counted).tolist():
                number, partner = int(ours[index]), own.partners[index]
                if (name, other_name, number) not in found:
                    for key in ((name, other_name, number), (other_name, name, number)):
                        found[key] = LabelComparison(*key, len(shared))
                comparison = found[name, other_name, number]
                comparison.boxes += 1
                if partner < 0:
                    comparison.unmatched.append(Difference(own, other, index))
                elif theirs[partner] != number:
                    comparison.renamed.append(Difference(own, other, index))
                elif other.counted[partner]:
                    comparison.log_sizes.append(sizes[0][index] - sizes[1][partner])
    return found


def _log_sides(boxes: np.ndarray) -> list[float]:
    return np.log(np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-6)).mean(axis=1).tolist()
