"""Which images are copies of one picture, and how each lies on the others.

Thumbnails and keypoints each propose pairs, with bounded work for an image. The pairs are taken
best first. One is confirmed only if its images are still apart and have not failed a few times
already, so the work stays linear however alike the images are.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cv2
import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias._progress import progress
from dpmbias.curation._duplicates.confirm import Verdict, compare, is_rotation, refined
from dpmbias.curation._duplicates.keypoints import align, sharing_keypoints
from dpmbias.curation._duplicates.summary import AREA, small_grey, summary_of
from dpmbias.curation._duplicates.thumbnails import lookalikes, turn_map
from dpmbias.data import Sample, original, pixel_digest

_CLOSE_AREA = 320 * 320
_MOST_FAILURES = 3
_FRAMES_OF_A_CAMERA = 4
_MOST_PICTURES_OF_A_SCENE = 30
_SLACK = 0.02


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Which images repeat each other. Images are named by position, and groups by their first."""

    identical: np.ndarray
    """(n,) groups with exactly the same pixels."""
    copies: np.ndarray
    """(n,) groups of copies of one picture."""
    groups: np.ndarray
    """(n,) what a split should keep together: copies, and images with the same thumbnail."""
    scenes: np.ndarray
    """(n,) those, and other views of one scene, such as neighbouring frames of a video."""
    maps: np.ndarray
    """(n, 3, 3) from each image's unit square to a frame that its copies share."""
    readable: np.ndarray

    def unless_huge(self, groups: np.ndarray) -> np.ndarray:
        """`groups`, but one that holds a fixed camera's many frames falls into its pictures."""
        pictures = np.bincount(groups[np.unique(self.copies)], minlength=len(groups))
        return np.where(pictures[groups] > _MOST_PICTURES_OF_A_SCENE, self.copies, groups)

    def members(self) -> list[np.ndarray]:
        """The positions of each picture's two or more copies, ordered by the first."""
        return repeated(self.copies)

    def mapping(self, source: int, target: int) -> np.ndarray:
        """The map (3, 3) from one copy's unit square to another's."""
        return np.linalg.solve(self.maps[target], self.maps[source])

    def relation(self, source: int, target: int) -> str:
        """One of "exact", "near" (the same view), "flipped", "turned", "cropped" or "rotated"."""
        if self.identical[source] == self.identical[target]:
            return "exact"
        mapping = self.mapping(source, target)
        if is_rotation(mapping):
            return "rotated"
        if (turn := _turn_of(mapping)) is None:
            return "cropped"
        return "near" if turn == 0 else "flipped" if np.linalg.det(mapping) < 0 else "turned"


def repeated(groups: np.ndarray) -> list[np.ndarray]:
    """The positions in each of the (n,) groups that has two or more."""
    positions = np.flatnonzero(np.bincount(groups)[groups] > 1)
    positions = positions[np.argsort(groups[positions], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[positions])) + 1
    return np.split(positions, starts) if len(positions) else []


@contextmanager
def _serial_opencv() -> Iterator[None]:
    """On images this small its own threads only spin, and they would ignore `n_jobs`."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


@_serial_opencv()
def find_duplicates(samples: Sequence[Sample], *, n_jobs: int | None = None) -> Duplicates:
    """Group the samples' images. One that can't be read is a duplicate of nothing."""
    samples = [original(sample) for sample in samples]
    summaries = list(parallel_map(summary_of, samples, n_jobs=n_jobs, description="reading images"))
    identical = np.arange(len(samples))
    first_with: dict[bytes, int] = {}
    for index, summary in enumerate(summaries):
        if summary is not None:
            identical[index] = first_with.setdefault(summary.digest, index)
    distinct = np.array(list(first_with.values()), int)
    groupings = np.tile(np.arange(len(samples)), (3, 1))
    maps = np.tile(np.eye(3), (len(samples), 1, 1))
    if len(distinct) > 1:
        sets = _search([samples[index] for index in distinct])
        groupings[:, distinct] = [distinct[each.firsts()] for each in sets]
        maps[distinct] = sets[0].maps
    copies, groups, scenes = groupings[:, identical]
    found = Duplicates(
        identical=identical,
        copies=copies,
        groups=groups,
        scenes=scenes,
        maps=maps[identical],
        readable=np.array([summary is not None for summary in summaries], bool),
    )
    return _with_same_pixels(replace(found, groups=found.unless_huge(groups)), samples)


def _with_same_pixels(found: Duplicates, samples: Sequence[Sample]) -> Duplicates:
    """Also join as identical the copies whose files differ, but not their pixels."""
    identical = np.arange(len(samples))
    for group in found.members():
        alike = defaultdict(list)
        for position in group[found.identical[group] == group].tolist():
            view = np.rint(found.maps[position] / _SLACK / 2).astype(int).tobytes()
            alike[samples[position].size, view].append(position)
        for positions in (its for its in alike.values() if len(its) > 1):
            first_with: dict[bytes, int] = {}
            for position in positions:
                digest = pixel_digest(samples[position].read())
                identical[position] = first_with.setdefault(digest, position)
    return replace(found, identical=identical[found.identical])


class DisjointSets:
    """Groups of images, each image with its map to a common frame of its group."""

    def __init__(self, count: int) -> None:
        self.labels = list(range(count))
        self.maps = np.tile(np.eye(3), (count, 1, 1))
        self._members: dict[int, list[int]] = {}

    def size(self, image: int) -> int:
        return len(self._members.get(self.labels[image], [image]))

    def join(self, one: int, other: int, mapping: np.ndarray | None = None) -> None:
        """`mapping` goes from `one` to `other`. The smaller group moves."""
        if self.labels[one] == self.labels[other]:
            return
        if self.size(one) > self.size(other):
            one, other, mapping = other, one, None if mapping is None else np.linalg.inv(mapping)
        moved = self._members.pop(self.labels[one], [one])
        if mapping is not None:
            shift = self.maps[other] @ mapping @ np.linalg.inv(self.maps[one])
            self.maps[moved] = shift @ self.maps[moved]
        self._members.setdefault(self.labels[other], [other]).extend(moved)
        for image in moved:
            self.labels[image] = self.labels[other]

    def firsts(self) -> np.ndarray:
        """The first image of each one's group."""
        _, first, group = np.unique(self.labels, return_index=True, return_inverse=True)
        return first[group]


