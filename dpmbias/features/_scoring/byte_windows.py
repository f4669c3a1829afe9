"""Windows of HOG cells, stored as bytes: a quarter of the memory, for an error under 0.002.

A table of windows has one int64 row each: where it starts in a flat block, the distance from one
of its rows of cells to the next, its rows, its columns, and whether to mirror it.
"""

import numpy as np

from dpmbias.features._hog.hog import FEATURES, MIRRORED_FEATURES
from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.filter_bank import with_mirror
from dpmbias.features._simd import path_index

BYTE_SCALE = 1 / 255
START, PITCH, ROWS, COLUMNS, MIRRORED = range(5)


def cut_windows(block: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The windows of a flat float32 or uint8 block, as bytes, one after another."""
    out = np.empty(int(windows[:, ROWS] @ windows[:, COLUMNS]) * FEATURES, np.uint8)
    if out.size:
        _scan.cut(path_index(), block, windows, MIRRORED_FEATURES, out)
    return out


def compact(block: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
    """Move runs of whole cells, given in rising order, to the front of their uint8 block."""
    if len(starts):
        zeros = np.zeros_like(starts)
        windows = np.column_stack([starts, zeros, zeros + 1, lengths // FEATURES, zeros])
        _scan.cut(path_index(), block, windows, MIRRORED_FEATURES, block)


def cut_from_pyramid(pyramid: Pyramid, places: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """`cut_windows` for `places` as in `Hits`, each with its own `shapes` (rows, columns)."""
    return cut_windows(pyramid._block, _scan.locate(pyramid._table, places, shapes))


def score_windows(block: np.ndarray, windows: np.ndarray, template: np.ndarray) -> np.ndarray:
    """n × 2: each window of a uint8 block against a template, and against its mirror image."""
    out = np.empty((len(windows), 2), np.float32)
    _scan.score_windows(path_index(), block, windows, with_mirror(template).ravel(), out)
    return out
