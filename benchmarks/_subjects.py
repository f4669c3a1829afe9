"""The datasets, photos and detector that the benchmarks share."""

from functools import cache
from pathlib import Path

import numpy as np

import dpmbias as db

CAR_DATASETS = ("voc2007", "openimages", "caltech101", "roadside")


@cache
def photos(data: Path) -> list[np.ndarray]:
    """The first 500×375 test photo of VOC2007, and the first of KITTI (1242×375)."""
    voc = db.load_dataset(data / "voc2007").for_testing()
    small = next(sample for sample in voc if sample.size == (500, 375))
    return [small.read(), db.load_dataset(data / "kitti")[0].read()]


@cache
def car_detector(data: Path) -> db.Detector:
    """Default settings: two components, each with its mirror."""
    return db.Detector("car").fit(data / "voc2007")


def size_of(photo: np.ndarray) -> str:
    return f"{photo.shape[1]}×{photo.shape[0]}"
