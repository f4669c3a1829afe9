"""All of a model's classes on the images that a user gives."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from dpmbias._errors import ImageError, InputError
from dpmbias._video import Video, is_video
from dpmbias.data import Detection as Detection, Detections as Detections, Sample, find_images
from dpmbias.detection._feature_maps.image import LazyImage, OnError, map_images, warn_skipped
from dpmbias.detection._image_pass import run_on_image
from dpmbias.detection._inference import ClassSearch, Limits

Predictor = Callable[[Any], Detections]

_log = logging.getLogger(__name__)


def predictor(
    searches: Sequence[ClassSearch], threshold: float | None, limits: Limits
) -> Predictor:
    """A function of one image. With no `threshold`, each search has its calibration's."""
    requests, by_probability = [], True
    for search in searches:
        assert search.calibration is not None
        least = search.calibration.threshold if threshold is None else threshold
        by_probability &= search.calibration.by_probability
        requests.append(search.request(replace(limits, threshold=least)))

    def predict(given: Any) -> Detections:
        image = LazyImage.of(given)
        found = _join_classes(run_on_image(image, requests), by_probability)
        if limits.max_detections is None or len(found) <= limits.max_detections:
            return found
        text = "%s: only the best %d boxes are reported; raise max_detections (--max-detections)"
        _log.warning(text, image.sample.path or "an image", limits.max_detections)
        return found[: limits.max_detections]

    return predict


def _join_classes(classes: Sequence[Detections], by_probability: bool) -> Detections:
    """One image's detections of several classes, best first."""
    if len(classes) == 1:
        return classes[0]
    found = Detections.concatenate(classes)
    if by_probability:  # Scores decide among probabilities that round to 1.
        return found[np.lexsort((-found.scores, -found.probabilities))]
    return found[np.argsort(-found.scores, kind="stable")]


def stream(
    predict: Predictor, images: Any, n_jobs: int | None, on_error: OnError | None
) -> Iterator[Detections]:
    """The detections of a video, a folder or any iterable of images."""
    if isinstance(images, str | os.PathLike):
        if is_video(images):
            images = Video(images)
        else:
            images = list(map(Sample, find_images(images))) if os.path.isdir(images) else [images]
    elif not isinstance(images, Iterable):
        raise InputError(f"images must be a path or several images, not {type(images).__name__}")
    elif isinstance(images, np.ndarray) and (
        images.ndim < 3 or images.shape[2:] in ((1,), (3,), (4,))
    ):
        raise InputError(f"expected several images, not one of shape {images.shape}; use predict")
    if not isinstance(images, Sized):  # A camera may write its next frame into the same array.
        images = (image.copy() if isinstance(image, np.ndarray) else image for image in images)
    on_error = on_error or _skip_unless_named
    results = map_images(predict, images, n_jobs, "predicting", on_error, spread=True)
    return (Detections([]) if found is None else found for found in results)


def _skip_unless_named(image: Any, error: ImageError) -> None:
    if isinstance(image, str | os.PathLike):
        raise error
    warn_skipped(image, error)
