"""Whole-image classification with one visual-world weight vector and one bias per dataset."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._modelfile import ModelFile, dataset_names, write_model
from dpmbias._parallel import parallel_map, worker_count
from dpmbias._params import Parameters, check_choice, check_integer
from dpmbias.classification._encoders import (
    DEFAULT_FEATURES,
    Encoded,
    encode_datasets,
    fit_encoder,
    restore_encoder,
)
from dpmbias.classification._encoders.base import Encoder
from dpmbias.classification._evaluation import evaluations, mean_ap, pair_classes
from dpmbias.classification._labels import all_classes, check_labels, parse_classes, require_labels
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.data._feature_files import feature_datasets, is_feature_file
from dpmbias.data._sample import image_ids
from dpmbias.data._validation import Datasets, as_datasets, check_classes, warn_if_trained_on
from dpmbias.metrics._evaluation import Evaluation
from dpmbias.metrics._matching import METRICS
from dpmbias.svm._settings import METHODS, check_setting
from dpmbias.svm._weights import WORLD, Weights

INTERCEPT_FEATURE = 1.0
_STORED_SETTINGS = ("features", "method", "C1", "C2", "lam", "seed")


class ClassScores(NamedTuple):
    """Every class's name and its score, best first. Above zero means that it is present."""

    classes: tuple[str, ...]
    scores: np.ndarray


