"""How time and memory grow with threads, images and pixels; start-up; the paper's solver size.

Each measurement of memory runs in a process of its own. The chart goes to figures/scale.png.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from _subjects import CAR_DATASETS, car_detector, photos
from _timing import race, require

import dpmbias as db

IMAGE_COUNTS = (250, 750, 2500)
TILINGS = (1, 3, 6, 11.4)  # copies of the 500×375 photo a side: up to 24 megapixels
CACHE_MB = 32
THREAD_ROUNDS = 5
CHART = Path(__file__).resolve().parents[1] / "figures" / "scale.png"


def report(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, photo = Path(folder, "car.npz"), db.load_dataset(data / "voc2007")[0].path
        car_detector(data).save(model)
        for arguments in (["--help"], ["predict", model, photo]):
            seconds = race({"run": partial(command, *arguments)}, 7)["run"]
            print(f"- `dpmbias {arguments[0]}`, whole process: {seconds:.2f} s")
        speedups = threads(data, model)
        by_pixels = [alone(detect_large, model, photos(data)[0], n) for n in TILINGS]
    by_images = [alone(train_on_copies, data, count) for count in IMAGE_COUNTS]
    for count, seconds, megabytes in by_images:
        print(f"- training on {count} images: {seconds:.1f} s, peak {megabytes:.0f} MB")
    for megapixels, seconds, megabytes in by_pixels:
        print(f"- detection in {megapixels:.2f} megapixels: {seconds:.3f} s, {megabytes:.0f} MB")
    from solver import paper_size

    print(f"- solver, 30,000 × 5,376, synthetic: {alone(paper_size)}")
    chart(speedups, by_images, by_pixels)


def command(*arguments: object) -> None:
    line = [sys.executable, "-m", "dpmbias", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def threads(data: Path, model: Path) -> dict[str, float]:
    """Two threads against one. Two separate fits at once show what the machine itself allows."""
    weights = set()
    folder = data / "voc2007" / "JPEGImages"
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        fits = {
            "one": lambda: weights.add(fit_cars(data, 1)),
            "two": lambda: weights.add(fit_cars(data, 2)),
            "apart": lambda: weights.update(pool.map(fit_cars, [data] * 2, [1] * 2)),
        }
        one, two, apart = race(fits, THREAD_ROUNDS).values()
    require(len(weights) == 1, "the number of threads changed the weights")
    predictions = {str(n): partial(command, "predict", model, folder, "-j", n) for n in (1, 2)}
    times = {
        "`fit`, four datasets": (one, two),
        "`predict`, 1,200 images": tuple(race(predictions, THREAD_ROUNDS).values()),
    }
    for name, (slow, fast) in times.items():
        print(f"- {name}: {slow:.1f} s on one thread, {fast:.1f} s on two: {slow / fast:.2f}×")
    print(f"- two one-thread fits at once: {apart:.1f} s: {2 * one / apart:.2f}×", flush=True)
    return {name: slow / fast for name, (slow, fast) in times.items()}


def fit_cars(data: Path, n_jobs: int) -> bytes:
    model = db.Detector("car,car_side", n_jobs=n_jobs).fit(car_datasets(data))
    return model.weights_.world.tobytes()


@cache
def car_datasets(data: Path) -> list[db.Dataset]:
    return [db.load_dataset(data / name) for name in CAR_DATASETS]


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """From /proc, since getrusage would count the parent's peak too. Linux only."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def train_on_copies(data: Path, count: int) -> tuple[int, float, float]:
    samples = list(db.load_dataset(data / "voc2007").for_training()[: IMAGE_COUNTS[0]])
    model = db.Detector("car", cache_mb=CACHE_MB, n_jobs=1)
    model.fit(db.Dataset(samples[:20]))
    start = time.perf_counter()
    model.fit(db.Dataset(samples * (count // len(samples))))
    return count, time.perf_counter() - start, peak_megabytes()


def detect_large(path: Path, photo: np.ndarray, copies: float) -> tuple[float, float, float]:
    """Megapixels, seconds, and the memory beyond the image's own."""
    model = db.load_model(path)
    model.predict(photo[:64, :64])
    extra = [(0, int(side * (copies - 1))) for side in photo.shape[:2]]
    image = np.pad(photo, [*extra, (0, 0)], mode="symmetric")
    before = peak_megabytes()
    seconds = race({"run": lambda: model.predict(image)}, 2 if copies > 3 else 5)["run"]
    return image.size / 3e6, seconds, peak_megabytes() - before


def chart(speedups: dict[str, float], by_images: list[tuple], by_pixels: list[tuple]) -> None:
    from dpmbias.plots import save_figure
    from dpmbias.plots._style import colour, new_figure

    figure = new_figure(10, 5.6)
    axes = figure.subplot_mosaic("abc;ade")
    names = [name.replace("`", "").replace(", ", ",\n") for name in speedups]
    axes["a"].bar_label(axes["a"].bar(names, speedups.values(), 0.6, color=colour(0)), fmt="%.2f×")
    axes["a"].set(title="Two threads against one", ylabel="speed-up", ylim=(0, 2.1))
    for keys, points, title, unit in [
        ("bd", by_images, f"Training, {CACHE_MB} MB cache", "images"),
        ("ce", by_pixels, "Detection in one photo", "megapixels"),
    ]:
        x, seconds, megabytes = np.transpose(points)
        top, bottom = (axes[key] for key in keys)
        top.plot(
            [0, x[-1]], [0, seconds[0] * x[-1] / x[0]], ":", color="grey", label="proportional"
        )
        top.plot(x, seconds, "o-", color=colour(0), label="measured")
        top.set(title=title, ylabel="seconds", xlim=0, ylim=0)
        top.legend(frameon=False)
        bottom.plot(x, megabytes, "o-", color=colour(1))
        bottom.set(xlabel=unit, ylabel="peak memory, MB", xlim=0, ylim=(0, 1.15 * max(megabytes)))
    save_figure(figure, CHART)
    print(f"- chart: {os.path.relpath(CHART)}")
