"""Average precision of HOG, parts and DINOv2, and what they cost.

    python benchmarks/accuracy.py DATA [TABLE]...
    python benchmarks/accuracy.py VOC2007 voc voc_parts voc_cascade

A table is the name of a function here; by default all those for DATA are printed.
The first run spends a quarter of a CPU-second an image on the network; later ones use the cache.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from _timing import race
from PIL import Image

import dpmbias as db
from dpmbias.detection import class_models
from dpmbias.detection._feature_maps.first_pass import store_maps
from dpmbias.detection._feature_maps.network import USUAL_SIDE, NetworkInput
from dpmbias.features import Network
from dpmbias.metrics import Ranking, match_detections

CLASSES = ["car,car_side", "person", "chair", "dog", "bird", "bus"]
PAPER_CLASSES = ["car", "person", "bird", "chair", "dog"]
FEATURES = ("hog", "dinov2")
Rows = Iterator[list[Any]]


@cache
def on_voc(data: Path, features: str) -> db.Detector:
    return db.Detector(CLASSES, features=features).fit(data / "voc2007")


def resized(dataset: db.Dataset, scale: float, mode: str = "RGB") -> db.Dataset:
    def one(sample: db.Sample) -> db.Sample:
        size = [round(side * scale) for side in sample.size]
        pixels = Image.fromarray(sample.read()).convert(mode).resize(size, Image.LANCZOS)
        boxes = sample.boxes * scale if len(sample.boxes) or not sample.labels else None
        return db.Sample(np.asarray(pixels), boxes, sample.labels, ignore=sample.ignore)

    return db.Dataset(map(one, dataset), name=dataset.name, exhaustive=dataset.exhaustive)


def classes(data: Path) -> Rows:
    """Trained on voc2007 trainval, and tested on its test split."""
    yield ["features", "measure", *(labels.split(",")[0] for labels in CLASSES), "mean"]
    for features in FEATURES:
        results = on_voc(data, features).evaluate(data / "voc2007")
        for measure in ("ap", "ap75", "ap50_95"):
            aps = [getattr(result, measure) for result in results]
            yield [features, measure, *aps, np.mean(aps)]


def transfer(data: Path) -> Rows:
    """The voc2007 car model on other datasets."""
    yield ["dataset", *FEATURES]
    for name in ("kitti", "roadside", "caltech101"):
        dataset = db.load_dataset(data / name)
        for label, test in ((name, dataset), (f"{name}, grey, 1/3", resized(dataset, 1 / 3, "L"))):
            yield [label, *(on_voc(data, each).select("car").score(test) for each in FEATURES)]


def sizes(data: Path) -> Rows:
    """HOG on a dataset saved at three sizes, alone and merged with another."""
    yield ["dataset", "trained", "half", "as it is", "twice"]
    draaslan, voc = db.load_dataset(data / "blood/draaslan"), db.load_dataset(data / "voc2007")
    cases = [
        ("rbc", draaslan[:60], draaslan[60:], db.load_dataset(data / "blood/bccd")),
        ("car", voc.select("train"), voc.select("val"), db.load_dataset(data / "openimages")),
    ]
    for words, train, test, other in cases:
        rows = [[train.name, "alone"], [train.name, f"with {other.name}"]]
        for scale in (0.5, 1, 2):
            own, tested = resized(train, scale), resized(test, scale)
            for row, datasets in zip(rows, ([own], [own, other]), strict=True):
                row.append(db.Detector(words).fit(datasets).score(tested))
        yield from rows


def thresholds(data: Path) -> Rows:
    """F1 at the default threshold on new scenes, and the best that any threshold gives."""
    yield ["trained on", "tested on", "features", "F1", "best F1"]
    fudan = db.load_dataset(f"{data}/pennfudan@FudanPed*")
    for features in FEATURES:
        people = db.Detector("person", features=features).fit(fudan[:40])
        yield ["Fudan's first 40", "the rest", features, *f1(people, fudan[40:], "person")]
        for name in ("voc2007@test", "kitti", "roadside"):
            cars, test = on_voc(data, features).select("car"), db.load_dataset(f"{data}/{name}")
            yield ["voc2007 cars", name, features, *f1(cars, test, "car")]


def f1(model: db.Detector, test: db.Dataset, words: str) -> tuple[float, float]:
    found = model.predict_many(test, threshold=-1.3)
    ranking = Ranking.of_matches(
        [
            match_detections(
                f.boxes, f.scores, *sample.objects(words), regions=sample.regions(words)
            )
            for sample, f in zip(test, found, strict=True)
        ]
    )
    hits = np.r_[0, ranking.hits.cumsum()]
    curve = 2 * hits / (np.arange(len(hits)) + ranking.positives.sum())
    return curve[(ranking.scores >= model.threshold_[model.classes_[0]]).sum()], curve.max()


def merging(data: Path) -> Rows:
    """HOG's w_vw from the four car datasets, with components that are balanced or not."""
    names = ("voc2007", "openimages", "caltech101", "roadside")
    yield ["balance_components", *names[:2]]
    for balance in (False, None):
        model = db.Detector(CLASSES[0], balance_components=balance).fit([data / n for n in names])
        yield [str(balance), *(model.score(data / name) for name in names[:2])]


def filled(data: Path) -> Rows:
    """Trained on 50 of caltech101's dalmatians alone: on the rest, and on 100 dog-free photos."""
    yield ["features", "AP", "recall", "photos with a false dog"]
    dogs = [sample for sample in db.load_dataset(data / "caltech101") if sample.has("dalmatian")]
    photos = [s for s in db.load_dataset(data / "voc2007@test") if s.has("dog") is False][:100]
    for features in FEATURES:
        model = db.Detector("dalmatian", features=features).fit(db.Dataset(dogs[:50]))
        (result,) = model.evaluate(db.Dataset(dogs[50:]))
        wrong = sum(len(found) > 0 for found in model.predict_many(photos))
        yield [features, result.ap, result.recall, str(wrong)]


