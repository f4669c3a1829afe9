"""Image datasets and feature files, as the matrices that the adaptation methods take."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice
from dpmbias.adaptation._checks import require_classes
from dpmbias.adaptation._normalize import standardize
from dpmbias.adaptation._registry import NORMALIZATIONS
from dpmbias.classification._encoders import DEFAULT_FEATURES, Encoded, encode_dataset, fit_encoder
from dpmbias.classification._labels import all_classes, single_labels
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.data._feature_files import FeatureRow, holds_features
from dpmbias.data._validation import check_classes

if TYPE_CHECKING:
    from dpmbias.adaptation._base import Adapter

NO_CLASS = ""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Domain:
    """One dataset's rows (n, D), with each row's image and class name (n,), or `NO_CLASS`."""

    name: str
    X: np.ndarray
    labels: np.ndarray
    images: list[str]

    @property
    def labelled(self) -> np.ndarray:
        return self.labels != NO_CLASS

    def correct(self, predicted: np.ndarray) -> np.ndarray:
        """For each labelled row, whether its prediction is right."""
        return (predicted == self.labels)[self.labelled]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "images": len(self.X), "labelled": int(self.labelled.sum())}


def label_rows(
    datasets: Sequence[Dataset],
    classes: Sequence[str] | str | None,
    *,
    spelt_as: Sequence[Dataset] = (),
) -> list[np.ndarray]:
    """Each image's class name. One class alone stands against "not" that class.

    Without `classes`, every label is one, spelt as in the datasets `spelt_as` if they have it.
    """
    for dataset in datasets:
        if not (dataset.classes or dataset.background):
            raise InputError(f"{dataset.name}: has no labels")
    if classes:
        words = list(map(ClassWords.parse, [classes] if isinstance(classes, str) else classes))
        check_classes(datasets, words)
    else:
        words = all_classes([*spelt_as, *datasets])
    names = np.array([*(each.name for each in words), NO_CLASS])
    labelled = []
    for dataset in datasets:
        matrix = dataset.presence(words)
        labels = names[single_labels(matrix)]
        if len(words) == 1:
            labels = np.where(matrix[:, 0] < 0, f"not {names[0]}", labels)
        if unused := np.count_nonzero(labels == NO_CLASS):
            _log.warning(
                "%s: %d of %d images have none or several of the classes, and count as unlabelled",
                dataset.name,
                unused,
                len(labels),
            )
        labelled.append(labels)
    return labelled


def check_labels(name: str, labels: np.ndarray, sources: Sequence[tuple[str, np.ndarray]]) -> None:
    """Refuse a dataset with a class that none of the (name, labels) `sources` has."""
    present = np.concatenate([rows[rows != NO_CLASS] for _, rows in sources])
    together = " + ".join(source for source, _ in sources)
    if not present.size:
        raise InputError(f"{together}: no image has exactly one of the classes")
    require_classes(f"the source {together}", present, name, labels[labels != NO_CLASS])


def encode_domains(
    datasets: Sequence[Dataset],
    labels: Sequence[np.ndarray],
    *,
    vocabulary_from: Sequence[Dataset],
    features: str,
    normalize: str,
    seed: int,
    n_jobs: int | None,
    cache: bool,
) -> list[Domain]:
    """The readable images' features, each dataset normalised by itself."""
    check_choice("normalize", normalize, NORMALIZATIONS)
    if any(map(holds_features, datasets)):
        encoded = _stored_features(datasets, features)
    else:
        encoder = fit_encoder(features, vocabulary_from, seed=seed, n_jobs=n_jobs, cache=cache)
        encoded = [encode_dataset(encoder, each, n_jobs=n_jobs, cache=cache) for each in datasets]
    if normalize == "auto":
        counts = all(X.min() >= 0 and np.array_equal(X, X.round()) for X, _ in encoded)
        normalize = "histogram" if counts else "none"
        if counts:
            _log.info("the features are counts, so they are normalised as histograms")
    domains = []
    for dataset, its_labels, (X, readable) in zip(datasets, labels, encoded, strict=True):
        if not readable.any():
            raise InputError(f"{dataset.name}: none of its images can be read")
        images = [
            str(dataset[row].path or dataset[row].name) for row in readable.nonzero()[0].tolist()
        ]
        rows = _normalized(dataset.name, X[readable], normalize)
        domains.append(Domain(dataset.name, rows, its_labels[readable], images))
    return domains


def _stored_features(datasets: Sequence[Dataset], features: str) -> list[Encoded]:
    """Rows as their files hold them: counts must stay counts."""
    if features != DEFAULT_FEATURES:
        raise InputError(f"feature files already hold features, so {features} can't be used")
    encoded = []
    for dataset in datasets:
        X = np.array([row.vector for row in dataset if isinstance(row, FeatureRow)])
        if len(X) < len(dataset):
            raise InputError(
                f"{dataset.name}: holds images; give only images or only feature files"
            )
        encoded.append(Encoded(X, np.ones(len(X), dtype=bool)))
        if X.shape[1] != (width := encoded[0].X.shape[1]):
            raise InputError(
                f"{dataset.name} has {X.shape[1]} features, but {datasets[0].name} has {width}"
            )
    return encoded


def _normalized(name: str, X: np.ndarray, normalize: str) -> np.ndarray:
    try:
        return X if normalize == "none" else standardize(X, histograms=normalize == "histogram")
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def fit_method(method: "Adapter", sources: Sequence[Domain], target: np.ndarray) -> "Adapter":
    """Fit on the sources' labelled rows. Of the target, only its rows (N, D) get this far."""
    return method.fit(
        np.vstack([source.X[source.labelled] for source in sources]),
        np.concatenate([source.labels[source.labelled] for source in sources]),
        X_target=target,
        datasets=np.repeat([s.name for s in sources], [s.labelled.sum() for s in sources]),
    )
