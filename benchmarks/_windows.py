"""A detector's training problem: real HOG windows of cars and background from four datasets."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from _subjects import CAR_DATASETS
from numpy.lib.stride_tricks import sliding_window_view

import dpmbias as db
from dpmbias.data._classes import ClassSpec
from dpmbias.metrics import iou

CAR = ClassSpec.parse("car,car_side")
WINDOWS = 20_000
ROWS, COLUMNS, CELL = 6, 12, 8
INTERCEPT_FEATURE = 10.0
BACKGROUND_IMAGES = 100


class Windows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    datasets: np.ndarray


def car_windows(data: Path) -> Windows:
    """Every car and its mirror image, then as many background windows from each dataset.

    Half of those are random. The rest are the hardest for an SVM trained on the random ones.
    """
    random = np.random.default_rng(0)
    datasets = [db.load_dataset(data / name).for_training() for name in CAR_DATASETS]
    cars = [np.array([w for sample in dataset for w in _cars(sample)]) for dataset in datasets]
    count = (WINDOWS - sum(map(len, cars))) // (2 * len(datasets) * BACKGROUND_IMAGES) + 1

    def background(template: np.ndarray | None) -> Iterator[np.ndarray]:
        for dataset in datasets:
            chosen = random.choice(len(dataset), BACKGROUND_IMAGES, replace=False)
            yield np.vstack([_background(dataset[k], count, template, random) for k in chosen])

    easy = list(background(None))
    first = _labelled(cars, easy)
    svm = db.UnbiasSVM(C1=0.01, C2=0, intercept_scaling=INTERCEPT_FEATURE).fit(first.X, first.y)
    hard = background(svm.coef_[0].astype(np.float32).reshape(ROWS, COLUMNS, -1))
    return _labelled(cars, [np.vstack(pair) for pair in zip(easy, hard, strict=True)])


def _labelled(cars: list[np.ndarray], background: list[np.ndarray]) -> Windows:
    sizes, each = [len(part) for part in cars + background], np.arange(len(cars))
    y = np.repeat([1] * len(cars) + [-1] * len(cars), sizes)
    return Windows(np.vstack(cars + background), y, np.repeat(np.tile(each, 2), sizes))


def _cars(sample: db.Sample) -> Iterator[np.ndarray]:
    """Each box warped to the template, with the ring of cells that `hog` drops."""
    boxes, ignore = sample.objects(CAR)
    image = sample.read() if len(boxes) else None
    for x0, y0, x1, y1 in boxes[~ignore]:
        size = round((x1 - x0) * (1 + 2 / COLUMNS)), round((y1 - y0) * (1 + 2 / ROWS))
        crop = cv2.getRectSubPix(image, size, ((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2))
        shape = (COLUMNS + 2) * CELL, (ROWS + 2) * CELL
        warped = cv2.resize(crop, shape, interpolation=cv2.INTER_AREA)
        yield db.hog(warped).ravel()
        yield db.hog(warped[:, ::-1]).ravel()


def _background(
    sample: db.Sample, count: int, template: np.ndarray | None, random: np.random.Generator
) -> np.ndarray:
    """`count` windows that miss every car: the best-scoring ones, or random without a template."""
    image, cars = sample.read(), sample.objects(CAR)[0]
    candidates = []
    for scale in (1, 0.7, 0.5):
        features = db.hog(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        if features.shape[0] < ROWS or features.shape[1] < COLUMNS:
            continue
        windows = sliding_window_view(features, (ROWS, COLUMNS, features.shape[2]))[:, :, 0]
        top, left = np.indices(windows.shape[:2]).reshape(2, -1)
        boxes = (np.column_stack([left, top, left + COLUMNS, top + ROWS]) + 1) * CELL / scale
        if template is None:
            scores = random.random(len(top))
        else:
            scores = np.einsum("yxijk,ijk->yx", windows, template).ravel()
        clear = np.flatnonzero(iou(boxes, cars).max(axis=1, initial=0) < 0.25)
        best = clear[np.argsort(-scores[clear])[:count]]
        candidates += [(scores[k], windows[top[k], left[k]].ravel()) for k in best]
    candidates.sort(key=lambda candidate: -candidate[0])
    chosen = [window for _, window in candidates[:count]]
    return np.array(chosen, dtype=np.float32).reshape(-1, ROWS * COLUMNS * 32)
