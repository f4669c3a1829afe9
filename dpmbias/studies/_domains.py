"""Datasets as the matrices that the adaptation methods take, and one adaptation to one target."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from dpmbias import adaptation, classification, data
from dpmbias._errors import InputError
from dpmbias._params import check_choice
from dpmbias.classification import Encoded, encode_datasets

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


def label_rows(
    datasets: Sequence[data.Dataset],
    classes: Sequence[str] | str | None,
    *,
    spelt_as: Sequence[data.Dataset] = (),
    partial: bool = False,
) -> list[np.ndarray]:
    """Each image's class name. One class alone stands against "not" that class.

    Without `classes`, every label is one, spelt as in the datasets `spelt_as` if they have it.
    If `partial`, the datasets may lack some of `classes`.
    """
    for dataset in datasets:
        if not (dataset.classes or dataset.background):
            raise InputError(f"{dataset.name}: has no labels")
    if classes:
        specs = data.parse_classes(classes)
        if not partial:
            data.check_classes(datasets, specs)
    else:
        specs = classification.all_classes([*spelt_as, *datasets])
    names = np.array([*(each.name for each in specs), NO_CLASS])
    labelled = []
    for dataset in datasets:
        matrix = dataset.presence(specs)
        labels = names[classification.single_labels(matrix)]
        if len(specs) == 1:
            labels = np.where(matrix[:, 0] < 0, f"not {names[0]}", labels)
        if unused := np.count_nonzero(labels == NO_CLASS):
            _log.warning(
                f"{dataset.name}: {unused} of {len(labels)} images have none or several of the "
                "classes, and count as unlabelled"
            )
        labelled.append(labels)
    return labelled


def require_labelled(name: str, labels: np.ndarray) -> None:
    if not (labels != NO_CLASS).any():
        raise InputError(f"{name}: no image has exactly one of the classes")


def check_labels(name: str, labels: np.ndarray, sources: Mapping[str, np.ndarray]) -> None:
    """Refuse a dataset with a class that none of the `sources`, labels by name, has."""
    present = np.concatenate([rows[rows != NO_CLASS] for rows in sources.values()])
    together = " + ".join(sources)
    require_labelled(together, present)
    adaptation.require_classes(f"the source {together}", present, name, labels[labels != NO_CLASS])


def encode_domains(
    datasets: Sequence[data.Dataset],
    labels: Sequence[np.ndarray],
    *,
    vocabulary_from: Sequence[data.Dataset],
    features: str,
    normalize: str,
    seed: int,
    n_jobs: int | None,
    cache: bool,
    joined: int = 1,
) -> list[Domain]:
    """The readable images' features, normalised by dataset, but the last `joined` as one."""
    check_choice("normalize", normalize, adaptation.NORMALIZATIONS)
    if any(map(data.holds_features, datasets)):
        encoded = _stored_features(datasets, features)
    else:
        encoder = classification.fit_encoder(
            features, vocabulary_from, seed=seed, n_jobs=n_jobs, cache=cache
        )
        encoded = [encode_datasets(encoder, [d], n_jobs=n_jobs, cache=cache) for d in datasets]
    if normalize == "auto":
        counts = all(X.min() >= 0 and np.array_equal(X, X.round()) for X, _ in encoded)
        normalize = "histogram" if counts else "none"
        if counts:
            _log.info("the features are counts, so they are normalised as histograms")
    domains = []
    for dataset, its_labels, (X, readable) in zip(datasets, labels, encoded, strict=True):
        if not readable.any():
            raise InputError(f"{dataset.name}: none of its images can be read")
        images = [str(sample.path or sample.name) for sample in compress(dataset, readable)]
        domains.append(Domain(dataset.name, X[readable], its_labels[readable], images))
    groups = [*([domain] for domain in domains[:-joined]), domains[-joined:]]
    return [domain for group in groups for domain in _normalized(group, normalize)]


def _stored_features(datasets: Sequence[data.Dataset], features: str) -> list[Encoded]:
    """Rows as their files hold them: counts must stay counts."""
    if features != classification.DEFAULT_FEATURES:
        raise InputError(f"feature files already hold features, so {features} can't be used")
    encoded = []
    for dataset in datasets:
        X = np.array([row.vector for row in dataset if isinstance(row, data.FeatureRow)])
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


