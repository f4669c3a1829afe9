"""Finding negatives: which images a round reads, and which windows it takes from each."""

from dataclasses import dataclass

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._training.cache import Negatives
from dpmbias.features import COMPONENT, FilterBank, Hits, Pyramid, Shortlist, unpadded

_HARD_SCORE = -1.0
_SHORTLIST_WITH_PARTS = 200  # the cascade's
_SHORTLIST_PER_OBJECT = 12  # In a crowd, the objects themselves would fill it.
_RANDOM_PER_IMAGE = 40
_GROWTH = 1.5  # of the images that a round reads, over the last round
_FEWEST_IMAGES = 24  # of a dataset, in a round
_SHARE_READ_AGAIN = 0.3  # of a dataset
_MOST_READ_AGAIN = 300  # images
_BATCH_IMAGES = 200  # between two solves
_KEY_STRIDES = np.array([1 << 50, 1 << 28, 1 << 6, 2, 1])
_NO_NEGATIVES = Negatives(*np.empty((4, 0), np.int64))


def schedule(images: int, rounds: int, seed: int) -> list[np.ndarray]:
    """The images of one dataset that each round reads; round 0 takes random windows.

    Rounds grow, since early weights find plenty in a few images, and together they read every
    image. A dataset's plan depends on no other dataset, so models that share a dataset share its
    pyramids.
    """
    order = np.random.default_rng([seed, images]).permutation(images)
    shares = _GROWTH ** np.arange(rounds)
    reads = images + min(_SHARE_READ_AGAIN * images, _MOST_READ_AGAIN)
    counts = np.ceil(reads * shares / shares.sum()).clip(_FEWEST_IMAGES, images)
    ends = counts.astype(int).cumsum()
    return [order[::-1][:_FEWEST_IMAGES], *np.split(np.resize(order, ends[-1]), ends[:-1])]


def batch_count(images: int) -> int:
    """How often a round of this many images solves: a power of two, so that detectors agree.

    Weights that mine too many images fill the cache with their own one fault, and the next
    solution swings to another.
    """
    return 1 << (max(images - 1, 0) // _BATCH_IMAGES).bit_length()


@dataclass(frozen=True, eq=False)
class NegativeSearch:
    """The search of one image for windows that overlap none of its objects."""

    mixture: Mixture
    objects: np.ndarray
    ignored: np.ndarray
    scale_offset: int = 0  # as in `PyramidRequest`

    def hard(
        self, bank: FilterBank, known: np.ndarray | None, image: LazyImage, pyramid: Pyramid
    ) -> Negatives:
        """The highest-scoring local maxima that violate the margin, and are not `known`."""
        # Roots alone are mined exactly, which gives a better model than the cascade does.
        length = max(_SHORTLIST_WITH_PARTS, _SHORTLIST_PER_OBJECT * len(self.objects))
        shortlist = Shortlist(length) if self.mixture.parts else None
        hits = bank.scan(pyramid, _HARD_SCORE, peaks=True, shortlist=shortlist)
        if not len(hits.scores):
            return _NO_NEGATIVES
        hits = self._clear(hits, image, pyramid)
        if known is not None:
            keys = self._keys(hits.locations, pyramid)
            hits = hits.take(known.take(known.searchsorted(keys), mode="clip") != keys)
        return self._cut(hits.best(self.mixture.features.rules.hard_per_image), pyramid)

    def random(self, seed: tuple[int, ...], image: LazyImage, pyramid: Pyramid) -> Negatives:
        """Windows at uniformly drawn levels and locations."""
        random, mixture, count = np.random.default_rng(seed), self.mixture, _RANDOM_PER_IMAGE
        components = random.integers(len(mixture.shapes), size=count)
        levels = random.integers(len(pyramid), size=count)
        cells = np.array([level.shape[:2] for level in pyramid.levels])[levels]
        cells -= 2 * np.array(pyramid.padding)
        overhangs = mixture.overhangs[components]
        room = cells + 2 * overhangs - mixture.shapes[components] + 1
        corners = random.integers(np.maximum(room, 1)) - overhangs + pyramid.padding
        mirrored = random.integers(2 if mixture.features.mirror else 1, size=count)
        locations = np.column_stack([levels, corners, components, mirrored])
        locations = locations[(np.minimum(room, cells) > 0).all(axis=1)]
        locations = locations[np.unique(locations @ _KEY_STRIDES, return_index=True)[1]]
        hits = Hits.of_roots(locations.astype(np.int32), np.zeros(len(locations), np.float32))
        return self._cut(self._clear(hits, image, pyramid), pyramid)

    def _cut(self, hits: Hits, pyramid: Pyramid) -> Negatives:
        if not len(hits.scores):
            return _NO_NEGATIVES
        cells, components = self.mixture.cut(hits, pyramid), hits.locations[:, COMPONENT]
        return Negatives(cells, components, self._keys(hits.locations, pyramid), hits.scores)

    def _clear(self, hits: Hits, image: LazyImage, pyramid: Pyramid) -> Hits:
        if not len(self.objects):
            return hits
        boxes = self.mixture.clipped_windows(hits.locations, pyramid, image.size)
        ignored, most = self.ignored.view(np.uint8), self.mixture.features.rules.negative_overlap
        return hits.take(_boxes.clear_of(boxes, self.objects, ignored, most))

    def _keys(self, locations: np.ndarray, pyramid: Pyramid) -> np.ndarray:
        """One number for each window, whatever the pyramid's padding."""
        return unpadded(locations, pyramid).dot(_KEY_STRIDES) + (self.scale_offset << 59)
