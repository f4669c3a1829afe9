"""From a pyramid to suppressed boxes, and from one box back to its cells."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.detection import _boxes
from dpmbias.detection._image_pass import PyramidRequest, run_on_image
from dpmbias.detection._mixture import Mixture
from dpmbias.features import MAX_INTERVAL, FilterBank, PlanarImage, Pyramid

EVALUATION_THRESHOLD = -1.3
SUPPRESSION = 0.5
MAX_DETECTIONS = 1000
_VOTE_OVERLAP, _VOTE_SCORE_RANGE = 0.5, 0.25
_CANDIDATES, _PIXELS_PER_CANDIDATE = 2000, 500


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in one image, best first.

    Attributes
    ----------
    boxes : (n, 4) x0, y0, x1, y1 in pixels, 0-based, with x1 and y1 exclusive.
    scores, components, mirrored : (n,) each box's score, template, and whether that was mirrored.
    """

    boxes: np.ndarray
    scores: np.ndarray
    _places: np.ndarray  # level, row, column, component, mirrored; unpadded

    @property
    def components(self) -> np.ndarray:
        return self._places[:, 3]

    @property
    def mirrored(self) -> np.ndarray:
        return self._places[:, 4].astype(bool)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Detections(boxes={self.boxes.round(1)!r}, scores={self.scores!r})"


@dataclass(frozen=True, eq=False)
class Explanation:
    """A detection's score, split over the cells of its window: `cells.sum() + intercept`.

    Attributes
    ----------
    window : x0, y0, x1, y1 before box voting. It may reach outside the image.
    cells, intercept : rows × columns shares, as the window lies in the image, and the constant.
    """

    window: np.ndarray
    cells: np.ndarray
    intercept: float

    @property
    def score(self) -> float:
        return float(self.cells.sum() + self.intercept)


def _detect(
    mixture: Mixture, bank: FilterBank, threshold: float, image: PlanarImage, pyramid: Pyramid
) -> Detections:
    """Greedy suppression of the best local peaks; then box voting among the suppressed."""
    hits = bank.scan(pyramid, threshold - _VOTE_SCORE_RANGE, peaks=True)
    hits = hits.best(max(_CANDIDATES, image.size[0] * image.size[1] // _PIXELS_PER_CANDIDATE))
    boxes = mixture.clipped_windows(hits.places, pyramid, image.size)
    passed = np.count_nonzero(hits.scores >= np.float64(threshold))
    kept = _boxes.suppress(boxes[:passed], SUPPRESSION, MAX_DETECTIONS)
    boxes = _boxes.vote(boxes, hits.scores, kept, _VOTE_OVERLAP, _VOTE_SCORE_RANGE)
    places = hits.places[kept]
    places[:, 1:3] -= pyramid.padding
    return Detections(boxes.clip(0, image.size * 2), hits.scores[kept].astype(np.float64), places)


def _explain(
    mixture: Mixture, vector: np.ndarray, place: np.ndarray, _: PlanarImage, pyramid: Pyramid
) -> Explanation:
    level, row, column, component, mirrored = place.tolist()
    template = mixture.templates(vector)[component]
    top, left = row + pyramid.padding[0], column + pyramid.padding[1]
    features = pyramid[level][top : top + template.shape[0], left : left + template.shape[1]]
    cells = (features * (mixture.features.mirror(template) if mirrored else template)).sum(axis=2)
    window = mixture.windows(place[None], pyramid.scales)[0]
    return Explanation(window, cells, float(mixture.intercepts(vector)[component]))


def detection_request(
    mixture: Mixture, vector: np.ndarray, interval: int, threshold: float = EVALUATION_THRESHOLD
) -> PyramidRequest:
    check_integer("interval", interval, 1, MAX_INTERVAL)
    if np.isnan(threshold):
        raise InputError("threshold must be a number, not NaN")
    bank = _bank(mixture, vector.astype(np.float64).tobytes())
    return PyramidRequest(mixture, interval, partial(_detect, mixture, bank, threshold))


@lru_cache(maxsize=16)
def _bank(mixture: Mixture, vector: bytes) -> FilterBank:
    return mixture.bank([np.frombuffer(vector)])


def explain_detections(
    mixture: Mixture, vector: np.ndarray, interval: int, pixels: np.ndarray, places: np.ndarray
) -> list[Explanation]:
    use = partial(_explain, mixture, vector)
    requests = [PyramidRequest(mixture, interval, partial(use, p), p[:1]) for p in places]
    try:
        return run_on_image(pixels, requests)
    except (IndexError, ValueError) as error:
        raise InputError("these detections are not this model's, on this image") from error
