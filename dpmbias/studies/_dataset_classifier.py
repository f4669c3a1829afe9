"""Name that dataset: a classifier that says which dataset an image, or an object, came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dpmbias._errors import InputError
from dpmbias._table import Table
from dpmbias.data import FeatureRow, Sample
from dpmbias.features import hog
from dpmbias.metrics import Estimate, Interval, Resampler
from dpmbias.svm import Rows, solve, stratified_folds

DESCRIPTIONS = ("hog", "colour")
_SIDE = 80  # pixels
_COLOUR_LEVELS = 6  # bins of each channel
_FOLDS = 5
_C = 1.0  # for rows whose mean squared length is 1


class Crop(NamedTuple):
    """An image of the dataset `source`, or the part of it in `box`."""

    source: str
    sample: Sample
    box: np.ndarray | None = None

    def read(self) -> np.ndarray:
        image = self.sample.read()
        return image if self.box is None else crop(image, self.box)


def crop(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of the image in `box`: at least one pixel, wherever the box lies."""
    limit = np.array(image.shape[1::-1])
    low = np.clip(np.floor(box[:2]), 0, limit - 1).astype(int)
    high = np.clip(np.ceil(box[2:]), low + 1, limit).astype(int)
    return image[low[1] : high[1], low[0] : high[0]]


def squared(image: np.ndarray) -> np.ndarray:
    """An RGB image stretched to a small square, so that its size gives nothing away."""
    if image.shape[:2] == (_SIDE, _SIDE):
        return image
    return np.asarray(Image.fromarray(image).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


def describe(image: np.ndarray, kind: str) -> np.ndarray:
    """A vector for an RGB image, once it is `squared`.

    "hog" is shape without colour, and "colour" the root of a histogram, without shape.
    """
    square = squared(image)
    if kind == "hog":
        return hog(square).ravel()
    red, green, blue = square.reshape(-1, 3).T.astype(np.uint16) * _COLOUR_LEVELS // 256
    bins = red + _COLOUR_LEVELS * (green + _COLOUR_LEVELS * blue)
    counts = np.bincount(bins, minlength=_COLOUR_LEVELS**3)
    return np.sqrt(counts / counts.sum(), dtype=np.float32)


@dataclass(frozen=True, eq=False)
class DatasetClassification:
    """Each example's scores (n, datasets), from a classifier that was not trained on it."""

    names: tuple[str, ...]
    ids: np.ndarray
    scores: np.ndarray
    estimate: Estimate

    @property
    def predicted(self) -> np.ndarray:
        return self.scores.argmax(axis=1)

    @property
    def accuracy(self) -> Interval:
        return self.estimate.interval

    @property
    def chance(self) -> float:
        """The accuracy of always naming the largest dataset."""
        return float(np.bincount(self.ids).max() / len(self.ids))

    @property
    def margins(self) -> np.ndarray:
        """(n,): the true dataset's score less the best other. High is typical, below 0 wrong."""
        own = self.ids[:, None] == np.arange(len(self.names))
        return self.scores[own] - np.where(own, -np.inf, self.scores).max(axis=1)

    @property
    def confusion(self) -> np.ndarray:
        """Counts (true dataset, named dataset)."""
        counts = np.zeros((len(self.names), len(self.names)), np.int64)
        np.add.at(counts, (self.ids, self.predicted), 1)
        return counts

    def confusion_table(self, title: str) -> Table:
        rows = [[name, *row] for name, row in zip(self.names, self.confusion.tolist(), strict=True)]
        return Table(title, ["dataset", *(f"named {name}" for name in self.names)], rows)


def name_datasets(
    X: np.ndarray,
    ids: np.ndarray,
    names: Sequence[str],
    *,
    groups: np.ndarray | None = None,
    seed: int = 0,
) -> DatasetClassification:
    """Cross-validate one-against-all linear SVMs that name the dataset `ids` (n,) of `X` (n, d).

    Examples that share a value in `groups` (n,), such as near duplicates, stay in one fold.
    Two calls with the same `ids` and `seed` give paired estimates.
    """
    X, ids = np.asarray(X, np.float32), np.asarray(ids, np.int64)
    if len(names) < 2 or np.bincount(ids, minlength=len(names)).min() < 2:
        raise InputError("naming datasets needs two or more, with at least two images each")
    folds = stratified_folds(ids, _FOLDS, groups=groups, seed=seed)
    scores = np.zeros((len(X), len(names)))
    for fold in np.unique(folds):
        tested = folds == fold
        if not tested.all():
            scores[tested] = _fit_and_score(X[~tested], ids[~tested], X[tested], len(names), seed)
    right = Resampler(len(ids), seed=seed).mean(scores.argmax(axis=1) == ids)
    return DatasetClassification(tuple(names), ids, scores, right)


def _fit_and_score(
    train: np.ndarray, ids: np.ndarray, test: np.ndarray, n_datasets: int, seed: int
) -> np.ndarray:
    """Centre, and scale to a mean squared length of 1, so that one C suits any features."""
    centre = train.mean(axis=0)
    scale = np.sqrt(train.var(axis=0).sum()) or 1.0
    rows = Rows.from_matrix((train - centre) / scale, intercept_feature=1.0)
    svm = partial(solve, rows, n_datasets=1, C1=_C, C2=0.0, lam=1.0, tol=1e-2)
    scores = np.full((len(test), n_datasets), -1.0)
    for dataset in np.unique(ids):
        own = ids == dataset
        if own.all():
            scores[:, dataset] = 1.0
            continue
        balance = 0.5 / np.where(own, own.mean(), 1 - own.mean())
        y, one_source = np.where(own, 1, -1), np.zeros_like(ids)
        weights = svm(y, one_source, sample_weight=balance, seed=seed).world
        scores[:, dataset] = (test - centre) / scale @ weights[:-1] + weights[-1]
    return scores


@dataclass(frozen=True, eq=False)
class Pool:
    """Equally many test positives of each dataset, and Δ_i · x (pictures, model's datasets)."""

    model: Any
    pictures: list[Crop]
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Retrieval:
    """`pools` by class, and the `classifications` of `pictures` by kind of feature."""

    pools: dict[str, Pool]
    pictures: list[Crop]
    classifications: dict[str, DatasetClassification]

    def misnamed(self, wrong: str, right: str) -> np.ndarray:
        """The pictures that features `wrong` misname and `right` don't, the clearest first."""
        one, other = self.classifications[wrong], self.classifications[right]
        found = np.flatnonzero((one.predicted != one.ids) & (other.predicted == other.ids))
        return found[np.argsort(one.margins[found] - other.margins[found], kind="stable")]

    @property
    def has_pixels(self) -> bool:
        return not any(isinstance(picture.sample, FeatureRow) for picture in self.pictures)

    @property
    def contrasts(self) -> list[tuple[str, str]]:
        """Both orders of the two kinds of feature, or nothing if there is one kind."""
        return [(a, b) for a in self.classifications for b in self.classifications if a != b]
