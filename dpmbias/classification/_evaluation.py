"""From a classifier's scores to AP and accuracy."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np

from dpmbias._errors import InputError
from dpmbias.classification._labels import parse_classes, single_labels
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.data._validation import check_classes
from dpmbias.metrics._evaluation import Evaluation
from dpmbias.metrics._precision import ranking_ap

_log = logging.getLogger(__name__)


def pair_classes(
    trained: Sequence[ClassWords], asked: str | Sequence[str] | None, test: Dataset
) -> tuple[list[ClassWords], list[int]]:
    """The words that stand for each trained class in `test`, and which classes to report."""
    words, reported = list(trained), list(range(len(trained)))
    if asked is not None:
        given = parse_classes(asked)
        reported = [_trained_index(trained, its_words) for its_words in given]
        if len(set(reported)) < len(reported):
            raise InputError("two of the given classes stand for the same class of the model")
        for index, its_words in zip(reported, given, strict=True):
            words[index] = its_words
    # This refuses unlabelled boxes for several classes, which could be any of them.
    if len(reported) > 1 and any(None in sample.labels for sample in test):
        check_classes([test], words)
    if unknown := [str(words[i]) for i in reported if not test.labels_class(words[i])]:
        _log.warning(
            "%s never labels %s, so AP is undefined there; give its own words with --class",
            test.name,
            "; ".join(unknown),
        )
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


def evaluations(
    test: Dataset,
    words: Sequence[ClassWords],
    reported: Sequence[int],
    scores: Mapping[str, np.ndarray],
    metric: str,
) -> list[Evaluation]:
    """`scores` has (images, classes) for each name of weights, with NaN for an unreadable image."""
    readable = ~np.isnan(next(iter(scores.values()))[:, 0])
    if not readable.any():
        raise InputError(f"{test.name}: there is no readable image to evaluate on")
    labels = test.presence(words)[readable]
    results = []
    for name, table in scores.items():
        share_right = accuracy(labels, table[readable])
        for index in reported:
            truth = labels[:, index]
            ap = class_ap(truth, table[readable, index], metric)
            counts = int((truth > 0).sum()), int(np.count_nonzero(truth))
            identity = test.name, test.split, words[index].name, name, metric
            results.append(Evaluation(*identity, ap, *counts, share_right))
    return results


def class_ap(labels: np.ndarray, scores: np.ndarray, metric: str) -> float:
    """AP over the images not labelled 0; NaN unless there are both positives and negatives."""
    if not (labels < 0).any():
        return math.nan
    return ranking_ap(labels[labels != 0], scores[labels != 0], metric=metric)


def accuracy(labels: np.ndarray, scores: np.ndarray) -> float | None:
    """How often the best score is the image's class, over the images that have one.

    None unless there are several classes, and no image has more than one.
    """
    if labels.shape[1] < 2 or (labels > 0).sum(axis=1).max() != 1:
        return None
    truth = single_labels(labels)
    return float((scores.argmax(axis=1) == truth)[truth >= 0].mean())


def mean_ap(results: Sequence[Evaluation]) -> float:
    defined = [result.ap for result in results if not math.isnan(result.ap)]
    return sum(defined) / len(defined) if defined else math.nan
