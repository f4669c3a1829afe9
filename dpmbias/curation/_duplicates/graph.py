"""The links between images that were compared, and the groups that links make."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
from scipy.sparse import csgraph, csr_array

from dpmbias.curation._duplicates.images import Images, Pair
from dpmbias.curation._duplicates.links import SAME_FILE, Likeness, Link
from dpmbias.curation._duplicates.names import sequences

_FILES_OF_A_FRAME = 4  # that are compared with the next frame's
_LEAST_STEPS_OF_A_CLIP = 3
_MOST_BREAKS = 0.1  # share of the steps from a frame to the next, in one clip


class Graph:
    """The pairs of images that were compared. Of identical images, the first stands in.

    `identical` (n,) holds that first one for each image. `is_still` (n,) marks a fixed camera's
    frames, once they are known. `links` has None for two images with nothing in common.
    """

    def __init__(self, images: Images) -> None:
        self.images = images
        self.identical = images.files
        self.is_still: np.ndarray | None = None
        self.links: dict[Pair, Link | None] = {}
        self.linked: dict[int, list[int]] = defaultdict(list)

    def known(self, one: int, other: int) -> Link | None:
        """The link from one image to another, if they were compared."""
        one, other = int(self.identical[one]), int(self.identical[other])
        if one == other:
            return SAME_FILE
        if one < other:
            return self.links.get((one, other))
        link = self.links.get((other, one))
        return None if link is None else link.reversed()

    def likeness(self, one: int, other: int) -> int:
        """That of two images, or 0 if they have no link or weren't compared."""
        pair = self._pair(one, other)
        return _likeness(SAME_FILE if pair[0] == pair[1] else self.links.get(pair))

    def compare(self, pairs: Iterable[Sequence[int]], description: str | None = None) -> None:
        """Compare the pairs that weren't yet, in an order that lets few images be read twice."""
        fresh = {self._pair(one, other) for one, other in pairs}
        todo = sorted(pair for pair in fresh if pair[0] != pair[1] and pair not in self.links)
        if len(todo) > 1:
            # Numbered among themselves, so that a few pairs cost little however many images.
            involved, ends = np.unique(np.ravel(todo), return_inverse=True)
            ranks = np.argsort(in_order_of_links(len(involved), ends))
            order = np.argsort(ranks[ends].reshape(-1, 2).max(axis=1), kind="stable")
            todo = [todo[index] for index in order]
        guesses = [self._guess(*pair) for pair in todo]
        for pair, link in zip(todo, self.images.links(todo, guesses, description), strict=True):
            self._add(pair, link)
        self._revise(todo)

    def set_cameras(self, is_still: np.ndarray) -> None:
        """Take these images as the frames of fixed cameras, and judge all links in that light."""
        self.is_still = is_still
        self._revise(self.pairs(Likeness.FAINT))

    def join_identical(self) -> None:
        """Let the first image stand in for all with its pixels, even if their bytes differ."""
        self.identical = self.joined(self.pairs(Likeness.SAME, lambda link: link.is_exact))
        links, self.links, self.linked = self.links, {}, defaultdict(list)
        # Of two links that become one, the stronger stays.
        for (one, other), link in sorted(links.items(), key=lambda each: -_likeness(each[1])):
            pair = self._pair(one, other)
            if pair[0] != pair[1] and pair not in self.links:
                is_reversed = self.identical[one] > self.identical[other]
                self._add(pair, link.reversed() if link and is_reversed else link)

    def pairs(self, least: Likeness, test: Callable[[Link], bool] | None = None) -> list[Pair]:
        """The pairs that are at least so alike, and pass the test."""
        return [
            pair
            for pair, link in self.links.items()
            if link is not None and link.likeness >= least and (test is None or test(link))
        ]

    def joined(self, pairs: Sequence[Pair]) -> np.ndarray:
        """(n,) the first image that each is connected to, by these pairs or by being identical."""
        same = np.column_stack([np.arange(len(self.identical)), self.identical])
        return connected(len(same), np.vstack([same, np.reshape(pairs, (-1, 2))]))

    def frames(self, positions: Iterable[int]) -> tuple[list[Pair], list[list[int]]]:
        """The neighbouring frames among these images, and the sequences that are one clip.

        Frames are neighbours if their numbers follow each other, and they show one scene. In a
        clip, most such frames have something in common, and there a faint likeness is enough.
        """
        found = []
        for images, steps in sequences(self.images.samples, positions):
            few = [(a[:_FILES_OF_A_FRAME], b[:_FILES_OF_A_FRAME]) for a, b in steps]
            found.append((images, [list(product(a, b)) for a, b in few]))
        self.compare((pair for _, its in found for step in its for pair in step), "finding clips")
        neighbours, clips = [], []
        for images, tried in found:
            best = np.array([max(self.likeness(*pair) for pair in step) for step in tried])
            linked, breaks = int((best > 0).sum()), int((best == 0).sum())
            least = Likeness.CHANGED
            if linked >= max(_LEAST_STEPS_OF_A_CLIP, breaks):
                least = Likeness.FAINT
                # Where the links are strong, many breaks are cuts between shots, and not misses.
                weak = linked - int((best >= Likeness.CHANGED).sum())
                if breaks <= max(weak, _MOST_BREAKS * len(tried)):
                    clips.append(images)
            neighbours += [pair for step in tried for pair in step if self.likeness(*pair) >= least]
        return neighbours, clips

    def _add(self, pair: Pair, link: Link | None) -> None:
        self.links[pair] = link
        if link is not None:
            self.linked[pair[0]].append(pair[1])
            self.linked[pair[1]].append(pair[0])

    def _pair(self, one: int, other: int) -> Pair:
        one, other = int(self.identical[one]), int(self.identical[other])
        return min(one, other), max(one, other)

    def _guess(self, one: int, other: int) -> np.ndarray | None:
        """The map between two images, by way of a third that is a copy of both."""
        for third in self.linked.get(one, ()):
            if self.likeness(one, third) == self.likeness(third, other) == Likeness.SAME:
                there, on = self.known(one, third), self.known(third, other)
                if there is not None and on is not None:
                    return on.mapping @ there.mapping
        return None

    def _revise(self, pairs: Sequence[Pair]) -> None:
        """Judge a fixed camera's frames more strictly, and other images in any hue."""
        if self.is_still is None:
            return
        frames: dict[Pair, Link] = {}
        others: dict[Pair, Link] = {}
        for pair in pairs:
            if (link := self.links[pair]) is None:
                continue
            if self.is_still[pair[0]] or self.is_still[pair[1]]:
                if link.likeness == Likeness.SAME and not link.is_exact:
                    frames[pair] = link
            elif link.likeness < Likeness.SAME and link.turn is not None:
                others[pair] = link
        for revise, links in ((self.images.strictly, frames), (self.images.in_any_hue, others)):
            self.links.update(zip(links, revise(list(links), list(links.values())), strict=True))


