"""Folds of the training images, and detection on each by the weights that were solved without it.

Scores of the training positives can't calibrate a detector: with few of them, they lie far above
those of new objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dpmbias._match_sample import match_sample
from dpmbias.data import ClassSpec
from dpmbias.detection._calibration import Calibration, MatchedImage
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._training.images import TrainingImage
from dpmbias.features import Pyramid
from dpmbias.metrics import FALSE, IGNORED
from dpmbias.svm import WORLD

FOLDS = 3
_WITH_OBJECTS = 120  # images to calibrate on, over all datasets
_WITHOUT_OBJECTS = 60
_FEWEST = 20  # of either kind, in each dataset
# Scenes unlike the training images score lower, so err on the side of a low threshold.
_F1_SLACK = 0.03


def assign_folds(images: Sequence[TrainingImage]) -> np.ndarray | None:
    """Each image's fold, with objects spread evenly; None if too few images hold one."""
    has_objects = np.array([bool(image.positives) for image in images])
    if has_objects.sum() < FOLDS:
        return None
    return np.where(has_objects, has_objects.cumsum(), np.arange(len(images))) % FOLDS


def subsets(folds: np.ndarray | None, images: int) -> np.ndarray:
    """Masks over the images: all of them, and then all but each fold."""
    return np.ones((1, images), bool) if folds is None else folds != np.arange(-1, FOLDS)[:, None]


def calibration_images(
    images: Sequence[TrainingImage], seed: int
) -> Iterator[tuple[TrainingImage, float]]:
    """A sample of each dataset's images with and without the class, and each one's weight."""
    datasets = sorted({image.dataset for image in images})
    for dataset in datasets:
        own = [image for image in images if image.dataset == dataset]
        shuffled = [own[k] for k in np.random.default_rng([seed, len(own)]).permutation(len(own))]
        for wanted, most in ((True, _WITH_OBJECTS), (False, _WITHOUT_OBJECTS)):
            kind = [image for image in shuffled if bool(len(image.objects)) == wanted]
            chosen = kind[: max(_FEWEST, most // len(datasets))]
            yield from ((image, len(kind) / len(chosen)) for image in chosen)


class HeldOut:
    """Collects what each weight vector found on images that it was not solved on."""

    def __init__(self, spec: ClassSpec, names: Sequence[str]) -> None:
        self._spec = spec
        self.matched: dict[str, list[MatchedImage]] = {name: [] for name in (WORLD, *names)}

    def matching(
        self, detection: PyramidRequest, image: TrainingImage, weight: float
    ) -> PyramidRequest:
        """A request that detects as that one does, and gives a `MatchedImage`."""

        def match(pixels: LazyImage, pyramid: Pyramid) -> MatchedImage:
            found = detection.use(pixels, pyramid)
            matches = match_sample(image.sample, found, self._spec, "all-point")
            if not image.gives_negatives:  # Not all of its objects are boxed.
                matches.outcomes[matches.outcomes == FALSE] = IGNORED
            return MatchedImage(matches, found.components, weight)

        return replace(detection, use=match)

    def calibrations(self, components: int) -> dict[str, Calibration]:
        """Weights whose own dataset holds no object are calibrated as w_vw is."""
        fitted = {
            name: Calibration.fit(images, components, slack=_F1_SLACK)
            for name, images in self.matched.items()
            if name == WORLD or any(image.matches.positives for image in images)
        }
        return {name: fitted.get(name, fitted[WORLD]) for name in self.matched}
