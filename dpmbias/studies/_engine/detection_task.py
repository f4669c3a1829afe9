"""Detection as a `Task`. The detectors of one call share each image's decoding and pyramid."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dpmbias import detection
from dpmbias._match_sample import match_sample
from dpmbias._parallel import parallel_map
from dpmbias.data import ClassSpec, Dataset
from dpmbias.detection import Detections, Detector
from dpmbias.features import Network, mirror_hog
from dpmbias.metrics import Ranking, Resampler
from dpmbias.studies._dataset_classifier import Crop
from dpmbias.studies._engine.records import Answers, FitJob, Outcome
from dpmbias.studies._engine.tuning import TuningSet

ONE_CLASS = True
COST_FACTORS = 2.0 ** np.arange(-3, 4)  # A cache suits only models near the one that mined it.

_FIELDS = ("boxes", "scores", "parts")
_UNREADABLE = -1


def new_model(classes: Sequence[ClassSpec], settings: Mapping[str, Any]) -> Detector:
    model = Detector(str(classes[0])).set_params(**settings)
    detection.checked_settings(model)
    return model


def fingerprint(dataset: Dataset, settings: Mapping[str, Any]) -> str:
    features = settings.get("features", detection.HOG)
    network = "" if features == detection.HOG else Network.open(features).fingerprint
    return dataset.fingerprint() + network


def fit(jobs: Sequence[FitJob], n_jobs: int | None, ranking_only: bool) -> list[Detector]:
    detection.fit_together(jobs, n_jobs=n_jobs, calibrate=not ranking_only)
    return [job.model for job in jobs]


def examples(
    jobs: Sequence[FitJob], n_jobs: int | None
) -> Iterator[tuple[list[TuningSet], Detector]]:
    """The cache of an Unbias detector, which holds the hard negatives of w_vw and of every w_i."""
    for job, cache in zip(jobs, detection.fit_together(jobs, n_jobs=n_jobs), strict=True):
        columns = cache.rows, cache.y, cache.datasets, cache.sample_weight, cache.images
        yield [TuningSet(*columns)], job.model


def answer(
    asked: Sequence[tuple[Detector, str]], dataset: Dataset, n_jobs: int | None
) -> list[Answers]:
    images = list(detection.detect_together(asked, dataset, n_jobs=n_jobs))
    return [
        _flat([found[place] if found else None for found in images]) for place in range(len(asked))
    ]


def _flat(images: Sequence[Detections | None]) -> Answers:
    read = [found for found in images if found is not None]
    counts = np.array([_UNREADABLE if found is None else len(found) for found in images])
    columns = {name: np.concatenate([getattr(f, name) for f in read] or [[]]) for name in _FIELDS}
    locations = np.concatenate([found.data["locations"] for found in read] or [np.empty(0)])
    return {"counts": counts, "_places": locations, **columns}


def _by_image(answers: Answers) -> list[Detections | None]:
    counts = answers["counts"]
    ends = np.maximum(counts, 0).cumsum()
    stored = [name for name in _FIELDS if name in answers]  # Format 1 has no parts.
    columns: list[Any] = [
        {name: answers[name][end - n : end] for name in stored}
        | {"data": {"locations": answers["_places"][end - n : end]}}
        for n, end in zip(counts.tolist(), ends.tolist(), strict=True)
    ]
    return [
        None if n == _UNREADABLE else Detections(**its)
        for n, its in zip(counts, columns, strict=True)
    ]


def judge(
    model: Detector,
    answers: Answers,
    dataset: Dataset,
    words: ClassSpec,
    metric: str,
    resampler: Resampler,
) -> Outcome:
    detections = _by_image(answers)
    matches = [match_sample(*pair, words, metric) for pair in zip(dataset, detections, strict=True)]
    ranking = Ranking.of_matches(matches)
    ap = resampler.ap(ranking, metric)
    return Outcome(
        model=model, dataset=dataset, ranking=ranking, ap=ap, detections=detections, matches=matches
    )


def bias_scores(
    model: Detector, pictures: Sequence[Crop], datasets: list[Dataset], words: ClassSpec
) -> np.ndarray:
    def score(picture: Crop) -> list[float]:
        assert picture.box is not None
        return detection.box_bias_scores(model, picture.sample, picture.box)

    return np.array(list(parallel_map(score, pictures, n_jobs=model.n_jobs)))


def likeness(one: Detector, other: Detector, words: ClassSpec) -> float:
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
