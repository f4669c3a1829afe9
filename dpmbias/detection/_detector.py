"""The detector as an estimator: it takes settings, and holds what training returns."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._model import Model, check_fitted
from dpmbias._modelfile import ModelFile, write_model
from dpmbias._params import check_number
from dpmbias.data import ClassWords, Sample, as_rgb
from dpmbias.detection import _inference
from dpmbias.detection._feature_map import HogMap
from dpmbias.detection._image_pass import run_on_image, run_on_images
from dpmbias.detection._mixture import MAX_TEMPLATE_SIDE, Mixture
from dpmbias.detection._settings import MAX_COMPONENTS, FittedState, Settings, checked_settings
from dpmbias.features import PlanarImage
from dpmbias.svm import WORLD

if TYPE_CHECKING:
    from dpmbias.data import Dataset, Datasets
    from dpmbias.detection._training.cache import Examples
    from dpmbias.detection._training.trainer import Trainer
    from dpmbias.metrics import Evaluation


@dataclass(eq=False, repr=False)
class Detector(Settings, Model):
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

    Examples
    --------
    >>> model = db.Detector("car").fit(["dpmbias-demo/datasets/marked"])
    >>> model.predict("dpmbias-demo/datasets/marked/JPEGImages/train_0000.jpg").boxes.shape
    (1, 4)
    """

    task: ClassVar[Literal["detect"]] = "detect"

    classes: str | Sequence[str]
    _: KW_ONLY
    n_jobs: int | None = -1

    def fit(self, datasets: "Datasets") -> Self:
        """Learn w_vw, and a bias for each dataset.

        Parameters
        ----------
        datasets : one or several, or their paths; each gives its training split, unless chosen.

        Returns
        -------
        Detector : this one.
        """
        from dpmbias.data import as_datasets, check_classes

        checked_settings(self)
        chosen = [dataset.for_training() for dataset in as_datasets(datasets)]
        check_classes(chosen, [_one_class(self.classes)])
        fit_together([(self, chosen)], n_jobs=self.n_jobs, log_shapes=True)
        return self

    def predict(
        self, image: Any, *, weights: str = WORLD, threshold: float | None = None
    ) -> _inference.Detections:
        """Detect the class in one image.

        Parameters
        ----------
        image : a path, or an RGB or grey array.
        weights : "world" for w_vw, or a training dataset's name for its w_i.
        threshold : the least score to report; by default `threshold_`.

        Returns
        -------
        Detections
        """
        check_fitted(self)
        threshold = self.threshold_ if threshold is None else threshold
        request = _inference.detection_request(
            self.mixture_, self.weights_[weights], self.interval, threshold
        )
        return run_on_image(as_rgb(image), [request])[0]

    def explain(
        self, image: Any, detections: _inference.Detections, index: int = 0, *, weights: str = WORLD
    ) -> _inference.Explanation:
        """Split a detection's score over the cells of its window.

        Parameters
        ----------
        image, detections : what `predict` was given, and what it returned.
        index : which of the detections.
        weights : whose score to explain, as in `predict`.

        Returns
        -------
        Explanation
        """
        if not -len(detections) <= index < len(detections):
            raise InputError(f"there is no detection {index} among {len(detections)}")
        return explain_all(self, image, detections, weights, [index])[0]

    def templates(self, vector: np.ndarray | str = WORLD) -> list[np.ndarray]:
        """Read a weight vector as templates.

        Parameters
        ----------
        vector : one of `weights_`, or its name.

        Returns
        -------
        list of arrays : each component's rows × columns × 32 weights.
        """
        check_fitted(self)
        vector = self.weights_[vector] if isinstance(vector, str) else np.asarray(vector)
        if vector.shape != (self.mixture_.size,):
            raise InputError(f"this model's vectors have {self.mixture_.size} entries")
        return self.mixture_.templates(vector)

    def _evaluate(
        self, dataset: Any, vectors: dict[str, np.ndarray], metric: str, classes: Any
    ) -> "list[Evaluation]":
        from dpmbias.detection._evaluation import evaluations, samples_to_test

        words = _one_class(classes) if classes else self.words_[0]
        test, samples = samples_to_test(dataset, words)
        found = detect_together([(self, name) for name in vectors], samples, n_jobs=self.n_jobs)
        results = evaluations(test, zip(samples, found, strict=True), list(vectors), words, metric)
        self._warn_if_trained_on(test, samples)
        return results

    def _hold(self, trainer: "Trainer", state: FittedState) -> None:
        self._settings, self.words_ = trainer.settings, [trainer.words]
        self.mixture_, self.weights_ = state.mixture, state.weights
        self.threshold_, self.unreachable_ = state.threshold, state.unreachable
        self._training_images = state.training_images

    def _write(self, path: PathLike, arrays: dict[str, np.ndarray]) -> None:
        header = {
            "class": str(self.words_[0]),
            "settings": {**vars(self._settings), "interval": self.interval},
            "datasets": self.datasets_,
            "finer_octave": self.mixture_.features.finer_octave,
            "threshold": self.threshold_,
            "unreachable": self.unreachable_,
        }
        geometry = {"shapes": self.mixture_.shapes, "overhangs": self.mixture_.overhangs}
        write_model(path, self.task, header, geometry | arrays)

    @classmethod
    def _restore(cls, stored: ModelFile) -> Self:
        header = stored.header
        self = cls(header["class"], **header["settings"])
        self._settings, self.words_ = checked_settings(self), [_one_class(self.classes)]
        shapes = stored.array("shapes", (None, 2), "i").astype(np.int64)
        overhangs = stored.array("overhangs", shapes.shape, "i").astype(np.int64)
        sane = (
            (shapes > 0) & (shapes <= MAX_TEMPLATE_SIDE) & (overhangs >= 0) & (overhangs <= shapes)
        )
        if not (0 < len(shapes) <= MAX_COMPONENTS and sane.all()):
            raise ValueError("its template shapes are impossible")
        finer_octave = bool(header["finer_octave"]) and self.cell_size % 2 == 0
        self.mixture_ = Mixture(shapes, overhangs, HogMap(self.cell_size, finer_octave))
        self._read_weights(stored, (self.mixture_.size,))
        check_number("threshold", header["threshold"], -np.inf)
        self.threshold_, self.unreachable_ = header["threshold"], dict(header["unreachable"])
        return self


