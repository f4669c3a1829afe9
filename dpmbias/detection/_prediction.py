"""All of a model's classes on the images that a user gives."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias._video import Video, is_video
from dpmbias.data import Detection as Detection, Detections as Detections, Sample, find_images
from dpmbias.detection._explanation import Explanation
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import TooLarge, run_on_image
from dpmbias.detection._inference import ClassSearch, Limits

Predictor = Callable[[Any], Detections]

_log = logging.getLogger(__name__)


def predictor(
    searches: Sequence[ClassSearch], threshold: float | None, limits: Limits
) -> Predictor:
    """A function of one image. With no `threshold`, each search has its calibration's."""
    requests = []
    for search in searches:
        assert search.calibration is not None
        least = search.calibration.threshold if threshold is None else threshold
        requests.append(search.request(replace(limits, threshold=least)))

    def predict(given: Any) -> Detections:
        image = LazyImage.of(given)
        found, most = join_classes(run_on_image(image, requests)), limits.max_detections
        if most is None or len(found) <= most:
            return found
        _log.warning(
            "%s: only the best %d boxes are reported; raise max_detections (--max-detections)",
            *(image.sample.path or "an image", most),
        )
        return found[:most]

    return predict


def join_classes(classes: Sequence[Detections]) -> Detections:
    """One image's detections of several classes, best first."""
    if len(classes) == 1:
        return classes[0]
    found = Detections.concatenate(classes)
    return found[np.argsort(-found.scores, kind="stable")]


def stream(predict: Predictor, images: Any, n_jobs: int | None) -> Iterator[Detections]:
    if isinstance(images, str | os.PathLike):
        if is_video(images):
            images = Video(images)
        else:
            images = list(map(Sample, find_images(images))) if os.path.isdir(images) else [images]
    elif isinstance(images, np.ndarray) and (
        images.ndim < 3 or images.shape[2:] in ((1,), (3,), (4,))
    ):
        raise InputError(f"expected several images, not one of shape {images.shape}; use predict")

    def run(image: Any) -> Detections:
        try:
            return predict(image)
        except TooLarge as error:
            _log.warning("skipped %s", error)
        except InputError:
            if not isinstance(image, Sample) or image.read_or_skip() is not None:
                raise
        return Detections([])

    if not isinstance(images, Sized):  # A camera may write its next frame into the same array.
        images = (image.copy() if isinstance(image, np.ndarray) else image for image in images)
    return parallel_map(run, images, n_jobs=n_jobs, description="predicting")


def explain(searches: Sequence[ClassSearch], image: Any, found: Detections) -> list[Explanation]:
    by_label = {search.label: search for search in searches}
    if not len(found):
        return []
    try:
        places, min_size = found.data["locations"], found.data["min_size"][0] or None
        requests = [
            by_label[label or searches[0].label].explanation_request(place, parts, min_size)
            for label, place, parts in zip(found.labels.tolist(), places, found.parts, strict=True)
        ]
        return run_on_image(LazyImage.of(image), requests)
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError("these detections are not this model's, on this image") from error
