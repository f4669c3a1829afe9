"""The one matching of detections to an image's labels, whoever made the detections."""

import numpy as np

from dpmbias.data import ClassSpec, Detections, Sample
from dpmbias.metrics import ImageMatches, match_detections


def match_sample(
    sample: Sample, found: Detections | None, spec: ClassSpec, metric: str
) -> ImageMatches:
    """Match detections of one class. An unreadable image, with None, has nothing to find."""
    if found is None:
        return ImageMatches(np.empty(0), np.empty(0, np.int8), 0)
    truth, regions = sample.objects(spec), sample.regions(spec)
    return match_detections(found.boxes, found.scores, *truth, regions=regions, metric=metric)
