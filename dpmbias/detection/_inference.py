"""From a pyramid to suppressed boxes."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_integer, check_number
from dpmbias.data import Detections
from dpmbias.detection import _boxes, _rescoring
from dpmbias.detection._calibration import Calibration
from dpmbias.detection._feature_maps import FeatureMap, HogMap, NetworkMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._refinement import Refinement
from dpmbias.detection._regression import BoxRegression
from dpmbias.features import COMPONENT, MAX_INTERVAL, FilterBank, Hits, Pyramid, Shortlist, unpadded

EVALUATION_THRESHOLD = -1.3  # the lowest score that average precision sees
MAX_DETECTIONS = 1000  # an image
_SHARE_INSIDE = 0.5  # of a box, within a better one, from which the original DPM drops it
_VOTE_SCORE_RANGE = 0.25  # A voter that scores this much less than a box has no weight.
_VOTER_OVERLAP = 0.1  # A window that overlaps no box by this much won't move near enough to vote.
_PEAKS = 300  # the fewest that are suppressed
_PEAKS_WITHOUT_REGRESSION = 2000
_PIXELS_PER_PEAK = 500  # at the working size; a larger image gets more peaks
_SHORTLIST = 0.75  # the cascade's length, for each peak that is wanted
_SHORTLIST_WITH_PARTS = 1.0
_LIKELY_OBJECT = -0.7  # A crowd of such scores makes the shortlist longer.
_REFINED_FROM = -1.2  # the raw score from which a window is worth refining
_REFINED_OVERLAP = 0.6  # the IoU over which a refined box is dropped for a better one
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
    regression: BoxRegression | None = None
    refinement: Refinement | None = None
    calibration: Calibration | None = None
    cascade: bool = True
    label: str = ""
    weights: str | None = None

    @property
    def window_weight(self) -> float:
        """The factor of the SVM's score in a box's raw score."""
        return _rescoring.WINDOW_WEIGHT if self.refinement else 1.0

    def request(self, limits: Limits) -> PyramidRequest:
        """Ask for `Detections`. There may be one more than `max_detections`, to show a cut."""
        check_integer("interval", self.interval, 1, MAX_INTERVAL)
        bank = _bank(self.mixture, self.vector.astype(np.float32).tobytes())
        return self.pyramid_request(partial(self._detect, bank, limits), limits.min_size)

    def pyramid_request(
        self, use: partial, min_size: float | None, levels: np.ndarray | None = None
    ) -> PyramidRequest:
        """Ask for a pyramid that is large enough to show objects of `min_size` pixels."""
        scale, padding = self._least_scale(min_size), self.mixture.padding
        return PyramidRequest(self.features, padding, self.interval, use, levels, scale)

    def _least_scale(self, min_size: float | None) -> float:
        smallest = _SMALLEST_SHARE * self.mixture.box_shapes.min() * self.features.finest_cell
        return smallest / min_size if min_size else 0

    def _detect(
        self, bank: FilterBank, limits: Limits, image: LazyImage, pyramid: Pyramid
    ) -> Detections:
        """Find boxes by their raw scores, refine them, and report those that then pass."""
        hits, boxes = self._suppressed(bank, limits, image.size, pyramid)
        scores, bonuses = hits.scores.astype(np.float64), np.zeros(len(boxes))
        if self.refinement and len(boxes):
            features = self.features.at_least(self._least_scale(limits.min_size), image.size)
            assert isinstance(features, NetworkMap)
            boxes, bonuses = self.refinement.predict(features, image, boxes)
            order = _distinct(boxes, self.window_weight * scores + bonuses, limits)
            hits, boxes = hits.take(order), boxes[order]
            bonuses = bonuses[order] - _rescoring.nesting_penalties(boxes)
            scores = self.window_weight * scores[order] + bonuses
        components = hits.locations[:, COMPONENT]
        if self.calibration:
            scores = self.calibration.reported(scores, components)

        kept = (-scores).argsort(kind="stable")[: np.count_nonzero(scores >= limits.threshold)]
        if not self.refinement and limits.overlap is not None:  # Voting has moved the boxes.
            kept = kept[_boxes.suppress(boxes[kept], limits.overlap, True, len(kept))]
        kept = kept[: (limits.max_detections or len(kept)) + 1]

        hits, scores, parts = hits.take(kept), scores[kept], self.mixture.parts
        return Detections(
            boxes[kept],
            scores,
            labels=self.label,
            probabilities=self.calibration
            and self.calibration.probabilities(scores, components[kept]),
            parts=parts.boxes(hits, pyramid) if parts else None,
            weights=self.weights,
            data={
                "locations": unpadded(hits.locations, pyramid),
                "min_size": np.full(len(kept), limits.min_size or 0.0),
                "bonus": bonuses[kept],
            },
        )

    def _lowest_raw(self, threshold: float) -> float:
        """The raw score from which a window may be reported at `threshold`."""
        if self.refinement:
            return min(threshold - EVALUATION_THRESHOLD, 0) + _REFINED_FROM
        lowest = self.calibration.lowest_raw(threshold) if self.calibration else threshold
        return max(lowest, min(threshold, EVALUATION_THRESHOLD))

    def _suppressed(
        self, bank: FilterBank, limits: Limits, size: tuple[int, int], pyramid: Pyramid
    ) -> tuple[Hits, np.ndarray]:
        """Greedy suppression of the best local peaks; then box voting among the suppressed."""
        threshold = self._lowest_raw(limits.threshold)
        hits = self._peaks(bank, threshold, self._peak_count(limits, size, pyramid), size, pyramid)
        if not len(hits.scores):
            return hits, np.empty((0, 4))
        if self.regression:
            boxes = self.regression.predict(self.mixture, hits, pyramid, size)
        else:
            boxes = self.mixture.clipped_windows(hits.locations, pyramid, size)
        if not (fits := _within_sizes(boxes, limits)).all():
            hits, boxes = hits.take(fits), boxes[fits]

        rules = self.features.rules
        passed = int(np.count_nonzero(hits.scores >= np.float64(threshold)))
        overlap = rules.suppression_overlap if limits.overlap is None else limits.overlap
        rule = (_SHARE_INSIDE, False) if overlap is None else (overlap, True)
        kept = _boxes.suppress(boxes[:passed], *rule, passed)
        voted = _boxes.vote(boxes, hits.scores, kept, rules.vote_overlap, _VOTE_SCORE_RANGE, *size)
        return hits.take(kept), voted

    def _peaks(
        self,
        bank: FilterBank,
        threshold: float,
        count: int,
        size: tuple[int, int],
        pyramid: Pyramid,
    ) -> Hits:
        """The best peaks that pass the threshold or may vote for one that does, best first."""
        shortlist = self._shortlist(count)
        hits = bank.scan(
            pyramid, threshold, peaks=True, voters=_VOTE_SCORE_RANGE, shortlist=shortlist
        ).best(count)
        if shortlist and len(hits.scores) and hits.scores[len(hits.scores) // 2] < threshold:
            # Most can only vote, and need box regression only near a window that has passed.
            windows = self.mixture.clipped_windows(hits.locations, pyramid, size)
            passed, ignored = hits.scores >= threshold, np.zeros(len(windows), np.uint8)
            far = _boxes.clear_of(windows, windows[passed], ignored, _VOTER_OVERLAP)
            return hits.take(passed | ~far)
        return hits

    def _peak_count(self, limits: Limits, size: tuple[int, int], pyramid: Pyramid) -> int:
        """How many peaks are worth suppressing."""
        scale = float(pyramid.scales[0]) * self.features.finest_cell / self.features.stride
        scale /= 2 if self.mixture.parts else 1
        least = _PEAKS if self.regression else _PEAKS_WITHOUT_REGRESSION
        count = max(least, int(size[0] * size[1] * scale**2) // _PIXELS_PER_PEAK)
        if limits.min_size or limits.max_size:
            count *= 10
        return count * math.ceil((limits.max_detections or 1) / MAX_DETECTIONS)

    def _shortlist(self, peaks: int) -> Shortlist | None:
        """The cascade's shortlist. Networks and models of format 1 are searched exactly."""
        is_format_1 = self.regression is None and not self.mixture.parts
        if is_format_1 or not self.cascade or not isinstance(self.features, HogMap):
            return None
        share = _SHORTLIST_WITH_PARTS if self.mixture.parts else _SHORTLIST
        return Shortlist(int(share * peaks), _LIKELY_OBJECT)


def _distinct(boxes: np.ndarray, scores: np.ndarray, limits: Limits) -> np.ndarray:
    """The indices of the boxes that keep the limits and repeat no better one, best first."""
    order = (-scores).argsort(kind="stable")
    order = order[_within_sizes(boxes[order], limits)]
    overlap = _REFINED_OVERLAP if limits.overlap is None else limits.overlap
    return order[_boxes.suppress(boxes[order], overlap, True, len(order))]


def _within_sizes(boxes: np.ndarray, limits: Limits) -> np.ndarray:
    """Which boxes have an area, and both sides within the limits."""
    sides = boxes[:, 2:] - boxes[:, :2]
    least, most = limits.min_size or math.ulp(0), limits.max_size or math.inf
    return ((sides >= least) & (sides <= most)).all(axis=1)


@lru_cache(maxsize=256)
def _bank(mixture: Mixture, vector: bytes) -> FilterBank:
    return mixture.bank([np.frombuffer(vector, np.float32)])
