"""The demo: everything that the toolkit does, on drawn datasets with planted faults."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from dpmbias._errors import InputError
from dpmbias._files import atomic_write, check_writable_folder
from dpmbias._parallel import worker_count
from dpmbias.completion import merge
from dpmbias.data import (
    CLASS,
    PLANTED,
    STREET,
    Dataset,
    load_dataset,
    street_dataset,
    write_drawn,
    write_synthetic,
)
from dpmbias.detection import HOG, Detector
from dpmbias.plots import draw_detections, draw_heatmaps, plot_templates, save_figure
from dpmbias.report._audit import audit
from dpmbias.report._checks.recommendation import new_folder
from dpmbias.report._result import Audit

OUTPUTS = {
    "report.html": "the audit: open it in a browser",
    "templates.png": "what the model learnt, and each dataset's bias",
    "detections": "boxes and heatmaps on test images",
    "car.npz": "the model, for dpmbias predict and evaluate",
    "datasets": "the synthetic images, as PASCAL VOC folders",
}
_DATASETS = (*PLANTED, STREET)
_FILES = {  # the kind of output, by glob pattern
    "report.html": "audit",
    "report.json": "audit",
    "templates.png": "figure",
    "car.npz": "model",
    **{f"detections/{name}-[0-9]-*.png": "drawing" for name in PLANTED},
    **{f"datasets/{name}/*/*_[0-9][0-9][0-9][0-9].*": "dataset" for name in _DATASETS},
    **{f"datasets/{name}/ImageSets/Main/train.txt": "dataset" for name in _DATASETS},
    **{f"datasets/{name}/ImageSets/Main/test.txt": "dataset" for name in _DATASETS},
}

_TEST_IMAGES = 24  # of each dataset
_PICTURES = 2  # of each dataset
_log = logging.getLogger(__name__)


class Demo(NamedTuple):
    """`ap[weights][dataset]` is the AP of one weight vector on one test split.

    A teacher `added` so many boxes to the dataset in the folder `merged`.
    """

    ap: dict[str, dict[str, float]]
    audit: Audit
    merged: Path
    added: int


def run_demo(folder: Path, *, seed: int = 0, n_jobs: int | None = -1) -> Demo:
    """Draw the datasets, train, audit and merge. It writes `OUTPUTS` and the merged set."""
    worker_count(n_jobs)
    _check_folder(folder)
    _log.info("drawing %d synthetic datasets", len(_DATASETS))
    drawn = write_synthetic(folder / "datasets", test=_TEST_IMAGES, seed=seed)
    datasets = [load_dataset(root) for root in drawn]
    street = load_dataset(write_drawn(street_dataset(seed=seed), folder / "datasets"))
    model = Detector(CLASS, components=1, seed=seed, n_jobs=n_jobs).fit(datasets)
    model.save(folder / "car.npz")
    save_figure(plot_templates(model), folder / "templates.png")
    ap: dict[str, dict[str, float]] = {weights: {} for weights in model.weights_.names}
    for dataset in datasets:
        test = dataset.select("test")
        for result in model.evaluate(test, weights=model.weights_.names):
            ap[result.weights][dataset.name] = result.ap
        _draw_some(model, test, folder / "detections")

    every = [*datasets, street]
    report = audit(every, out=folder / "report.html", features=HOG, seed=seed, n_jobs=n_jobs)
    out = new_folder(folder)  # An earlier one may hold a person's decisions.
    merged = merge(every, out=out, complete=True, features=HOG, seed=seed, n_jobs=n_jobs)
    added = sum(len((row["model_boxes"] or "").split()) for row in merged.manifest.records())
    return Demo(ap, report, out, added)


def _check_folder(folder: Path) -> None:
    is_earlier_demo = os.path.isdir(folder / "datasets" / next(iter(PLANTED)))
    for name in OUTPUTS:
        if os.path.exists(folder / name) and not is_earlier_demo:
            raise InputError(f"{folder / name}: is in the demo's way; choose another folder")
    check_writable_folder(folder, _FILES)


def _draw_some(model: Detector, dataset: Dataset, folder: Path) -> None:
    for number, sample in enumerate(dataset[:_PICTURES], 1):
        image = sample.read()
        found = model.predict(image)
        explanations = [model.explain(image, found, index) for index in range(len(found))]
        pictures = {
            "boxes": draw_detections(image, found, CLASS),
            "heatmap": draw_heatmaps(image, explanations),
        }
        for kind, picture in pictures.items():
            path = folder / f"{dataset.name}-{number}-{kind}.png"
            with atomic_write(path, kind="drawing") as file:
                Image.fromarray(picture).save(file, "PNG")
