"""Opening a stored model of either task."""

from typing import TYPE_CHECKING

from dpmbias import classification, detection
from dpmbias._files import PathLike
from dpmbias._modelfile import read_model

if TYPE_CHECKING:
    pass


def load_model(path: PathLike) -> "detection.Detector | classification.Classifier":
    """Open a file written by `Detector.save` or `Classifier.save`.

    Raises `InputError`, naming the file, if it is damaged, foreign or from a later release.
    """
    with read_model(path) as stored:
        task = stored.header["task"]
        if task == "detect":
            return detection.restore_detector(stored)
        if task == "classify":
            return classification.restore_classifier(stored)
        raise ValueError(f"unknown task {task!r}")