def _likeness(link: Link | None) -> int:
    return 0 if link is None else link.likeness


def _adjacency(count: int, pairs: Sequence[Pair] | np.ndarray) -> csr_array:
    first, second = np.reshape(pairs, (-1, 2)).astype(np.int32).T
    return csr_array((np.ones(len(first)), (first, second)), shape=(count, count))


def connected(count: int, pairs: Sequence[Pair] | np.ndarray) -> np.ndarray:
    """(count,) the first item that each is connected to by these pairs."""
    labels = csgraph.connected_components(_adjacency(count, pairs), directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def in_order_of_links(count: int, pairs: np.ndarray) -> np.ndarray:
    """The items (count,), so that the two of a pair lie close together."""
    return csgraph.reverse_cuthill_mckee(_adjacency(count, pairs))


def from_end_to_end(count: int, pairs: Sequence[Pair], start: int) -> list[int]:
    """The items that the pairs connect to `start`, by their distance from one of the farthest."""
    links = _adjacency(count, pairs)
    end = csgraph.breadth_first_order(links, start, directed=False)[0][-1]
    return csgraph.breadth_first_order(links, end, directed=False)[0][::-1].tolist()


def repeated(groups: np.ndarray) -> list[np.ndarray]:
    """The positions in each of the (n,) groups that has two or more."""
    positions = np.flatnonzero(np.bincount(groups)[groups] > 1)
    positions = positions[np.argsort(groups[positions], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[positions])) + 1
    return np.split(positions, starts) if len(positions) else []
