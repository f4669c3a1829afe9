"""What `Detector` and `Classifier` have in common."""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from dpmbias import metrics
from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._modelfile import ModelFile
from dpmbias._parallel import worker_count
from dpmbias._params import Parameters, check_choice, check_path
from dpmbias.data import (
    ClassSpec,
    Dataset,
    Datasets,
    Sample,
    check_classes,
    find_class,
    image_ids,
    parse_classes,
)
from dpmbias.svm import WORLD, Weights

_log = logging.getLogger(__name__)


class Model(Parameters, ABC):
    """A model whose fit is a `Weights`, and which remembers the images that it trained on."""

    weights_: Weights
    class_specs_: list[ClassSpec]
    vector_path_: str | None
    _training_images: np.ndarray
    # Settings that need no training: those that can't change an answer, and those that can.
    _RESOURCES: ClassVar = ("n_jobs", "device", "cache")
    _AT_ONCE: ClassVar[tuple[str, ...]] = ()

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments.

        On a trained model, a call applies whole or not at all. If it changes how a model is
        trained, it waits for the next `fit`, and until then the model answers and saves as before.
        Otherwise it takes effect at once. A wrong name or value changes nothing.

        Parameters
        ----------
        **params
            By name; a transformer's as `features__NAME`.

        Returns
        -------
        Detector or Classifier
            This one.
        """
        params = self._with_nested(params)
        if self.__sklearn_is_fitted__():
            changed_copy = type(self)(**self.get_params(deep=False) | params)
            changed_copy._check_settings(params)  # noqa: SLF001
            changed = {n for n, value in params.items() if not _same(value, self._in_effect(n))}
            changed -= {*self._RESOURCES}
            waiting = {n: v for n, v in self._waiting.items() if n not in params}
            if changed - {*self._AT_ONCE}:
                waiting |= {name: self._in_effect(name) for name in sorted(changed)}
            self._waiting, self._warned = waiting, False
        return super().set_params(**params)

    # The values in effect of the settings whose new ones wait for `fit`. Replaced, never changed.
    _waiting: Mapping[str, Any] = MappingProxyType({})
    _warned = False

    def _in_effect(self, name: str) -> Any:
        return self._waiting.get(name, getattr(self, name))

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {type(self).__name__} is not trained yet: call fit first")
        if self._waiting and not self._warned:
            self._warned = True
            text = (
                "set_params changed %s after training; until the next fit, the model is as it was"
            )
            _log.warning(text, ", ".join(self._waiting))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(two_d_array=False))

    @property
    def classes_(self) -> list[str]:
        """The name of each class."""
        return [spec.name for spec in self.class_specs_]

    @property
    def datasets_(self) -> list[str]:
        """The name of each training dataset."""
        return list(self.weights_.biases)

    def evaluate(
        self,
        dataset: Dataset | PathLike,
        *,
        weights: str | Sequence[str] = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> "list[metrics.Evaluation]":
        """Measure average precision, on the test split unless one was chosen.

        Parameters
        ----------
        dataset : Dataset or path
            The labelled images.
        weights : str or sequence of str, default "world"
            "world" for w_vw, or a training dataset's name for its w_i.
        metric : {"all-point", "11-point", "coco"}, default "all-point"
            Whose rule for average precision.
        classes : str or sequence of str, optional
            The dataset's own labels for a class, or a choice among the model's classes.

        Returns
        -------
        list of Evaluation
            One for each of `weights` and each class.
        """
        check_fitted(self)
        check_choice("metric", metric, metrics.METRICS)
        one = isinstance(weights, str) or not isinstance(weights, Iterable)
        names: list[Any] = [weights] if one else list(weights)
        if not names:
            raise InputError(f"name some weights; the model has {', '.join(self.weights_.names)}")
        if isinstance(dataset, list | tuple) and len(dataset) > 1:
            raise InputError("evaluate takes one dataset or its path; score takes several")
        vectors = [self.weights_[name] for name in names]
        return self._evaluate(dataset, dict(zip(names, vectors, strict=True)), metric, classes)

    def score(
        self,
        dataset: Datasets,
        y: Any = None,
        *,
        weights: str = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> float:
        """Measure average precision as one number.

        Parameters
        ----------
        dataset : Dataset, path or a sequence of them
            The labelled images.
        y : None
            Not used, as datasets hold their labels. scikit-learn passes it.
        weights, metric, classes : str
            As in `evaluate`.

        Returns
        -------
        float
            The mean over the datasets and classes for which AP is defined; NaN if none is.
        """
        check_unused_y(y)
        given: Any = [dataset] if _is_one(dataset) else dataset
        aps = [
            result.ap
            for each in given
            for result in self.evaluate(each, weights=weights, metric=metric, classes=classes)
        ]
        defined = [ap for ap in aps if not math.isnan(ap)]
        return sum(defined) / len(defined) if defined else math.nan

    def save(self, path: PathLike) -> None:
        """Write the model atomically, for `load_model`.

        Parameters
        ----------
        path : path
            The file to write, usually NAME.npz.
        """
        check_fitted(self)
        check_path("path", path)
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

    def _warn_if_trained_on(self, dataset: Dataset, samples: Iterable[Sample]) -> None:
        if count := np.isin(image_ids(samples), self._training_images).sum():
            _log.warning(
                "%s: the model trained on %d of these %d images", dataset.name, count, len(dataset)
            )

    @abstractmethod
    def _check_settings(self, given: Collection[str]) -> None:
        """Refuse wrong settings. A loaded model's features may be a mere name, unless `given`."""

    @abstractmethod
    def _evaluate(
        self, dataset: Any, vectors: dict[str, np.ndarray], metric: str, classes: Any
    ) -> "list[metrics.Evaluation]": ...

    @abstractmethod
    def _write(
        self, path: PathLike, shared: dict[str, Any], arrays: dict[str, np.ndarray]
    ) -> None: ...


