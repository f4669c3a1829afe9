"""One method, from some sources to one target: the work of `dpmbias adapt`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias.adaptation._registry import BASELINE, make_method
from dpmbias.data._dataset import Dataset
from dpmbias.data._validation import as_datasets
from dpmbias.studies._adapt_domains import (
    NO_CLASS,
    Domain,
    check_labels,
    encode_domains,
    fit_method,
    label_rows,
)

if TYPE_CHECKING:
    from dpmbias.adaptation._base import Adapter


class Prediction(NamedTuple):
    image: str
    label: str
    score: float


@dataclass(frozen=True)
class Adapted:
    """Predictions in the target's order. The accuracies are None if the target has no labels."""

    predictions: list[Prediction]
    chosen: dict[str, float]
    accuracy: float | None
    baseline_accuracy: float | None


def adapt(
    method: "Adapter",
    sources: Sequence[Dataset],
    target: Dataset,
    *,
    classes: Sequence[str],
    score: bool,
    **encoding: Any,
) -> Adapted:
    """Fit `method` and label the target. With `score`, its labels then measure the result.

    `encoding` holds the features, normalize, n_jobs and cache of `encode_domains`.
    """
    datasets = as_datasets([*(source.for_training() for source in sources), target.for_testing()])
    labels = _labels(datasets, classes, score and bool(datasets[-1].classes))
    *known, unseen = encode_domains(
        datasets, labels, vocabulary_from=datasets[:-1], seed=method.seed, **encoding
    )
    scores = fit_method(method, known, unseen.X)._scores(unseen.X)
    predicted = method.classes_[scores.argmax(axis=1)]
    predictions = map(Prediction, unseen.images, predicted.tolist(), scores.max(axis=1).tolist())
    return Adapted(list(predictions), method._chosen(), *_accuracies(method, known, unseen))


def _labels(datasets: Sequence[Dataset], classes: Sequence[str], score: bool) -> list[np.ndarray]:
    """The sources' labels never depend on the target's."""
    *sources, target = datasets
    labels = label_rows(sources, classes)
    named = [(source.name, rows) for source, rows in zip(sources, labels, strict=True)]
    truth = np.full(len(target), NO_CLASS)
    check_labels(target.name, truth, named)
    if score:
        try:
            truth = label_rows([target], classes, spelt_as=sources)[0]
            check_labels(target.name, truth, named)
        except InputError as error:
            raise InputError(
                f"{error}\nTo ignore the target's labels, add --unlabelled."
            ) from error
    return [*labels, truth]


def _accuracies(
    method: "Adapter", sources: Sequence[Domain], target: Domain
) -> tuple[float, float] | tuple[None, None]:
    if not target.labelled.any():
        return None, None
    baseline = make_method(BASELINE, seed=method.seed)
    is_baseline = type(method) is type(baseline) and method.get_params() == baseline.get_params()
    baseline = method if is_baseline else fit_method(baseline, sources, target.X)
    first, second = (target.correct(fit.predict(target.X)).mean() for fit in (method, baseline))
    return float(first), float(second)
