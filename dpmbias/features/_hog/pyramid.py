"""HOG at many scales."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.features._hog import _hog
from dpmbias.features._hog.hog import MAX_CELL_SIZE, cell_count
from dpmbias.features._hog.planes import size_of, to_planes
from dpmbias.features._pyramid import Layout, Pyramid
from dpmbias.features._simd import path_index

MAX_INTERVAL = 100
MAX_PADDING = 256


def hog_pyramid(
    image: ArrayLike,
    interval: int = 10,
    *,
    cell_size: int = 8,
    padding: int | tuple[int, int] = 0,
    finer_octave: bool = False,
) -> Pyramid:
    """HOG at scales 2^(-i / interval), down to about five cells a side.

    The first octave is resized bilinearly. Each later one halves the last, in 8 bits.

    Parameters
    ----------
    image : array_like
        As in `hog`.
    interval : int, default 10
        Levels an octave.
    cell_size : int, default 8
        In pixels.
    padding : int or (rows, columns), default 0
        Cells to add on each side, which are zero but for the truncation feature.
    finer_octave : bool, default False
        Start with an octave at half the cell size, for objects half as large.

    Returns
    -------
    Pyramid
        The levels, from fine to coarse.
    """
    check_integer("interval", interval, 1, MAX_INTERVAL)
    check_integer("cell_size", cell_size, 1, MAX_CELL_SIZE)
    if finer_octave and cell_size % 2:
        raise InputError(f"a finer octave needs an even cell_size, not {cell_size}")
    pads = tuple(padding) if isinstance(padding, tuple | list) else (padding, padding)
    if len(pads) != 2:
        raise InputError(f"padding must be a number or (rows, columns), not {padding!r}")
    for pad in pads:
        check_integer("padding", pad, 0, MAX_PADDING)
    planes = to_planes(image)
    geometry = layout(*size_of(planes), int(cell_size), int(interval), bool(finer_octave))
    return build_pyramid(planes, geometry, (int(pads[0]), int(pads[1])))


@lru_cache(maxsize=1024)
def layout(
    height: int,
    width: int,
    cell_size: int,
    interval: int,
    finer_octave: bool,
    shift: float = 0,
    enlarged: int = 0,
) -> Layout:
    """The levels of an image's HOG pyramid, each coarser by `shift` of the step between two.

    So many `enlarged` octaves come before the image's own, which are the same with or without them.
    """
    octaves = math.log2(min(height, width) / (5 * cell_size))
    count = max(interval, 1 + math.floor(interval * octaves - shift + 1e-9))
    scales = [2 ** (-(level + shift) / interval) for level in range(count)]
    sizes = [(int(height * scale + 0.5), int(width * scale + 0.5)) for scale in scales[:interval]]
    for level in range(interval, count):
        sizes.append(((sizes[level - interval][0] + 1) // 2, (sizes[level - interval][1] + 1) // 2))
    larger = [2 ** (-(level + shift) / interval) for level in range(-enlarged * interval, 0)]
    scales[:0] = larger
    sizes[:0] = [(int(height * scale + 0.5), int(width * scale + 0.5)) for scale in larger]
    shapes = [[cell_count(side, cell_size) for side in size] for size in sizes]
    if finer_octave:
        scales[:0] = [2 * scale for scale in scales[:interval]]
        shapes[:0] = [[cell_count(side, cell_size // 2) for side in s] for s in sizes[:interval]]
    arrays = np.array(sizes, np.int64), np.array(scales), np.array(shapes, np.int64)
    for array in arrays:
        array.flags.writeable = False
    return Layout(cell_size, interval, finer_octave, *arrays, shift, enlarged)


def build_pyramid(
    planes: np.ndarray, geometry: Layout, padding: tuple[int, int], wanted: np.ndarray | None = None
) -> Pyramid:
    """Compute every level, or only those where the mask `wanted` is set."""
    levels = geometry.sizes, geometry.shapes, wanted
    scales = geometry.interval, geometry.shift, geometry.enlarged
    block, table = _hog.pyramid(
        path_index(), planes, *levels, *scales, geometry.cell_size, *padding
    )
    return Pyramid(geometry.scales, geometry.cell_size, padding, block, table)