def parts(data: Path) -> Rows:
    """On voc2007's test split. The time is that of one photo, over the default car model's."""
    yield ["model", "AP", "AP, exact", "time"]
    voc, folder = db.load_dataset(data / "voc2007"), data.parent / "reference/models"
    usual, photo = db.Detector("car").fit(voc), voc[0].read()
    models = {name: db.load_model(folder / name) for name in ("car_final.mat", "person_final.mat")}
    models |= {f"{c}, 8 parts": db.Detector(c, parts=8).fit(voc) for c in ("car", "person")}
    for name, model in models.items():
        calls = {m: lambda m=m: m.predict(photo) for m in (model, usual)}
        own, root_only = race(calls, 20).values()
        yield [name, model.score(voc), model.set_params(cascade=False).score(voc), own / root_only]


def cost(data: Path) -> Rows:
    """On one thread: training on cached maps against HOG, and a first pass against the network."""
    yield ["work", "seconds", "against", "seconds", "ratio"]
    voc = db.load_dataset(data / "voc2007")
    for words in ("car", "person"):
        fits = {
            f: lambda f=f, w=words: db.Detector(w, features=f, n_jobs=1).fit(voc) for f in FEATURES
        }
        hog, network = race(fits, 3).values()
        yield [f"training {words}, maps cached", network, "HOG", hog, network / hog]

    refined = on_voc(data, "dinov2").select(CLASSES)
    plain, photos = refined.select(CLASSES), [sample.read() for sample in voc[::100]]
    class_models(plain)[:] = [replace(model, refinement=None) for model in class_models(plain)]
    calls = {m: lambda m=m: [m.predict(photo) for photo in photos] for m in (refined, plain)}
    with_it, without = race(calls, 3).values()
    yield ["predicting six classes, 8 photos", with_it, "no refinement", without, with_it / without]

    class Timed(Network):
        seconds = 0.0

        def feature_map(self, pixels: np.ndarray) -> np.ndarray:
            start = time.perf_counter()
            cells = self.load().feature_map(pixels)
            self.seconds += time.perf_counter() - start
            return cells

    (timed := Timed.open("dinov2")).load()
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, DPMBIAS_CACHE=folder):
        (whole,) = race({"": lambda: store_maps(NetworkInput(timed, 336), voc[:30], 1)}, 1).values()
    yield [
        "first pass, 30 images",
        whole,
        "the network in it",
        timed.seconds,
        whole / timed.seconds,
    ]


def voc(folder: Path) -> Rows:
    """The twenty classes of the whole VOC2007: AP by its own 11-point rule, and COCO's."""
    dataset, minutes = db.load_dataset(folder), [time.process_time() / 60]
    source = NetworkInput(Network.open("dinov2"), USUAL_SIDE, True)
    store_maps(source, dataset.for_training(), None)
    minutes.append(time.process_time() / 60)
    model = db.Detector(sorted(dataset.classes), features="dinov2").fit(dataset)
    minutes.append(time.process_time() / 60)
    results = model.evaluate(dataset, metric="11-point")
    scores = [[result.ap, result.ap75, result.ap50_95] for result in results]
    yield ["class", "AP", "AP75", "AP50–95"]
    yield from ([result.class_name, *its] for result, its in zip(results, scores, strict=True))
    yield ["mean", *np.mean(scores, axis=0)]
    yield ["CPU-minutes for uncached maps, and then to train", *np.diff(minutes), ""]


def voc_parts(folder: Path) -> Rows:
    """HOG with three components on the whole VOC2007, by the 11-point rule."""
    dataset = db.load_dataset(folder)
    names, frames = sorted(dataset.classes), [s.read() for s in dataset.for_testing()[:200]]
    yield ["parts", *names, "mean", "frames a second"]
    for count in (0, 8):
        model = db.Detector(names, components=3, parts=count).fit(dataset)
        aps = [result.ap for result in model.evaluate(dataset, metric="11-point")]
        (seconds,) = race({"": lambda m=model: list(m.predict_many(frames))}, 2).values()
        yield [str(count), *aps, np.mean(aps), len(frames) / seconds]


def voc_cascade(folder: Path) -> Rows:
    """Mean all-point AP of the paper's five classes on the whole VOC2007."""
    dataset = db.load_dataset(folder)

    def mean_ap(model: db.Detector, cascade: bool) -> str:
        results = model.set_params(cascade=cascade).evaluate(dataset)
        return f"{np.mean([result.ap for result in results]):.4f}"

    yield ["seed", "exact", "cascade"]
    for seed in (0, 1):
        model = db.Detector(PAPER_CLASSES, seed=seed).fit(dataset)
        yield [str(seed), mean_ap(model, False), mean_ap(model, True)]


if __name__ == "__main__":
    tables: list[Callable[[Path], Rows]] = [
        classes,
        transfer,
        sizes,
        thresholds,
        merging,
        filled,
        cost,
        parts,
    ]
    by_name = {table.__name__: table for table in (*tables, voc, voc_parts, voc_cascade)}
    for table in [by_name[name] for name in sys.argv[2:]] or tables:
        print(f"\n{table.__doc__}\n")
        for row in table(Path(sys.argv[1])):
            cells = (f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row)
            print("|", " | ".join(cells), "|", flush=True)
