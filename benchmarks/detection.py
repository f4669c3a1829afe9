"""HOG and detection from a uint8 array, against OpenCV, scikit-image and dlib."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import dlib
import numpy as np
from _subjects import car_detector, photos, size_of
from _timing import Comparison, race, require
from skimage.feature import hog as skimage_hog

import dpmbias as db
from dpmbias.detection import class_models


def run(data: Path) -> Iterator[Comparison]:
    for index, photo in enumerate(photos(data)):
        yield from hog(photo, floor=None if index else 4)
    for photo in photos(data):
        yield against_opencv(car_detector(data), photo)
    options = dlib.simple_object_detector_training_options()
    options.C, options.num_threads = 5, 1
    box = dlib.rectangle(100, 100, 259, 259)
    peer = dlib.train_simple_object_detector(photos(data)[:1], [[box]], options)
    for photo in photos(data):
        yield against_dlib(copy.copy(car_detector(data)).set_params(interval=4), peer, photo)


def hog(photo: np.ndarray, floor: float | None) -> Iterator[Comparison]:
    height, width = (side // 8 * 8 for side in photo.shape[:2])
    crop = np.ascontiguousarray(photo[:height, :width])
    descriptor = cv2.HOGDescriptor((width, height), (16, 16), (8, 8), (8, 8), 9)
    settings = {"pixels_per_cell": (8, 8), "cells_per_block": (2, 2), "channel_axis": -1}
    cells = db.hog(photo).size // 32
    for name, call, rounds, least in [
        ("OpenCV `HOGDescriptor.compute`", lambda: descriptor.compute(crop), 100, floor),
        ("scikit-image `hog`", lambda: skimage_hog(photo, **settings), 5, None),
    ]:
        blocks = call().size // 36
        require(cells >= 0.98 * blocks, f"{cells} cells against {blocks} blocks")
        seconds = race({"ours": lambda: db.hog(photo), "peer": call}, rounds).values()
        done = f"{cells:,} cells against {blocks:,} blocks"
        yield Comparison(f"HOG, {size_of(photo)}", name, *seconds, least, done)


def against_opencv(model: db.Detector, photo: np.ndarray) -> Comparison:
    peer = cv2.HOGDescriptor()
    peer.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())

    def detect() -> object:
        return peer.detectMultiScale(photo, winStride=(8, 8), padding=(0, 0), scale=2**0.1)

    windows = peer_windows(photo, window=(128, 64), step=2**0.1)
    return compare(model, photo, "OpenCV `detectMultiScale`", detect, windows, floor=8)


def against_dlib(model: db.Detector, peer: Callable, photo: np.ndarray) -> Comparison:
    # dlib's windows reach half their size past the image, so it scores one at every cell.
    windows = peer_windows(photo, window=(8, 8), step=6 / 5, smallest=64)
    name = "dlib `simple_object_detector`"
    return compare(model, photo, name, lambda: peer(photo, 0), windows, floor=5)


def compare(
    model: db.Detector, photo: np.ndarray, name: str, peer: Callable, windows: int, floor: float
) -> Comparison:
    mixture = class_models(model)[0].mixture
    pyramid = db.hog_pyramid(photo, model.interval, padding=mixture.padding)
    ours = 2 * len(mixture.bank([model.weights_.world]).scan(pyramid, -np.inf).scores)
    require(len(mixture.shapes) == 2 and ours >= windows, f"{ours} windows against {windows}")
    calls = {"ours": lambda: model.predict(photo), "peer": peer}
    race(calls, 1)
    work = f"detection, {model.interval} levels an octave, {size_of(photo)}"
    done = f"{ours:,} window scores against about {windows:,}"
    return Comparison(work, name, *race(calls, 20).values(), floor, done)


def peer_windows(
    photo: np.ndarray, *, window: tuple[int, int], step: float, smallest: int = 0
) -> int:
    """The positions of one window, at a stride of 8, over a pyramid with this step."""
    size, count = np.array(photo.shape[:2], float), 0
    while (size >= np.maximum(window, smallest)).all():
        count += int(np.prod((size - window) // 8 + 1))
        size /= step
    return count
