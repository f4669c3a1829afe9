"""Opening a stored model of either task."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from dpmbias import classification, detection
from dpmbias._files import PathLike
from dpmbias._modelfile import read_model
from dpmbias._params import check_path


def load_model(
    path: PathLike, *, features: Any = None
) -> "detection.Detector | classification.Classifier":
    """Open a file written by `Detector.save` or `Classifier.save`, or a .mat of voc-release5.

    Parameters
    ----------
    path : path
        The file. If it is damaged, foreign or from a later release, `InputError` says so.
    features : str, callable or transformer, optional
        The function or fitted transformer that the model was trained with, which a file does not
        hold; or where its network or file of features is now.

    Returns
    -------
    Detector or Classifier
        As it was saved.

    Examples
    --------
    >>> db.Detector("car", rounds=1).fit("dpmbias-demo/datasets/marked").save("car.npz")
    >>> db.load_model("car.npz").classes_
    ['car']
    """
    check_path("path", path)
    model = _read(path)
    return model if features is None else model.relocate_features(features)


def _read(path: PathLike) -> "detection.Detector | classification.Classifier":
    if Path(path).suffix.lower() == ".mat" and not is_zipfile(path):
        return detection.read_voc_release5(path)
    with read_model(path) as stored:
        task = stored.header["task"]
        if task == "detect":
            return detection.restore_detector(stored)
        if task == "classify":
            return classification.restore_classifier(stored)
        raise ValueError(f"unknown task {task!r}")
