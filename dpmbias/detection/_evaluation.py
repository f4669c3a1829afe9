"""A detector's average precision on one dataset."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._params import check_choice
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.data._validation import as_datasets, note_coverage, warn_if_trained_on
from dpmbias.detection._training.run import detect_together
from dpmbias.metrics import METRICS, Evaluation, ImageMatches, average_precision, match_detections

if TYPE_CHECKING:
    from dpmbias.detection._detector import Detector


def evaluate(
    detector: "Detector",
    source: Dataset | PathLike,
    weights: Sequence[str],
    metric: str,
    words: ClassWords,
) -> list[Evaluation]:
    check_choice("metric", metric, METRICS)
    (dataset,) = as_datasets(source)
    dataset = dataset.for_testing()
    for name in weights:
        detector.weights_._check(name)
    if not dataset.has_boxes and not dataset.background:
        raise InputError(f"{dataset.name}: has no boxes to evaluate a detector on")
    note_coverage(dataset, words)
    samples = list(dataset) if dataset.labels_class(words) else []
    matches: list[list[ImageMatches]] = [[] for _ in weights]
    found = detect_together([(detector, name) for name in weights], samples, n_jobs=detector.n_jobs)
    for sample, detections in zip(samples, found, strict=True):
        truth, ignore = sample.objects(words)
        regions = sample.regions(words)
        for matched, one in zip(matches, detections or (), strict=False):
            matched.append(
                match_detections(
                    one.boxes, one.scores, truth, ignore, regions=regions, metric=metric
                )
            )
    warn_if_trained_on(dataset, samples, detector._seen)
    return [
        Evaluation(
            dataset.name,
            dataset.split,
            words.name,
            name,
            metric,
            average_precision(matched, metric=metric),
            sum(image.positives for image in matched),
            len(matched),
        )
        for name, matched in zip(weights, matches, strict=True)
    ]
