"""`dpmbias predict`."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from dpmbias import data
from dpmbias._errors import InputError
from dpmbias._files import atomic_write, check_writable, check_writable_folder
from dpmbias._parallel import parallel_map
from dpmbias.cli import _options
from dpmbias.cli._output import print_json, print_table
from dpmbias.data import find_images, read_image, unused_name
from dpmbias.detection import EVALUATION_THRESHOLD, explain_all

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detections, Detector, Explanation

PredictionRow = dict[str, Any]
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_log = logging.getLogger(__name__)


class Drawings:
    """Pictures keep their images' names and, below the images' common folder, their places."""

    def __init__(self, images: Sequence[Path], folder: str, *, boxes: bool, heatmaps: bool) -> None:
        self._boxes: dict[Path, Path] = {}
        self._heatmaps: dict[Path, Path] = {}
        if not (boxes or heatmaps):
            return
        check_writable_folder(folder)
        root = os.path.commonpath([os.path.dirname(os.path.abspath(image)) for image in images])
        taken: dict[str, int] = {}
        for image in images:
            target = Path(folder, os.path.relpath(image, root))
            if target.suffix.lower() not in _FORMATS:
                target = target.with_name(f"{target.name}.png")
            stem = str(target.with_suffix(""))
            if boxes:
                self._boxes[image] = Path(unused_name(stem, taken, target.suffix))
            if heatmaps:
                self._heatmaps[image] = Path(unused_name(f"{stem}_heatmap", taken, target.suffix))
        sources = {_identity(image) for image in images}
        for target in (*self._boxes.values(), *self._heatmaps.values()):
            if target.exists() and _identity(target) in sources:
                raise InputError(f"{target}: is one of the images; --draw into another folder")

    def write(
        self,
        path: Path,
        image: np.ndarray,
        found: "Detections",
        label: str,
        explanations: "Callable[[], list[Explanation]]",
    ) -> None:
        if not (self._boxes or self._heatmaps):
            return
        from dpmbias.plots import draw_detections, draw_heatmaps

        if self._boxes:
            _save(draw_detections(image, found, label), self._boxes[path])
        if self._heatmaps:
            _save(draw_heatmaps(image, explanations()), self._heatmaps[path])


class ResultFiles:
    def __init__(
        self,
        model: "Detector | Classifier",
        model_path: str,
        images: Sequence[Path],
        coco_file: str | None,
        coco_annotations: str | None,
        voc_folder: str | None,
    ) -> None:
        self._model, self._coco_file, self._voc_folder = model, coco_file, voc_folder
        if coco_annotations and not coco_file:
            raise InputError("--coco-ids needs --coco-results")
        if coco_file:
            if model.task != "detect":
                raise InputError(f"{model_path}: is a classifier, and COCO results hold boxes")
            check_writable(coco_file, inputs=[model_path, coco_annotations or "", *images])
            self._ids = data.find_coco_ids(images, model.words_, coco_annotations)
        if voc_folder:
            check_writable_folder(voc_folder)
            data.result_ids(images)

    def write(self, records: Sequence[dict[str, Any]]) -> None:
        predictions = [(r["image"], r["class"], r.get("box"), r["score"]) for r in records]
        if self._coco_file:
            data.write_coco_results(self._coco_file, predictions, self._ids)
        if self._voc_folder:
            classes, task = list(self._model.classes_), self._model.task
            data.write_voc_results(self._voc_folder, predictions, classes, task=task)


@click.command("predict")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True)
@click.option(
    "--weights",
    metavar="NAME",
    default="world",
    show_default=True,
    help="A training dataset's name, for its own w_i.",
)
@click.option(
    "--threshold",
    type=float,
    help="The least score.  [default: the detector's own; lower for result files]",
)
@_options.json_option
@click.option("--draw", metavar="DIR", help="Write each image with its detections.")
@click.option(
    "--heatmap",
    is_flag=True,
    help="Write each cell's share of each score, into --draw's folder or the current one.",
)
@click.option("--coco-results", metavar="FILE", help="Also write COCO's list of results.")
@click.option("--coco-ids", metavar="FILE", help="Take their ids from this COCO annotation file.")
@click.option("--voc-results", metavar="DIR", help="Also write VOC's result file of each class.")
@_options.features_option
@_options.no_cache_option
@_options.jobs_option
def command(
    model_path: str,
    inputs: tuple[str, ...],
    weights: str,
    threshold: float | None,
    as_json: bool,
    draw: str | None,
    heatmap: bool,
    coco_results: str | None,
    coco_ids: str | None,
    voc_results: str | None,
    **opening: Any,
) -> None:
    """Run a model on images. Boxes are x0, y0, x1, y1 in the upright image."""
    model = _options.open_model(model_path, **opening)
    model.weights_[weights]  # Refuses an unknown name before any image is read.
    paths = find_images(inputs)
    if model.task == "detect":
        if threshold is None and (coco_results or voc_results):
            threshold = EVALUATION_THRESHOLD
        drawings = Drawings(paths, draw or ".", boxes=bool(draw), heatmaps=heatmap)
        run = partial(_detect, model, weights, threshold, drawings)
    elif draw or heatmap:
        raise InputError(f"{model_path}: is a classifier, so there are no boxes to draw")
    else:
        run = partial(_classify, model, weights, threshold)

    files = ResultFiles(model, model_path, paths, coco_results, coco_ids, voc_results)
    records, failures = _run_all(run, paths, model.n_jobs)
    named = set(map(os.path.normpath, inputs))
    fatal = [path for path in failures if str(path) in named or len(failures) == len(paths)][:1]
    for path, error in failures.items():
        if path not in fatal:
            _log.warning("skipped %s", error)
    if len(failures) < len(paths):
        files.write(records)
        _print(records, as_json)
    if fatal:
        raise failures[fatal[0]]


def _run_all(
    run: Callable[[Path], list[PredictionRow] | InputError], paths: list[Path], n_jobs: int | None
) -> tuple[list[PredictionRow], dict[Path, InputError]]:
    """Every image's records; one that can't be read doesn't cost the others theirs."""
    records, failures = [], {}
    results = parallel_map(run, paths, n_jobs=n_jobs, description="predicting")
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, InputError):
            failures[path] = result
        else:
            records += result
    return records, failures


