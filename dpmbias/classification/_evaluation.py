"""From a classifier's scores to AP and accuracy."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias.classification._labels import single_labels
from dpmbias.data import ClassSpec, Dataset
from dpmbias.metrics import Evaluation, Ranking

_log = logging.getLogger(__name__)


def note_unlabelled(test: Dataset, specs: Sequence[ClassSpec], reported: Sequence[int]) -> None:
    if unknown := [str(specs[i]) for i in reported if not test.labels_class(specs[i])]:
        _log.warning(
            "%s never labels %s, so AP is undefined there; give its own words with %s",
            test.name,
            "; ".join(unknown),
            worded("classes=", "--class"),
        )


def evaluations(
    test: Dataset,
    specs: Sequence[ClassSpec],
    reported: Sequence[int],
    scores: Mapping[str, np.ndarray],
    metric: str,
) -> list[Evaluation]:
    """`scores` has (images, classes) for each name of weights, with NaN for an unreadable image."""
    readable = ~np.isnan(next(iter(scores.values()))[:, 0])
    if not readable.any():
        raise InputError(f"{test.name}: there is no readable image to evaluate on")
    labels = test.presence(specs)[readable]
    results = []
    for name, table in scores.items():
        correct = correct_predictions(labels, table[readable])
        results += [
            Evaluation(
                dataset=test.name,
                split=test.split,
                class_name=specs[index].name,
                weights=name,
                metric=metric,
                ap=class_ranking(labels[:, index], table[readable, index]).ap(metric),
                positives=int((labels[:, index] > 0).sum()),
                images=int(np.count_nonzero(labels[:, index])),
                accuracy=None if correct is None else float(correct.sum() / (labels > 0).sum()),
            )
            for index in reported
        ]
    return results


def class_ranking(labels: np.ndarray, scores: np.ndarray) -> Ranking:
    """The images not labelled 0. With no negatives any order is perfect, so AP is undefined."""
    return Ranking.of_labels(labels, scores, ignore=(labels == 0) | (labels >= 0).all())


def correct_predictions(labels: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
    """Whether each image's best score is its class. None unless there are exclusive classes."""
    if labels.shape[1] < 2 or (labels > 0).sum(axis=1).max() != 1:
        return None
    return scores.argmax(axis=1) == single_labels(labels)
