# cython: boundscheck=False, wraparound=False, cdivision=True
"""Sampling maps around the sides of boxes. Wrapped by _refinement.py."""

import numpy as np

from libc.stddef cimport ptrdiff_t


def strips(const float[:, :, :, :] maps, const double[:, ::1] boxes, const double[::1] offsets,
           int bands, double least):
    """boxes × sides × offsets × bands × channels, from maps of boxes × rows × columns × channels.

    Boxes are in cells, and their sides come in the order x0, y0, x1, y1. A side is cut into `bands`
    along its length. Each band's mean is interpolated at `offsets` outwards from the side, in units
    of the box's size, or of `least` cells if that is more. Outside a map, all is zero.
    """
    if maps.shape[0] != boxes.shape[0] or not np.isfinite(boxes).all():
        raise ValueError("give one map for each finite box")
    result = np.zeros((boxes.shape[0], 4, offsets.shape[0], bands, maps.shape[3]), np.float32)
    cdef float[:, :, :, :, ::1] out = result
    cdef ptrdiff_t i, k, c, band, cell, near, far
    cdef int side, axis
    cdef double unit, position, width, low, high
    cdef float share, weight
    cdef const char *line
    cdef float *values
    with nogil:
        for i in range(boxes.shape[0]):
            for side in range(4):
                axis = side % 2  # The side moves along the maps' axis 2 - axis, and lies on the other.
                unit = max(boxes[i, 2 + axis] - boxes[i, axis], least) * (1 if side > 1 else -1)
                width = (boxes[i, 3 - axis] - boxes[i, 1 - axis]) / bands
                for band in range(bands):
                    low = boxes[i, 1 - axis] + (band + 0.5) * width - max(width, 1) / 2
                    high = low + max(width, 1)
                    for k in range(offsets.shape[0]):
                        position = boxes[i, side] + offsets[k] * unit
                        if not 0 <= position <= maps.shape[2 - axis]:
                            continue
                        position = min(max(position - 0.5, 0), maps.shape[2 - axis] - 1)
                        share = position - <ptrdiff_t>position
                        near = <ptrdiff_t>position * maps.strides[2 - axis]
                        far = near + (maps.strides[2 - axis] if share > 0 else 0)
                        values = &out[i, side, k, band, 0]
                        for cell in range(<ptrdiff_t>max(low, 0),
                                          <ptrdiff_t>min(high + 1, maps.shape[1 + axis])):
                            weight = max(min(high, cell + 1) - max(low, cell), 0) / (high - low)
                            line = <const char *>&maps[i, 0, 0, 0] + cell * maps.strides[1 + axis]
                            for c in range(maps.shape[3]):
                                values[c] += weight * ((1 - share) * (<float *>(line + near))[0]
                                                       + share * (<float *>(line + far))[0])
                                line += maps.strides[3]
    return result