restore_detector = Detector._restore  # noqa: SLF001


def fit_together(
    jobs: Sequence[tuple[Detector, "Sequence[Dataset]"]],
    *,
    n_jobs: int | None = -1,
    log_shapes: bool = False,
) -> "list[Examples]":
    """Fit each detector on exactly its datasets' samples, and return each one's final cache."""
    from dpmbias.detection._training.lockstep import train_together
    from dpmbias.detection._training.trainer import Trainer

    trainers = [Trainer(checked_settings(d), _one_class(d.classes), data) for d, data in jobs]
    for trainer in trainers if log_shapes else ():
        trainer.log_shapes()
    states = train_together(trainers, n_jobs)
    for (detector, _), trainer, state in zip(jobs, trainers, states, strict=True):
        detector._hold(trainer, state)  # noqa: SLF001
    return [trainer.examples for trainer in trainers]


def detect_together(
    models: Sequence[tuple[Detector, str]], samples: Sequence[Sample], *, n_jobs: int | None = -1
) -> Iterator[list[_inference.Detections] | None]:
    """For each sample, the detections of each (detector, weights); None if it can't be read."""
    requests = [
        _inference.detection_request(m.mixture_, m.weights_[name], m.interval) for m, name in models
    ]
    work = [(sample, requests) for sample in samples]
    return run_on_images(work, n_jobs=n_jobs, description="detecting")


def explain_all(
    model: Detector,
    image: Any,
    found: _inference.Detections,
    weights: str,
    which: Any = slice(None),
) -> list[_inference.Explanation]:
    """As `Detector.explain`, for many detections on one pyramid."""
    check_fitted(model)
    vector, places = model.weights_[weights], found._places[which]  # noqa: SLF001
    return _inference.explain_detections(
        model.mixture_, vector, model.interval, as_rgb(image), places
    )


def box_bias_scores(model: Detector, pixels: np.ndarray, box: np.ndarray) -> list[float]:
    """Δ_i · x for each dataset, of a box warped to the nearest shape and facing as w_vw prefers."""
    mixture, features, (width, height) = model.mixture_, model.mixture_.features, box[2:] - box[:2]
    aspects = np.log(mixture.shapes[:, 1] / mixture.shapes[:, 0])
    part = int(np.abs(aspects - np.log(width / height)).argmin())
    cells = features.byte_scale * features.warp(PlanarImage(pixels), box, mixture.shapes[part])
    world = model.templates()[part]
    cells = max(cells, features.mirror(cells), key=lambda side: np.vdot(side, world))
    return [
        np.vdot(cells, mixture.templates(bias)[part]) + mixture.intercepts(bias)[part]
        for bias in model.weights_.biases.values()
    ]


def _one_class(classes: str | Sequence[str]) -> ClassWords:
    listed: list[Any] = list(classes) if isinstance(classes, list | tuple) else [classes]
    if len(listed) != 1:
        raise InputError(
            f"a detector finds one class, not {len(listed)}; join one class's words with commas "
            "('car,car_side'), and train one detector for each class"
        )
    return ClassWords.parse(listed[0])
