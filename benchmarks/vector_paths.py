"""Each vector path on its own, and the rate of scoring's multiply-adds."""

import os
from pathlib import Path

import numpy as np
from _subjects import car_detector, photos
from _timing import race

import dpmbias as db
from dpmbias.detection import class_models
from dpmbias.features import vector_paths


def report(data: Path) -> None:
    model, photo = car_detector(data), photos(data)[0]
    print("| path | HOG | pyramid | `predict` | exact scoring | multiply-adds, 10⁹ a second |")
    print("|---" * 6 + "|")
    for path in vector_paths():
        os.environ["DPMBIAS_VECTOR_PATH"] = path
        print(f"| {path} | {' | '.join(measure(model, photo))} |")
    del os.environ["DPMBIAS_VECTOR_PATH"]


def measure(model: db.Detector, photo: np.ndarray) -> list[str]:
    mixture = class_models(model)[0].mixture
    pyramid = db.hog_pyramid(photo, padding=mixture.padding)
    bank = mixture.bank([model.weights_.world])
    calls = {
        "hog": lambda: db.hog(photo),
        "pyramid": lambda: db.hog_pyramid(photo, padding=mixture.padding),
        "predict": lambda: model.predict(photo),
        "scoring": lambda: bank.scan(pyramid, model.threshold_["car"]),
    }
    seconds = race(calls, 30)
    # A plain correlation takes each feature once for a template, and once for its mirror.
    work = 2 * mixture.lengths[bank.scan(pyramid, -np.inf).locations[:, 3]].sum()
    times = [f"{1000 * value:.2f} ms" for value in seconds.values()]
    return [*times, f"{work / seconds['scoring'] / 1e9:.0f}"]
