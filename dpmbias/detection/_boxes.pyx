# cython: boundscheck=False, wraparound=False, cdivision=True
"""The loops over boxes that run once an image. Boxes are n × 4 float64.

Only loops over pairs release the GIL: the others take less time than winning it back.
"""

import numpy as np

from libc.float cimport DBL_MIN
from libc.math cimport ceil, exp, fabs, floor
from libc.stdint cimport int64_t, uint8_t


cdef inline double area(const double *a) noexcept nogil:
    return (a[2] - a[0]) * (a[3] - a[1])


cdef inline double common(const double *a, const double *b) noexcept nogil:
    cdef double width = min(a[2], b[2]) - max(a[0], b[0])
    cdef double height = min(a[3], b[3]) - max(a[1], b[1])
    return (width + fabs(width)) * (height + fabs(height)) / 4  # A branch would be unpredictable.


cdef inline double overlap(const double *a, const double *b) noexcept nogil:
    cdef double shared = common(a, b)
    return shared / (area(a) + area(b) - shared + DBL_MIN)  # Two empty boxes give 0, not NaN.


cdef inline void window(double cell, int row, int column, int rows, int columns, double width,
                        double height, double *out) noexcept nogil:
    """The pixels of a window, clipped. It starts one cell on, as `Mixture.windows` explains."""
    out[0], out[1] = max((column + 1) * cell, 0), max((row + 1) * cell, 0)
    out[2] = min((column + 1 + columns) * cell, width)
    out[3] = min((row + 1 + rows) * cell, height)


def windows(const int[:, :] locations, const double[::1] cells, const int64_t[:, ::1] shapes,
            int pad_y, int pad_x, double width, double height):
    """The clipped boxes of locations (level, row, column, component); `cells` are sizes in pixels."""
    result = np.empty((locations.shape[0], 4))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i
    for i in range(locations.shape[0]):
        window(cells[locations[i, 0]], locations[i, 1] - pad_y, locations[i, 2] - pad_x,
               shapes[locations[i, 3], 0], shapes[locations[i, 3], 1], width, height, &out[i, 0])
    return result


def regressed(const int[:, :] locations, const float[:, ::1] changes, const double[::1] cells,
              const int64_t[:, ::1] shapes, int pad_y, int pad_x, double width, double height):
    """As `windows`, but moved by `changes`, which are as in `RootRegression.targets`.

    A mirrored location moves the other way across. No change counts for more than 1.
    """
    result = np.empty((locations.shape[0], 4))
    cdef double[:, ::1] out = result
    cdef double[2] limits = [width, height]
    cdef int[2] pads = [pad_x, pad_y]
    cdef double cell, side, shift, centre, half
    cdef Py_ssize_t i, k
    for i in range(locations.shape[0]):
        for k in range(2):
            cell, shift = cells[locations[i, 0]], min(max(changes[i, k], -1), 1)
            side = shapes[locations[i, 3], 1 - k] * cell
            shift = -shift if k == 0 and locations[i, 4] else shift
            centre = (locations[i, 2 - k] - pads[k] + 1) * cell + (0.5 + shift) * side
            half = side / 2 * exp(min(max(changes[i, 2 + k], -1), 1))
            out[i, k] = min(max(centre - half, 0), limits[k])
            out[i, 2 + k] = min(max(centre + half, 0), limits[k])
    return result


def placements(const double[::1] box, double width, double height, const double[::1] cells,
               const int64_t[:, ::1] levels, const int64_t[:, ::1] shapes,
               const int64_t[:, ::1] overhangs, double least):
    """Every (level, row, column, component), unpadded, whose window overlaps `box` by `least`.

    Also gives those overlaps.
    """
    cdef int level, c, row, column, rows, columns
    cdef double cell, box_width = box[2] - box[0], box_height = box[3] - box[1]
    cdef double[4] clipped
    locations, overlaps = np.empty((1024, 4), np.int32), np.empty(1024)
    cdef int[:, ::1] found = locations
    cdef double[::1] shares = overlaps
    cdef Py_ssize_t count = 0
    for level in range(levels.shape[0]):
        cell = cells[level]
        if levels[level, 0] == 0 or levels[level, 1] == 0:
            continue
        for c in range(shapes.shape[0]):
            rows, columns = shapes[c, 0], shapes[c, 1]
            if rows * columns * cell * cell < least * box_width * box_height:
                continue
            # The window must cover `least` of the box's height, and of its width.
            for row in range(
                <int>max(floor((box[1] + least * box_height) / cell) - rows - 1, -overhangs[c, 0]),
                <int>min(ceil((box[3] - least * box_height) / cell),
                         levels[level, 0] + overhangs[c, 0] - rows + 1)):
                window(cell, row, 0, rows, columns, width, height, clipped)
                clipped[0], clipped[2] = box[0], box[2]  # No column can overlap more than this.
                if overlap(clipped, &box[0]) < least - 1e-9:
                    continue
                for column in range(
                    <int>max(floor((box[0] + least * box_width) / cell) - columns - 1,
                             -overhangs[c, 1]),
                    <int>min(ceil((box[2] - least * box_width) / cell),
                             levels[level, 1] + overhangs[c, 1] - columns + 1)):
                    window(cell, row, column, rows, columns, width, height, clipped)
                    shares[count] = overlap(clipped, &box[0])
                    if not shares[count] >= least:
                        continue
                    found[count, 0], found[count, 1] = level, row
                    found[count, 2], found[count, 3] = column, c
                    count += 1
                    if count == found.shape[0]:
                        found = locations = np.concatenate([locations, locations])
                        shares = overlaps = np.concatenate([overlaps, overlaps])
    return locations[:count].copy(), overlaps[:count].copy()


