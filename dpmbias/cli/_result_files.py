"""The COCO and VOC result files that `predict` writes, checked before any image is read."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpmbias._errors import InputError
from dpmbias._files import check_writable, check_writable_folder
from dpmbias.data._writing import predictions as _results

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detector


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
            self._ids = _results.coco_ids(images, [model._words], coco_annotations)
        if voc_folder:
            check_writable_folder(voc_folder)
            _results.result_ids(images)

    def write(self, records: Sequence[dict[str, Any]]) -> None:
        predictions = [(r["image"], r["class"], r.get("box"), r["score"]) for r in records]
        if self._coco_file:
            _results.write_coco_results(self._coco_file, predictions, self._ids)
        if self._voc_folder:
            classes, task = list(self._model.classes_), self._model.task
            _results.write_voc_results(self._voc_folder, predictions, classes, task=task)
