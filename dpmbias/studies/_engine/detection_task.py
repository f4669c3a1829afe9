"""Detection as a `Task`. The detectors of one call share each image's decoding and pyramid."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dpmbias import detection
from dpmbias._match_sample import match_sample
from dpmbias._parallel import parallel_map
from dpmbias.data import ClassSpec, Dataset, Detections
from dpmbias.detection import Detector
from dpmbias.features import Network, mirror_hog
from dpmbias.metrics import Ranking, Resampler
from dpmbias.studies._dataset_classifier import Crop
from dpmbias.studies._engine.checkpoints import Arrays
from dpmbias.studies._engine.records import FitJob, Outcome
from dpmbias.studies._engine.tuning import TuningSet

ONE_CLASS = True
COST_FACTORS = 2.0 ** np.arange(-3, 4)  # A cache suits only models near the one that mined it.

_COLUMNS = ("boxes", "scores", "parts")  # stored beside those of `Detections.data`
_UNREADABLE = -1  # as an image's count of detections


def new_model(classes: Sequence[ClassSpec], settings: Mapping[str, Any]) -> Detector:
    model = Detector(str(classes[0])).set_params(**settings)
    detection.checked_settings(model)
    return model


def fingerprint(dataset: Dataset, settings: Mapping[str, Any]) -> str:
    features = settings.get("features", detection.HOG)
    network = "" if features == detection.HOG else Network.open(features).cache_key
    return dataset.fingerprint() + network


def fit(jobs: Sequence[FitJob]) -> list[Detector]:
    detection.fit_together(jobs, n_jobs=jobs[0].model.n_jobs)
    return [job.model for job in jobs]


def examples(jobs: Sequence[FitJob]) -> Iterator[tuple[list[TuningSet], Detector]]:
    """The cache of an Unbias detector, which holds the hard negatives of w_vw and of every w_i."""
    caches = detection.fit_together(jobs, n_jobs=jobs[0].model.n_jobs)
    for job, cache in zip(jobs, caches, strict=True):
        found = TuningSet(cache.rows, cache.y, cache.datasets, cache.sample_weight, cache.images)
        yield [found], job.model


def predict(models: Sequence[tuple[Detector, str]], dataset: Dataset) -> list[Arrays]:
    images = list(detection.detect_together(models, dataset, n_jobs=models[0][0].n_jobs))
    return [_joined([each[k] if each else None for each in images]) for k in range(len(models))]


def _joined(images: Sequence[Detections | None]) -> Arrays:
    """The columns of all images' detections, and how many rows each image has."""
    joined = Detections.concatenate([each for each in images if each] or [Detections([])])
    counts = np.array([_UNREADABLE if each is None else len(each) for each in images])
    return {"counts": counts, **{name: getattr(joined, name) for name in _COLUMNS}, **joined.data}


def _by_image(stored: Arrays) -> list[Detections | None]:
    data = dict(stored)
    counts, boxes, scores, parts = (data.pop(name) for name in ("counts", *_COLUMNS))
    joined = Detections(boxes, scores, parts=parts, data=data)
    spans = zip(counts, np.maximum(counts, 0).cumsum(), strict=True)
    return [None if count == _UNREADABLE else joined[end - count : end] for count, end in spans]


def match(
    model: Detector,
    stored: Arrays,
    dataset: Dataset,
    spec: ClassSpec,
    metric: str,
    resampler: Resampler,
) -> Outcome:
    detections = _by_image(stored)
    matches = [match_sample(*pair, spec, metric) for pair in zip(dataset, detections, strict=True)]
    ranking = Ranking.of_matches(matches)
    ap = resampler.ap(ranking, metric)
    return Outcome(model, dataset, ranking, ap, detections, matches)


def bias_scores(
    model: Detector, pictures: Sequence[Crop], datasets: list[Dataset], spec: ClassSpec
) -> np.ndarray:
    def score(picture: Crop) -> list[float]:
        assert picture.box is not None
        return detection.box_bias_scores(model, picture.sample, picture.box)

    return np.array(list(parallel_map(score, pictures, n_jobs=model.n_jobs)))


def cosine_similarity(one: Detector, other: Detector, spec: ClassSpec) -> float:
    """The mean over both models' roots, each against the other's root of the nearest shape.

    A network's channels are projected for each model by itself, so only HOG can be compared.
    """
    if one.features != detection.HOG:
        return np.nan
    ours, theirs = one.templates(), other.templates()
    gaps = abs(np.subtract.outer(_aspects(ours), _aspects(theirs)))
    pairs = [*enumerate(gaps.argmin(axis=1)), *((i, j) for j, i in enumerate(gaps.argmin(axis=0)))]
    return float(np.mean([template_cosine(ours[i], theirs[j]) for i, j in pairs]))


def template_cosine(one: np.ndarray, other: np.ndarray) -> float:
    """Of two HOG templates stretched over one box, and facing whichever way agrees more."""
    rows, columns = (_shared_lengths(one.shape[axis], other.shape[axis]) for axis in (0, 1))
    # Each cell of `one` gets the mean of `other` over it, times its share of the box.
    under = np.einsum("ij,kl,jlc->ikc", rows, columns, other, optimize=True)
    norms = np.sqrt(np.square(one).sum(axis=2).mean() * np.square(other).sum(axis=2).mean())
    return max(np.vdot(one, under), np.vdot(one, mirror_hog(under))) / norms if norms else 0.0


def _shared_lengths(cells: int, other_cells: int) -> np.ndarray:
    """(cells, other_cells): how much of a unit line each pair of their cells has in common."""
    one, other = np.linspace(0, 1, cells + 1)[:, None], np.linspace(0, 1, other_cells + 1)
    return (np.minimum(one[1:], other[1:]) - np.maximum(one[:-1], other[:-1])).clip(0)


def _aspects(templates: Sequence[np.ndarray]) -> np.ndarray:
    return np.log([template.shape[0] / template.shape[1] for template in templates])
