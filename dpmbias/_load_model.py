"""Opening a stored model of either task."""

from typing import TYPE_CHECKING

from dpmbias._files import PathLike
from dpmbias._modelfile import read_model

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detector


def load_model(path: PathLike) -> "Detector | Classifier":
    """Open a file written by `Detector.save` or `Classifier.save`.

    Raises `InputError`, naming the file, if it is damaged, foreign or from a later release.
    """
    with read_model(path) as stored:
        task = stored.header["task"]
        if task == "detect":
            from dpmbias.detection import Detector

            return Detector._restore(stored)
        if task == "classify":
            from dpmbias.classification import Classifier

            return Classifier._restore(stored)
        raise ValueError(f"unknown task {task!r}")