def _detect(
    model: "Detector", weights: str, threshold: float | None, drawings: Drawings, path: Path
) -> list[PredictionRow] | InputError:
    try:
        image, name = read_image(path), model.classes_[0]
    except InputError as error:
        return error
    found = model.predict(image, weights=weights, threshold=threshold)
    drawings.write(path, image, found, name, lambda: explain_all(model, image, found, weights))
    return [
        {"image": str(path), "class": name, "box": box, "score": score}
        for box, score in zip(found.boxes.tolist(), found.scores.tolist(), strict=True)
    ]


def _classify(
    model: "Classifier", weights: str, threshold: float | None, path: Path
) -> list[PredictionRow] | InputError:
    try:
        found = model.predict(path, weights=weights)
    except InputError as error:
        return error
    return [
        {"image": str(path), "class": name, "score": score}
        for name, score in zip(found.classes, found.scores.tolist(), strict=True)
        if threshold is None or score >= threshold
    ]


def _print(records: list[PredictionRow], as_json: bool) -> None:
    if as_json:
        print_json({"predictions": records})
    elif not records:
        _log.info("nothing scored above the threshold; lower it with --threshold")
    else:
        corners = ["x0", "y0", "x1", "y1"] if "box" in records[0] else []
        rows = [
            [r["image"], r["class"], r["score"], *map(round, r.get("box", ()))] for r in records
        ]
        print_table(["image", "class", "score", *corners], rows)


def _identity(path: Path) -> object:
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status else path


def _save(picture: np.ndarray, path: Path) -> None:
    from PIL import Image

    with atomic_write(path) as file:
        Image.fromarray(picture).save(file, _FORMATS[path.suffix.lower()], quality=92)
