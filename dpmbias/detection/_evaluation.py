"""From detections to matches, for `Detector.evaluate` and the studies alike."""

import numpy as np

from dpmbias.data import ClassWords, Sample
from dpmbias.detection._inference import Detections
from dpmbias.metrics import ImageMatches, match_detections


def match_sample(
    sample: Sample, found: Detections | None, words: ClassWords, metric: str
) -> ImageMatches:
    """An unreadable image, for which `found` is None, has nothing to find."""
    if found is None:
        return ImageMatches(np.empty(0), np.empty(0, np.int8), 0)
    truth, regions = sample.objects(words), sample.regions(words)
    return match_detections(found.boxes, found.scores, *truth, regions=regions, metric=metric)
