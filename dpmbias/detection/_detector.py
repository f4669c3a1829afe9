"""The detector as an estimator: it takes settings, and holds what training returns."""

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
from dpmbias.data import ClassSpec, Detections, find_class, parse_classes
from dpmbias.detection._explanation import Explanation, explain
from dpmbias.detection._feature_maps import NetworkMap
from dpmbias.detection._feature_maps.image import OnError
from dpmbias.detection._inference import MAX_DETECTIONS, ClassSearch, Limits
from dpmbias.detection._prediction import Predictor, predictor, stream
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
    classes : str or sequence of str
        One class, with its labels joined by commas as in "car,car_side"; or a list of classes.
    features : str or callable, default "hog"
        Or a network, as "dinov2", "hf:NAME_OR_FOLDER" or "timm:NAME_OR_FOLDER"; or a function from
        a uint8 RGB array to rows × columns × channels that tile it.
    method : {"unbias", "pooled", "multitask"}, default "unbias"
        "pooled" is one SVM on all the data, and "multitask" has no loss under w_vw. Both baselines
        have C = C1 + C2.
    C1, C2 : float, default 0.001 and 0.003
        The weights of the losses under w_vw and under each dataset's w_i.
    lam : float, default 0.5
        λ, the penalty on the biases. With 0, w_vw and each w_i are independent SVMs.
    dataset_weights : dict of str to float, optional
        By a dataset's name, how many times each of its examples counts. Others count once.
    components : int, default 2
        Templates a class. With HOG, each is used with its mirror image. With 2, merged datasets
        may get more, to reach every box that each would alone.
    parts : int, default 0
        Parts on each HOG template, at twice its resolution.
    balance_components : bool, optional
        After training, scale the templates to one norm. By default, held-out images decide.
    cell_size : int, default 8
        The side of a HOG cell in pixels.
    template_area : float, optional
        A template's area in pixels at the working size. By default the boxes decide.
    working_size : int, optional
        The shorter side to bring images to. By default the boxes decide.
    interval : int, default 10
        Pyramid levels an octave when detecting. A network uses 4 at most.
    rounds : int, default 7
        Rounds of latent positives and hard negatives.
    cache_mb : float, default 128
        The limit of each class's cache of negatives, in MiB.
    seed, n_jobs : int, default 0 and -1
        The same seed gives the same model on any number of threads; -1 is all cores.
    cascade : bool, default True
        With HOG, score a window in full only if a simplified model leaves it a chance.
    device : str, default "cpu"
        Where PyTorch runs a network.
    cache : bool, default True
        Keep a network's maps on disk.

    Attributes
    ----------
    weights_ : Weights
        w_vw and the biases, class after class. `templates` reads a vector as pictures.
    classes_, datasets_ : list of str
        The names of the classes, and of the training datasets.
    threshold_ : dict of str to float
        For each class, the score from which `predict` reports a box of w_vw.
    unreachable_ : dict
        By class and then dataset: its "boxes", and those "too small" or of the "wrong shape".
    vector_path_ : str or None
        The instruction set that training ran on; None in a file of format 1.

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
        datasets : Dataset, path or a sequence of them
            Each gives its training split, unless one was chosen.
        y : None
            Not used, as datasets hold their labels. scikit-learn passes it.

        Returns
        -------
        Detector
            This one.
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
        self.class_specs_, self.vector_path_ = [model.spec for model in self._models], path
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
        image : path or ndarray
            An array is RGB or grey.
        weights : str, default "world"
            "world" for w_vw, or a training dataset's name for its w_i.
        threshold : float, optional
            The least score to report; by default each class's own, for these weights.
        min_size, max_size : float, optional
            Bounds on a box's shorter and longer side, in pixels. The image is enlarged if need be.
        overlap : float, optional
            The greatest intersection over union of two boxes of one class.
        max_detections : int or None, default 1000
            The most boxes to report. A warning says if it cut any off.

        Returns
        -------
        Detections
            Best first.
        """
        check_one_image(image, "predict_many or evaluate")
        sizes = {"min_size": min_size, "max_size": max_size, "overlap": overlap}
        return self._predictor(weights, threshold, max_detections=max_detections, **sizes)(image)

    def _predictor(self, weights: str, threshold: float | None = None, **given: Any) -> Predictor:
        if not isinstance(threshold, Real | None):
            raise InputError(f"threshold must be a number or None, not {threshold!r}")
        limits = Limits(0, **{"max_detections": MAX_DETECTIONS} | given)
        return predictor(searches(self, weights), threshold, limits)

    def predict_many(
        self, images: Any, *, weights: str = WORLD, on_error: OnError | None = None, **limits: Any
    ) -> Iterator[Detections]:
        """Detect in one image after another, on `n_jobs` threads, reading only a little ahead.

        Parameters
        ----------
        images : Dataset, path or iterable
            A dataset, a folder, a video file, or any paths or RGB arrays.
        weights : str, default "world"
            As in `predict`.
        on_error : callable, optional
            Called with an image that can't be read and its error; the image then has no boxes. By
            default one of a dataset or folder gets a warning, and one that you named raises.
        **limits
            The other arguments of `predict`.

        Returns
        -------
        iterator of Detections
            In the order of `images`.
        """
        check_keywords(self.predict, limits)
        predict = self._predictor(weights, **limits)
        return stream(predict, images, self.n_jobs, on_error)

    def explain(
        self, image: Any, detections: Detections, index: int = 0, *, weights: str | None = None
    ) -> Explanation:
        """Split a detection's score over the cells of its window.

        Parameters
        ----------
        image : path or ndarray
            What `predict` was given.
        detections : Detections
            What it returned.
        index : int, default 0
            Which of the detections.
        weights : str, optional
            Whose score to explain; by default that of the weights that found it.

        Returns
        -------
        Explanation
            Each cell's share.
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
        dataset : Dataset or path
            All of its images are used. They should not be training images.
        weights : str, optional
            Only for w_vw ("world") or one w_i; by default for all.

        Returns
        -------
        Detector
            This one. A class with no object in the dataset stays as it was.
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
        classes : str or sequence of str
            One or several of `classes_`.

        Returns
        -------
        Detector
            A new one, which finds those classes as this one does.
        """
        check_fitted(self)
        single = isinstance(classes, str) or not isinstance(classes, Iterable)
        texts: Any = [classes] if single else classes
        positions: list[int] = []
        for text in texts:
            spec = ClassSpec.parse(text)
            if (position := find_class(self.class_specs_, spec)) is None:
                known = ", ".join(self.classes_)
                raise InputError(f"the model has no class {spec.name!r}; it has {known}")
            if position in positions:
                raise InputError(f"{self.classes_[position]!r} is given twice")
            positions.append(position)
        if not positions:
            raise InputError("no class was given")
        states = [
            FittedState(self._models[k], self._class_weights(k), self._training_images)
            for k in positions
        ]
        chosen = replace(self, **{**self._waiting, "classes": [str(s.model.spec) for s in states]})
        chosen._hold(self._settings, states, self.vector_path_)
        return chosen

    def relocate_features(self, features: str | MapFunction) -> Self:
        """Say where the model's network is now, or give it the function that it was trained on.

        Parameters
        ----------
        features : str or callable
            As in the constructor. Another network or function is refused.

        Returns
        -------
        Detector
            This one.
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
        vector : ndarray or str, default "world"
            One of `weights_`, or its name.

        Returns
        -------
        list of ndarray
            Each root's rows × columns × channels, class after class.
        """
        check_fitted(self)
        vector = self.weights_[vector] if isinstance(vector, str) else np.asarray(vector)
        if vector.shape != self.weights_.world.shape:
            raise InputError(f"this model's vectors have {len(self.weights_.world)} entries")
        parts = zip(self._models, self._split(vector), strict=True)
        return [template for model, part in parts for template in model.mixture.templates(part)]

    @property
    def threshold_(self) -> dict[str, float]:
        return {model.spec.name: model.calibrations[WORLD].threshold for model in self._models}

    @property
    def unreachable_(self) -> dict[str, dict[str, dict[str, int]]]:
        return {model.spec.name: model.unreachable for model in self._models}

    def _split(self, vector: np.ndarray) -> list[np.ndarray]:
        return np.split(vector, np.cumsum([model.mixture.size for model in self._models])[:-1])

    def _class_weights(self, index: int) -> Weights:
        biases = {name: self._split(bias)[index] for name, bias in self.weights_.biases.items()}
        return Weights(self._split(self.weights_.world)[index], biases)

    def _evaluate(
        self, dataset: Any, vectors: dict[str, np.ndarray], metric: str, classes: Any
    ) -> "list[Evaluation]":
        from dpmbias.detection._evaluation import evaluation, match, split_to_test

        test = split_to_test(dataset)
        specs, reported = pair_classes(self.class_specs_, classes or None, test, exclusive=False)
        by_weights = [searches(self, name) for name in vectors]
        asked = [(each[k], specs[k]) for each in by_weights for k in reported]
        matched = match(test, asked, metric, self.n_jobs)
        self._warn_if_trained_on(test, test if any(its.images for its in matched) else ())
        return [
            evaluation(test, *pair, its, metric) for pair, its in zip(asked, matched, strict=True)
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
        classes = [str(model.spec) for model in models]
        given = {**stored.header["settings"]}
        given.pop("finer_octave", None)  # A setting until 0.2; the feature maps hold its effect.
        settings = Settings(**given)
        self = cls(classes if len(classes) > 1 else classes[0], **vars(settings))
        checked_settings(replace(settings, features=Settings.features))  # It may name a function.
        self._settings, self._models, self.class_specs_ = settings, models, parse_classes(classes)
        self._read_weights(stored, (sum(model.mixture.size for model in models),))
        return self


restore_detector = Detector._restore


def read_voc_release5(path: PathLike) -> Detector:
    from dpmbias.detection._voc_release5 import read_star_model

    settings, state = read_star_model(path)
    detector = Detector(str(state.model.spec), **vars(settings))
    detector._hold(settings, [state], None)
    return detector


def class_models(detector: Detector) -> list[ClassModel]:
    check_fitted(detector)
    return detector._models


def network_of(detector: Detector) -> Network | None:
    features = class_models(detector)[0].mixture.features
    return features.source.network if isinstance(features, NetworkMap) else None


def searches(detector: Detector, weights: str) -> list[ClassSearch]:
    """The search for each class, under the weights of that name."""
    models = class_models(detector)
    return [
        ClassSearch(
            mixture=model.mixture,
            features=model.mixture.features.running(detector.device, detector.cache),
            vector=vector,
            interval=detector._in_effect("interval"),
            regression=model.regression,
            refinement=model.refinement,
            calibration=model.calibrations[weights],
            cascade=detector._in_effect("cascade"),
            label=model.spec.name,
            weights=weights,
        )
        for model, vector in zip(models, detector._split(detector.weights_[weights]), strict=True)
    ]


def explain_all(
    detector: Detector, image: Any, found: Detections, weights: str | None = None
) -> list[Explanation]:
    """As `Detector.explain`, for many detections on one pyramid."""
    return explain(searches(detector, weights or found.weights or WORLD), image, found)


def fit_together(
    jobs: Sequence[tuple[Detector, "Sequence[Dataset]"]],
    *,
    n_jobs: int | None = -1,
    log_shapes: bool = False,
) -> "list[Examples]":
    """Fit each detector on exactly its datasets' samples, and return each class's final cache."""
    from threadpoolctl import threadpool_limits

    from dpmbias.detection._training.feature_choice import FeatureChoice
    from dpmbias.detection._training.joint_training import train_together
    from dpmbias.detection._training.trainer import Trainer

    choice = FeatureChoice(device=jobs[0][0].device, cache=jobs[0][0].cache, n_jobs=n_jobs)
    with threadpool_limits(1, "blas"):  # Its sums must not depend on the number of cores.
        groups = []
        for detector, datasets in jobs:
            settings, specs = checked_settings(detector), parse_classes(detector.classes)
            groups.append([Trainer(settings, spec, datasets, choice) for spec in specs])
        trainers = [trainer for group in groups for trainer in group]
        if log_shapes:
            for trainer in trainers:
                trainer.log_shapes(named=len(trainers) > 1)
        states = iter(train_together(trainers, n_jobs))
    for (detector, _), group in zip(jobs, groups, strict=True):
        detector._hold(group[0].settings, [next(states) for _ in group], vector_path())
    return [trainer.examples for trainer in trainers]
