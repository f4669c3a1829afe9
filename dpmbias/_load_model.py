"""Opening a stored model of either task."""

from dpmbias import classification, detection
from dpmbias._files import PathLike
from dpmbias._modelfile import read_model


def load_model(path: PathLike) -> "detection.Detector | classification.Classifier":
    """Open a file written by `Detector.save` or `Classifier.save`.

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
    with read_model(path) as stored:
        task = stored.header["task"]
        if task == "detect":
            return detection.restore_detector(stored)
        if task == "classify":
            return classification.restore_classifier(stored)
        raise ValueError(f"unknown task {task!r}")
