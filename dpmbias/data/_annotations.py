"""The one record of boxes, for labels and detections alike."""

from collections.abc import Mapping, Sequence
from dataclasses import FrozenInstanceError
from typing import Any, ClassVar, Self

import numpy as np

from dpmbias._errors import InputError


class Annotations:
    """Objects in an image, as aligned columns with one row an object. It is immutable.

    A slice, a mask or a list of numbers as an index cuts every column alike.

    Parameters
    ----------
    boxes : array_like of shape (n, 4)
        x0, y0, x1, y1 in pixels, 0-based, with x1 and y1 exclusive.
    labels : str or sequence of str, optional
        Each box's class, or one name for all. A box whose label is None takes any class.
    ignore : array_like of bool, optional
        Objects that are neither positives nor background, such as VOC's difficult ones.
    crowd : array_like of bool, optional
        Regions that hold many objects. They are always ignored.
    data : dict of str to sequence, optional
        Further columns, with None where a row has no value. Those that the formats read and
        write are "polygons", "mask", "rotated_box", "keypoints", "area", "attributes" and "id";
        docs/formats.md describes them.

    Attributes
    ----------
    boxes, labels, ignore, crowd : ndarray
        As above.
    data : dict of str to ndarray
        As above.

    Examples
    --------
    >>> boxes = [[0, 0, 4, 2], [5, 5, 9, 9]]
    >>> both = db.data.Annotations(boxes, ["car", "bus"], data={"id": [7, 8]})
    >>> both[both.labels == "bus"].data["id"].tolist()
    [8]
    """

    _COLUMNS: ClassVar[tuple[str, ...]] = ("boxes", "labels", "ignore", "crowd")

    boxes: np.ndarray
    labels: np.ndarray
    ignore: np.ndarray
    crowd: np.ndarray
    data: dict[str, np.ndarray]

    def __init__(
        self,
        boxes: Any = (),
        labels: Any = None,
        *,
        ignore: Any = False,
        crowd: Any = False,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            boxes = box_column(boxes)
            count = len(boxes)
            crowd = aligned_column("crowd", crowd, count, bool)
            vars(self).update(
                boxes=boxes,
                labels=aligned_column("labels", labels, count, object),
                ignore=aligned_column("ignore", ignore, count, bool) | crowd,
                crowd=crowd,
                data=data_columns(data, count),
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"Annotations: {error}") from error

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"can't assign to {name!r}; replace() gives a changed copy")

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return self.replace(
            **{name: getattr(self, name)[rows] for name in self._COLUMNS},
            data={name: column[rows] for name, column in self.data.items()},
        )

    def __repr__(self) -> str:
        boxes, labels = self.boxes.round(1), self.labels.tolist()
        return f"Annotations(boxes={boxes!r}, labels={labels!r}, data={list(self.data)})"

    def replace(self, **columns: Any) -> Self:
        """A copy with other columns.

        Parameters
        ----------
        **columns : ndarray
            By attribute. They are taken as they are, and must stay aligned.

        Returns
        -------
        Annotations
            Of the same type as this record.
        """
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **columns)
        return changed

    def column(self, name: str) -> np.ndarray:
        """One of the further columns.

        Parameters
        ----------
        name : str
            A key of `data`.

        Returns
        -------
        ndarray of shape (n,)
            All None if the record lacks the column.
        """
        return self.data[name] if name in self.data else np.full(len(self), None)

    @classmethod
    def concatenate(cls, records: Sequence[Self]) -> Self:
        """The rows of one or more records, in order.

        Parameters
        ----------
        records : sequence of Annotations
            Where one lacks a column of `data`, its rows get None.

        Returns
        -------
        Annotations
            Of the same type as the first record.
        """
        filled = [record for record in records if len(record)] or records[:1]
        if len(filled) == 1:
            return filled[0]
        names = dict.fromkeys(name for record in filled for name in record.data)
        return filled[0].replace(
            **{name: np.concatenate([getattr(r, name) for r in filled]) for name in cls._COLUMNS},
            data={name: np.concatenate([r.column(name) for r in filled]) for name in names},
        )


def box_column(boxes: Any) -> np.ndarray:
    """`boxes` as float64 of shape (n, 4)."""
    column = np.asarray(boxes, np.float64)
    if not column.size:
        return column.reshape(0, 4)
    if column.ndim != 2 or column.shape[1] != 4:
        raise ValueError(f"boxes must have the shape (n, 4), not {column.shape}")
    return column


def aligned_column(name: str, values: Any, count: int, dtype: type) -> np.ndarray:
    """One value a row. A single value stands for all rows."""
    column: np.ndarray = np.asarray(values, dtype)
    if column.ndim == 0:
        return column.repeat(count)
    if column.shape != (count,):
        raise ValueError(f"there are {count} boxes, but {name} has the shape {column.shape}")
    return column


def object_column(values: Sequence[Any]) -> np.ndarray:
    """The values as they are: NumPy would stack those that happen to have one length."""
    return np.fromiter(values, object, len(values))


def data_columns(data: Mapping[str, Any] | None, count: int) -> dict[str, np.ndarray]:
    columns = {}
    for name, values in (data or {}).items():
        if len(values) != count:
            raise ValueError(f"there are {count} boxes, but {name} has {len(values)} values")
        columns[name] = values if isinstance(values, np.ndarray) else object_column(values)
    return columns
