"""The records that detection gives."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, overload

import numpy as np

from dpmbias._errors import InputError

_COLUMNS = ("boxes", "scores", "labels", "probabilities", "parts", "_places")
_NOWHERE = -1


class Detection(NamedTuple):
    """One row of `Detections`.

    Attributes
    ----------
    box, score, label, probability : as there.
    """

    box: np.ndarray
    score: float
    label: str
    probability: float


@dataclass(frozen=True, eq=False, init=False)
class Detections:
    """What a detector found in one image, best first; or your own boxes.

    A number as an index gives a `Detection`, as iterating does. A slice, a mask or a list of
    numbers gives `Detections`.

    Parameters
    ----------
    boxes : (n, 4) x0, y0, x1, y1 in pixels, 0-based, with x1 and y1 exclusive.
    scores : (n,); 1 if not given.
    labels : each box's class, or one name for all.
    probabilities : (n,) that each box is right; NaN if unknown.
    parts : (n, parts, 4) the boxes of each one's parts, which may reach outside the image.
    weights : the name of the weights that found the boxes.

    Attributes
    ----------
    boxes, scores, labels, probabilities, parts, weights : as above.
    components, mirrored : (n,) each box's template, and whether that was mirrored.

    Examples
    --------
    >>> found = db.detection.Detections([[0, 0, 4, 2], [5, 5, 9, 9]], [0.9, 0.2], labels="car")
    >>> [row["x1"] for row in found[found.scores > 0.5].records()]
    [4.0]
    """

    boxes: np.ndarray
    scores: np.ndarray
    _places: np.ndarray  # level, row, column, component, mirrored; unpadded
    _: KW_ONLY
    labels: np.ndarray
    probabilities: np.ndarray
    parts: np.ndarray
    weights: str | None
    _min_size: float | None  # With the places, it tells `explain` where to look.

    def __init__(
        self,
        boxes: Any,
        scores: Any = None,
        _places: Any = None,
        *,
        labels: Any = "",
        probabilities: Any = None,
        parts: Any = None,
        weights: str | None = None,
        _min_size: float | None = None,
    ) -> None:
        try:
            boxes = np.asarray(boxes, np.float64)
            boxes = boxes if boxes.size else boxes.reshape(0, 4)
            if boxes.ndim != 2 or boxes.shape[1] != 4:
                raise ValueError(f"boxes must have the shape (n, 4), not {boxes.shape}")
            count = len(boxes)
            if _places is None:
                _places = np.full((count, 5), _NOWHERE)
            elif np.shape(_places) != (count, 5) and count:
                raise ValueError("give labels by name, as in labels=['car']")
            parts = np.empty((count, 0, 4)) if parts is None else np.asarray(parts, np.float64)
            if parts.ndim != 3 or parts.shape[::2] != (count, 4):
                raise ValueError(f"parts must have the shape ({count}, k, 4), not {parts.shape}")
            columns = {
                "parts": parts,
                "scores": _column("scores", 1.0 if scores is None else scores, count, float),
                "labels": _column("labels", labels, count, str),
                "probabilities": _column("probabilities", probabilities, count, float),
                "_places": np.reshape(_places, (count, 5)),
            }
        except (TypeError, ValueError) as error:
            raise InputError(f"Detections: {error}") from error
        vars(self).update(columns, boxes=boxes, weights=weights, _min_size=_min_size)

    @property
    def components(self) -> np.ndarray:
        return self._places[:, 3]

    @property
    def mirrored(self) -> np.ndarray:
        return self._places[:, 4] > 0

    def records(self) -> list[dict[str, Any]]:
        """One plain dict a box, as `pandas.DataFrame` takes them.

        Returns
        -------
        list of dict : with "label", "score", "probability", "x0", "y0", "x1" and "y1".
        """
        return [
            {"label": label, "score": score, "probability": probability}
            | dict(zip(("x0", "y0", "x1", "y1"), box.tolist(), strict=True))
            for box, score, label, probability in self
        ]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        columns = self.scores, self.labels, self.probabilities
        return map(Detection, self.boxes, *(column.tolist() for column in columns))

    @overload
    def __getitem__(self, which: int) -> Detection: ...
    @overload
    def __getitem__(self, which: slice | Sequence[int] | np.ndarray) -> "Detections": ...
    def __getitem__(self, which: Any) -> "Detection | Detections":
        if isinstance(which, Integral):
            return next(iter(self[[int(which)]]))
        return replace(self, **{name: getattr(self, name)[which] for name in _COLUMNS})

    def __repr__(self) -> str:
        boxes, labels = self.boxes.round(1), self.labels.tolist()
        return f"Detections(boxes={boxes!r}, scores={self.scores!r}, labels={labels!r})"


def _column(name: str, values: Any, count: int, kind: type) -> np.ndarray:
    column: np.ndarray = np.asarray(values, kind)
    if column.ndim == 0:
        return column.repeat(count)
    if column.shape != (count,):
        raise ValueError(f"there are {count} boxes, but {name} has the shape {column.shape}")
    return column


def join_classes(parts: Sequence[Detections]) -> Detections:
    """One image's detections of several classes, best first."""
    if len(parts) == 1:
        return parts[0]
    columns: Any = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS
    }
    return replace(parts[0], **columns)[np.argsort(-columns["scores"], kind="stable")]


@dataclass(frozen=True, eq=False)
class Explanation:
    """A detection's score, split over the cells of its window: `cells.sum() + intercept`.

    Attributes
    ----------
    window : x0, y0, x1, y1 of the cells, before the box is refined. It may reach outside the image.
    cells, intercept : rows × columns shares, as the window lies in the image, and the constant.
        With parts, the cells are half as large, and also hold each part's shares less its cost.
    """

    window: np.ndarray
    cells: np.ndarray
    intercept: float

    @property
    def score(self) -> float:
        return float(self.cells.sum() + self.intercept)
