"""Opening a stored model of either task."""

from pathlib import Path
from zipfile import is_zipfile

from dpmbias import classification, detection
from dpmbias._files import PathLike
from dpmbias._modelfile import read_model


def load_model(path: PathLike) -> "detection.Detector | classification.Classifier":
    """Open a file written by `Detector.save` or `Classifier.save`, or a .mat of voc-release5.

    Parameters
    ----------
    path : the file. If it is damaged, foreign or from a later release, `InputError` says so.

    Returns
    -------
    Detector or Classifier

    Examples
    --------
    >>> db.Detector("car", rounds=1).fit("dpmbias-demo/datasets/marked").save("car.npz")
    >>> db.load_model("car.npz").classes_
    ['car']
    """
    if Path(path).suffix.lower() == ".mat" and not is_zipfile(path):
        return detection.read_voc_release5(path)
    with read_model(path) as stored:
        task = stored.header["task"]
        if task == "detect":
            return detection.restore_detector(stored)
        if task == "classify":
            return classification.restore_classifier(stored)
        raise ValueError(f"unknown task {task!r}")
