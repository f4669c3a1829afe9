"""From detections to matches to AP, for `Detector.evaluate` and the studies alike."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data import ClassWords, Dataset, Sample, as_datasets, note_coverage
from dpmbias.detection._inference import Detections
from dpmbias.metrics import Evaluation, ImageMatches, average_precision, match_detections


def match_sample(
    sample: Sample, found: Detections | None, words: ClassWords, metric: str
) -> ImageMatches:
    """An unreadable image, for which `found` is None, has nothing to find."""
    if found is None:
        return ImageMatches(np.empty(0), np.empty(0, np.int8), 0)
    truth, regions = sample.objects(words), sample.regions(words)
    return match_detections(found.boxes, found.scores, *truth, regions=regions, metric=metric)


def samples_to_test(dataset: Dataset | PathLike, words: ClassWords) -> tuple[Dataset, list[Sample]]:
    """The test split, and its samples; none, if the dataset never labels the class."""
    (given,) = as_datasets(dataset)
    test = given.for_testing()
    if not test.has_boxes and not test.background:
        raise InputError(f"{test.name}: has no boxes to evaluate a detector on")
    note_coverage(test, words)
    return test, list(test) if test.labels_class(words) else []


def evaluations(
    test: Dataset,
    found: Iterable[tuple[Sample, list[Detections] | None]],
    weights: list[str],
    words: ClassWords,
    metric: str,
) -> list[Evaluation]:
    """A result for each of `weights`, from each sample's detections under each."""
    matches: dict[str, list[ImageMatches]] = {name: [] for name in weights}
    for sample, detections in found:
        for name, one in zip(weights, detections or (), strict=False):
            matches[name].append(match_sample(sample, one, words, metric))
    result = partial(Evaluation, test.name, test.split, words.name, metric=metric)
    return [
        result(
            weights=name,
            ap=average_precision(matched, metric=metric),
            positives=sum(image.positives for image in matched),
            images=len(matched),
        )
        for name, matched in matches.items()
    ]