def cover(const int[:, ::1] locations, const int64_t[:, ::1] shapes, int pad_y, int pad_x,
          int features):
    """For `placements`, one patch of cells a level that holds all of its windows.

    Gives the patches' locations in a padded pyramid, their rows and columns, and the table of the
    windows in those patches once they are laid end to end.
    """
    cdef Py_ssize_t i, k, first = 0, stop, count = locations.shape[0], levels = 0, start = 0
    cdef int top, left, bottom, right, c
    for i in range(count):
        levels += i == 0 or locations[i, 0] != locations[i - 1, 0]
    result = (np.zeros((levels, 5), np.int32), np.empty((levels, 2), np.int64),
              np.zeros((count, 5), np.int64))
    cdef int[:, ::1] patches = result[0]
    cdef int64_t[:, ::1] sizes = result[1], table = result[2]
    for k in range(levels):
        stop = first
        top = bottom = locations[first, 1]
        left = right = locations[first, 2]
        while stop < count and locations[stop, 0] == locations[first, 0]:
            c = locations[stop, 3]
            top, bottom = min(top, locations[stop, 1]), max(bottom, locations[stop, 1] + shapes[c, 0])
            left, right = min(left, locations[stop, 2]), max(right, locations[stop, 2] + shapes[c, 1])
            stop += 1
        patches[k, 0], patches[k, 1], patches[k, 2] = locations[first, 0], top + pad_y, left + pad_x
        sizes[k, 0], sizes[k, 1] = bottom - top, right - left
        for i in range(first, stop):
            table[i, 1] = sizes[k, 1] * features
            table[i, 0] = (start + (locations[i, 1] - top) * table[i, 1]
                           + (locations[i, 2] - left) * features)
            table[i, 2], table[i, 3] = shapes[locations[i, 3], 0], shapes[locations[i, 3], 1]
        first, start = stop, start + sizes[k, 0] * sizes[k, 1] * features
    return result


def clear_of(const double[:, ::1] boxes, const double[:, ::1] objects, const uint8_t[::1] ignored,
             double most):
    """Which boxes overlap every object by under `most`, and aren't mostly in an ignored one."""
    result = np.ones(boxes.shape[0], bool)
    cdef uint8_t[::1] clear = result.view(np.uint8)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(boxes.shape[0]):
            for j in range(objects.shape[0]):
                if overlap(&boxes[i, 0], &objects[j, 0]) >= most or (
                        ignored[j] and 2 * common(&boxes[i, 0], &objects[j, 0]) > area(&boxes[i, 0])):
                    clear[i] = 0
                    break
    return result


def suppress(const double[:, ::1] boxes, double most, bint by_union, Py_ssize_t limit):
    """The indices of at most `limit` boxes, given best first, that no better kept box covers.

    A box is covered when more than `most` of its own area lies inside the other or,
    `by_union`, when their intersection over union is more than that.
    """
    result = np.empty(min(limit, boxes.shape[0]), np.int64)
    cdef int64_t[::1] kept = result
    cdef Py_ssize_t i, j, count = 0
    with nogil:
        for i in range(boxes.shape[0]):
            if count == limit:
                break
            for j in range(count):
                if (overlap(&boxes[i, 0], &boxes[kept[j], 0]) > most if by_union else
                        common(&boxes[i, 0], &boxes[kept[j], 0]) > most * area(&boxes[i, 0])):
                    break
            else:
                kept[count] = i
                count += 1
    return result[:count]


def vote(const double[:, ::1] boxes, const float[::1] scores, const int64_t[::1] kept,
         double least, double score_range, double width, double height):
    """Each kept box, averaged with those after it that overlap it by more than `least`.

    Boxes are given best first. A box's weight falls with its score, to nothing `score_range` below.
    They lie within `width` and `height`, and rounding takes no average past those.
    """
    result = np.zeros((kept.shape[0], 4))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, j, k
    cdef double lower_by, weight, total
    with nogil:
        for i in range(kept.shape[0]):
            total = 0
            for j in range(kept[i], boxes.shape[0]):
                lower_by = scores[kept[i]] - scores[j]
                if lower_by >= score_range:
                    break
                if j == kept[i] or overlap(&boxes[kept[i], 0], &boxes[j, 0]) > least:
                    weight = 1 - lower_by / score_range
                    total += weight * weight
                    for k in range(4):
                        out[i, k] += weight * weight * boxes[j, k]
            for k in range(4):
                out[i, k] = min(out[i, k] / total, height if k % 2 else width)
    return result
