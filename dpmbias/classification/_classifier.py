"""Whole-image classification with one visual-world weight vector and one bias per dataset."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from dpmbias import data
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
from dpmbias._parallel import parallel_map
from dpmbias._params import check_choice, check_seed
from dpmbias.classification import _encoders
from dpmbias.classification._encoders.base import Encoder
from dpmbias.classification._encoders.custom import CustomFeatures
from dpmbias.classification._evaluation import evaluations, note_unlabelled
from dpmbias.classification._labels import all_classes, check_labels, require_labels
from dpmbias.features import vector_path
from dpmbias.metrics import Evaluation
from dpmbias.svm import (
    SOLVERS,
    WORLD,
    Costs,
    Rows,
    Weights,
    check_setting,
    checked_dataset_weights,
    weights_by_dataset,
)

INTERCEPT_FEATURE = 1.0  # the constant feature, as long as a row
_STORED_SETTINGS = ("features", "method", "C1", "C2", "lam", "dataset_weights", "solver", "seed")


class ClassScores(NamedTuple):
    """What a classifier says of one image.

    Attributes
    ----------
    classes : tuple of str
        Every class, best first.
    scores : ndarray of shape (classes,)
        Their scores. Above zero means present.
    """

    classes: tuple[str, ...]
    scores: np.ndarray


@dataclass(eq=False, repr=False)
class Classifier(Model):
    """A classifier of whole images, which scores each class against all the others.

    Parameters
    ----------
    classes : str or list of str, optional
        One class such as "car,car_side", or a list. The default is all that are labelled.
    features : str, path, callable or transformer, default "sift"
        "sift", "sift:step=8,sizes=16+24", a network ("dinov2", "hf:NAME_OR_FOLDER" or
        "timm:NAME_OR_FOLDER"), or a .npy, .npz or .mat file of precomputed features. Or your own: a
        function from a uint8 RGB array to a vector, or a scikit-learn transformer of a list of such
        arrays. On datasets of precomputed features, they get vectors and a matrix.
    method : {"unbias", "pooled", "multitask"}, default "unbias"
        The last two are baselines with C = C1 + C2: the ordinary SVM on all the data, and the SVM
        that has no loss under w_vw.
    C1, C2 : float, default 5
        The cost of an error of the visual-world weights, and of a dataset's own.
    lam : float, default 1
        The cost of the biases. With 0, w_vw and each w_i are independent SVMs.
    dataset_weights : dict of str to float, optional
        By a dataset's name, how many times each of its examples counts. Others count once.
    solver : {"dual", "sgd"}, default "dual"
        Dual coordinate ascent, or the paper's far slower subgradient descent.
    seed : int, default 0
        Seeds the vocabulary and the solver.
    n_jobs : int or None, default -1
        The number of threads; -1 is all cores. It never changes a result.
    cache : bool, default True
        Keep features on disk, so that an image is encoded once.
    device : str, default "cpu"
        Where PyTorch runs a network, such as "cuda".

    Attributes
    ----------
    classes_, datasets_ : list of str
        The names of the classes, and of the training datasets.
    transformer_ : transformer
        The fitted copy of one given as `features`, which `save` leaves out.
    vector_path_ : str or None
        The instruction set that training ran on; None in a file of format 1.
    weights_ : Weights
        Each of shape (classes, dimensions + 1); the last column is the intercept.

    Examples
    --------
    >>> model = db.Classifier("car", features="sift:step=16,words=16")
    >>> model.fit("dpmbias-demo/datasets/marked").weights_.names
    ('world', 'marked')
    """

    task: ClassVar[Literal["classify"]] = "classify"

    classes: str | Sequence[str] | None = None
    _: KW_ONLY
    features: _encoders.Features = _encoders.DEFAULT_FEATURES
    method: str = "unbias"
    C1: float = 5.0
    C2: float = 5.0
    lam: float = 1.0
    dataset_weights: Mapping[str, float] | None = None
    solver: str = "dual"
    seed: int = 0
    n_jobs: int | None = -1
    cache: bool = True
    device: str = "cpu"

    def fit(self, datasets: data.Datasets, y: Any = None) -> Self:
        """Learn w_vw and a bias for each dataset, and return this classifier.

        Parameters
        ----------
        datasets : Dataset, path, or a list of them
            Images or labelled files of features. Each gives its training split, unless one was
            chosen.
        y : ignored
            Datasets hold their labels. scikit-learn stratifies its folds by it.
        """
        check_unused_y(y)
        check_classifier(self)
        chosen = [dataset.for_training() for dataset in data.as_datasets(datasets, features=True)]
        require_labels(chosen)
        weights_by_dataset(self.dataset_weights, [dataset.name for dataset in chosen])
        if self.classes is None:
            classes = all_classes(chosen)
        else:
            classes = data.parse_classes(self.classes, exclusive=True)
        data.check_classes(chosen, classes)
        check_labels(np.vstack([dataset.presence(classes) for dataset in chosen]), classes)
        work: dict[str, Any] = {"n_jobs": self.n_jobs, "cache": self.cache}
        encoder = _encoders.fit_encoder(
            self.features, chosen, seed=self.seed, device=self.device, **work
        )
        rows = _encoders.encode_datasets(encoder, chosen, **work)
        return self._fit_encoded(classes, encoder, chosen, rows)

    def _check_settings(self, given: Collection[str] = ()) -> None:
        check_setting(self.C1, self.C2, self.lam, self.method)
        checked_dataset_weights(self.dataset_weights)
        check_choice("solver", self.solver, SOLVERS)
        check_seed(self.seed)
        check_resources(self.n_jobs, self.device, self.cache)
        _encoders.check_features(self.features)
        if self.classes is not None:
            data.parse_classes(self.classes)

    def _hold(self, classes: list[data.ClassSpec], encoder: Encoder) -> Self:
        self.class_specs_, self._waiting = classes, {}
        self.encoder_: Encoder = encoder
        self._settings: dict[str, Any] = {name: getattr(self, name) for name in _STORED_SETTINGS}
        self._settings["dataset_weights"] = checked_dataset_weights(self.dataset_weights)
        return self

    @property
    def transformer_(self) -> Any:
        if not (isinstance(self.encoder_, CustomFeatures) and self.encoder_.is_transformer):
            raise AttributeError("this model's features are not a transformer")
        return self.encoder_.given

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def relocate_features(self, features: _encoders.Features) -> Self:
        """Say where the model's features are now, and return this classifier.

        Parameters
        ----------
        features : str, path, callable or transformer
            Another file of precomputed features; its network in another place; or the function or
            fitted transformer that it was trained with.
        """
        check_fitted(self)
        _encoders.check_features(features)
        found: Any = features
        if isinstance(features, str | os.PathLike):
            found = os.fspath(features)
        elif not isinstance(self.encoder_, CustomFeatures):
            raise InputError("this model was not trained on a function or a transformer")
        self.encoder_ = self.encoder_.found_at(found)
        self.features = self._settings["features"] = features
        return self

    def transform(self, images: Any) -> np.ndarray:
        """Compute the vectors that the weights score.

        Parameters
        ----------
        images : Dataset, path or list
            A whole dataset or its path, or a list of what `predict` takes.

        Returns
        -------
        float32 ndarray of shape (images, dimensions)
            Rows of unit length. An unreadable image of a dataset gets a warning and zeros.
        """
        check_fitted(self)
        encoder = self.encoder_.on(self.device)
        names_dataset = isinstance(images, str | os.PathLike) and not data.is_image(str(images))
        if names_dataset or isinstance(images, data.Dataset):
            return _encoders.encode_datasets(
                encoder, [_one_dataset(images)], n_jobs=self.n_jobs, cache=self.cache
            ).X
        return encoder.matrix(images, n_jobs=self.n_jobs, cache=self.cache)

    def predict(self, image: Any, *, weights: str = WORLD) -> ClassScores:
        """Score one image.

        Parameters
        ----------
        image : path or ndarray
            The image, or its vector if features are precomputed.
        weights : str, default "world"
            "world" for w_vw, or a training dataset's name for its w_i.

        Returns
        -------
        ClassScores
            Every class and its score, best first.
        """
        check_fitted(self)
        check_one_image(image, "evaluate or transform")
        chosen = self.weights_[weights]
        scores = class_scores(self.encoder_.on(self.device).vector(image, cache=self.cache), chosen)
        order = np.argsort(-scores, kind="stable")
        return ClassScores(tuple(self.classes_[index] for index in order), scores[order])

    def _fit_encoded(
        self,
        classes: list[data.ClassSpec],
        encoder: Encoder,
        datasets: Sequence[data.Dataset],
        rows: _encoders.Encoded,
    ) -> Self:
        """Train one SVM a class on exactly these samples, whose vectors are `rows` in order."""
        from dpmbias.svm import solve

        labels = np.vstack([each.presence(classes) for each in datasets]) * rows.readable[:, None]
        check_labels(labels, classes)
        ids = np.repeat(np.arange(len(datasets)), [len(dataset) for dataset in datasets])
        weights = weights_by_dataset(self.dataset_weights, [each.name for each in datasets])[ids]
        matrix = Rows.from_matrix(rows.X, intercept_feature=INTERCEPT_FEATURE)
        C1, C2, lam = Costs(self.C1, self.C2, self.lam).for_method(self.method)
        svm = partial(solve, n_datasets=len(datasets), C1=C1, C2=C2, lam=lam, seed=self.seed)

        def train(y: np.ndarray) -> np.ndarray:
            used = np.flatnonzero(y)
            solution = svm(
                matrix.take(used),
                y[used],
                ids[used],
                sample_weight=weights[used],
                solver=self.solver,
            )
            return np.vstack([solution.world, solution.biases], dtype=np.float32)

        solved = parallel_map(train, labels.T, n_jobs=self.n_jobs, description="training classes")
        world, *biases = np.stack(list(solved), axis=1)
        self.weights_ = Weights(world, {d.name: b for d, b in zip(datasets, biases, strict=True)})
        self._training_images = np.unique(data.image_ids(chain(*datasets)))
        self.vector_path_ = vector_path()
        return self._hold(classes, encoder)

    def _evaluate(
        self, dataset: Any, vectors: dict[str, np.ndarray], metric: str, classes: Any
    ) -> list[Evaluation]:
        stacked = np.concatenate(list(vectors.values()))
        test = _one_dataset(dataset).for_testing()
        require_labels([test])
        specs, reported = pair_classes(self.class_specs_, classes, test, exclusive=True)
        note_unlabelled(test, specs, reported)
        scores = np.full((len(test), len(stacked)), np.nan)
        encoder = self.encoder_.on(self.device)
        for row, x in enumerate(encoder.vectors(test, n_jobs=self.n_jobs, cache=self.cache)):
            if x is not None:
                scores[row] = class_scores(x, stacked)
        self._warn_if_trained_on(test, test)
        by_weights = dict(zip(vectors, np.hsplit(scores, len(vectors)), strict=True))
        return evaluations(test, specs, reported, by_weights, metric)

    def _write(self, path: PathLike, shared: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        encoder, its_arrays = self.encoder_.stored()
        custom = isinstance(self.encoder_, CustomFeatures)
        named = {"features": f"{encoder['kind']}:{encoder['name']}"} if custom else {}
        header = {
            "classes": [str(spec) for spec in self.class_specs_],
            "settings": self._settings | named,
            "encoder": encoder,
        }
        write_model(path, self.task, shared | header, arrays | its_arrays)

    @classmethod
    def _restore(cls, stored: ModelFile) -> Self:
        header = stored.header
        # Earlier files name neither.
        settings = {"solver": cls.solver, "dataset_weights": None} | header["settings"]
        self = cls(header["classes"], **{key: settings[key] for key in _STORED_SETTINGS})
        check_classifier(self)
        self._hold(data.parse_classes(header["classes"]), _encoders.restore_encoder(stored))
        self._read_weights(stored, (len(self.class_specs_), self.encoder_.dimensions + 1))
        return self


restore_classifier = Classifier._restore  # noqa: SLF001
fit_encoded = Classifier._fit_encoded  # noqa: SLF001
check_classifier = Classifier._check_settings  # noqa: SLF001


def _one_dataset(given: Any) -> data.Dataset:
    if data.is_feature_file(given):
        return data.feature_datasets(given, divide=False)[0]
    return data.as_datasets(given, distinct=False)[0]


def class_scores(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scores (..., classes) of features (..., d) under weights (classes, d + 1)."""
    products = np.einsum("...d,cd->...c", X, weights[:, :-1], dtype=np.float64)
    return products + INTERCEPT_FEATURE * weights[:, -1]
