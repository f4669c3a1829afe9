"""How two datasets' labels differ on the pictures that both hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dpmbias.curation._duplicates.search import Duplicates
from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._places import Place
from dpmbias.data import may_have_regions
from dpmbias.metrics import iou, share_inside

_SAME_CLASS_OVERLAP, _OTHER_CLASS_OVERLAP = 0.25, 0.5
_LEAST_VISIBLE = 0.75
_CLOSENESS = ("exact", "near", "flipped", "turned", "cropped")
_COPIES_TRIED = 8


class Labelling(NamedTuple):
    """One dataset's labels on a shared picture. Each array has a row for each box.

    `counted` boxes are not ignored, and lie in the part that both images show. `partners` are
    positions among the other dataset's boxes, or -1. `moved` are the boxes in its image's pixels.
    """

    place: Place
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


def shared_pictures(
    places: Sequence[Place], duplicates: Duplicates, label_map: LabelMap, boxed: set[str]
) -> list[SharedPicture]:
    """Pairs of copies in two of the `boxed` datasets, with their boxes matched."""
    pictures = []
    for group in duplicates.members():
        held = defaultdict(list)
        for position in group.tolist():
            if places[position].dataset in boxed:
                held[places[position].dataset].append(position)
        for ours, theirs in combinations(held.values(), 2):
            for one, other in _closest(ours[:_COPIES_TRIED], theirs[:_COPIES_TRIED], duplicates):
                mapping = duplicates.mapping(one, other)
                pictures.append(_matched(places[one], places[other], mapping, label_map))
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


def _matched(one: Place, other: Place, mapping: np.ndarray, classes: LabelMap) -> SharedPicture:
    to_other = np.diag([*other.sample.size, 1]) @ mapping / (*one.sample.size, 1)
    moved, counted = _moved(one, other, to_other, classes)
    moved_back, other_counted = _moved(other, one, np.linalg.inv(to_other), classes)
    clipped = _transformed(moved_back, to_other)
    ours, theirs = classes.of(one.sample)[: len(moved)], classes.of(other.sample)[: len(clipped)]
    overlaps, same = iou(moved, clipped), ours[:, None] == theirs
    fits = overlaps >= np.where(same, _SAME_CLASS_OVERLAP, _OTHER_CLASS_OVERLAP)
    rows, columns = np.nonzero(fits & (ours[:, None] != REGION) & (theirs != REGION))
    order = np.argsort(-(overlaps + 0.25 * same)[rows, columns], kind="stable")
    partners, other_partners = np.full(len(moved), -1), np.full(len(clipped), -1)
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if partners[row] < 0 and other_partners[column] < 0:
            partners[row], other_partners[column] = column, row
    return (
        Labelling(one, counted, partners, moved),
        Labelling(other, other_counted, other_partners, moved_back),
    )


def _moved(
    place: Place, target: Place, mapping: np.ndarray, classes: LabelMap
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes clipped to the target's image, and which of them it should have a box for."""
    sample = place.sample
    boxes = _transformed(sample.boxes, mapping)
    frame = np.array([0, 0, *target.sample.size])
    counted = ~sample.ignore[: len(boxes)] & (share_inside(boxes, [frame])[:, 0] >= _LEAST_VISIBLE)
    boxes = boxes.clip(0, np.tile(frame[2:], 2))
    numbers = classes.of(sample)[: len(boxes)]
    for number in set(numbers[counted].tolist()) if may_have_regions(target.sample) else ():
        if len(regions := target.sample.regions(classes.classes[number])):
            counted &= (numbers != number) | (share_inside(boxes, regions).max(axis=1) < 0.5)
    return boxes, counted


def _transformed(boxes: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    corners = boxes.reshape(-1, 2, 2) @ mapping[:2, :2].T + mapping[:2, 2]
    return np.sort(corners, axis=1).reshape(-1, 4)


def compare_labels(
    pictures: Sequence[SharedPicture], label_map: LabelMap
) -> dict[tuple[str, str, int], LabelComparison]:
    """By `own`, `other` and class. Each comparison has its reverse."""
    by_pair = defaultdict(list)
    for one, other in pictures:
        by_pair[one.place.dataset, other.place.dataset].append((one, other))
        by_pair[other.place.dataset, one.place.dataset].append((other, one))
    found: dict[tuple[str, str, int], LabelComparison] = {}
    for (name, other_name), shared in by_pair.items():
        for own, other in shared:
            ours, theirs = label_map.of(own.place.sample), label_map.of(other.place.sample)
            sizes = _log_sides(own.moved), _log_sides(other.place.sample.boxes)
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