def _normalized(group: list[Domain], normalize: str) -> list[Domain]:
    if normalize == "none":
        return group
    try:
        X = np.vstack([domain.X for domain in group])
        X = adaptation.standardize(X, histograms=normalize == "histogram")
    except InputError as error:
        raise InputError(f"{group[-1].name}: {error}") from error
    parts = np.split(X, np.cumsum([len(domain.X) for domain in group])[:-1])
    return [replace(domain, X=part) for domain, part in zip(group, parts, strict=True)]


def fit_method(
    method: adaptation.Adapter, sources: Sequence[Domain], target: np.ndarray, **more: Any
) -> adaptation.Adapter:
    """Fit on the sources' labelled rows. Of the target, only its rows (N, D) get this far."""
    return method.fit(
        np.vstack([source.X[source.labelled] for source in sources]),
        np.concatenate([source.labels[source.labelled] for source in sources]),
        X_target=target,
        datasets=np.repeat([s.name for s in sources], [s.labelled.sum() for s in sources]),
        **more,
    )


@dataclass(frozen=True)
class Adapted:
    """Predictions in the target's order. The accuracies are None if the target has no labels."""

    predictions: list[tuple[str, str, float]]  # image, class, score
    chosen: dict[str, float]
    accuracy: float | None = None
    baseline_accuracy: float | None = None


def adapt(
    method: adaptation.Adapter,
    sources: Sequence[data.Dataset],
    target: data.Dataset,
    *,
    classes: Sequence[str],
    score: bool,
    labelled: data.Dataset | None = None,
    **encoding: Any,
) -> Adapted:
    """Fit `method` and label the target. With `score`, its labels then measure the result.

    `labelled` holds a few labelled images of the target's kind, for the adaptation machine. The
    baseline trains on them too. `encoding` is the features, normalize, n_jobs and cache of
    `encode_domains`.
    """
    if labelled is not None and not isinstance(method, adaptation.AdaptationMachine):
        raise InputError("only dam and reshape-dam learn from labelled target images")
    sources = [source.for_training() for source in sources]
    few = [] if labelled is None else data.as_datasets(labelled.for_training())
    *sources, target = data.as_datasets([*sources, target.for_testing()])
    labels = label_rows(sources, classes)  # They never depend on the target's.
    named = {source.name: rows for source, rows in zip(sources, labels, strict=True)}
    truth = np.full(len(target), NO_CLASS)
    check_labels(target.name, truth, named)
    if score and target.classes:
        try:
            truth = label_rows([target], classes, spelt_as=sources)[0]
            check_labels(target.name, truth, named)
        except InputError as error:
            advice = "To ignore the target's labels, add --unlabelled."
            raise InputError(f"{error}\n{advice}") from error
    for dataset in few:
        labels += label_rows([dataset], classes, spelt_as=sources, partial=True)
        require_labelled(dataset.name, labels[-1])
        check_labels(dataset.name, labels[-1], named)
        truth = _without_labelled(truth, target, dataset)
    *known, unseen = encode_domains(
        [*sources, *few, target],
        [*labels, truth],
        vocabulary_from=sources,
        seed=method.seed,
        joined=1 + len(few),
        **encoding,
    )
    last = known[-1]
    more = {"labelled_target": (last.X[last.labelled], last.labels[last.labelled])} if few else {}
    fit_method(method, known[: len(sources)], unseen.X, **more)
    scores = adaptation.scores_by_class(method, unseen.X)
    predicted = method.classes_[scores.argmax(axis=1)]
    predictions = zip(unseen.images, predicted.tolist(), scores.max(axis=1).tolist(), strict=True)
    result = Adapted(list(predictions), adaptation.chosen_settings(method))
    if not unseen.labelled.any():
        return result
    baseline = adaptation.make_method(adaptation.BASELINE, seed=method.seed)
    is_baseline = type(method) is type(baseline) and method.get_params() == baseline.get_params()
    baseline = method if is_baseline else fit_method(baseline, known, unseen.X)
    ours, theirs = (unseen.correct(fit.predict(unseen.X)).mean() for fit in (method, baseline))
    return replace(result, accuracy=float(ours), baseline_accuracy=float(theirs))


def _without_labelled(truth: np.ndarray, target: data.Dataset, few: data.Dataset) -> np.ndarray:
    told = np.isin(data.image_ids(target), data.image_ids(few)) & (truth != NO_CLASS)
    if told.any():
        _log.warning(
            "%s: %d images are also in %s, so are not scored", target.name, told.sum(), few.name
        )
    return np.where(told, NO_CLASS, truth)
