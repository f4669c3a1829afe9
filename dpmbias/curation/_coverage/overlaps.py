"""When a detection only repeats a label or another detection, and when an edge cuts a box."""

import numpy as np

from dpmbias.curation._label_map import REGION
from dpmbias.metrics import Objects, Pairs

OTHER_CLASS_OVERLAP = 0.6  # IoU from which a label of another class is a detection's object
PART = 0.7  # share of a box inside another

_REPEAT_OVERLAP = 0.35  # IoU
_AROUND = 0.8  # share of the other box inside it
_EDGE = 0.01  # share of an image's side within which a box may be cut off


def are_explained(pairs: Pairs, labelled: Objects) -> np.ndarray:
    """For each pair, whether the box is that labelled object or region, or a part of it."""
    may_be_same = pairs.is_same_class | (labelled.classes[pairs.columns] == REGION)
    return np.where(may_be_same, _repeats(pairs), pairs.iou >= OTHER_CLASS_OVERLAP)


def are_distinct(found: Objects) -> np.ndarray:
    """Which boxes repeat no better one of their class. Each image's are best first."""
    groups = found.images * (found.classes.max(initial=0) + 1) + found.classes
    order = np.argsort(groups, kind="stable")
    grouped = found._replace(images=groups).take(order)
    pairs = Pairs.of(grouped, grouped)
    is_rival = _repeats(pairs) & (pairs.rows > pairs.columns)
    is_distinct = np.ones(len(order), bool)
    for worse, better in zip(
        order[pairs.rows[is_rival]], order[pairs.columns[is_rival]], strict=True
    ):
        if is_distinct[better]:
            is_distinct[worse] = False
    return is_distinct


def at_edges(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n, 4) whether each side of a box lies at the edge of its image, of `sizes` (n, 2)."""
    return np.hstack([boxes[:, :2] <= _EDGE * sizes, boxes[:, 2:] >= (1 - _EDGE) * sizes])


def _repeats(pairs: Pairs) -> np.ndarray:
    """Whether the first box overlaps the second much, is a part of it, or lies around it."""
    return (pairs.iou >= _REPEAT_OVERLAP) | (pairs.inside >= PART) | (pairs.covered >= _AROUND)
