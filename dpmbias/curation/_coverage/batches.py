"""Many images' detections and labels as columns, with each one's class as a number."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.data import Detections, Sample
from dpmbias.metrics import Objects

_PAIRS_AT_ONCE = 4_000_000  # of boxes, which bounds the memory if all of them touch


class Batch(NamedTuple):
    """The detections `found` in some `samples`, each image's best first, and what is `labelled`.

    Detections of a class that no dataset has are left out. `ignore` is the labels' flag.
    """

    samples: Sequence[Sample]
    found: Objects
    scores: np.ndarray
    probabilities: np.ndarray
    labelled: Objects
    ignore: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """Which labels are objects to be found."""
        return ~self.ignore & (self.labelled.classes != REGION)


def in_batches(found: Iterable[tuple[Sample, Detections]], label_map: LabelMap) -> Iterator[Batch]:
    images, pairs = [], 0
    for sample, its in found:
        images.append((sample, its))
        pairs += len(its) * (len(its) + len(sample.boxes))
        if pairs >= _PAIRS_AT_ONCE:
            yield _batch(images, label_map)
            images, pairs = [], 0
    if images:
        yield _batch(images, label_map)


def _batch(images: Sequence[tuple[Sample, Detections]], label_map: LabelMap) -> Batch:
    samples, detections = zip(*images, strict=True)
    labels = np.concatenate([it.labels for it in detections]).tolist()
    names = list(set(labels))
    numbers = dict(
        zip(names, (REGION if n is None else n for n in label_map.named(names)), strict=True)
    )
    found = Objects(
        np.concatenate([it.boxes for it in detections]),
        np.fromiter(map(numbers.__getitem__, labels), int, len(labels)),
        np.arange(len(samples)).repeat(list(map(len, detections))),
    )
    scores = np.concatenate([it.scores for it in detections])
    order = np.lexsort((-scores, found.images))
    order = order[found.classes[order] != REGION]
    boxes = [sample.boxes for sample in samples]
    pairs = list(zip(samples, map(len, boxes), strict=True))
    return Batch(
        samples,
        found.take(order),
        scores[order],
        np.concatenate([it.probabilities for it in detections])[order],
        Objects.of_images(boxes, [label_map.of(sample)[:count] for sample, count in pairs]),
        np.concatenate([sample.ignore[:count] for sample, count in pairs]),
    )
