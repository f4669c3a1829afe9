"""Classification as a `Task`. Models with the same sources share a vocabulary and one matrix."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from dpmbias import classification
from dpmbias.classification import Classifier, Encoded, Encoder, class_scores, encode_datasets
from dpmbias.data import ClassSpec, Dataset, parse_classes
from dpmbias.metrics import Resampler
from dpmbias.studies._dataset_classifier import Crop
from dpmbias.studies._engine.checkpoints import Arrays
from dpmbias.studies._engine.records import FitJob, Outcome
from dpmbias.studies._engine.tuning import TuningSet
from dpmbias.svm import Rows

ONE_CLASS = False
COST_FACTORS = 4.0 ** np.arange(-4, 3)  # Regularised classifiers transfer better.


def new_model(classes: Sequence[ClassSpec], settings: Mapping[str, Any]) -> Classifier:
    model = Classifier([str(spec) for spec in classes]).set_params(**settings)
    classification.check_classifier(model)
    return model


def fingerprint(dataset: Dataset, settings: Mapping[str, Any]) -> str:
    features = settings.get("features", "sift")
    if classification.is_transformer(features) or str(features).partition(":")[0] == "sift":
        return dataset.fingerprint()  # These are learnt from the data.
    return dataset.fingerprint() + classification.fit_encoder(features, [dataset]).key


def fit(jobs: Sequence[FitJob]) -> list[Classifier]:
    return [
        classification.fit_encoded(model, parse_classes(model.classes), encoder, datasets, encoded)
        for (model, datasets), encoder, encoded in _encoded(jobs)
    ]


def examples(jobs: Sequence[FitJob]) -> Iterator[tuple[list[TuningSet], None]]:
    for job, _, (X, readable) in _encoded(jobs):
        rows = Rows.from_matrix(X, intercept_feature=classification.INTERCEPT_FEATURE)
        classes = parse_classes(job.model.classes)
        labels = np.vstack([dataset.presence(classes) for dataset in job.datasets])
        ids = np.repeat(np.arange(len(job.datasets)), [len(d) for d in job.datasets])
        usable = ((y, np.flatnonzero(y * readable)) for y in labels.T)
        yield [TuningSet(rows.take(u), y[u], ids[u], np.ones(len(u)), u) for y, u in usable], None


def _encoded(jobs: Sequence[FitJob]) -> Iterator[tuple[FitJob, Encoder, Encoded]]:
    for datasets, run in groupby(jobs, key=lambda job: job.datasets):
        sharing = list(run)
        model = sharing[0].model
        options = {"n_jobs": model.n_jobs, "cache": model.cache}
        encoder = classification.fit_encoder(
            model.features, datasets, seed=model.seed, device=model.device, **options
        )
        encoded = encode_datasets(encoder, datasets, **options)
        yield from ((job, encoder, encoded) for job in sharing)


def predict(models: Sequence[tuple[Classifier, str]], dataset: Dataset) -> list[Arrays]:
    results = []
    for _, run in groupby(models, key=lambda pair: pair[0].encoder_.key):
        sharing = list(run)
        X, readable = _encode(sharing[0][0], [dataset])
        for model, weights in sharing:
            labels = dataset.presence(model.class_specs_) * readable[:, None]
            results.append({"scores": class_scores(X, model.weights_[weights]), "labels": labels})
    return results


def _encode(model: Classifier, datasets: Sequence[Dataset]) -> Encoded:
    encoder = model.encoder_.on(model.device)
    return encode_datasets(encoder, datasets, n_jobs=model.n_jobs, cache=model.cache)


def match(
    model: Classifier,
    stored: Arrays,
    dataset: Dataset,
    spec: ClassSpec,
    metric: str,
    resampler: Resampler,
) -> Outcome:
    labels, scores = stored["labels"], stored["scores"]
    column = model.class_specs_.index(spec)
    ranking = classification.class_ranking(labels[:, column], scores[:, column])
    accuracy = None
    if (correct := classification.correct_predictions(labels, scores)) is not None:
        accuracy = resampler.mean(correct) / resampler.mean((labels > 0).any(axis=1))
    return Outcome(model, dataset, ranking, resampler.ap(ranking, metric), accuracy=accuracy)


def bias_scores(
    model: Classifier, pictures: Sequence[Crop], datasets: list[Dataset], spec: ClassSpec
) -> np.ndarray:
    X, column = _encode(model, datasets).X, model.class_specs_.index(spec)
    return class_scores(X, np.array([bias[column] for bias in model.weights_.biases.values()]))


def cosine_similarity(one: Classifier, other: Classifier, spec: ClassSpec) -> float:
    """The cosine, or NaN if the models learnt different features, such as two vocabularies."""
    if one.encoder_.key != other.encoder_.key:
        return np.nan
    ours, theirs = (m.weights_.world[m.class_specs_.index(spec), :-1] for m in (one, other))
    norms = np.linalg.norm(ours) * np.linalg.norm(theirs)
    return float(ours @ theirs / norms) if norms else 0.0
