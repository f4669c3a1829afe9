"""From detections to matches to AP, for `Detector.evaluate` and the studies alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._match_sample import match_sample
from dpmbias._model import pair_classes
from dpmbias.data import ClassSpec, Dataset, Detections, Sample, as_datasets, note_coverage
from dpmbias.detection._calibration import Calibration, MatchedImage
from dpmbias.detection._feature_maps import NetworkMap
from dpmbias.detection._feature_maps.first_pass import store_maps
from dpmbias.detection._feature_maps.image import LazyImage, map_images
from dpmbias.detection._image_pass import run_on_image
from dpmbias.detection._inference import EVALUATION_THRESHOLD, ClassSearch, Limits
from dpmbias.detection._settings import ClassModel
from dpmbias.metrics import CocoPrecision, Evaluation, Ranking


def split_to_test(dataset: Dataset | PathLike) -> Dataset:
    (given,) = as_datasets(dataset)
    test = given.for_testing()
    if not test.has_boxes and not test.background:
        raise InputError(f"{test.name}: has no boxes to evaluate a detector on")
    return test


class Matched(NamedTuple):
    """How one search fared on each readable image; on none if its class is never labelled."""

    images: list[MatchedImage]
    coco: CocoPrecision


def match(
    test: Dataset,
    searches: Sequence[tuple[ClassSearch, ClassSpec]],
    metric: str,
    n_jobs: int | None,
) -> list[Matched]:
    for spec in dict.fromkeys(spec for _, spec in searches):
        note_coverage(test, spec)
    matched = [Matched([], CocoPrecision()) for _ in searches]
    active = [k for k, (_, spec) in enumerate(searches) if test.labels_class(spec)]
    samples = list(test) if active else []
    results = search_samples([searches[k][0] for k in active], samples, n_jobs)
    for sample, detections in zip(samples, results, strict=True):
        for k, found in zip(active, detections or (), strict=False):
            (images, coco), spec = matched[k], searches[k][1]
            images.append(MatchedImage(match_sample(sample, found, spec, metric), found.components))
            coco.add(found.boxes, found.scores, *sample.objects(spec), sample.regions(spec))
    return matched


def search_samples(
    searches: Sequence[ClassSearch], samples: Sequence[Sample], n_jobs: int | None
) -> Iterator[list[Detections] | None]:
    """For each sample, each search's detections; None if it can't be read."""
    maps = [search.features for search in searches]
    for source in dict.fromkeys(each.source for each in maps if isinstance(each, NetworkMap)):
        store_maps(source, samples, n_jobs)
    requests = []
    for search in searches:
        least = min(EVALUATION_THRESHOLD, search.calibration.threshold if search.calibration else 0)
        requests.append(search.request(Limits(least)))
    return map_images(lambda s: run_on_image(LazyImage(s), requests), samples, n_jobs, "detecting")


def evaluation(
    test: Dataset, search: ClassSearch, spec: ClassSpec, matched: Matched, metric: str
) -> Evaluation:
    assert search.calibration is not None
    ranking = Ranking.of_matches([image.matches for image in matched.images])
    reported = ranking.hits[ranking.scores >= search.calibration.threshold]
    positives = int(ranking.positives.sum())
    return Evaluation(
        test.name,
        test.split,
        spec.name,
        str(search.weights),
        metric,
        ap=ranking.ap(metric),
        positives=positives,
        images=len(matched.images),
        precision=float(reported.mean()) if len(reported) else math.nan,
        recall=int(reported.sum()) / positives if positives else math.nan,
        **matched.coco.summary(),
    )


def recalibrated(
    models: Sequence[ClassModel],
    by_weights: Sequence[Sequence[ClassSearch]],
    scenes: Dataset,
    n_jobs: int | None,
) -> list[ClassModel]:
    """The models, with a new calibration for each search that has objects to find in `scenes`."""
    specs, _ = pair_classes([model.spec for model in models], None, scenes, exclusive=False)
    asked = [
        (replace(search, calibration=None), spec)
        for searches in by_weights
        for search, spec in zip(searches, specs, strict=True)
    ]
    matched = match(scenes, asked, "all-point", n_jobs)
    fitted: dict[str, dict[str, Calibration]] = {each.name: {} for each in specs}
    for (search, spec), (images, _) in zip(asked, matched, strict=True):
        if any(image.matches.positives for image in images):
            calibration = Calibration.fit(images, len(search.mixture.shapes))
            fitted[spec.name][str(search.weights)] = calibration
    if not any(fitted.values()):
        raise InputError(f"{scenes.name}: has no box of {', '.join(fitted)} to calibrate on")
    return [replace(m, calibrations=m.calibrations | fitted[m.spec.name]) for m in models]
