"""Aligning two images, and judging them by their pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from dpmbias._errors import InputError
from dpmbias.curation._duplicates.align import alignments, is_plausible
from dpmbias.curation._duplicates.confirm import MOST_CHANGE, Agreement, compare, refined
from dpmbias.curation._duplicates.links import LEAST_INSIDE, SLACK, Likeness, Link, turn_of
from dpmbias.curation._duplicates.summary import ImageSummary, read_view, summarise
from dpmbias.curation._duplicates.thumbnails import TURN_MAPS, best_turn
from dpmbias.curation._duplicates.views import SIDE, View, view_of
from dpmbias.data import Sample, content_digest, pixel_digest

T = TypeVar("T")


class _Evidence(NamedTuple):
    """What suffices for a likeness. The measures are those of `Agreement`."""

    likeness: Likeness
    correlation: float
    inliers: int
    support: float

    def is_met(self, correlation: float, inliers: int, support: float) -> bool:
        has_extent = inliers >= self.inliers and support >= self.support
        return has_extent and correlation >= self.correlation


_EVIDENCE = (
    _Evidence(Likeness.CHANGED, correlation=0.92, inliers=0, support=0.3),
    _Evidence(Likeness.CHANGED, correlation=0.8, inliers=32, support=0.3),
    _Evidence(Likeness.CHANGED, correlation=0.6, inliers=40, support=0.3),
    _Evidence(Likeness.CHANGED, correlation=0.85, inliers=40, support=0.2),
    _Evidence(Likeness.SIMILAR, correlation=0.97, inliers=0, support=0.12),
    _Evidence(Likeness.SIMILAR, correlation=0.85, inliers=0, support=0.25),
    _Evidence(Likeness.SIMILAR, correlation=0.7, inliers=16, support=0.25),
    _Evidence(Likeness.SIMILAR, correlation=0.5, inliers=22, support=0.25),
    _Evidence(Likeness.FAINT, correlation=0.97, inliers=8, support=0),
    _Evidence(Likeness.FAINT, correlation=0.5, inliers=8, support=0.15),
    _Evidence(Likeness.FAINT, correlation=0.25, inliers=12, support=0.15),
)
_SPARSE_COPY = _Evidence(Likeness.SAME, correlation=0.98, inliers=12, support=0.08)
_LEAST_INLIERS = 6
# Two shots of one thing are never mirrored or far turned, so such a pair is forgiven more.
_UPRIGHT = 0.995  # cosine of the turn: 6°
_SAME_SUPPORT = 0.2
_SAME_CORRELATION = 0.95
_SAME_CORRELATION_IN_PART = 0.96  # if neither image lies largely in the other
_SAME_CORRELATION_IF_TURNED = 0.9
_MOST_CHANGE_IF_TURNED = 2.0
_ALIGNED_CORRELATION = 0.99  # at which a flip or quarter turn needs no refining
_ROUNDING = 0.004  # share of the side within which a fitted map is a flip or quarter turn
_LEAST_CONTRAST = 4.0  # standard deviation in grey levels
_CLOSE_SIDE = 320  # pixels
_VIEWS_HELD = 512
_CLOSE_VIEWS_HELD = 32


@dataclass(frozen=True)
class KnownImage:
    """A sample, under the digest of its content when the search began."""

    key: bytes
    sample: Sample = field(compare=False)
    summary: bytes | None = field(default=None, compare=False)

    def unchanged(self, measured: T) -> T:
        """Pass on what was just measured, unless it may be of another image than `key` names."""
        if self.sample.path is not None and content_digest(self.sample) != self.key:
            raise InputError(f"{self.sample.path}: changed while it was being read; run again")
        return measured


class Matcher:
    """Compares images on views of this `side`, and holds the last that it read.

    It makes the summary of an image that comes without one. The order of a pair changes no result.
    """

    def __init__(self, side: int = SIDE) -> None:
        def view(image: KnownImage, side: int = side) -> View | None:
            found = image.unchanged(read_view(image.sample, side))
            return None if found is None else found[0]

        def summary(image: KnownImage) -> ImageSummary | None:
            if image.summary is not None:
                return ImageSummary.from_bytes(image.summary)
            return image.unchanged(summarise(image.sample, side))

        def digest(image: KnownImage) -> bytes | None:
            pixels = image.unchanged(image.sample.read_or_skip())
            return None if pixels is None else pixel_digest(pixels)

        self._side = side
        self.view = lru_cache(_VIEWS_HELD)(view)
        self._close_view = lru_cache(_CLOSE_VIEWS_HELD)(view)
        self._summary = lru_cache(_VIEWS_HELD)(summary)
        self._pixel_digest = lru_cache(_VIEWS_HELD)(digest)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A worker of a cluster gets it without what it holds."""
        return Matcher, (self._side,)

    def summary_of_readable(self, image: KnownImage) -> ImageSummary:
        summary = self._summary(image)
        if summary is None:
            raise InputError(f"{image.sample.path or image.sample.name}: can no longer be read")
        return summary

    def link(self, one: KnownImage, other: KnownImage, guess: np.ndarray | None) -> Link | None:
        """What two images have in common. `guess` is a map to try if their own evidence fails."""
        ours, theirs = self._summary(one), self._summary(other)
        if ours is None or theirs is None:
            return None
        if ours.digest > theirs.digest:
            back = self.link(other, one, None if guess is None else np.linalg.inv(guess))
            return None if back is None else back.reversed()
        best = None
        for first, second, rough, inliers in self._rough_maps(one, other, ours, theirs, guess):
            link = _judged(first, second, rough, inliers)
            if link is not None and (best is None or link.likeness > best.likeness):
                best = link
            if best is not None and best.likeness == Likeness.SAME:
                return best._replace(is_exact=self._has_same_pixels(one, other, best))
            if best is not None and best.likeness == Likeness.CHANGED and inliers:
                break
        return best

    def _rough_maps(
        self,
        one: KnownImage,
        other: KnownImage,
        ours: ImageSummary,
        theirs: ImageSummary,
        guess: np.ndarray | None,
    ) -> Iterator[tuple[View, View, np.ndarray, int]]:
        """Both views, a map between them and its inliers. Nothing is read unless there is a map."""
        maps = list(alignments(ours.keypoints, theirs.keypoints, _LEAST_INLIERS))
        turn = best_turn(ours.thumbnail, theirs.thumbnail)
        if turn is not None:
            agreeing = [count for rough, count in maps if turn_of(rough, 0.05) == turn]
            maps.insert(0, (TURN_MAPS[turn], max(agreeing, default=0)))
        if not maps and guess is None:
            return
        first, second = self.view(one), self.view(other)
        if first is None or second is None:
            return
        for rough, inliers in maps:
            yield first, second, rough, inliers
        if guess is not None and is_plausible(guess):
            yield first, second, np.linalg.solve(second.window, guess @ first.window), 0

    def _has_same_pixels(self, one: KnownImage, other: KnownImage, link: Link) -> bool:
        if link.change > 0 or not _is_one_frame(one, other, link):
            return False
        digest = self._pixel_digest(one)
        return digest is not None and digest == self._pixel_digest(other)

    def strictly(self, one: KnownImage, other: KnownImage, link: Link) -> Link:
        """A fixed camera's link of `SAME`, where what moved may be too small for a view."""
        change = link.change
        if change <= MOST_CHANGE and _is_one_frame(one, other, link):
            side = int(np.clip(np.sqrt(np.prod(one.sample.size)), SIDE, _CLOSE_SIDE))
            first, second = self._close_view(one, side), self._close_view(other, side)
            if first is not None and second is not None:
                mapping = np.linalg.solve(second.window, link.mapping @ first.window)
                change = compare(first, second, mapping).change
        return link if change <= MOST_CHANGE else link._replace(likeness=Likeness.CHANGED)

    def in_any_hue(self, one: KnownImage, other: KnownImage, link: Link) -> Link:
        """A link of whole images, if a change of hue is none: it leaves the brightest channel."""
        assert link.turn is not None
        images = [image.unchanged(image.sample.read_or_skip()) for image in (one, other)]
        views = [view_of(_brightest(image)) for image in images if image is not None]
        again = _judged(views[0], views[1], TURN_MAPS[link.turn], 0) if len(views) == 2 else None
        return again if again is not None and again.is_copy else link

    def is_plain(self, image: KnownImage) -> bool:
        """Whether it has too little contrast for its pixels to refute a name."""
        view = self.view(image)
        return view is not None and view.grey[view.content > 0].std() < _LEAST_CONTRAST


