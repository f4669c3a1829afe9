"""From a classifier's scores to AP and accuracy."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from dpmbias._errors import InputError
from dpmbias.classification._labels import single_labels
from dpmbias.data import ClassWords, Dataset, check_classes, parse_classes
from dpmbias.metrics import Evaluation, Ranking

_log = logging.getLogger(__name__)


def pair_classes(
    trained: Sequence[ClassWords], asked: str | Sequence[str] | None, test: Dataset
) -> tuple[list[ClassWords], list[int]]:
    """The words that stand for each trained class in `test`, and which classes to report."""
    words, reported = list(trained), list(range(len(trained)))
    if asked is not None:
        given = parse_classes(asked, exclusive=True)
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
        right = right_answers(labels, table[readable])
        results += [
            Evaluation(
                dataset=test.name,
                split=test.split,
                class_name=words[index].name,
                weights=name,
                metric=metric,
                ap=class_ranking(labels[:, index], table[readable, index]).ap(metric),
                positives=int((labels[:, index] > 0).sum()),
                images=int(np.count_nonzero(labels[:, index])),
                accuracy=None if right is None else float(right.sum() / (labels > 0).sum()),
            )
            for index in reported
        ]
    return results


def class_ranking(labels: np.ndarray, scores: np.ndarray) -> Ranking:
    """The images not labelled 0. With no negatives any order is perfect, so AP is undefined."""
    return Ranking.of_labels(labels, scores, ignore=(labels == 0) | (labels >= 0).all())


def right_answers(labels: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
    """Whether each image's best score is its class. None unless there are exclusive classes."""
    if labels.shape[1] < 2 or (labels > 0).sum(axis=1).max() != 1:
        return None
    return scores.argmax(axis=1) == single_labels(labels)
