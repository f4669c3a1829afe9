"""What `Detector` and `Classifier` have in common."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dpmbias import metrics
from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._modelfile import ModelFile
from dpmbias._params import Parameters, check_choice
from dpmbias.data import ClassWords, Sample, check_classes, image_ids, parse_classes
from dpmbias.svm import WORLD, Weights

if TYPE_CHECKING:
    from dpmbias.data import Dataset


_log = logging.getLogger(__name__)


class Model(Parameters, ABC):
    """A model whose fit is a `Weights`, and which remembers the images that it trained on."""

    weights_: Weights
    words_: list[ClassWords]
    vector_path_: str | None
    _training_images: np.ndarray

    @property
    def classes_(self) -> list[str]:
        """The name of each class."""
        return [words.name for words in self.words_]

    @property
    def datasets_(self) -> list[str]:
        """The name of each training dataset."""
        return list(self.weights_.biases)

    def evaluate(
        self,
        dataset: "Dataset | PathLike",
        *,
        weights: str | Sequence[str] = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> "list[metrics.Evaluation]":
        """Measure average precision, on the test split unless one was chosen.

        Parameters
        ----------
        dataset : a `Dataset` or its path.
        weights : "world" for w_vw, a training dataset's name for its w_i, or a list of these.
        metric : "all-point", "11-point" or "coco".
        classes : the dataset's own words for a class, or a choice among the model's classes.

        Returns
        -------
        list of Evaluation : one for each of `weights` and each class.
        """
        check_fitted(self)
        check_choice("metric", metric, metrics.METRICS)
        names = [weights] if isinstance(weights, str) else list(weights)
        if not names:
            raise InputError(f"name some weights; the model has {', '.join(self.weights_.names)}")
        return self._evaluate(dataset, {n: self.weights_[n] for n in names}, metric, classes)

    def score(
        self,
        dataset: "Dataset | PathLike",
        *,
        weights: str = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> float:
        """Measure average precision as one number.

        Parameters
        ----------
        dataset, weights, metric, classes : as in `evaluate`.

        Returns
        -------
        float : the mean over the classes for which AP is defined; NaN if there is none.
        """
        results = self.evaluate(dataset, weights=weights, metric=metric, classes=classes)
        defined = [result.ap for result in results if not math.isnan(result.ap)]
        return sum(defined) / len(defined) if defined else math.nan

    def save(self, path: PathLike) -> None:
        """Write the model atomically, for `load_model`.

        Parameters
        ----------
        path : the file to write, usually NAME.npz.
        """
        check_fitted(self)
        world = self.weights_.world
        biases = np.array(list(self.weights_.biases.values()), world.dtype).reshape(
            -1, *world.shape
        )
        arrays = {"world": world, "biases": biases, "training_images": self._training_images}
        self._write(path, {"datasets": self.datasets_, "vector_path": self.vector_path_}, arrays)

    def _read_weights(self, stored: ModelFile, shape: tuple[int, ...]) -> None:
        names = stored.header["datasets"]
        are_words = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if not are_words or len(set(names) - {WORLD}) != len(names):
            raise ValueError("its datasets' names are not distinct words")
        biases = dict(zip(names, stored.array("biases", (len(names), *shape)), strict=True))
        self.weights_ = Weights(stored.array("world", shape), biases)
        self._training_images = stored.array("training_images", (None,), "u")
        self.vector_path_ = stored.header.get("vector_path")

    def _warn_if_trained_on(self, dataset: "Dataset", samples: Iterable[Sample]) -> None:
        if count := np.isin(image_ids(samples), self._training_images).sum():
            _log.warning(
                "%s: the model trained on %d of these %d images", dataset.name, count, len(dataset)
            )

    @abstractmethod
    def _evaluate(
        self, dataset: Any, vectors: dict[str, np.ndarray], metric: str, classes: Any
    ) -> "list[metrics.Evaluation]": ...

    @abstractmethod
    def _write(
        self, path: PathLike, shared: dict[str, Any], arrays: dict[str, np.ndarray]
    ) -> None: ...


def check_fitted(model: Model) -> None:
    if not hasattr(model, "weights_"):
        raise InputError(f"this {type(model).__name__} is not trained yet: call fit first")


def pair_classes(
    trained: Sequence[ClassWords],
    asked: str | Sequence[str] | None,
    test: "Dataset",
    *,
    exclusive: bool,
) -> tuple[list[ClassWords], list[int]]:
    """The words that stand for each trained class in `test`, and which classes to report."""
    words, reported = list(trained), list(range(len(trained)))
    if asked is not None:
        given = parse_classes(asked, exclusive=exclusive)
        reported = [_trained_index(trained, its_words) for its_words in given]
        if len(set(reported)) < len(reported):
            raise InputError("two of the given classes stand for the same class of the model")
        for index, its_words in zip(reported, given, strict=True):
            words[index] = its_words
    # This refuses unlabelled boxes for several classes, which could be any of them.
    if len(reported) > 1 and any(None in sample.labels for sample in test):
        check_classes([test], words)
    return words, reported


def _trained_index(trained: Sequence[ClassWords], words: ClassWords) -> int:
    for word in words.words:
        for index, candidate in enumerate(trained):
            if len(trained) == 1 or candidate.matches(word):
                return index
    known = ", ".join(candidate.name for candidate in trained)
    raise InputError(
        f"the model has no class {str(words)!r}; put one of its own among the words: {known}"
    )
