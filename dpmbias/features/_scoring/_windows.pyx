# cython: boundscheck=False, wraparound=False, cdivision=True
"""Cutting windows out as bytes, and scoring those. Wrapped by byte_windows.py."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int64_t, uint8_t
from libc.string cimport memcpy, memmove

cdef extern from "windows.h" nogil:
    """
    #define quantise(path, ...) ON_PATH(path, quantise)(__VA_ARGS__)
    #define score_bytes(path, ...) ON_PATH(path, score_bytes)(__VA_ARGS__)
    #define quantise_signed(path, ...) ON_PATH(path, quantise_signed)(__VA_ARGS__)
    #define score_signed_bytes(path, ...) ON_PATH(path, score_signed_bytes)(__VA_ARGS__)
    #define row_products(path, ...) ON_PATH(path, row_products)(__VA_ARGS__)
    #define add_rows(path, ...) ON_PATH(path, add_rows)(__VA_ARGS__)
    """
    enum:
        FEATURES

    void quantise(int path, const float *features, ptrdiff_t count, uint8_t *out)
    void score_bytes(int path, const uint8_t *window, ptrdiff_t pitch, int rows, int columns,
                     const float *taps, float *two_scores)
    void quantise_signed(int path, const float *features, ptrdiff_t count, uint8_t *out)
    float score_signed_bytes(int path, const int8_t *window, ptrdiff_t pitch, int rows,
                             ptrdiff_t width, const float *taps)
    void row_products(int path, const uint8_t *matrix, ptrdiff_t rows, ptrdiff_t width,
                      const float *vectors, int count, float *out)
    void add_rows(int path, const uint8_t *matrix, ptrdiff_t rows, ptrdiff_t width,
                  const float *factors, int count, float *out)

# The columns of a table of windows.
cdef enum:
    START, PITCH, ROWS, COLUMNS, MIRRORED

ctypedef fused feature:
    float
    uint8_t


cdef int check_windows(const int64_t[:, ::1] windows, ptrdiff_t size, int channels) except -1:
    cdef ptrdiff_t i
    for i in range(windows.shape[0]):
        if (min(windows[i, START], windows[i, PITCH], windows[i, ROWS] - 1, windows[i, COLUMNS]) < 0
                or windows[i, START] + (windows[i, ROWS] - 1) * windows[i, PITCH]
                + windows[i, COLUMNS] * channels > size):
            raise IndexError(f"window {i} lies outside its block")
    return 0


def locate(const int64_t[:, ::1] levels, const int[:, :] locations, const int64_t[:, :] shapes,
           int channels):
    """The table of the windows at `locations` in a pyramid, each of its own rows and columns."""
    result = np.empty((locations.shape[0], 5), np.int64)
    cdef int64_t[:, ::1] out = result
    cdef ptrdiff_t i, level
    for i in range(locations.shape[0]):
        level = locations[i, 0]
        if not 0 <= level < levels.shape[0]:
            raise IndexError(f"window {i} lies outside its pyramid")
        out[i, PITCH] = levels[level, 2] * channels
        out[i, START] = levels[level, 0] + locations[i, 1] * out[i, PITCH] + locations[i, 2] * channels
        out[i, ROWS], out[i, COLUMNS], out[i, MIRRORED] = shapes[i, 0], shapes[i, 1], locations[i, 4]
    return result


def cut(int path, const feature[::1] block, const int64_t[:, ::1] windows,
        const uint8_t[::1] permutation, uint8_t[::1] out, int channels, bint is_signed):
    """Write the windows into `out` as bytes, one after another."""
    cdef ptrdiff_t i, y, x, f, start, width
    cdef uint8_t *target = &out[0]
    cdef uint8_t left[FEATURES]
    cdef uint8_t right[FEATURES]
    check_windows(windows, block.shape[0], channels)
    with nogil:
        for i in range(windows.shape[0]):
            width = windows[i, COLUMNS] * channels
            for y in range(windows[i, ROWS]):
                start = windows[i, START] + y * windows[i, PITCH]
                if feature is uint8_t:
                    memmove(target, &block[start], width)
                elif is_signed:
                    quantise_signed(path, &block[start], width, target)
                else:
                    quantise(path, &block[start], width, target)
                if windows[i, MIRRORED] and not is_signed:
                    for x from 0 <= x < width // 2 by FEATURES:
                        memcpy(left, target + x, FEATURES)
                        memcpy(right, target + width - FEATURES - x, FEATURES)
                        for f in range(FEATURES):
                            target[x + f] = right[permutation[f]]
                            target[width - FEATURES - x + f] = left[permutation[f]]
                target += width


def score_windows(int path, const uint8_t[::1] block, const int64_t[:, ::1] windows,
                  const float[::1] taps, float[:, ::1] out):
    cdef ptrdiff_t i
    check_windows(windows, block.shape[0], FEATURES)
    for i in range(windows.shape[0]):
        if windows[i, ROWS] * windows[i, COLUMNS] * 2 * FEATURES != taps.shape[0]:
            raise ValueError(f"window {i} is not the size of the template")
    with nogil:
        for i in range(windows.shape[0]):
            score_bytes(path, &block[windows[i, START]], windows[i, PITCH], windows[i, ROWS],
                        windows[i, COLUMNS], &taps[0], &out[i, 0])


def score_signed_windows(int path, const int8_t[::1] block, const int64_t[:, ::1] windows,
                         const float[:, :, ::1] template, float[:, ::1] out):
    cdef ptrdiff_t i, rows = template.shape[0], columns = template.shape[1]
    check_windows(windows, block.shape[0], template.shape[2])
    for i in range(windows.shape[0]):
        if windows[i, ROWS] != rows or windows[i, COLUMNS] != columns or template.shape[2] % FEATURES:
            raise ValueError(f"window {i} is not the size of the template")
    with nogil:
        for i in range(windows.shape[0]):
            out[i, 0] = score_signed_bytes(path, &block[windows[i, START]], windows[i, PITCH], rows,
                                           columns * template.shape[2], &template[0, 0, 0])


def products(int path, const uint8_t[:, ::1] matrix, const float[:, ::1] vectors):
    if matrix.shape[1] % FEATURES or vectors.shape[0] % 4 or vectors.shape[1] != matrix.shape[1]:
        raise ValueError("the vectors do not fit the windows")
    result = np.empty((vectors.shape[0], matrix.shape[0]), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        row_products(path, &matrix[0, 0], matrix.shape[0], matrix.shape[1], &vectors[0, 0],
                     vectors.shape[0], &out[0, 0])
    return result


def sums(int path, const uint8_t[:, ::1] matrix, const float[:, ::1] factors):
    if matrix.shape[1] % FEATURES or factors.shape[0] % 4 or factors.shape[1] != matrix.shape[0]:
        raise ValueError("the factors do not fit the windows")
    result = np.zeros((factors.shape[0], matrix.shape[1]), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        add_rows(path, &matrix[0, 0], matrix.shape[0], matrix.shape[1], &factors[0, 0],
                 factors.shape[0], &out[0, 0])
    return result
