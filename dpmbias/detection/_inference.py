"""From a pyramid to suppressed boxes, and from one box back to its cells."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_integer, check_number
from dpmbias.data import Detections
from dpmbias.detection import _boxes
from dpmbias.detection._calibration import Calibration
from dpmbias.detection._explanation import Explanation
from dpmbias.detection._feature_maps import FeatureMap, HogMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._mixture import Bank, Mixture
from dpmbias.detection._parts import move_terms, predicted_boxes
from dpmbias.detection._regression import regressed_boxes
from dpmbias.features import (
    MAX_INTERVAL,
    FilterBank,
    Hits,
    Pyramid,
    Shortlist,
    levels_per_octave,
    mirror_hog,
    unpadded,
)

EVALUATION_THRESHOLD = -1.3
MAX_DETECTIONS = 1000
_SHARE_INSIDE = 0.5
_VOTE_SCORE_RANGE = 0.25
_CANDIDATES, _REGRESSED_CANDIDATES, _PIXELS_PER_CANDIDATE = 2000, 300, 500
_RIVAL_OVERLAP = 0.1
_SHORTLIST, _SHORTLIST_WITH_PARTS = 0.75, 1.0  # the cascade's, for each peak that is wanted
_LIKELY_OBJECT = -0.7  # A crowd of these makes the shortlist longer.
_SMALLEST_SHARE = 0.8  # of a template's side: an object this small still overlaps it enough


@dataclass(frozen=True)
class Limits:
    """Which boxes to report. `Detector.predict` says what each limit means."""

    threshold: float = EVALUATION_THRESHOLD
    min_size: float | None = None
    max_size: float | None = None
    overlap: float | None = None
    max_detections: int | None = None

    def __post_init__(self) -> None:
        if np.isnan(self.threshold):
            raise InputError("threshold must be a number, not NaN")
        if self.min_size is not None:
            check_number("min_size", self.min_size, 0)
        if self.max_size is not None:
            check_number("max_size", self.max_size, self.min_size or 0, above=not self.min_size)
        if self.overlap is not None:
            check_number("overlap", self.overlap, 0, 1)
        if self.max_detections is not None:
            check_integer("max_detections", self.max_detections, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassSearch:
    """The search for one class, under the weights called `weights`."""

    mixture: Mixture
    features: FeatureMap  # the mixture's, on the device that is to run it
    vector: np.ndarray
    interval: int
    regression: np.ndarray | None = None
    calibration: Calibration | None = None
    cascade: bool = True
    label: str = ""
    weights: str | None = None

    def request(self, limits: Limits) -> PyramidRequest:
        """For `Detections`. There may be one more than `max_detections`, to show that it cut."""
        check_integer("interval", self.interval, 1, MAX_INTERVAL)
        bank = _bank(self.mixture, self.vector.astype(np.float32).tobytes())
        return self._request(partial(self._detect, bank, limits), None, limits.min_size)

    def explanation_request(
        self, place: np.ndarray, parts: np.ndarray, min_size: float | None
    ) -> PyramidRequest:
        levels = place[0] - np.array([0, self.interval] if self.mixture.parts else [0])
        return self._request(partial(self._explain, place, parts), levels, min_size)

    def _request(
        self, use: partial, levels: np.ndarray | None, min_size: float | None
    ) -> PyramidRequest:
        smallest = _SMALLEST_SHARE * self.mixture.box_shapes.min() * self.features.finest_cell
        scale = smallest / min_size if min_size else 0
        return PyramidRequest(
            self.features, self.mixture.padding, self.interval, use, levels, scale
        )

    def _shortlist(self, peaks: int) -> Shortlist | None:
        """A root-only model of format 1, which has no regression, answers as it always has."""
        is_format_1 = self.regression is None and not self.mixture.parts
        if is_format_1 or not self.cascade or not isinstance(self.features, HogMap):
            return None
        share = _SHORTLIST_WITH_PARTS if self.mixture.parts else _SHORTLIST
        return Shortlist(int(share * peaks), _LIKELY_OBJECT)

    def _detect(self, bank: Bank, limits: Limits, image: LazyImage, pyramid: Pyramid) -> Detections:
        """Greedy suppression of the best local peaks; then box voting among the suppressed."""
        count = self._peaks(limits, image.size, pyramid)
        shortlist = self._shortlist(count)
        hits = bank.scan(
            pyramid, limits.threshold, peaks=True, rivals=_VOTE_SCORE_RANGE, shortlist=shortlist
        )
        if not len(hits.scores):
            return self._nothing(limits)
        hits = hits.best(count)
        if shortlist and hits.scores[len(hits.scores) // 2] < limits.threshold:  # Most are rivals.
            hits = self._without_far_rivals(hits, limits.threshold, image.size, pyramid)
        boxes = self._boxes(hits, image.size, pyramid)
        fits = _boxes.within_sizes(boxes, limits.min_size or 0, limits.max_size or math.inf)
        if len(fits) < len(boxes):
            hits, boxes = hits.take(fits), boxes[fits]

        passed = int(np.count_nonzero(hits.scores >= np.float64(limits.threshold)))
        most = self.features.suppression_overlap if limits.overlap is None else limits.overlap
        rule = (_SHARE_INSIDE, False) if most is None else (most, True)
        kept = _boxes.suppress(boxes[:passed], *rule, (limits.max_detections or passed) + 1)
        voters = self.features.vote_overlap, _VOTE_SCORE_RANGE
        boxes = _boxes.vote(boxes, hits.scores, kept, *voters, *image.size)
        if limits.overlap is not None:  # Voting has moved the boxes.
            apart = _boxes.suppress(boxes, *rule, len(boxes))
            boxes, kept = boxes[apart], kept[apart]

        hits = hits.take(kept)
        scores, places = hits.scores.astype(np.float64), unpadded(hits.places, pyramid)
        return Detections(
            boxes,
            scores,
            labels=self.label,
            probabilities=self.calibration and self.calibration.probabilities(scores, places[:, 3]),
            parts=self.mixture.part_boxes(hits, pyramid),
            weights=self.weights,
            data={"locations": places, "min_size": np.full(len(places), limits.min_size or 0.0)},
        )

    @cached_property
    def _regression_bank(self) -> FilterBank:
        assert self.regression is not None
        bank = _bank(self.mixture, self.regression.astype(np.float32).tobytes())
        assert isinstance(bank, FilterBank)
        return bank

    def _nothing(self, limits: Limits) -> Detections:
        parts = np.empty((0, self.mixture.parts.count if self.mixture.parts else 0, 4))
        data = {"locations": np.empty((0, 5), int), "min_size": np.empty(0)}
        return Detections([], labels=self.label, parts=parts, weights=self.weights, data=data)

    def _without_far_rivals(
        self, hits: Hits, threshold: float, size: tuple[int, int], pyramid: Pyramid
    ) -> Hits:
        """A window under the threshold can only vote, so it needs a box only near one above it."""
        windows = self.mixture.clipped_windows(hits.places, pyramid, size)
        passed = hits.scores >= threshold
        ignored = np.zeros(len(windows), np.uint8)
        far = _boxes.clear_of(windows, windows[passed], ignored, _RIVAL_OVERLAP)
        return hits.take(passed | ~far)

    def _boxes(self, hits: Hits, size: tuple[int, int], pyramid: Pyramid) -> np.ndarray:
        if not len(hits.scores):
            return np.empty((0, 4))
        if self.regression is not None and not self.mixture.parts:
            return regressed_boxes(self.mixture, self._regression_bank, hits, pyramid, size)
        windows = self.mixture.clipped_windows(hits.places, pyramid, size)
        if self.regression is None:
            return windows
        parts = self.mixture.part_boxes(hits, pyramid).clip(0, size * 2)
        return predicted_boxes(self.regression, hits.places, windows, parts).clip(0, size * 2)

    def _peaks(self, limits: Limits, size: tuple[int, int], pyramid: Pyramid) -> int:
        """How many peaks are worth suppressing."""
        scale = float(pyramid.scales[0]) * self.features.finest_cell / self.features.stride
        scale /= 2 if self.mixture.parts else 1
        least = _CANDIDATES if self.regression is None else _REGRESSED_CANDIDATES
        count = max(least, int(size[0] * size[1] * scale**2) // _PIXELS_PER_CANDIDATE)
        if limits.min_size or limits.max_size:
            count *= 10
        return count * math.ceil((limits.max_detections or 1) / MAX_DETECTIONS)

    def _explain(
        self, place: np.ndarray, parts: np.ndarray, _: LazyImage, pyramid: Pyramid
    ) -> Explanation:
        level, row, column, component, mirrored = place.tolist()
        template = self.mixture.templates(self.vector)[component]
        if mirrored and self.features.mirror:
            template = self.features.mirror(template)
        top, left = row + pyramid.padding[0], column + pyramid.padding[1]
        features = pyramid[level][top : top + template.shape[0], left : left + template.shape[1]]
        context = self.features.context * self.features.stride / pyramid.scales[level]
        window = self.mixture.windows(place[None], pyramid.scales)[0]
        window += context * np.array([-1, -1, 1, 1])
        intercept = float(self.mixture.intercepts(self.vector)[component])
        whole = Explanation(window, (features * template).sum(axis=2), intercept)
        return self._with_parts(whole, place, parts, pyramid) if self.mixture.parts else whole

    def _with_parts(
        self, root: Explanation, place: np.ndarray, boxes: np.ndarray, pyramid: Pyramid
    ) -> Explanation:
        """A part's cell that lies outside the window gives its share to the nearest inside."""
        level, component, mirrored = place[[0, 3, 4]].tolist()
        star, interval = self.mixture.stars(self.vector)[component], levels_per_octave(pyramid)
        cell = self.features.stride / pyramid.scales[level - interval]
        inside = np.rint((boxes[:, :2] - root.window[:2]) / cell).astype(int)[:, ::-1]
        moves = inside - star.anchors[mirrored]
        costs = (move_terms(moves[None], place[4:])[0, :, :4] * star.costs).sum(axis=1)
        cells = np.kron(root.cells, np.full((2, 2), 0.25))
        for corner, part, cost in zip(inside, star.parts, costs, strict=True):
            rows, columns = np.indices(part.shape[:2]) + corner[:, None, None]
            top, left = 2 * place[1:3] + 1 + pyramid.padding
            features = pyramid[level - interval][top + rows, left + columns]
            shares = (features * (mirror_hog(part) if mirrored else part)).sum(axis=2)
            nearest = rows.clip(0, len(cells) - 1), columns.clip(0, cells.shape[1] - 1)
            np.add.at(cells, nearest, shares - cost / shares.size)
        offset = star.finest_offset if level < 2 * interval else 0
        return Explanation(root.window, cells, float(star.intercept + offset))


@lru_cache(maxsize=256)
def _bank(mixture: Mixture, vectors: bytes) -> Bank:
    return mixture.bank(list(np.frombuffer(vectors, np.float32).reshape(-1, mixture.size)))
