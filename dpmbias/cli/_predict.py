"""`dpmbias predict`."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.cli._drawings import Drawings
from dpmbias.cli._models import features_option, no_cache_option, open_model
from dpmbias.cli._options import jobs_option
from dpmbias.cli._output import json_option, print_json, print_table
from dpmbias.cli._result_files import ResultFiles
from dpmbias.data._images.decode import find_images, read_image
from dpmbias.detection._inference import EVALUATION_THRESHOLD

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detector

Record = dict[str, Any]
_log = logging.getLogger(__name__)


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
@json_option
@click.option("--draw", metavar="DIR", help="Write each image with its detections.")
@click.option(
    "--heatmap",
    is_flag=True,
    help="Write each cell's share of each score, into --draw's folder or the current one.",
)
@click.option("--coco-results", metavar="FILE", help="Also write COCO's list of results.")
@click.option("--coco-ids", metavar="FILE", help="Take their ids from this COCO annotation file.")
@click.option("--voc-results", metavar="DIR", help="Also write VOC's result file of each class.")
@features_option
@no_cache_option
@jobs_option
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
    model = open_model(model_path, **opening)
    model.weights_._check(weights)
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
    run: Callable[[Path], list[Record] | InputError], paths: list[Path], n_jobs: int | None
) -> tuple[list[Record], dict[Path, InputError]]:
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
) -> list[Record] | InputError:
    try:
        image, name = read_image(path), model.classes_[0]
    except InputError as error:
        return error
    found = model.predict(image, weights=weights, threshold=threshold)
    drawings.write(path, image, found, name, lambda: model._explain(image, found._places, weights))
    return [
        {"image": str(path), "class": name, "box": box, "score": score}
        for box, score in zip(found.boxes.tolist(), found.scores.tolist(), strict=True)
    ]


def _classify(
    model: "Classifier", weights: str, threshold: float | None, path: Path
) -> list[Record] | InputError:
    try:
        found = model.predict(path, weights=weights)
    except InputError as error:
        return error
    return [
        {"image": str(path), "class": name, "score": score}
        for name, score in zip(found.classes, found.scores.tolist(), strict=True)
        if threshold is None or score >= threshold
    ]


def _print(records: list[Record], as_json: bool) -> None:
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
