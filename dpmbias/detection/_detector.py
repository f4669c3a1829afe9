"""The detector's public face: settings, verbs and stored form."""

import logging
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._modelfile import ModelFile, dataset_names, write_model
from dpmbias._params import Parameters, check_choice, check_integer, check_number
from dpmbias.data._classes import ClassWords
from dpmbias.data._images.decode import as_rgb
from dpmbias.data._sample import image_ids
from dpmbias.detection._image_pass import DecodedImage, PyramidRequest
from dpmbias.detection._inference import Detections, Explanation, detect, explain
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._training.shapes import MAX_SIDE
from dpmbias.features._hog.pyramid import MAX_INTERVAL
from dpmbias.features._scoring.filter_bank import FilterBank
from dpmbias.svm._settings import METHODS, check_setting
from dpmbias.svm._weights import WORLD, Weights

if TYPE_CHECKING:
    from dpmbias.data._dataset import Dataset
    from dpmbias.data._validation import Datasets
    from dpmbias.detection._training.trainer import Trainer
    from dpmbias.metrics._evaluation import Evaluation

MAX_COMPONENTS = 16
_log = logging.getLogger(__name__)


class Detector(Parameters):
    """A root-only deformable part model with visual-world weights and one bias per dataset.

    Parameters
    ----------
    classes : the words of one class, joined by commas, such as "car,car_side".
    method : "unbias", or "pooled" for one SVM on all the data with C = C1 + C2.
    C1, C2 : the weights of the losses under w_vw and under each dataset's w_i.
    lam : λ, the penalty on the biases.
    components : the number of templates, each used with its mirror image.
    balance_components : after training, scale the templates to one norm.
    cell_size : the side of a HOG cell in pixels.
    template_area : a template's area in pixels; None is 5,000, or less if the objects are small.
    finer_octave : also search at twice the resolution; None does so if the objects need it.
    interval : pyramid levels an octave when detecting.
    rounds : rounds of latent positives and hard negatives.
    cache_mb : the limit of the cache of negatives, in MiB.
    seed, n_jobs : the same seed gives the same model on any number of threads; -1 is all cores.

    Attributes
    ----------
    weights_ : `Weights`; `templates` reads a vector as pictures.
    classes_, datasets_ : the class's name in a list, and the names of the training datasets.
    threshold_ : the score from which `predict` reports a box.
    unreachable_ : per dataset, its "boxes" and how many are "too small" or of the "wrong shape".
    """

    task: Literal["detect"] = "detect"

    def __init__(
        self,
        classes: str | Sequence[str],
        *,
        method: str = "unbias",
        C1: float = 0.001,
        C2: float = 0.003,
        lam: float = 0.5,
        components: int = 2,
        balance_components: bool = False,
        cell_size: int = 8,
        template_area: float | None = None,
        finer_octave: bool | None = None,
        interval: int = 10,
        rounds: int = 7,
        cache_mb: float = 128,
        seed: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.classes = classes
        self.method = method
        self.C1 = C1
        self.C2 = C2
        self.lam = lam
        self.components = components
        self.balance_components = balance_components
        self.cell_size = cell_size
        self.template_area = template_area
        self.finer_octave = finer_octave
        self.interval = interval
        self.rounds = rounds
        self.cache_mb = cache_mb
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, datasets: "Datasets") -> Self:
        """Train on one dataset or several, each on its training split unless one was chosen."""
        from dpmbias.detection._training.run import fit_together

        fit_together([(self, datasets)], n_jobs=self.n_jobs)
        return self

    def predict(
        self, image: Any, *, weights: str = WORLD, threshold: float | None = None
    ) -> Detections:
        """Detect in a path or an RGB or grey array, with w_vw or the named dataset's w_i."""
        look = self._look(weights, threshold)
        return DecodedImage(as_rgb(image)).serve([look])[0]

    def explain(
        self, image: Any, detections: Detections, index: int = 0, *, weights: str = WORLD
    ) -> Explanation:
        """Each cell's share of the score that `weights` give one of this image's detections."""
        if not -len(detections) <= index < len(detections):
            raise InputError(f"there is no detection {index} among {len(detections)}")
        return self._explain(image, detections._places[[index]], weights)[0]

    def evaluate(
        self,
        dataset: "Dataset | PathLike",
        *,
        weights: str | Sequence[str] = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> "list[Evaluation]":
        """One result for each of `weights`, on the test split unless one was chosen.

        `metric` is "all-point", "11-point" or "coco". `classes` replaces the model's own words.
        """
        from dpmbias.detection._evaluation import evaluate

        self._check_fitted()
        names = [weights] if isinstance(weights, str) else list(weights)
        return evaluate(
            self, dataset, names, metric, _one_class(classes) if classes else self._words
        )

    def score(
        self,
        dataset: "Dataset | PathLike",
        *,
        weights: str = WORLD,
        metric: str = "all-point",
        classes: str | Sequence[str] | None = None,
    ) -> float:
        """Average precision, as `evaluate` measures it; NaN where there is nothing to find."""
        return self.evaluate(dataset, weights=weights, metric=metric, classes=classes)[0].ap

    def templates(self, vector: np.ndarray | str = WORLD) -> list[np.ndarray]:
        """Each component's rows × columns × 32 cells, of a vector of `weights_` or its name."""
        self._check_fitted()
        vector = self.weights_[vector] if isinstance(vector, str) else np.asarray(vector)
        if vector.shape != (self._mixture.size,):
            raise InputError(f"this model's vectors have {self._mixture.size} entries")
        return self._mixture.templates(vector)

    def save(self, path: PathLike) -> None:
        """Write the model atomically, for `load_model`."""
        self._check_fitted()
        header = {
            "class": str(self._words),
            "settings": {**self._settings, "interval": self.interval},
            "datasets": self.datasets_,
            "finer_octave": self._mixture.finer_octave,
            "threshold": self.threshold_,
            "unreachable": self.unreachable_,
        }
        arrays = {
            "shapes": self._mixture.shapes,
            "overhangs": self._mixture.overhangs,
            "world": self.weights_.world,
            "biases": np.stack(list(self.weights_.biases.values())),
            "training_images": self._seen,
        }
        write_model(path, self.task, header, arrays)

    @classmethod
    def _restore(cls, stored: ModelFile) -> Self:
        header = stored.header
        self = cls(header["class"], **header["settings"])
        self._words, self._settings = self._checked_words(), header["settings"]
        shapes = stored.array("shapes", (None, 2), "i").astype(np.int64)
        overhangs = stored.array("overhangs", shapes.shape, "i").astype(np.int64)
        sane = (shapes > 0) & (shapes <= MAX_SIDE) & (overhangs >= 0) & (overhangs <= shapes)
        if not (0 < len(shapes) <= MAX_COMPONENTS and sane.all()):
            raise ValueError("its template shapes are impossible")
        finer_octave = bool(header["finer_octave"]) and self.cell_size % 2 == 0
        self._mixture = Mixture(shapes, overhangs, self.cell_size, finer_octave)
        self.datasets_ = dataset_names(header["datasets"])
        world = stored.array("world", (self._mixture.size,))
        biases = stored.array("biases", (len(self.datasets_), self._mixture.size))
        self.weights_ = Weights(world, dict(zip(self.datasets_, biases, strict=True)))
        check_number("threshold", header["threshold"], -np.inf)
        self.threshold_, self.unreachable_ = header["threshold"], dict(header["unreachable"])
        self._seen = stored.array("training_images", (None,), "u")
        return self

    def _adopt(
        self, trainer: "Trainer", weights: Weights, threshold: float, *, keep_examples: bool
    ) -> None:
        self._words, self._mixture = trainer.words, trainer.mixture
        self._settings = self.get_params()
        del self._settings["classes"], self._settings["n_jobs"]
        self.weights_, self.datasets_ = weights, trainer.names
        self.threshold_, self.unreachable_ = threshold, trainer.unreachable
        self._seen = np.unique(image_ids([image.sample for image in trainer.images]))
        self._examples = trainer.examples if keep_examples else None

    @property
    def classes_(self) -> list[str]:
        return [self._words.name]

    def _checked_words(self) -> ClassWords:
        self._check_settings()
        return _one_class(self.classes)

    def _check_settings(self) -> None:
        check_choice("method", self.method, METHODS)
        check_setting(self.C1, self.C2, self.lam)
        check_integer("components", self.components, 1, MAX_COMPONENTS)
        check_choice("balance_components", self.balance_components, (False, True))
        check_integer("cell_size", self.cell_size, 2, 64)
        if self.template_area is not None:
            check_number("template_area", self.template_area, 0, above=True)
        check_choice("finer_octave", self.finer_octave, (None, True, False))
        if self.finer_octave and self.cell_size % 2:
            raise InputError(f"a finer octave needs an even cell_size, not {self.cell_size}")
        check_integer("interval", self.interval, 1, MAX_INTERVAL)
        check_integer("rounds", self.rounds, 1, 100)
        check_number("cache_mb", self.cache_mb, 1, 2**20)
        check_integer("seed", self.seed, 0)

    def _check_fitted(self) -> None:
        if not hasattr(self, "weights_"):
            raise InputError("this Detector is not trained yet; call fit first")

    def _look(self, weights: str, threshold: float | None) -> PyramidRequest:
        self._check_fitted()
        check_integer("interval", self.interval, 1, MAX_INTERVAL)
        threshold = self.threshold_ if threshold is None else threshold
        if np.isnan(threshold):
            raise InputError("threshold must be a number, not NaN")
        bank = _bank(self._mixture, self.weights_[weights].astype(np.float64).tobytes())
        return PyramidRequest(
            self._mixture, self.interval, partial(detect, self._mixture, bank, threshold)
        )

    def _explain(self, image: Any, places: np.ndarray, weights: str) -> list[Explanation]:
        self._check_fitted()
        use = partial(explain, self._mixture, self.weights_[weights])
        looks = [
            PyramidRequest(self._mixture, self.interval, partial(use, p), p[:1]) for p in places
        ]
        try:
            return DecodedImage(as_rgb(image)).serve(looks)
        except (IndexError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError("these detections are not this model's, on this image") from error


@lru_cache(maxsize=16)
def _bank(mixture: Mixture, vector: bytes) -> FilterBank:
    return mixture.bank([np.frombuffer(vector)])


def _one_class(classes: str | Sequence[str]) -> ClassWords:
    listed: list[Any] = list(classes) if isinstance(classes, list | tuple) else [classes]
    if len(listed) != 1:
        raise InputError(
            f"a detector finds one class, not {len(listed)}; join one class's words with commas "
            "('car,car_side'), and train one detector for each class"
        )
    return ClassWords.parse(listed[0])
