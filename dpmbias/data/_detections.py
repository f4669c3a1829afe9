"""Annotations with scores: what a detector found, ours or the user's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._annotations import Annotations, aligned_column, box_column, data_columns

# Columns of data["locations"], which follow a window's level, row and column in the pyramid.
_COMPONENT = 3
_MIRRORED = 4


class Detection(NamedTuple):
    """One row of `Detections`.

    Attributes
    ----------
    box : ndarray of shape (4,)
        x0, y0, x1, y1 in pixels.
    score : float
        Higher for a surer detection.
    label : str
        Its class.
    probability : float
        That the box is right; NaN if unknown.
    """

    box: np.ndarray
    score: float
    label: str
    probability: float


class Detections(Annotations):
    """What a detector found in one image, best first; or your own boxes.

    A number as an index gives a `Detection`, as iterating does. A slice, a mask or a list of
    numbers gives `Detections`.

    Parameters
    ----------
    boxes : array_like of shape (n, 4)
        x0, y0, x1, y1 in pixels, 0-based, with x1 and y1 exclusive.
    scores : array_like of shape (n,), default 1
        Higher for a surer detection.
    labels : str or sequence of str, optional
        Each box's class, or one name for all.
    probabilities : array_like of shape (n,), optional
        That each box is right; NaN if unknown.
    parts : array_like of shape (n, parts, 4), optional
        The boxes of each one's parts, which may reach outside the image.
    weights : str, optional
        The name of the weights that found the boxes.
    data : dict of str to sequence, optional
        Further columns. A `Detector` keeps each box's window here, for `explain`.

    Attributes
    ----------
    boxes, scores, labels, probabilities, parts, weights, data : ndarray, str or dict
        As above, with each column an ndarray.
    components, mirrored : ndarray of shape (n,)
        Each box's template, and whether that was mirrored. The template of your own boxes is -1.

    Examples
    --------
    >>> found = db.detection.Detections([[0, 0, 4, 2], [5, 5, 9, 9]], [0.9, 0.2], labels="car")
    >>> [row["x1"] for row in found[found.scores > 0.5].records()]
    [4.0]
    """

    _COLUMNS = (*Annotations._COLUMNS, "scores", "probabilities", "parts")

    scores: np.ndarray
    probabilities: np.ndarray
    parts: np.ndarray
    weights: str | None

    def __init__(
        self,
        boxes: Any,
        scores: Any = None,
        *,
        labels: Any = "",
        probabilities: Any = None,
        parts: Any = None,
        weights: str | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            boxes = box_column(boxes)
            count = len(boxes)
            parts = np.empty((count, 0, 4)) if parts is None else np.asarray(parts, np.float64)
            if parts.ndim != 3 or parts.shape[::2] != (count, 4):
                raise ValueError(f"parts must have the shape ({count}, k, 4), not {parts.shape}")
            vars(self).update(
                boxes=boxes,
                labels=aligned_column("labels", labels, count, str),
                ignore=np.zeros(count, bool),
                crowd=np.zeros(count, bool),
                scores=aligned_column("scores", 1.0 if scores is None else scores, count, float),
                probabilities=aligned_column("probabilities", probabilities, count, float),
                parts=parts,
                weights=weights,
                data=data_columns(data, count),
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"Detections: {error}") from error

    @property
    def components(self) -> np.ndarray:
        if "locations" in self.data:
            return self.data["locations"][:, _COMPONENT]
        return np.full(len(self), -1)

    @property
    def mirrored(self) -> np.ndarray:
        if "locations" in self.data:
            return self.data["locations"][:, _MIRRORED] > 0
        return np.zeros(len(self), bool)

    def records(self) -> list[dict[str, Any]]:
        """One plain dict a box, as `pandas.DataFrame` takes them.

        Returns
        -------
        list of dict
            With the keys "label", "score", "probability", "x0", "y0", "x1" and "y1".
        """
        return [
            {"label": label, "score": score, "probability": probability}
            | dict(zip(("x0", "y0", "x1", "y1"), box.tolist(), strict=True))
            for box, score, label, probability in self
        ]

    def __iter__(self) -> Iterator[Detection]:
        columns = self.scores, self.labels, self.probabilities
        return map(Detection, self.boxes, *(column.tolist() for column in columns))

    @overload
    def __getitem__(self, rows: int) -> Detection: ...
    @overload
    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> "Detections": ...
    def __getitem__(self, rows: Any) -> "Detection | Detections":
        chosen = super().__getitem__(rows)
        return next(iter(chosen)) if isinstance(rows, int | np.integer) else chosen

    def __repr__(self) -> str:
        boxes, labels = self.boxes.round(1), self.labels.tolist()
        return f"Detections(boxes={boxes!r}, scores={self.scores!r}, labels={labels!r})"
