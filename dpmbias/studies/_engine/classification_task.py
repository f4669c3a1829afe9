"""Classification as a `Task`. Models with the same sources share a vocabulary and one matrix."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from dpmbias.classification import Classifier
from dpmbias.classification._classifier import INTERCEPT_FEATURE, class_scores
from dpmbias.classification._encoders import Encoded, encode_dataset, encode_datasets, fit_encoder
from dpmbias.classification._encoders.base import Encoder
from dpmbias.classification._labels import parse_classes, single_labels
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.metrics._bootstrap import Estimate, Resampler
from dpmbias.metrics._precision import Ranking
from dpmbias.studies._dataset_classifier import Crop
from dpmbias.studies._engine.records import Answers, FitJob, Outcome
from dpmbias.studies._engine.tuning import TuningSet
from dpmbias.svm._rows import Rows

ONE_CLASS = False
COST_FACTORS = 4.0 ** np.arange(-4, 3)  # Regularised classifiers transfer better.


def new_model(classes: Sequence[ClassWords], settings: Mapping[str, Any]) -> Classifier:
    model = Classifier([str(words) for words in classes]).set_params(**settings)
    model._check_settings()
    return model


def fingerprint(dataset: Dataset, settings: Mapping[str, Any]) -> str:
    features = os.fspath(settings.get("features", "sift"))
    learnt = features.partition(":")[0] == "sift"
    return dataset.fingerprint() + ("" if learnt else fit_encoder(features, [dataset]).key)


def fit(jobs: Sequence[FitJob], n_jobs: int | None) -> list[Classifier]:
    return [
        job.model._fit_encoded(encoder, job.datasets, encoded)
        for job, encoder, encoded in _encoded(jobs, n_jobs)
    ]


def examples(jobs: Sequence[FitJob], n_jobs: int | None) -> Iterator[tuple[list[TuningSet], None]]:
    for job, _, encoded in _encoded(jobs, n_jobs):
        X, readable = (np.concatenate(parts) for parts in zip(*encoded, strict=True))
        rows = Rows.from_matrix(X, intercept_feature=INTERCEPT_FEATURE)
        classes = parse_classes(job.model.classes)
        labels = np.vstack([dataset.presence(classes) for dataset in job.datasets])
        ids = np.repeat(np.arange(len(job.datasets)), [len(d) for d in job.datasets])
        usable = ((y, np.flatnonzero(y * readable)) for y in labels.T)
        yield [TuningSet(rows.take(u), y[u], ids[u], np.ones(len(u)), u) for y, u in usable], None


def _encoded(
    jobs: Sequence[FitJob], n_jobs: int | None
) -> Iterator[tuple[FitJob, Encoder, list[Encoded]]]:
    for datasets, run in groupby(jobs, key=lambda job: job.datasets):
        sharing = list(run)
        model = sharing[0].model
        options = {"n_jobs": n_jobs, "cache": model.cache}
        encoder = fit_encoder(model.features, datasets, seed=model.seed, **options)
        encoded = [encode_dataset(encoder, dataset, **options) for dataset in datasets]
        yield from ((job, encoder, encoded) for job in sharing)


def answer(
    asked: Sequence[tuple[Classifier, str]], dataset: Dataset, n_jobs: int | None
) -> list[Answers]:
    answers = []
    for _, run in groupby(asked, key=lambda pair: pair[0]._encoder.key):
        sharing = list(run)
        first = sharing[0][0]
        X, readable = encode_dataset(first._encoder, dataset, n_jobs=n_jobs, cache=first.cache)
        for model, weights in sharing:
            labels = dataset.presence(model._words) * readable[:, None]
            answers.append({"scores": class_scores(X, model.weights_[weights]), "labels": labels})
    return answers


def judge(
    model: Classifier,
    answers: Answers,
    dataset: Dataset,
    words: ClassWords,
    metric: str,
    resampler: Resampler,
) -> Outcome:
    labels, scores, column = answers["labels"], answers["scores"], model._words.index(words)
    y = labels[:, column]
    # With no negatives every ranking is perfect, so AP is left undefined.
    ranking = Ranking.of_labels(y, scores[:, column], ignore=(y == 0) | (y >= 0).all())
    accuracy = _accuracy(labels, scores, resampler)
    return Outcome(model, dataset, ranking, resampler.ap(ranking, metric), accuracy=accuracy)


def _accuracy(labels: np.ndarray, scores: np.ndarray, resampler: Resampler) -> Estimate | None:
    """Over the images of the model's classes, if it has several and no image has two."""
    truth = single_labels(labels)
    if labels.shape[1] < 2 or (labels > 0).sum(axis=1).max() != 1:
        return None
    return resampler.mean(scores.argmax(axis=1) == truth) / resampler.mean(truth >= 0)


def bias_scores(
    model: Classifier, pictures: Sequence[Crop], datasets: list[Dataset], words: ClassWords
) -> np.ndarray:
    X = encode_datasets(model._encoder, datasets, n_jobs=model.n_jobs, cache=model.cache).X
    column = model._words.index(words)
    return class_scores(X, np.array([bias[column] for bias in model.weights_.biases.values()]))
