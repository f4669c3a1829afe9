"""An object's shapes beyond its box, and how they follow a turn or scaling of the image.

Each is a column of `Annotations.data`, in the pixels of the image.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dpmbias.data._annotations import Annotations, object_column
from dpmbias.data._masks import Mask

POLYGONS = "polygons"
"""A sequence of arrays (k, 2), one for each piece of the object."""
MASK = "mask"
ROTATED_BOX = "rotated_box"
"""Its corners (4, 2)."""
KEYPOINTS = "keypoints"
"""x, y and, if stated, COCO's visibility: (k, 2) or (k, 3). An unlabelled one is at 0, 0."""
PARTS = "part_boxes"
"""VOC's heads, hands and feet: a tuple of pairs of a name and a box (4,)."""
AREA = "area"
ATTRIBUTES = "attributes"
LABELLED_BY, A_MODEL = "labelled_by", "model"
"""The attribute that marks a model's box, and its value until a person has confirmed that."""
FIELDS = "fields"
"""Whatever else the annotation file says of the object."""
ID = "id"

OUTLINES = (POLYGONS, MASK, ROTATED_BOX)
SHAPES = (*OUTLINES, KEYPOINTS, PARTS)

_VISIBLE = 2  # COCO's flag of a keypoint
_LEAST_VISIBLE = 0.5  # share of its box, for an object at the edge of a crop to be kept

Size = tuple[int, int]