def _search(samples: Sequence[Sample]) -> tuple[DisjointSets, ...]:
    """The copies, the groups and the scenes among distinct, readable images."""
    summaries = [summary for sample in samples if (summary := summary_of(sample))]
    keypoints = [summary.keypoints for summary in summaries]
    copies, groups, scenes = (DisjointSets(len(samples)) for _ in range(3))
    alike = lookalikes(np.array([summary.thumbnail for summary in summaries])).tolist()
    for one, other, _ in alike:
        groups.join(one, other)
        scenes.join(one, other)
    for pairs in (alike, sharing_keypoints(keypoints).tolist()):
        failures = [0] * len(samples)
        for one, other, how in progress(pairs, "confirming copies", len(pairs)):
            are_joined = copies.labels[one] == copies.labels[other]
            if are_joined or max(failures[one], failures[other]) >= _MOST_FAILURES:
                continue
            rough = (
                turn_map(how) if pairs is alike else align(keypoints[one], keypoints[other], how)
            )
            is_camera = scenes.size(one) >= _FRAMES_OF_A_CAMERA
            verdict, mapping = _confirm(samples[one], samples[other], rough, is_camera)
            if verdict in ("copy", "same scene"):
                scenes.join(one, other)
            if verdict == "copy":
                copies.join(one, other, mapping)
                groups.join(one, other)
            else:
                failures[one] += 1
                failures[other] += 1
    return copies, groups, scenes


def _confirm(
    one: Sample, other: Sample, mapping: np.ndarray | None, is_camera: bool
) -> tuple[Verdict, np.ndarray | None]:
    """By their summaries; in two doubtful cases, by reading both images again."""
    if mapping is None:
        return "different", None
    first, second = (summary.grey() for summary in map(summary_of, (one, other)) if summary)
    verdict = compare(first, second, mapping)
    is_settled = verdict == "different" or (verdict == "copy" and _turn_of(mapping) is not None)
    closer = None if is_settled else refined(first, second, mapping)
    if closer is not None and compare(first, second, closer) == "copy":
        verdict, mapping = "copy", closer
    turn = _turn_of(mapping)
    if verdict == "copy" and is_camera and turn == 0 and one.size == other.size:
        # What moves before a fixed camera may be too small to show in a summary.
        area = min(_CLOSE_AREA, max(AREA, one.size[0] * one.size[1]))
        first, second = (small_grey(sample.read(), area) for sample in (one, other))
        verdict = compare(first, second, mapping)
    elif verdict in ("same scene", "partly alike") and not is_camera and turn is not None:
        # A change of hue makes edges appear in grey, but not in a pixel's brightest channel.
        first, second = (small_grey(_brightest(sample.read()), AREA) for sample in (one, other))
        verdict = "copy" if compare(first, second, turn_map(turn)) == "copy" else verdict
    return verdict, mapping


def _brightest(image: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])


def _turn_of(mapping: np.ndarray) -> int | None:
    """Which flip or quarter turn the map is, if it is one."""
    return next((turn for turn in range(8) if abs(mapping - turn_map(turn)).max() < _SLACK), None)
