"""Drawing one dataset's boxes as another dataset draws them."""

from collections.abc import Iterable, Iterator

import numpy as np

from dpmbias.curation._coverage.overlaps import at_edges
from dpmbias.curation._fixes import Fix, Label
from dpmbias.curation._label_map import LabelMap
from dpmbias.data import Sample

BOX_CONVENTION = "box convention"

_LEAST_DIFFERENCE = 1.1  # The measurement itself errs by up to 7%.


def is_other_convention(scale: np.ndarray) -> bool:
    """Whether boxes of `scale` (2,) times another's width and height clearly differ from those."""
    return bool((np.abs(np.log(scale)) > np.log(_LEAST_DIFFERENCE)).any())


def rescaled(box: np.ndarray, scale: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The box, scaled about its centre. A side at the image's edge cuts its object, and stays."""
    growth = (np.nan_to_num(scale, nan=1) - 1) * (box[2:] - box[:2]) / 2
    moves = np.where(at_edges(box[None], np.array([size]))[0], 0, np.concatenate([-growth, growth]))
    return (box + moves).clip(0, size * 2)


def redrawn_boxes(
    samples: Iterable[Sample], label_map: LabelMap, number: int, scale: np.ndarray, like: str
) -> Iterator[Fix]:
    """A fix for each box of a class, which scales it to the convention of the dataset `like`."""
    name = label_map.classes[number].name
    for sample in samples:
        is_object = (label_map.of(sample) == number)[
            : len(sample.boxes)
        ] & ~sample.annotations.crowd
        for row in np.flatnonzero(is_object).tolist():
            old = Label(sample.labels[row] or name, sample.boxes[row])
            new = Label(name, rescaled(old.box, scale, sample.size))
            source = f"the convention of {like}"
            yield Fix("change", sample.dataset, sample, BOX_CONVENTION, source, new=new, old=old)
