"""Windows of cells, stored as bytes: a quarter of the memory, for an error under 0.01.

HOG's features, in 0..1, become uint8. A network's, in -2..2, become int8 and have no mirror image.

A table of windows has one int64 row each: where it starts in a flat block, the distance from one
of its rows of cells to the next, its rows, its columns, and whether to mirror it.
"""

import numpy as np

from dpmbias.features._hog.hog import FEATURES, MIRRORED_FEATURES, mirror_hog
from dpmbias.features._pyramid import Pyramid
from dpmbias.features._scoring import _windows
from dpmbias.features._simd import path_index

BYTE_SCALE = 1 / 255
SIGNED_BYTE_SCALE = 2 / 127
START, PITCH, ROWS, COLUMNS, MIRRORED = range(5)


def cut_windows(block: np.ndarray, windows: np.ndarray, channels: int = FEATURES) -> np.ndarray:
    """The windows of a flat block of bytes, one after another."""
    return _cut(block.view(np.uint8), windows, channels, block.dtype == np.int8)


def cut_from_pyramid(pyramid: Pyramid, locations: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """`cut_windows` for `locations`, each with its own `shapes` (rows, columns)."""
    windows = _windows.locate(pyramid._table, locations, shapes, pyramid._channels)
    return _cut(pyramid._block, windows, pyramid._channels, pyramid._signed)


def _cut(block: np.ndarray, windows: np.ndarray, channels: int, signed: bool) -> np.ndarray:
    out = np.empty(int(windows[:, ROWS] @ windows[:, COLUMNS]) * channels, np.uint8)
    if out.size:
        _windows.cut(path_index(), block, windows, MIRRORED_FEATURES, out, channels, signed)
    return out.view(np.int8) if signed else out


def compact(block: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
    """Move runs of bytes, given in rising order, to the front of their block."""
    if len(starts):
        zeros, block = np.zeros_like(starts), block.view(np.uint8)
        windows = np.column_stack([starts, zeros, zeros + 1, lengths, zeros])
        _windows.cut(path_index(), block, windows, MIRRORED_FEATURES, block, 1, False)


def whole_windows(starts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The table of windows of one `shape` (rows, columns, channels) that have been cut out."""
    rows, columns, channels = shape
    windows = np.tile([0, columns * channels, rows, columns, 0], (len(starts), 1))
    windows[:, START] = starts
    return windows


def score_windows(block: np.ndarray, windows: np.ndarray, template: np.ndarray) -> np.ndarray:
    """n × sides: each window against a template and, for HOG, against its mirror image."""
    if block.dtype == np.int8:
        out, taps = np.empty((len(windows), 1), np.float32), template.astype(np.float32, "C")
        _windows.score_signed_windows(path_index(), block, windows, taps, out)
    else:
        out = np.empty((len(windows), 2), np.float32)
        taps = np.stack([template, mirror_hog(template)], axis=2).astype(np.float32)
        _windows.score_windows(path_index(), block, windows, taps.ravel(), out)
    return out


def window_products(windows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`vectors @ windows.T`, for uint8 windows (n, d) and float32 vectors (4k, d)."""
    return _windows.products(path_index(), windows, vectors)


def window_sums(windows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`factors @ windows`, for uint8 windows (n, d) and float32 factors (4k, n)."""
    return _windows.sums(path_index(), windows, factors)