def _is_one_frame(one: KnownImage, other: KnownImage, link: Link) -> bool:
    return link.turn == 0 and one.sample.size == other.sample.size


def _brightest(image: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])


def _judged(first: View, second: View, mapping: np.ndarray, inliers: int) -> Link | None:
    """The link of two views, from a rough map between them."""
    agreement = compare(first, second, mapping) if turn_of(mapping, 1e-9) is not None else None
    if agreement is None or agreement.correlation < _ALIGNED_CORRELATION:
        closer = refined(first, second, mapping)
        turn = turn_of(closer, _ROUNDING)
        if turn is not None:
            closer = TURN_MAPS[turn]
        if agreement is None or closer is not mapping:
            again = compare(first, second, closer)
            if agreement is None or again.correlation > agreement.correlation:
                agreement, mapping = again, closer
    likeness = _likeness(agreement, mapping, inliers)
    if likeness is None:
        return None
    whole = second.window @ mapping @ np.linalg.inv(first.window)
    return Link(likeness, whole, agreement.shares, agreement.change)


def _likeness(agreement: Agreement, mapping: np.ndarray, inliers: int) -> Likeness | None:
    linear = mapping[:2, :2]
    if (np.diag(linear) > _UPRIGHT * np.linalg.norm(linear, axis=1)).all():
        least, most = _SAME_CORRELATION, MOST_CHANGE
    else:
        least, most = _SAME_CORRELATION_IF_TURNED, _MOST_CHANGE_IF_TURNED
    is_inside = max(agreement.shares) >= LEAST_INSIDE
    if not is_inside:
        least = _SAME_CORRELATION_IN_PART
    # A map can lay an object on its like in any picture. One that fits the whole frame did not.
    support = agreement.support if turn_of(mapping, SLACK) is None else 1
    if agreement.correlation >= least and agreement.change <= most:
        is_sparse_copy = is_inside and _SPARSE_COPY.is_met(agreement.correlation, inliers, support)
        if support >= _SAME_SUPPORT or is_sparse_copy:
            return Likeness.SAME
    met = (row for row in _EVIDENCE if row.is_met(agreement.correlation, inliers, support))
    return next((row.likeness for row in met), None)
