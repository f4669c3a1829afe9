"""The detector as an estimator: it takes settings, and holds what training returns."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._model import (
    Model,
    check_fitted,
    check_one_image,
    check_resources,
    check_unused_y,
    pair_classes,
)
from dpmbias._modelfile import ModelFile, write_model
from dpmbias._params import check_choice, check_keywords
from dpmbias.data import Detections, parse_classes
from dpmbias.detection import _prediction
from dpmbias.detection._explanation import Explanation
from dpmbias.detection._feature_maps import NetworkMap
from dpmbias.detection._inference import MAX_DETECTIONS, ClassSearch, Limits
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._settings import ClassModel, FittedState, Settings, checked_settings
from dpmbias.detection._stored import restore_classes, store_classes
from dpmbias.features import MapFunction, Network, vector_path
from dpmbias.svm import WORLD, Weights, check_setting

if TYPE_CHECKING:
    from dpmbias.data import Dataset, Datasets
    from dpmbias.detection._training.cache import Examples
    from dpmbias.metrics import Evaluation


@dataclass(eq=False, repr=False)
class Detector(Settings, Model):
    """A deformable part model with visual-world weights and one bias per dataset.

    Parameters
    ----------
    classes : one class, its words joined by commas as in "car,car_side"; or a list of classes.
    features : "hog"; a network, as "dinov2", "hf:NAME_OR_FOLDER" or "timm:NAME_OR_FOLDER"; or a
        function from a uint8 RGB array to rows × columns × channels that tile it.
    method : "unbias", or a baseline with C = C1 + C2: "pooled", one SVM on all the data, or
        "multitask", which has no loss under w_vw.
    C1, C2 : the weights of the losses under w_vw and under each dataset's w_i.
    lam : λ, the penalty on the biases. With 0, w_vw and each w_i are independent SVMs.
    components : the number of templates a class. With HOG, each is used with its mirror image.
    parts : parts on each HOG template, at twice its resolution; 0 is a root-only model.
    balance_components : after training, scale the templates to one norm.
    cell_size : the side of a HOG cell in pixels.
    template_area : a template's area in pixels; None chooses it.
    finer_octave : with HOG, also search at twice the resolution.
    working_size : the shorter side to bring images to; None lets the objects' sizes decide.
    interval : pyramid levels an octave when detecting; a network uses 4 at most.
    rounds : rounds of latent positives and hard negatives.
    cache_mb : the limit of each class's cache of negatives, in MiB.
    seed, n_jobs : the same seed gives the same model on any number of threads; -1 is all cores.
    cascade : when detecting, score in full only where a simplified model leaves a chance.
        False is exact, as networks always are.
    device, cache : where PyTorch runs a network, and whether its maps are kept on disk.

    Attributes
    ----------
    weights_ : `Weights`, class after class; `templates` reads a vector as pictures.
    classes_, datasets_ : the names of the classes, and of the training datasets.
    threshold_ : the score from which `predict` reports a box of w_vw.
    unreachable_ : per dataset, its "boxes" and how many are "too small" or of the "wrong shape".
        With several classes, this and `threshold_` are dicts by class.
    vector_path_ : the instruction set that training ran on; None in a file of format 1.

    Examples
    --------
    >>> model = db.Detector("car").fit(["dpmbias-demo/datasets/marked"])
    >>> model.predict("dpmbias-demo/datasets/marked/JPEGImages/train_0000.jpg").boxes.shape
    (1, 4)
    """

    task: ClassVar[Literal["detect"]] = "detect"
    _AT_ONCE: ClassVar = ("interval", "cascade")

    classes: str | Sequence[str]
    _: KW_ONLY
    n_jobs: int | None = -1
    cascade: bool = True
    device: str = "cpu"
    cache: bool = True

    def fit(self, datasets: "Datasets", y: Any = None) -> Self:
        """Learn w_vw, and a bias for each dataset. Each class comes out as it would alone.

        Parameters
        ----------
        datasets : one or several, or their paths; each gives its training split, unless chosen.
        y : not used, as datasets hold their labels. scikit-learn passes it.

        Returns
        -------
        Detector : this one.
        """
        from dpmbias.data import as_datasets, check_classes

        check_unused_y(y)
        self._check_settings(["features"])
        chosen = [dataset.for_training() for dataset in as_datasets(datasets)]
        check_classes(chosen, parse_classes(self.classes))
        fit_together([(self, chosen)], n_jobs=self.n_jobs, log_shapes=True)
        return self

    def _check_settings(self, given: Collection[str]) -> None:
        named = str(self.features).startswith("function:") and "features" not in given
        checked_settings(replace(self, features=Settings.features) if named else self)
        check_setting(self.C1, self.C2, self.lam, self.method)
        check_choice("cascade", self.cascade, (True, False))
        check_resources(self.n_jobs, self.device, self.cache)
        parse_classes(self.classes)

    def _hold(self, settings: Settings, states: Sequence[FittedState], path: str | None) -> None:
        self._waiting = {}
        self._settings: Settings = settings
        self._models: list[ClassModel] = [state.model for state in states]
        self.class_specs_, self.vector_path_ = [model.words for model in self._models], path
        parts = [state.weights for state in states]
        biases = {name: np.concatenate([p.biases[name] for p in parts]) for name in parts[0].biases}
        self.weights_ = Weights(np.concatenate([part.world for part in parts]), biases)
        self._training_images = np.unique(np.concatenate([s.training_images for s in states]))

    def predict(
        self,
        image: Any,
        *,
        weights: str = WORLD,
        threshold: float | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        overlap: float | None = None,
        max_detections: int | None = MAX_DETECTIONS,
    ) -> Detections:
        """Detect every class in one image.

        Parameters
        ----------
        image : a path, or an RGB or grey array.
        weights : "world" for w_vw, or a training dataset's name for its w_i.
        threshold : the least score to report; by default each class's own, for these weights.
        min_size : the least shorter side of a box, in pixels. The image is enlarged if need be.
        max_size : the greatest longer side of a box.
        overlap : the greatest intersection over union of two boxes of one class.
        max_detections : the most boxes to report, or None. A warning says if it cut any off.

        Returns
        -------
        Detections
        """
        check_one_image(image, "predict_many or evaluate")
        sizes = {"min_size": min_size, "max_size": max_size, "overlap": overlap}
        return self._predictor(weights, threshold, max_detections, **sizes)(image)

    def _predictor(
        self,
        weights: str,
        threshold: float | None = None,
        max_detections: int | None = MAX_DETECTIONS,
        **sizes: Any,
    ) -> _prediction.Predictor:
        if not isinstance(threshold, Real | None):
            raise InputError(f"threshold must be a number or None, not {threshold!r}")
        limits = Limits(0, max_detections=max_detections, **sizes)
        return _prediction.predictor(searches(self, weights), threshold, limits)

    def predict_many(
        self, images: Any, *, weights: str = WORLD, **limits: Any
    ) -> Iterator[Detections]:
        """Detect in one image after another, on `n_jobs` threads, reading only a little ahead.

        Parameters
        ----------
        images : a `Dataset`, a folder, a video file, or any iterable of paths or RGB arrays. An
            unreadable image of a dataset or folder gets a warning and no boxes.
        weights, limits : the arguments of `predict`.

        Returns
        -------
        iterator of Detections : in the order of `images`.
        """
        check_keywords(self.predict, limits)
        if not isinstance(images, Iterable | os.PathLike):
            raise InputError(
                f"images must be a path or several images, not {type(images).__name__}"
            )
        return _prediction.stream(self._predictor(weights, **limits), images, self.n_jobs)

    def explain(
        self, image: Any, detections: Detections, index: int = 0, *, weights: str | None = None
    ) -> Explanation:
        """Split a detection's score over the cells of its window.

        Parameters
        ----------
        image, detections : what `predict` was given, and what it returned.
        index : which of the detections.
        weights : whose score to explain; by default that of the weights that found it.

        Returns
        -------
        Explanation
        """
        if not isinstance(detections, Detections):
            raise InputError("detections must be what predict returned; index chooses one of them")
        if not isinstance(index, Integral) or not -len(detections) <= index < len(detections):
            raise InputError(f"there is no detection {index!r} among {len(detections)}")
        return explain_all(self, image, detections[[index]], weights)[0]

    def calibrate(self, dataset: "Dataset | PathLike", *, weights: str | None = None) -> Self:
        """Fit probabilities and default thresholds anew, on labelled scenes like those to come.

        Parameters
        ----------
        dataset : all of its images are used. They should not be training images.
        weights : only for w_vw ("world") or one w_i; by default for all.

        Returns
        -------
        Detector : this one. A class with no object in the dataset stays as it was.
        """
        from dpmbias.data import as_datasets
        from dpmbias.detection._evaluation import recalibrated

        check_fitted(self)
        (scenes,) = as_datasets(dataset)
        names = self.weights_.names if weights is None else [weights]
        self._models = recalibrated(
            self._models, [searches(self, n) for n in names], scenes, self.n_jobs
        )
        self._warn_if_trained_on(scenes, scenes)
        return self

    def select(self, classes: str | Sequence[str]) -> "Detector":
        """Take some of the classes.

        Parameters
        ----------
        classes : one or several of `classes_`.

        Returns
        -------
        Detector : a new one, which answers for them as this one does.
        """
        check_fitted(self)
        names = [words.name for words in parse_classes(classes)]
        if unknown := [name for name in names if name not in self.classes_]:
            known = ", ".join(self.classes_)
            raise InputError(f"the model has no class {unknown[0]!r}; it has {known}")
        places = [self.classes_.index(name) for name in names]
        states = [
            FittedState(self._models[k], self._class_weights(k), self._training_images)
            for k in places
        ]
        words = [str(state.model.words) for state in states]
        chosen = replace(self, **{**self._waiting, "classes": words})
        chosen._hold(self._settings, states, self.vector_path_)
        return chosen

    def relocate_features(self, features: str | MapFunction) -> Self:
        """Say where the model's network is now, or give it the function that it was trained on.

        Parameters
        ----------
        features : as in the constructor. Another network or function is refused.

        Returns
        -------
        Detector : this one.
        """
        if (network := network_of(self)) is None:
            raise InputError(f"this model is on HOG, so it can't use {features!r}")
        moved = network.found_at(features)
        for k, model in enumerate(self._models):
            old = model.mixture.features
            assert isinstance(old, NetworkMap)
            new = replace(old, source=replace(old.source, network=moved))
            self._models[k] = replace(model, mixture=replace(model.mixture, features=new))
        self.features, self._settings = features, replace(self._settings, features=features)
        return self

    def templates(self, vector: np.ndarray | str = WORLD) -> list[np.ndarray]:
        """Read a weight vector as templates.

        Parameters
        ----------
        vector : one of `weights_`, or its name.

        Returns
        -------
        list of arrays : each root's rows × columns × channels, class after class.
        """
        check_fitted(self)
        vector = self.weights_[vector] if isinstance(vector, str) else np.asarray(vector)
        if vector.shape != self.weights_.world.shape:
            raise InputError(f"this model's vectors have {len(self.weights_.world)} entries")
        parts = zip(self._models, self._split(vector), strict=True)
        return [template for model, part in parts for template in model.mixture.templates(part)]

    @property
    def threshold_(self) -> Any:
        return self._by_class([model.calibrations[WORLD].threshold for model in self._models])

    @threshold_.setter
    def threshold_(self, value: float | dict[str, float]) -> None:
        given = value if isinstance(value, dict) else dict.fromkeys(self.classes_, value)
        for k, model in enumerate(self._models):
            if (threshold := given.get(model.words.name)) is not None:
                changed = {
                    n: replace(c, threshold=threshold) for n, c in model.calibrations.items()
                }
                self._models[k] = replace(model, calibrations=changed)

    @property
    def unreachable_(self) -> Any:
        return self._by_class([model.unreachable for model in self._models])

    @property
    def mixture_(self) -> Mixture:
        """The first class's."""
        return self._models[0].mixture

    def _by_class(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(self.classes_, values, strict=True))

    def _split(self, vector: np.ndarray) -> list[np.ndarray]:
        return np.split(vector, np.cumsum([model.mixture.size for model in self._models])[:-1])

    def _class_weights(self, place: int) -> Weights:
        biases = {name: self._split(bias)[place] for name, bias in self.weights_.biases.items()}
        return Weights(self._split(self.weights_.world)[place], biases)

    def _evaluate(
        self, dataset: Any, vectors: dict[str, np.ndarray], metric: str, classes: Any
    ) -> "list[Evaluation]":
        from dpmbias.detection._evaluation import evaluation, judge, split_to_test

        test = split_to_test(dataset)
        words, reported = pair_classes(self.class_specs_, classes or None, test, exclusive=False)
        by_weights = [searches(self, name) for name in vectors]
        asked = [(each[k], words[k]) for each in by_weights for k in reported]
        judged = judge(test, asked, metric, self.n_jobs)
        self._warn_if_trained_on(test, test if any(judged) else ())
        return [
            evaluation(test, *pair, its, metric) for pair, its in zip(asked, judged, strict=True)
        ]

    def _write(self, path: PathLike, shared: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        header, its_arrays = store_classes(self._models)
        settings = {**vars(self._settings), "interval": self._in_effect("interval")}
        if callable(settings["features"]) and (network := network_of(self)):
            settings["features"] = network.name
        write_model(path, self.task, shared | {"settings": settings} | header, arrays | its_arrays)

    @classmethod
    def _restore(cls, stored: ModelFile) -> Self:
        models = restore_classes(stored)
        words, settings = (
            [str(model.words) for model in models],
            Settings(**stored.header["settings"]),
        )
        self = cls(words if len(words) > 1 else words[0], **vars(settings))
        checked_settings(replace(settings, features=Settings.features))  # It may name a function.
        self._settings, self._models, self.class_specs_ = settings, models, parse_classes(words)
        self._read_weights(stored, (sum(model.mixture.size for model in models),))
        return self


restore_detector = Detector._restore


def read_voc_release5(path: PathLike) -> Detector:
    from dpmbias.detection._voc_release5 import read_star_model

    settings, state = read_star_model(path)
    detector = Detector(str(state.model.words), **vars(settings))
    detector._hold(settings, [state], None)
    return detector


def class_models(detector: Detector) -> list[ClassModel]:
    check_fitted(detector)
    return detector._models


def network_of(detector: Detector) -> Network | None:
    features = class_models(detector)[0].mixture.features
    return features.source.network if isinstance(features, NetworkMap) else None


def searches(detector: Detector, weights: str) -> list[ClassSearch]:
    """One for each class."""
    models = class_models(detector)
    return [
        ClassSearch(
            mixture=model.mixture,
            features=model.mixture.features.running(detector.device, detector.cache),
            vector=vector,
            interval=detector._in_effect("interval"),
            regression=model.regression,
            calibration=model.calibrations[weights],
            cascade=detector._in_effect("cascade"),
            label=model.words.name,
            weights=weights,
        )
        for model, vector in zip(models, detector._split(detector.weights_[weights]), strict=True)
    ]


def explain_all(
    detector: Detector, image: Any, found: Detections, weights: str | None = None
) -> list[Explanation]:
    """As `Detector.explain`, for many detections on one pyramid."""
    return _prediction.explain(searches(detector, weights or found.weights or WORLD), image, found)


def fit_together(
    jobs: Sequence[tuple[Detector, "Sequence[Dataset]"]],
    *,
    n_jobs: int | None = -1,
    log_shapes: bool = False,
    calibrate: bool = True,
) -> "list[Examples]":
    """Fit each detector on exactly its datasets' samples, and return each class's final cache.

    A detector that is only to rank boxes need not `calibrate` its probabilities and threshold.
    """
    from threadpoolctl import threadpool_limits

    from dpmbias.detection._training.feature_choice import FeatureChoice
    from dpmbias.detection._training.lockstep import train_together
    from dpmbias.detection._training.trainer import Trainer

    choice = FeatureChoice(device=jobs[0][0].device, cache=jobs[0][0].cache, n_jobs=n_jobs)
    with threadpool_limits(1, "blas"):  # Its sums must not depend on the number of cores.
        groups = [
            [
                Trainer(checked_settings(d), words, data, choice)
                for words in parse_classes(d.classes)
            ]
            for d, data in jobs
        ]
        trainers = [trainer for group in groups for trainer in group]
        for trainer in trainers if log_shapes else ():
            trainer.log_shapes(named=len(trainers) > 1)
        states = iter(train_together(trainers, n_jobs, calibrate=calibrate))
    for (detector, _), group in zip(jobs, groups, strict=True):
        detector._hold(group[0].settings, [next(states) for _ in group], vector_path())
    return [trainer.examples for trainer in trainers]