check_fitted = Model._check_fitted  # noqa: SLF001


def check_resources(n_jobs: Any, device: Any, cache: Any) -> None:
    worker_count(n_jobs)
    check_choice("cache", cache, (True, False))
    if not isinstance(device, str) and not type(device).__module__.startswith("torch"):
        raise InputError(f"device must be a name such as 'cpu' or 'cuda', not {device!r}")


def check_one_image(image: Any, instead: str) -> None:
    """Refuse a whole dataset, which scikit-learn's named scorers hand to `predict`."""
    first = image[0] if isinstance(image, list | tuple) and image else None
    if isinstance(image, Dataset) or isinstance(first, str | os.PathLike | Sample | Dataset):
        raise InputError(
            f"predict takes one image; for several, use {instead}. In scikit-learn, leave "
            "scoring=None, which measures AP, or give a function of the model and the dataset"
        )


def check_unused_y(y: Any) -> None:
    """Refuse a second dataset, or a name of weights, in the place of scikit-learn's y."""
    if isinstance(y, list | tuple) and y and isinstance(y[0], Dataset | os.PathLike):
        y = y[0]
    if isinstance(y, Dataset | str | os.PathLike):
        raise InputError(
            "the second argument is scikit-learn's y; give several datasets as one list, "
            "and weights by name, as in weights='world'"
        )


def _is_one(given: Any) -> bool:
    return isinstance(given, Dataset | str | np.ndarray) or not isinstance(given, Iterable)


def _same(a: Any, b: Any) -> bool:
    """Whether two settings are equal. Functions and transformers are only if they are one."""
    return a is b or (not callable(a) and not hasattr(a, "fit") and np.array_equal(a, b))


def pair_classes(
    trained: Sequence[ClassSpec],
    asked: str | Sequence[str] | None,
    test: Dataset,
    *,
    exclusive: bool,
) -> tuple[list[ClassSpec], list[int]]:
    """The labels that stand for each trained class in `test`, and which classes to report."""
    specs, reported = list(trained), list(range(len(trained)))
    if asked is not None:
        # One of `classes_` is that class, though its name may have commas.
        by_name = {spec.name: ClassSpec((spec.name,)) for spec in trained}
        texts = [asked] if isinstance(asked, str) or not isinstance(asked, Iterable) else asked
        named = [by_name.get(text, text) if isinstance(text, str) else text for text in texts]
        given = parse_classes(named, exclusive=exclusive)
        reported = [_trained_index(trained, spec) for spec in given]
        if len(set(reported)) < len(reported):
            raise InputError("two of the given classes stand for the same class of the model")
        for index, spec in zip(reported, given, strict=True):
            specs[index] = spec
    # This refuses unlabelled boxes for several classes, which could be any of them.
    if len(reported) > 1 and any(None in sample.labels for sample in test):
        check_classes([test], specs)
    return specs, reported


def _trained_index(trained: Sequence[ClassSpec], spec: ClassSpec) -> int:
    index = 0 if len(trained) == 1 else find_class(trained, spec)
    if index is not None:
        return index
    known = ", ".join(candidate.name for candidate in trained)
    raise InputError(
        f"the model has no class {str(spec)!r}; put one of its own among the words: {known}"
    )
