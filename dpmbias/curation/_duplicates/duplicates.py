"""What a search found: which images are the same picture, which belong together, and which leak."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.curation._duplicates.graph import Graph, repeated
from dpmbias.curation._duplicates.links import Likeness, Link

LEAST_OVERLAP = 0.3  # share of an image that another must show, for the two to leak
WAYS_TO_LEAK = ("copy", "source", "overlap", "frame")
"""The same picture; versions of one source file; a shared part; neighbouring frames."""

_NARROWER = 0.03  # difference of the shares that two copies show of each other
_FRAMES_OF_A_FIXED_CAMERA = 8  # fewer are rather edited versions of one photo


class Leak(NamedTuple):
    """An image, one on another side of a split that it touches, and one of `WAYS_TO_LEAK`."""

    image: int
    other: int
    way: str


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Which images repeat each other. Images are named by position, and sets by their first.

    *Same picture* holds between two images and is not transitive: ask `relation`. The arrays are
    transitive, so they can decide a split, but only `identical` can say that an image is spare.
    """

    graph: Graph
    readable: np.ndarray
    copies: np.ndarray
    """(n,) sets in which each image is the same picture as some other."""
    sources: np.ndarray
    """(n,) sets of versions of one source file, by their names and their pixels."""
    versions: np.ndarray
    """(n,) sets of near duplicates: copies, sources, and small scenes. A clip is not one set."""
    groups: np.ndarray
    """(n,) all that belongs on one side of a split: those, clips, and views of one scene."""
    viewpoints: np.ndarray
    """(n,) sets that show one scene from just the same spot, as a fixed camera's frames do."""

    @property
    def identical(self) -> np.ndarray:
        """(n,) sets with exactly the same pixels."""
        return self.graph.identical

    def members(self) -> list[np.ndarray]:
        """The positions in each set of `copies` that has two or more, ordered by the first."""
        return repeated(self.copies)

    def copy(self, source: int, target: int) -> Link | None:
        """The link of two images that were found to be the same picture."""
        link = self.graph.known(source, target)
        return link if link is not None and link.is_copy else None

    def relation(self, source: int, target: int) -> str | None:
        """One of `RELATIONS`, if two images were found to be the same picture."""
        link = self.copy(source, target)
        return None if link is None else link.relation

    def mapping(self, source: int, target: int) -> np.ndarray:
        """The map (3, 3) from one copy's unit square to another's."""
        link = self.copy(source, target)
        if link is None:
            raise ValueError(f"the images {source} and {target} are not the same picture")
        return link.mapping

    def derived(self) -> np.ndarray:
        """(n,) whether an image is a cropped or rotated copy of one that shows more."""
        is_derived = np.zeros(len(self.copies), bool)
        for pair, link in self.graph.links.items():
            if link and link.is_copy and abs(link.shares[0] - link.shares[1]) > _NARROWER:
                is_derived[pair[link.shares[0] < link.shares[1]]] = True
        return is_derived[self.identical]

    def copies_of(self, position: int) -> dict[int, Link]:
        """The images that were found to be the same picture; first those that show most of it.

        Of identical images, only the first is given.
        """
        linked = self.graph.linked.get(self.identical[position], ())
        links = [(other, link) for other in linked if (link := self.copy(position, other))]
        return dict(sorted(links, key=lambda each: (-each[1].shares[0], each[1].change)))

    def of_fixed_cameras(self, is_present: np.ndarray) -> np.ndarray:
        """(n,) whether many of the present images have an image's viewpoint."""
        frames = self.sources[self.identical[is_present]]
        return frame_counts(self.viewpoints, frames) >= _FRAMES_OF_A_FIXED_CAMERA

    def leaks(self, sides: np.ndarray, least_overlap: float = LEAST_OVERLAP) -> list[Leak]:
        """For each image, an image that it touches on each other side; the surest way first.

        `sides` (n,) are numbers, and an image with a negative one is passed over.
        """
        present = np.flatnonzero(sides >= 0).tolist()
        of_cameras = self.of_fixed_cameras(sides >= 0)
        by_pixels, by_source = defaultdict(list), defaultdict(list)
        for position in present:
            by_pixels[int(self.identical[position])].append(position)
            by_source[int(self.sources[position])].append(position)
        touching = [(its, its, "copy") for its in by_pixels.values() if len(its) > 1]
        touching += [(its, its, "source") for its in by_source.values() if len(its) > 1]
        for one, other in self.graph.pairs(Likeness.CHANGED):
            is_camera = of_cameras[one] or of_cameras[other]
            if way := way_to_leak(self.graph.links[one, other], is_camera, least_overlap):
                touching.append((by_pixels.get(one, []), by_pixels.get(other, []), way))
        touching += [([one], [other], "frame") for one, other in self.graph.frames(present)[0]]
        found: dict[tuple[int, int], Leak] = {}
        for ours, theirs, way in sorted(touching, key=lambda each: WAYS_TO_LEAK.index(each[2])):
            for image, other in (*_across(ours, theirs, sides), *_across(theirs, ours, sides)):
                found.setdefault((image, sides[other]), Leak(image, other, way))
        return list(found.values())


def way_to_leak(link: Link | None, is_camera: bool, least_overlap: float) -> str | None:
    """How the pixels of two images show the same, if they do.

    All of a fixed camera's frames show one scene, so there only an unchanged one counts.
    """
    least = Likeness.SAME if is_camera else Likeness.CHANGED
    if link is None or link.likeness < least or max(link.shares) < least_overlap:
        return None
    return "copy" if link.is_copy else "overlap"


def frame_counts(viewpoints: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(n,) how many different ones of the `frames`, which are positions, have each viewpoint."""
    return np.bincount(viewpoints[np.unique(frames)], minlength=len(viewpoints))[viewpoints]


def _across(ours: Iterable[int], theirs: list[int], sides: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each of our images, with the first of theirs on each other side."""
    firsts = {sides[position]: position for position in reversed(theirs)}
    for image in ours:
        yield from ((image, other) for side, other in firsts.items() if side != sides[image])
