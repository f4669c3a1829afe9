"""What is measured of an image to name its dataset: looks, boxes and file properties."""

import math
import os
from collections.abc import Sequence

import numpy as np

from dpmbias.data._sample import Sample
from dpmbias.report._shrinking import original
from dpmbias.studies._dataset_classifier import crop, describe

BOX_MEASURES = ("size", "aspect", "across", "down", "count")

_BINS = 6
_LEAST_REPEATS = 3


def looks(sample: Sample, boxes: np.ndarray) -> dict[str, np.ndarray]:
    """Colour and shape of the whole image and, if it has `boxes`, of the largest one."""
    parts = {"image": sample.read()}
    if len(boxes):
        areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
        parts["object"] = crop(parts["image"], boxes[areas.argmax()])
    return {
        f"{part} {cue}": describe(pixels, kind)
        for part, pixels in parts.items()
        for cue, kind in (("colour", "colour"), ("shape", "hog"))
    }


def together(*blocks: np.ndarray) -> np.ndarray:
    """Feature matrices side by side, each with the same total variance."""
    return np.hstack([block / (np.sqrt(block.var(axis=0).sum()) or 1.0) for block in blocks])


def box_measures(sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """`BOX_MEASURES` of an image's median box; size and position are shares of the image's."""
    extent = boxes[:, 2:] - boxes[:, :2]
    size = np.sqrt(np.prod(extent / sample.size, axis=1))
    centre = (boxes[:, :2] + extent / 2) / sample.size
    medians = np.median([size, extent[:, 0] / extent[:, 1], *centre.T], axis=1)
    return np.append(medians, len(boxes))


def binned(measures: np.ndarray) -> np.ndarray:
    """Each column of (n, d) as steps at its quantiles, so that a linear model can pick a range."""
    edges = np.quantile(measures, np.arange(1, _BINS) / _BINS, axis=0)
    return (measures[:, None] > edges).reshape(len(measures), -1).astype(np.float32)


def packaging(samples: Sequence[Sample]) -> np.ndarray:
    """(n, d): image size, compression, file format and colour mode. No pixel is looked at."""
    numbers, kinds = [], []
    for sample in map(original, samples):
        width, height = sample.size
        weight, form = 0, ("array", "")
        if sample.path is not None:
            header = sample._file_header()
            weight, form = os.path.getsize(sample.path), (header.format, header.mode)
        numbers.append((width, height, width / height, math.log1p(weight), weight / width / height))
        kinds.append((f"{width}x{height}", str(max(width, height)), *form))
    return np.hstack([binned(np.array(numbers)), *map(_one_hot, np.array(kinds).T)])


def _one_hot(values: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    common = distinct[np.argsort(-counts, kind="stable")][
        : min(50, (counts >= _LEAST_REPEATS).sum())
    ]
    return (values[:, None] == common).astype(np.float32)