class Classifier(Parameters):
    """Says which classes are in an image, one against all.

    Parameters
    ----------
    classes : one class such as "car,car_side", a list of them, or None for all that are labelled.
    features : "sift", "sift:step=8,sizes=16+24", "timm:NAME", "timm:FOLDER", or a .npy, .npz or
        .mat file of precomputed features.
    method : "unbias", or "pooled" for the ordinary SVM on all the data, with C = C1 + C2.
    C1, C2 : the cost of an error of the visual-world weights, and of a dataset's own.
    lam : the cost of the biases.
    cache : keep features on disk, so that an image is encoded once.

    Attributes
    ----------
    classes_, datasets_ : the names of the classes, and of the training datasets.
    weights_ : `Weights` of shape (classes, dimensions + 1); the last column is the intercept.
    """

    task: Literal["classify"] = "classify"

    def __init__(
        self,
        classes: str | Sequence[str] | None = None,
        *,
        features: PathLike = DEFAULT_FEATURES,
        method: str = "unbias",
        C1: float = 5.0,
        C2: float = 5.0,
        lam: float = 1.0,
        seed: int = 0,
        n_jobs: int | None = -1,
        cache: bool = True,
    ) -> None:
        self.classes = classes
        self.features = features
        self.method = method
        self.C1 = C1
        self.C2 = C2
        self.lam = lam
        self.seed = seed
        self.n_jobs = n_jobs
        self.cache = cache

    def fit(self, datasets: Datasets) -> Self:
        """Train on the training split of each dataset, or labelled .npz or .mat file."""
        self._check_settings()
        chosen = [dataset.for_training() for dataset in as_datasets(datasets, features=True)]
        require_labels(chosen)
        classes = self._classes_of(chosen)
        check_classes(chosen, classes)
        check_labels(_stacked_labels(chosen, classes), classes)
        work: dict[str, Any] = {"n_jobs": self.n_jobs, "cache": self.cache}
        encoder = fit_encoder(self.features, chosen, seed=self.seed, **work)
        return self._fit_encoded(encoder, chosen, [encode_datasets(encoder, chosen, **work)])

    def _fit_encoded(
        self, encoder: Encoder, datasets: Sequence[Dataset], encoded: Sequence[Encoded]
    ) -> Self:
        """Train on exactly these samples, whose rows are those of `encoded` in order."""
        self._check_settings()
        X, readable = (
            encoded[0] if len(encoded) == 1 else map(np.concatenate, zip(*encoded, strict=True))
        )
        classes, names = self._classes_of(datasets), [dataset.name for dataset in datasets]
        labels = _stacked_labels(datasets, classes) * readable[:, None]
        check_labels(labels, classes)
        ids = np.repeat(np.arange(len(names)), [len(dataset) for dataset in datasets])
        C1, C2 = (self.C1, self.C2) if self.method == "unbias" else (self.C1 + self.C2, 0.0)
        weights = _train_one_against_all(
            X, labels, ids, names, C1=C1, C2=C2, lam=self.lam, seed=self.seed, n_jobs=self.n_jobs
        )
        seen = np.unique(image_ids(sample for dataset in datasets for sample in dataset))
        return self._hold(classes, encoder, weights, seen)

    def _check_settings(self) -> None:
        check_choice("method", self.method, METHODS)
        check_setting(self.C1, self.C2, self.lam)
        check_integer("seed", self.seed, 0, 2**32 - 1)
        worker_count(self.n_jobs)

    def _classes_of(self, datasets: Sequence[Dataset]) -> list[ClassWords]:
        return all_classes(datasets) if self.classes is None else parse_classes(self.classes)

    def _hold(
        self, classes: list[ClassWords], encoder: Encoder, weights: Weights, seen: np.ndarray
    ) -> Self:
        self._words, self._encoder, self._seen = classes, encoder, seen
        self._settings = {name: getattr(self, name) for name in _STORED_SETTINGS}
        self.classes_ = [words.name for words in classes]
        self.datasets_ = list(weights.biases)
        self.weights_ = weights
        return self

    def _check_fitted(self) -> None:
        if not hasattr(self, "weights_"):
            raise InputError("the classifier is not trained yet: call fit, or use load_model")

    def relocate_features(self, features: PathLike) -> Self:
        """Read precomputed features from another file, or the timm network from another place."""
        self._check_fitted()
        self._encoder = self._encoder.found_at(str(features))
        self.features = self._settings["features"] = features
        return self

    def predict(self, image: Any, *, weights: str = WORLD) -> ClassScores:
        """Score one image: a path or an array, or its vector if features are precomputed.

        `weights` is "world" or the name of a training dataset.
        """
        self._check_fitted()
        chosen = self.weights_[weights]
        scores = class_scores(self._encoder.vector(image, cache=self.cache), chosen)
        order = np.argsort(-scores, kind="stable")
        return ClassScores(tuple(self.classes_[index] for index in order), scores[order])

    def evaluate(
        self,
        dataset: Dataset | PathLike,
        *,
        weights: str | Sequence[str] = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> list[Evaluation]:
        """AP on the test split, for each of `weights` and each class; NaN where it is undefined.

        `classes` gives the dataset's own words for a class, or chooses some of several classes.
        Accuracy is given if there are several classes and no image has more than one.
        """
        self._check_fitted()
        check_choice("metric", metric, METRICS)
        names = [weights] if isinstance(weights, str) else list(weights)
        if not names:
            raise InputError(f"name some weights; the model has {', '.join(self.weights_.names)}")
        stacked = np.concatenate([self.weights_[name] for name in names])
        given = feature_datasets(dataset, divide=False) if is_feature_file(dataset) else [dataset]
        test = as_datasets(given)[0].for_testing()
        require_labels([test])
        words, reported = pair_classes(self._words, classes, test)
        scores = np.full((len(test), len(stacked)), np.nan)
        vectors = self._encoder.vectors(test, n_jobs=self.n_jobs, cache=self.cache)
        for row, vector in enumerate(vectors):
            if vector is not None:
                scores[row] = class_scores(vector, stacked)
        warn_if_trained_on(test, test, self._seen)
        by_weights = dict(zip(names, np.hsplit(scores, len(names)), strict=True))
        return evaluations(test, words, reported, by_weights, metric)

    def score(
        self,
        dataset: Dataset | PathLike,
        *,
        weights: str = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> float:
        """Mean AP over the classes for which it is defined; NaN if there is none."""
        return mean_ap(self.evaluate(dataset, weights=weights, metric=metric, classes=classes))

    def save(self, path: PathLike) -> None:
        """Write a file that `load_model` opens."""
        self._check_fitted()
        encoder, arrays = self._encoder.stored()
        header = {
            "classes": [str(words) for words in self._words],
            "datasets": self.datasets_,
            "settings": self._settings,
            "encoder": encoder,
        }
        world, biases = self.weights_.world, np.stack(list(self.weights_.biases.values()))
        learnt = {"world": world, "biases": biases, "training_images": self._seen}
        write_model(path, self.task, header, {**learnt, **arrays})

    @classmethod
    def _restore(cls, stored: ModelFile) -> Self:
        header = stored.header
        model = cls(header["classes"], **{key: header["settings"][key] for key in _STORED_SETTINGS})
        model._check_settings()
        classes, encoder = parse_classes(header["classes"]), restore_encoder(stored)
        shape = len(classes), encoder.dimensions + 1
        names = dataset_names(header["datasets"])
        biases = dict(zip(names, stored.array("biases", (len(names), *shape)), strict=True))
        weights = Weights(stored.array("world", shape), biases)
        return model._hold(classes, encoder, weights, stored.array("training_images", (None,), "u"))


def _stacked_labels(datasets: Sequence[Dataset], classes: Sequence[ClassWords]) -> np.ndarray:
    return np.concatenate([dataset.presence(classes) for dataset in datasets])


def _train_one_against_all(
    X: np.ndarray,
    labels: np.ndarray,
    dataset_ids: np.ndarray,
    names: Sequence[str],
    *,
    C1: float,
    C2: float,
    lam: float,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Weights:
    """Weights of shape (classes, d + 1), the intercept last.

    `X` is (n, d), `labels` (n, classes) holds 1, -1 or 0 to leave a row out, and `dataset_ids`
    (n,) indexes `names`.
    """
    from dpmbias.svm._dual import solve
    from dpmbias.svm._rows import Rows

    def train(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        used = np.flatnonzero(y)
        solution = solve(
            rows.take(used),
            y[used],
            dataset_ids[used],
            n_datasets=len(names),
            C1=C1,
            C2=C2,
            lam=lam,
            seed=seed,
        )
        return solution.world.astype(np.float32), solution.biases.astype(np.float32)

    rows = Rows.from_matrix(X, intercept_feature=INTERCEPT_FEATURE)
    solutions = parallel_map(train, list(labels.T), n_jobs=n_jobs, description="training classes")
    world, biases = zip(*solutions, strict=True)
    return Weights(np.stack(world), dict(zip(names, np.stack(biases, axis=1), strict=True)))


def class_scores(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scores (..., classes) of features (..., d) under weights (classes, d + 1)."""
    products = np.einsum("...d,cd->...c", X, weights[:, :-1], dtype=np.float64)
    return products + INTERCEPT_FEATURE * weights[:, -1]
