# cython: boundscheck=False, wraparound=False, cdivision=True
"""Planes, resampling and HOG. The wrappers beside this file check shapes."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

cdef extern from "hog.h" nogil:
    """
    #define split_channels(path, ...) ON_PATH(path, split_channels)(__VA_ARGS__)
    #define resample(path, ...) ON_PATH(path, resample)(__VA_ARGS__)
    #define hog_cells(path, ...) ON_PATH(path, hog_cells)(__VA_ARGS__)
    """
    enum:
        FEATURES
        ROW_SLACK

    ctypedef struct Planes:
        void *pixels
        int channels, height, width
        ptrdiff_t pitch
        int is_float

    void split_channels(int path, const uint8_t *rgb, const Planes *out)
    int resample(int path, const Planes *source, double left, double top, double step_x,
                 double step_y, const Planes *out)
    int hog_cells(int path, const Planes *source, int cell, float *out, ptrdiff_t out_pitch)

SLACK = ROW_SLACK

# The columns of a pyramid's table.
cdef enum:
    START, ROWS, COLUMNS


cdef Planes as_planes(const uint8_t[:, :, ::1] array) noexcept nogil:
    return Planes(<void *>&array[0, 0, 0], array.shape[0], array.shape[1],
                  array.shape[2] - ROW_SLACK, array.shape[2], 0)


cdef int check(int status) except -1:
    if status:
        raise MemoryError()
    return 0


def split(int path, const uint8_t[:, :, ::1] rgb, uint8_t[:, :, ::1] out):
    cdef Planes target = as_planes(out)
    with nogil:
        split_channels(path, &rgb[0, 0, 0], &target)


def resize(int path, const uint8_t[:, :, ::1] planes, double left, double top, double step_x,
           double step_y, uint8_t[:, :, ::1] out):
    cdef Planes source = as_planes(planes), target = as_planes(out)
    cdef int status
    with nogil:
        status = resample(path, &source, left, top, step_x, step_y, &target)
    check(status)


cdef int one_map(int path, Planes source, int cell, float[:, :, ::1] out) except -1:
    cdef int status
    with nogil:
        status = hog_cells(path, &source, cell, &out[0, 0, 0], out.shape[1] * FEATURES)
    return check(status)


def hog_of_bytes(int path, const uint8_t[:, :, ::1] planes, int cell, float[:, :, ::1] out):
    one_map(path, as_planes(planes), cell, out)


def hog_of_floats(int path, const float[:, :, ::1] planes, int cell, float[:, :, ::1] out):
    one_map(path, Planes(<void *>&planes[0, 0, 0], planes.shape[0], planes.shape[1],
                         planes.shape[2] - ROW_SLACK, planes.shape[2], 1), cell, out)


cdef void outside(float *cells, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t i
    memset(cells, 0, count * FEATURES * sizeof(float))
    for i in range(count):
        cells[i * FEATURES + FEATURES - 1] = 1


cdef int padded_level(int path, const Planes *image, int cell, float *out, ptrdiff_t rows,
                      ptrdiff_t columns, ptrdiff_t pad_y, ptrdiff_t pad_x) noexcept nogil:
    cdef ptrdiff_t y
    if rows == 2 * pad_y or columns == 2 * pad_x:
        outside(out, rows * columns)
        return 0
    outside(out, pad_y * columns + pad_x)
    for y in range(pad_y + 1, rows - pad_y):
        outside(out + (y * columns - pad_x) * FEATURES, 2 * pad_x)
    outside(out + ((rows - pad_y) * columns - pad_x) * FEATURES, pad_y * columns + pad_x)
    return hog_cells(path, image, cell, out + (pad_y * columns + pad_x) * FEATURES,
                     columns * FEATURES)


cdef int one_chain(int path, Planes original, const int64_t[:, ::1] sizes,
                   const int64_t[:, ::1] table, int first, int interval, double shift, int enlarged,
                   int cell, int pad_y, int pad_x, uint8_t **buffers, float *out) noexcept nogil:
    """Resized images first, first + interval, ...: from the original, and after that by halving."""
    cdef Planes image = original, source
    cdef double step
    cdef int k, octave, level, last = -1, finer = table.shape[0] - sizes.shape[0]
    for k from first <= k < sizes.shape[0] by interval:
        if table[finer + k, START] >= 0 or (k < finer and table[k, START] >= 0):
            last = k
    for k from first <= k <= last by interval:
        octave, level = k // interval - enlarged, finer + k
        if octave < 0 and table[level, START] < 0 and not (k < finer and table[k, START] >= 0):
            continue
        source = image if octave > 0 else original
        step = 2 if octave > 0 else 2.0 ** ((first + shift) / interval + octave)
        image = source
        if step != 1:
            image.pixels = buffers[max(octave, 0) % 2]
            image.height, image.width = sizes[k, 0], sizes[k, 1]
            image.pitch = image.width + ROW_SLACK
            if resample(path, &source, 0, 0, step, step, &image):
                return -1
        if table[level, START] >= 0 and padded_level(
                path, &image, cell, out + table[level, START], table[level, ROWS],
                table[level, COLUMNS], pad_y, pad_x):
            return -1
        if k < finer and table[k, START] >= 0 and padded_level(
                path, &image, cell // 2, out + table[k, START], table[k, ROWS], table[k, COLUMNS],
                pad_y, pad_x):
            return -1
    return 0


def aligned_floats(Py_ssize_t count):
    """Uninitialised float32 that start on a cache line."""
    spare = np.empty(count + 16, np.float32)
    cdef float[::1] view = spare
    cdef Py_ssize_t skip = -<size_t>&view[0] % 64 // sizeof(float)
    return spare[skip : skip + count]


def pyramid(int path, const uint8_t[:, :, ::1] planes, const int64_t[:, ::1] sizes,
            const int64_t[:, ::1] shapes, const uint8_t[::1] wanted, int interval, double shift,
            int enlarged, int cell, int pad_y, int pad_x):
    """A pyramid's block and its table. `sizes` and `shapes` are its layout's."""
    levels = np.zeros((shapes.shape[0], 3), np.int64)
    cdef int64_t[:, ::1] table = levels
    cdef Py_ssize_t level, length, total = 0
    for level in range(shapes.shape[0]):
        if wanted is None or wanted[level]:
            table[level, ROWS] = shapes[level, 0] + 2 * pad_y
            table[level, COLUMNS] = shapes[level, 1] + 2 * pad_x
        length = table[level, ROWS] * table[level, COLUMNS] * FEATURES
        table[level, START] = total if length else -1
        total += length
    block = aligned_floats(total)

    cdef float[::1] out = block
    cdef Planes image = as_planes(planes)
    cdef size_t full = <size_t>image.channels * sizes[0, 0] * (sizes[0, 1] + ROW_SLACK)
    cdef size_t half = <size_t>image.channels * (image.height // 2 + 1) * (
        image.width // 2 + 1 + ROW_SLACK)
    cdef uint8_t *buffers[2]
    cdef int first, status = 0
    buffers[0] = <uint8_t *>malloc(full + half)
    check(buffers[0] == NULL)
    buffers[1] = buffers[0] + full
    with nogil:
        for first in range(interval):
            status |= one_chain(path, image, sizes, table, first, interval, shift, enlarged, cell,
                                pad_y, pad_x, buffers, &out[0])
        free(buffers[0])
    check(status)
    return block, levels
