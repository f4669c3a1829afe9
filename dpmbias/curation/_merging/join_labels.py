"""One class's objects on one picture, joined from the labels of two of its copies."""

from typing import NamedTuple

import numpy as np

from dpmbias.curation._pairing import pair_greedily
from dpmbias.data import (
    AREA,
    ATTRIBUTES,
    OUTLINES,
    Annotations,
    Sample,
    columns_of,
    rows_of,
    transform_boxes,
)
from dpmbias.metrics import iou, share_inside

SAME_OBJECT = 0.25  # IoU. Two people's boxes of a pothole or a cell overlap by little more.
CLOSE_FIT = 0.5  # IoU at which one box's outline also fits the other

_PIECE = 0.8  # share of a box inside another, where one person boxes whole what another splits
_SHOWS_ALL = 0.95  # share of a picture


def shows_all(copy: Sample, affine: np.ndarray, kept: Sample) -> bool:
    """Whether the copy, whose pixels `affine` takes to the kept image's, shows all of that."""
    width, height = kept.size
    steps = (np.arange(20) + 0.5) / 20
    grid = np.stack(np.meshgrid(steps * width, steps * height, [1.0]), axis=-1).reshape(-1, 3)
    there = (grid @ np.linalg.inv(affine).T)[:, :2]
    return bool(((there >= 0) & (there <= copy.size)).all(axis=1).mean() >= _SHOWS_ALL)


def is_tilted(affine: np.ndarray) -> bool:
    """Whether the map takes no box to a box, so that boxes pass through it only roughly."""
    corners = transform_boxes(np.array([[0.0, 0, 1, 1]]), affine)[0]
    return bool(np.prod(corners[2:] - corners[:2]) > 1.07 * abs(np.linalg.det(affine[:2, :2])))


class Joined(NamedTuple):
    """The better labels, with what the others add to each object; and the others' further ones."""

    better: Annotations
    further: Annotations


def join_objects(better: Annotations, other: Annotations) -> Joined:
    """Pair the boxes by overlap. A box with no partner is an object that the better labels lack."""
    if not len(better) or not len(other):
        return Joined(better, other)
    overlaps = iou(better.boxes, other.boxes)
    partners, other_partners = pair_greedily(overlaps, overlaps >= SAME_OBJECT)
    fits = np.where(partners >= 0, overlaps[np.arange(len(better)), partners], 0) >= CLOSE_FIT
    nested = np.maximum(
        share_inside(other.boxes, better.boxes[~fits]),
        share_inside(better.boxes[~fits], other.boxes).T,
    )
    is_piece = (nested >= _PIECE).any(axis=1)
    return Joined(
        _completed(better, other, partners, fits), other[(other_partners < 0) & ~is_piece]
    )


def _completed(
    better: Annotations, other: Annotations, partners: np.ndarray, fits: np.ndarray
) -> Annotations:
    """Each object with the columns that only its partner has. It is difficult if both say so."""
    rows, their_rows = rows_of(better), rows_of(other)
    for row in np.flatnonzero(partners >= 0).tolist():
        ours, theirs = rows[row], their_rows[partners[row]]
        outline = {name: theirs.pop(name) for name in (*OUTLINES, AREA) if name in theirs}
        rows[row] = theirs | ours
        if ATTRIBUTES in theirs and ATTRIBUTES in ours:
            rows[row][ATTRIBUTES] = theirs[ATTRIBUTES] | ours[ATTRIBUTES]
        if fits[row] and _has_outline(outline) and not _has_outline(ours):
            rows[row].pop(AREA, None)
            rows[row] |= outline
    ignore = better.ignore & np.where(partners >= 0, other.ignore[partners], True)
    return better.replace(ignore=ignore, data=columns_of(rows))


def _has_outline(row: dict) -> bool:
    return not row.keys().isdisjoint(OUTLINES)


def are_outlined(objects: Annotations) -> np.ndarray:
    return np.array(list(map(_has_outline, rows_of(objects))), bool)
