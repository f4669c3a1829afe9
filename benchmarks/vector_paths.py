"""Each vector path on its own, and scoring's share of the CPU's measured multiply-add peak."""

import os
from pathlib import Path

import numpy as np
from _subjects import car_detector, photos
from _timing import race

import dpmbias as db
from dpmbias.features import vector_paths
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.filter_bank import FilterBank
from dpmbias.features._simd import path_index

PEAK_REPEATS = 2_000_000


def report(data: Path) -> None:
    model, photo = car_detector(data), photos(data)[0]
    print(
        "| path | HOG | pyramid | scoring | `predict` | scoring, all direct | peak, GFLOP/s "
        "| direct, share of peak | scoring, as a share of peak |\n" + "|---" * 9 + "|"
    )
    for path in vector_paths():
        os.environ["DPMBIAS_VECTOR_PATH"] = path
        print(f"| {path} | {' | '.join(measure(model, photo))} |")
    del os.environ["DPMBIAS_VECTOR_PATH"]


def measure(model: db.Detector, photo: np.ndarray) -> list[str]:
    mixture, templates = model.mixture_, [template[None] for template in model.templates()]
    intercepts = mixture.intercepts(model.weights_.world)[:, None]
    pyramid = db.hog_pyramid(photo, padding=mixture.padding)
    fourier, direct = (
        FilterBank(templates, intercepts, mixture.overhangs, fourier=use) for use in (True, False)
    )
    calls = {
        "hog": lambda: db.hog(photo),
        "pyramid": lambda: db.hog_pyramid(photo, padding=mixture.padding),
        "fourier": lambda: fourier.scan(pyramid, model.threshold_),
        "predict": lambda: model.predict(photo),
        "direct": lambda: direct.scan(pyramid, model.threshold_),
        "peak": lambda: _scan.multiply_adds(path_index(), PEAK_REPEATS),
    }
    seconds = race(calls, 30)
    peak = calls["peak"]() / seconds.pop("peak")
    # A plain correlation multiplies and adds each feature, for a template and for its mirror.
    work = 4 * mixture.lengths[direct.scan(pyramid, -np.inf).places[:, 3]].sum()
    shares = [f"{work / seconds[name] / peak:.0%}" for name in ("direct", "fourier")]
    return [*(f"{1000 * value:.2f} ms" for value in seconds.values()), f"{peak / 1e9:.1f}", *shares]