def with_array_shapes(data: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A user's columns, whose points may be lists. A malformed shape raises `ValueError`."""

    def as_points(value: Any, widths: tuple[int, ...] = (2,)) -> np.ndarray:
        points = np.asarray(value, np.float64)
        if points.ndim != 2 or points.shape[1] not in widths or not np.isfinite(points).all():
            raise ValueError(f"an outline or keypoints must be rows of x, y, not {value!r:.40}")
        return points

    converters: dict[str, Callable[[Any], Any]] = {
        POLYGONS: lambda pieces: tuple(map(as_points, pieces)) or None,
        MASK: lambda mask: mask if isinstance(mask, Mask) else Mask.from_pixels(np.asarray(mask)),
        ROTATED_BOX: as_points,
        KEYPOINTS: lambda points: as_points(points, (2, 3)),
    }
    return dict(data) | {
        name: object_column([None if value is None else convert(value) for value in data[name]])
        for name, convert in converters.items()
        if name in data
    }


def transform_points(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return points @ affine[:2, :2].T + affine[:2, 2]


def transform_boxes(boxes: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """The extents (n, 4) of the boxes' corners."""
    corners = transform_points(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2), affine)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def transform_shapes(data: Mapping[str, Any], affine: np.ndarray, size: Size) -> dict[str, Any]:
    """One object's further columns, in the image of `size` that `affine` (3, 3) leads to."""
    moved = dict(data)
    for name, value in data.items():
        if value is None:
            continue
        if name == POLYGONS:
            moved[name] = tuple(transform_points(piece, affine) for piece in value)
        elif name == MASK:
            moved[name] = value.transformed(affine, size)
        elif name == ROTATED_BOX:
            moved[name] = transform_points(value, affine)
        elif name == KEYPOINTS:
            moved[name] = points = value.copy()
            labelled = is_labelled(value)
            points[labelled, :2] = transform_points(value[labelled, :2], affine)
        elif name == PARTS:
            moved[name] = tuple(
                (part, transform_boxes(box[None], affine)[0]) for part, box in value
            )
        elif name == AREA:
            moved[name] = value * abs(
                float(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0])
            )
    return moved


def transform_objects(objects: Annotations, affine: np.ndarray, size: Size) -> Annotations:
    """The objects as another image of `size` shows them, less those that it mostly cuts off.

    Through a rotation, a box with no outline goes as the ellipse inside it: its corners would
    give far too large a box.
    """
    rows = [transform_shapes(row, affine, size) for row in rows_of(objects)]
    centres = transform_points((objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2, affine)
    radii = np.sqrt(
        ((objects.boxes[:, 2:] - objects.boxes[:, :2]) / 2) ** 2 @ affine[:2, :2].T ** 2
    )
    boxes = np.hstack([centres - radii, centres + radii])
    for box, row in zip(boxes, rows, strict=True):
        if POLYGONS in row or ROTATED_BOX in row:
            vertices = np.vstack(row.get(POLYGONS) or [row[ROTATED_BOX]])
            box[:] = *vertices.min(axis=0), *vertices.max(axis=0)
    clipped = boxes.clip(0, np.tile(size, 2))
    visible, whole = (np.prod(each[:, 2:] - each[:, :2], axis=1) for each in (clipped, boxes))
    for row in (rows[index] for index in np.flatnonzero(visible < whole).tolist()):
        row.pop(AREA, None)
        if POLYGONS in row:
            pieces = (clip_polygon(piece, size) for piece in row[POLYGONS])
            row[POLYGONS] = tuple(piece for piece in pieces if len(piece) > 2) or None
        if KEYPOINTS in row:
            points = row[KEYPOINTS]
            points[((points[:, :2] < 0) | (points[:, :2] > size)).any(axis=1)] = 0
    moved = objects.replace(boxes=clipped, data=columns_of(rows))
    return moved[(visible > 0) & (visible >= _LEAST_VISIBLE * whole)]


def is_labelled(keypoints: np.ndarray) -> np.ndarray:
    return (keypoints != 0).any(axis=1)


def with_visibility(keypoints: np.ndarray) -> np.ndarray:
    """Keypoints (k, 3). Where the source does not say, a labelled one is visible."""
    if keypoints.shape[1] == 3:
        return keypoints
    return np.column_stack([keypoints, _VISIBLE * is_labelled(keypoints)])


def rows_of(annotations: Annotations) -> list[dict[str, Any]]:
    """Each object's further columns, as far as it has them."""
    columns = {name: column.tolist() for name, column in annotations.data.items()}
    return [
        {name: column[row] for name, column in columns.items() if column[row] is not None}
        for row in range(len(annotations))
    ]


def columns_of(rows: Sequence[Mapping[str, Any] | None]) -> dict[str, np.ndarray]:
    """The reverse of `rows_of`."""
    names = sorted(set().union(*filter(None, rows)))
    return {name: object_column([row.get(name) if row else None for row in rows]) for name in names}


def have_same_shapes(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two objects agree in every outline and keypoint that both have."""

    def parts(data: Mapping[str, Any], name: str) -> Any:
        if name == MASK:
            return [data[name].runs()]
        return data[name] if name == POLYGONS else [data[name]]

    return all(
        len(ours := parts(one, name)) == len(theirs := parts(other, name))
        and all(map(np.array_equal, ours, theirs))
        for name in (*OUTLINES, KEYPOINTS)
        if name in one and name in other
    )


def polygon_area(polygon: np.ndarray) -> float:
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def clip_polygon(polygon: np.ndarray, size: Size) -> np.ndarray:
    """The part of a polygon that is inside an image, by Sutherland and Hodgman's method."""
    for axis, limit, sign in ((0, 0, 1), (1, 0, 1), (0, size[0], -1), (1, size[1], -1)):
        depth = sign * (polygon[:, axis] - limit)
        if (depth >= 0).all():
            continue
        following, next_depth = np.roll(polygon, -1, axis=0), np.roll(depth, -1)
        crosses = depth * next_depth < 0
        share = np.divide(depth, depth - next_depth, out=np.zeros(len(depth)), where=crosses)
        crossings = polygon + share[:, None] * (following - polygon)
        crossings[:, axis] = limit
        both = np.stack([polygon, crossings], axis=1)
        polygon = both[np.column_stack([depth >= 0, crosses])]
    return polygon


def join_polygons(pieces: list[np.ndarray]) -> np.ndarray:
    """One outline that reaches each further piece or hole by a bridge of no width."""
    from scipy.spatial import KDTree

    joined, *others = sorted(pieces, key=polygon_area, reverse=True)
    if not others:
        return joined
    tree, detours = KDTree(joined), [[point[None]] for point in joined]
    for piece in others:
        distances, nearest = tree.query(piece)
        start = int(distances.argmin())
        loop = np.roll(piece, -start, axis=0)
        detours[nearest[start]] += [loop, loop[:1], joined[nearest[start]][None]]
    return np.vstack([points for detour in detours for points in detour])
