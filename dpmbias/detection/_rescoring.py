"""The score of a refined box: is it one whole object, and not a part of one or a group?

A template scores a person's legs, or two sheep side by side, nearly as well as one object. So its
score is joined by the box's coverage, by the overlap with an object that a perceptron expects of
the box, and by how far the box lies inside or around a better one.
"""

import numpy as np

from dpmbias.metrics import share_inside

# The weights of a logistic regression on VOC2007's val split, scaled so that a box is as likely
# right as wrong at a score of -0.4, like a window.
WINDOW_WEIGHT = 0.32  # of the SVM's score
_COVERAGE_WEIGHT = 0.67
_OVERLAP_WEIGHT = 0.07  # of the perceptron's logit
_OFFSET = -0.8
_INSIDE_PENALTY = 0.13  # for lying wholly inside a better box
_AROUND_PENALTY = 0.12  # for holding all of a better box

_GRID = 5  # bins a side: three within the box, and a margin on either hand
_MARGIN = 0.3  # of the box's size
_LEAST_MARGIN = 1.5  # cells
_HIDDEN_SIZES = (128, 32)
_PAIRS_AT_ONCE = 1 << 20  # of boxes, to bound memory


def overlap_layer_sizes(channels: int) -> tuple[int, ...]:
    """The layers of the perceptron that expects overlaps, on a projection of so many channels."""
    return 8 * _GRID**2 + 4 * channels + 6, *_HIDDEN_SIZES, 1


def overlap_inputs(
    coverage: np.ndarray,
    nearness: np.ndarray,
    directions: np.ndarray,
    boxes: np.ndarray,
    errors: np.ndarray,
) -> np.ndarray:
    """The perceptron's inputs for each box, scaled to lie near -1..1.

    Boxes are in cells, and `errors` are those expected of their sides, in units of their size.
    """
    count = len(boxes)
    maps = bin_means(np.dstack([coverage, nearness, np.ones_like(coverage)]), boxes)
    bins = bin_means(directions, boxes)
    inner, every = bins[:, 1:-1, 1:-1], bins.reshape(count, _GRID**2, -1)
    whole = inner.mean(axis=(1, 2))
    margin = (every.sum(axis=1) - inner.sum(axis=(1, 2))) / (4 * _GRID - 4)
    columns = [
        2 * maps[..., 0] - 0.7,
        5 * maps[..., 1:5] - 0.5,
        maps[..., 5] - 0.5,  # how much of each bin lies in the image
        3 * (every @ whole[..., None]) - 1,  # each bin's likeness to the box
        3 * np.square(every).sum(axis=2) - 1.5,  # and that of its cells to each other
        8 * whole,
        8 * (inner[:, 1, 1] - whole),
        8 * (margin - whole),
        8 * (inner[:, 0] - inner[:, -1]).mean(axis=1),
        np.log(10 * errors),
        np.log(boxes[:, 2:] - boxes[:, :2]) - 1.5,
    ]
    return np.concatenate([its.reshape(count, -1) for its in columns], 1, dtype=np.float32)


def bin_means(channels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """boxes × 5 × 5 × channels: a map's means in a grid on each box and its margins.

    Outside the map, all is zero.
    """
    rows, columns = channels.shape[:2]
    down = _bin_weights(boxes[:, 1], boxes[:, 3], rows)
    across = _bin_weights(boxes[:, 0], boxes[:, 2], columns)
    bands = down.reshape(-1, rows) @ channels.reshape(rows, -1)
    return across[:, None] @ bands.reshape(len(boxes), _GRID, columns, -1)


def _bin_weights(starts: np.ndarray, ends: np.ndarray, cells: int) -> np.ndarray:
    """boxes × bins × cells: the share of each bin that each cell makes up, along one axis."""
    margins = np.maximum(_MARGIN * (ends - starts), _LEAST_MARGIN)
    inner = np.linspace(starts, ends, _GRID - 1, axis=1)
    edges = np.column_stack([starts - margins, inner, ends + margins]).astype(np.float32)[..., None]
    lows = np.arange(cells, dtype=np.float32)
    common = np.minimum(edges[:, 1:], lows + 1) - np.maximum(edges[:, :-1], lows)
    return common.clip(0) / (edges[:, 1:] - edges[:, :-1])


def bonuses(coverages: np.ndarray, overlap_logits: np.ndarray) -> np.ndarray:
    """What each box adds to `WINDOW_WEIGHT` times its window's score."""
    return _COVERAGE_WEIGHT * coverages + _OVERLAP_WEIGHT * overlap_logits + _OFFSET


def nesting_penalties(boxes: np.ndarray) -> np.ndarray:
    """What each box loses for lying inside or around a better one. Boxes are given best first.

    A penalty grows with the square of the share that is nested, so objects that touch lose little.
    """
    penalties = np.zeros(len(boxes))
    step = max(1, _PAIRS_AT_ONCE // max(1, len(boxes)))
    for start in range(1, len(boxes), step):
        own, others = boxes[start : start + step], boxes[: start + step]
        inside = np.tril(share_inside(own, others), start - 1).max(axis=1)
        around = np.tril(share_inside(others, own).T, start - 1).max(axis=1)
        penalties[start : start + step] = _INSIDE_PENALTY * inside**2 + _AROUND_PENALTY * around**2
    return penalties
