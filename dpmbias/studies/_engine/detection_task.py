"""Detection as a `Task`. The detectors of one call share each image's decoding and pyramid."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.detection._detector import Detector
from dpmbias.detection._image_pass import DecodedImage
from dpmbias.detection._inference import Detections
from dpmbias.detection._training.positives import PositiveBox, _warp
from dpmbias.detection._training.run import detect_together, fit_together
from dpmbias.features._hog.hog import mirror_hog
from dpmbias.features._scoring.byte_windows import BYTE_SCALE
from dpmbias.metrics._bootstrap import Resampler
from dpmbias.metrics._matching import ImageMatches, match_detections
from dpmbias.metrics._precision import Ranking
from dpmbias.studies._dataset_classifier import Crop
from dpmbias.studies._engine.records import Answers, FitJob, Outcome
from dpmbias.studies._engine.tuning import TuningSet

ONE_CLASS = True
COST_FACTORS = 2.0 ** np.arange(-3, 4)  # A cache only speaks for models near its miner.

_FIELDS = [field.name for field in fields(Detections)]
_UNREADABLE = -1


def new_model(classes: Sequence[ClassWords], settings: Mapping[str, Any]) -> Detector:
    model = Detector(str(classes[0])).set_params(**settings)
    model._check_settings()
    return model


def fingerprint(dataset: Dataset, settings: Mapping[str, Any]) -> str:
    return dataset.fingerprint()


def fit(jobs: Sequence[FitJob], n_jobs: int | None) -> list[Detector]:
    with _each_notice_once():
        fit_together(jobs, n_jobs=n_jobs)
    return [job.model for job in jobs]


def examples(
    jobs: Sequence[FitJob], n_jobs: int | None
) -> Iterator[tuple[list[TuningSet], Detector]]:
    """The cache of an Unbias detector, which holds the hard negatives of w_vw and of every w_i."""
    with _each_notice_once():
        fit_together(jobs, n_jobs=n_jobs, keep_examples=True)
    for model, _ in jobs:
        cache, model._examples = model._examples, None
        yield (
            [TuningSet(cache.rows, cache.y, cache.datasets, cache.sample_weight, cache.images)],
            model,
        )


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """The models of a batch would all report the same boxes and the same components."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("dpmbias.")]
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            logger.addFilter(is_new)
            stack.callback(logger.removeFilter, is_new)
        yield


def answer(
    asked: Sequence[tuple[Detector, str]], dataset: Dataset, n_jobs: int | None
) -> list[Answers]:
    images = list(detect_together(asked, dataset, n_jobs=n_jobs))
    return [
        _flat([found[place] if found else None for found in images]) for place in range(len(asked))
    ]


def _flat(images: Sequence[Detections | None]) -> Answers:
    read = [found for found in images if found is not None]
    counts = np.array([_UNREADABLE if found is None else len(found) for found in images])
    columns = {name: np.concatenate([getattr(f, name) for f in read] or [[]]) for name in _FIELDS}
    return {"counts": counts, **columns}


def _by_image(answers: Answers) -> list[Detections | None]:
    counts = answers["counts"]
    ends = np.maximum(counts, 0).cumsum()
    return [
        None if n == _UNREADABLE else Detections(*(answers[f][end - n : end] for f in _FIELDS))
        for n, end in zip(counts.tolist(), ends.tolist(), strict=True)
    ]


def judge(
    model: Detector,
    answers: Answers,
    dataset: Dataset,
    words: ClassWords,
    metric: str,
    resampler: Resampler,
) -> Outcome:
    detections = _by_image(answers)
    matches = [
        ImageMatches(np.empty(0), np.empty(0, np.int8), 0)
        if found is None
        else match_detections(
            found.boxes,
            found.scores,
            *sample.objects(words),
            regions=sample.regions(words),
            metric=metric,
        )
        for sample, found in zip(dataset, detections, strict=True)
    ]
    ranking = Ranking.of_matches(matches)
    return Outcome(model, dataset, ranking, resampler.ap(ranking, metric), detections, matches)


def bias_scores(
    model: Detector, pictures: Sequence[Crop], datasets: list[Dataset], words: ClassWords
) -> np.ndarray:
    """Each box is warped to the component nearest in shape, and faces as w_vw prefers."""
    mixture, biases = model._mixture, list(model.weights_.biases.values())
    aspects = np.log(mixture.shapes[:, 1] / mixture.shapes[:, 0])

    def score(picture: Crop) -> list[float]:
        assert picture.box is not None
        width, height = picture.box[2:] - picture.box[:2]
        part = int(np.abs(aspects - np.log(width / height)).argmin())
        target = PositiveBox(picture.box, 0, 0, part, np.empty(0))
        cells = BYTE_SCALE * _warp(target, mixture, DecodedImage(picture.sample.read()))
        world = model.templates()[part]
        cells = max(cells, mirror_hog(cells), key=lambda side: np.vdot(side, world))
        return [
            np.vdot(cells, model.templates(b)[part]) + mixture.intercepts(b)[part] for b in biases
        ]

    return np.array(list(parallel_map(score, pictures, n_jobs=model.n_jobs)))
