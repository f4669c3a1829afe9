"""What studies and audits ask of several detectors of one class each."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpmbias.data import Detections, Sample
from dpmbias.detection._detector import Detector, searches
from dpmbias.detection._evaluation import search_samples
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.svm import WORLD


def detect_together(
    models: Sequence[tuple[Detector, str]], samples: Sequence[Sample], *, n_jobs: int | None = -1
) -> Iterator[list[Detections] | None]:
    """For each sample, the boxes and scores of each (detector, weights); None if unreadable."""
    each = [searches(model, name)[0] for model, name in models]
    return search_samples(each, samples, n_jobs)


def box_bias_scores(model: Detector, sample: Sample, box: np.ndarray) -> list[float]:
    """Δ_i · x for each dataset, of a box warped to the nearest shape and facing as w_vw prefers."""
    (search,), (width, height) = searches(model, WORLD), box[2:] - box[:2]
    mixture, features = search.mixture, search.features
    aspects = np.log(mixture.box_shapes[:, 1] / mixture.box_shapes[:, 0])
    part = int(np.abs(aspects - np.log(width / height)).argmin())
    cells = features.byte_scale * features.warp(LazyImage(sample), box, mixture.shapes[part])
    if features.mirror:
        world = model.templates()[part]
        cells = max(cells, features.mirror(cells), key=lambda side: np.vdot(side, world))
    return [
        np.vdot(cells, mixture.templates(bias)[part]) + mixture.intercepts(bias)[part]
        for bias in model.weights_.biases.values()
    ]
