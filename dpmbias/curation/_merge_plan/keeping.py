"""Which images go: each for a kept image that it is itself a copy of, or that it leaks into."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.curation._duplicates.duplicates import WAYS_TO_LEAK, Duplicates, Leak, way_to_leak
from dpmbias.curation._duplicates.links import UNCHANGED, Likeness
from dpmbias.curation._merge_plan.entry import NO_SIDE, TEST, TRAIN, VAL, Entry
from dpmbias.metrics import iou, share_inside

LEAST_OVERLAP = 0.25
"""A little under `check`'s, so that no pair on the borderline is left for it to find."""

_LEAST_VISIBLE = 0.5  # share of a box that the kept copy shows
_SAME_PLACE = 0.5  # overlap of an object's boxes in two frames
_EARLIER_TRIED = 3  # kept images of the same view that an image is compared with
_HELD_OUT_TRIED = 6  # held-out images that an image is compared with, beyond the search


class Verdict(NamedTuple):
    """Why an image goes: for the image `other`, as a "repeat" or in one of `WAYS_TO_LEAK`."""

    other: int
    way: str


class Keeper:
    """Decides which images go. `is_held_out` (n,) marks those that their authors held out."""

    def __init__(
        self,
        entries: Sequence[Entry],
        found: Duplicates,
        prefer: Sequence[str],
        is_held_out: np.ndarray,
    ) -> None:
        self._entries = entries
        self._found = found
        self._graph = found.graph
        self._prefer = list(prefer)
        self._is_held_out = is_held_out
        self._is_derived = found.derived()

    def preference(self, position: int) -> int:
        dataset = self._entries[position].sample.dataset
        return self._prefer.index(dataset) if dataset in self._prefer else len(self._prefer)

    def quality(self, position: int) -> tuple[int, ...]:
        """The lower, the better: preferred, not cut from another copy, many boxes, large."""
        entry = self._entries[position]
        is_derived = int(self._is_derived[position])
        width, height = entry.sample.size
        return self.preference(position), is_derived, -len(entry.classes), -width * height

    def repeats(self, sides: np.ndarray, positions: np.ndarray) -> dict[int, Verdict]:
        """Those of the images that add nothing to a better one, which stays."""

        def rank(position: int) -> tuple[int, ...]:
            if not self._is_held_out[position]:
                return 1, *self.quality(position)
            is_derived = int(self._is_derived[position])
            return 0, -sides[position], is_derived, *self.quality(position)

        files, verdicts = self._graph.identical, {}
        stays_for: dict[int, int] = {}
        same_view: dict[tuple[int, int], list[int]] = defaultdict(list)
        for position in sorted(positions.tolist(), key=rank):
            view = same_view[self._found.copies[position], self._found.viewpoints[position]]
            copies = self._found.copies_of(position)
            near = [stays_for[file] for file in copies if file in stays_for]
            tried = dict.fromkeys(near + view[-_EARLIER_TRIED:])
            better = next((other for other in tried if self._adds_nothing(position, other)), None)
            if better is None:
                view.append(position)
            else:
                verdicts[position] = Verdict(better, "repeat")
            stays_for[files[position]] = position if better is None else better
        return verdicts

    def _adds_nothing(self, position: int, other: int) -> bool:
        """A flipped or cropped copy inside one dataset may be meant as augmentation, and stays."""
        self._graph.compare([(position, other)])
        link = self._found.copy(position, other)
        if link is None or not link.is_inside:
            return False
        ours, theirs = self._entries[position].sample, self._entries[other].sample
        if ours.dataset == theirs.dataset and link.relation not in UNCHANGED:
            return False
        if len(ours.boxes) == 0:
            return True
        boxes = _moved(ours.boxes, self.in_pixels(position, other))
        if share_inside(boxes, [(0, 0, *theirs.size)]).min() < _LEAST_VISIBLE:
            return False
        is_still = self._graph.is_still is not None and self._graph.is_still[position]
        if is_still and ours.dataset == theirs.dataset:
            # What moved before a fixed camera may show in the labels only.
            return bool(iou(boxes, theirs.boxes).max(axis=1, initial=0).min() >= _SAME_PLACE)
        return True

    def in_pixels(self, source: int, target: int) -> np.ndarray:
        """The map (3, 3) from the pixels of one copy to those of another."""
        sizes = self._entries[source].sample.size, self._entries[target].sample.size
        return np.diag([*sizes[1], 1]) @ self._found.mapping(source, target) / (*sizes[0], 1)

    def verdicts(self, sides: np.ndarray) -> dict[int, Verdict]:
        """All that go of the images with a side, so that none leaks and none is repeated."""
        late: dict[int, Verdict] = {}
        while True:
            verdicts, kept = dict(late), sides.copy()
            kept[list(late)] = NO_SIDE
            for side in (TEST, VAL, TRAIN):
                if (kept == side).any() and (kept > side).any():
                    self._follow_links(kept, side)
                    verdicts |= self._leaking(kept, side)
                    kept[list(verdicts)] = NO_SIDE
                verdicts |= self.repeats(sides, np.flatnonzero(kept == side))
                kept[list(verdicts)] = NO_SIDE
            # Among fewer frames, others are neighbours. If one of those goes, its copies may stay.
            more = self._leaking(kept, None)
            if not more:
                return verdicts
            late |= more

    def _leaking(self, sides: np.ndarray, side: int | None) -> dict[int, Verdict]:
        """The images of one side, or of any, that touch one that is more held out."""
        verdicts: dict[int, Verdict] = {}
        leaks = self._found.leaks(sides, LEAST_OVERLAP)
        for image, other, way in sorted(leaks, key=lambda leak: WAYS_TO_LEAK.index(leak.way)):
            if sides[image] < sides[other] and side in (None, sides[image]):
                verdicts.setdefault(image, Verdict(other, way))
        return verdicts

    def _follow_links(self, sides: np.ndarray, side: int) -> None:
        """Compare a held-out image with what is linked to the images that touch it, and so on.

        The search compared each image with only a few, which may all be on its own side.
        """
        graph = self._graph
        is_camera = self._found.of_fixed_cameras(sides >= 0)
        held_out = dict.fromkeys(graph.identical[sides > side].tolist())
        reached, tries = set(held_out), Counter[int]()

        def touching(pairs: list[tuple[int, int]]) -> Iterator[Leak]:
            """For each image, the one of its pairs that shows most of it."""
            links = [(link, a, b) for a, b in pairs if (link := graph.known(a, b))]
            for link, image, other in sorted(links, key=lambda each: -max(each[0].shares)):
                way = way_to_leak(link, is_camera[image] or is_camera[other], LEAST_OVERLAP)
                if way and image not in reached:
                    reached.add(image)
                    yield Leak(image, other, way)

        pairs = [(image, other) for other in held_out for image in graph.linked.get(other, ())]
        while front := list(touching(pairs)):
            pairs = []
            for between, other, _ in front:
                for image in graph.linked[between]:
                    is_open = image not in reached and tries[image] < _HELD_OUT_TRIED
                    if is_open and graph.likeness(between, image) >= Likeness.CHANGED:
                        tries[image] += 1
                        pairs.append((image, other))
            graph.compare(pairs)


def _moved(boxes: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """The upright boxes around these, once they are mapped."""
    corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ mapping[:2, :2].T + mapping[:2, 2]
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])
