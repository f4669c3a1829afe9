# cython: boundscheck=False, wraparound=False, cdivision=True
"""Projecting and resampling a network's map. Wrapped by projection.py."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int16_t, int64_t

cdef extern from "maps.h" nogil:
    """
    #define project_cells(path, ...) ON_PATH(path, project)(__VA_ARGS__)
    #define resample_cells(path, ...) ON_PATH(path, resample)(__VA_ARGS__)
    """
    enum:
        PROJECTED_AT_ONCE

    ctypedef struct Axis:
        double start, step
        int count, length

    void project_cells(int path, const int8_t *values, const float *steps, ptrdiff_t cells,
                       int inputs, const int16_t *matrix, float unit, const float *offset,
                       int channels, float *out, int16_t *scratch)
    void resample_cells(int path, const float *cells, int channels, Axis down, Axis across,
                        float length, float *out, float *scratch)


def project(int path, const int8_t[:, :, ::1] values, const float[:, ::1] steps,
            int inputs, const int16_t[:, :, ::1] matrix, float unit, const float[::1] offset):
    cdef int channels = matrix.shape[1]
    if values.shape[2] != inputs or offset.shape[0] != channels or channels % 32:
        raise ValueError(f"a map of {values.shape[2]} channels, where {inputs} are expected")
    result = np.empty((values.shape[0], values.shape[1], channels), np.float32)
    cdef float[:, :, ::1] out = result
    cdef int16_t[::1] scratch = np.zeros(PROJECTED_AT_ONCE * 2 * matrix.shape[0], np.int16)
    with nogil:
        project_cells(path, &values[0, 0, 0], &steps[0, 0], values.shape[0] * values.shape[1],
                      inputs, &matrix[0, 0, 0], unit, &offset[0], channels, &out[0, 0, 0],
                      &scratch[0])
    return result


def resample(int path, const float[:, :, ::1] cells, const double[:, ::1] grids,
             const int64_t[:, ::1] table, float length, float[::1] block):
    """A row of `grids` is top, left, and the steps down and across; one of `table` is the start in
    `block` (-1 to leave it out), rows and columns."""
    cdef float[::1] scratch = np.empty(cells.shape[1] * cells.shape[2], np.float32)
    cdef Py_ssize_t i
    with nogil:
        for i in range(table.shape[0]):
            if table[i, 0] >= 0:
                resample_cells(path, &cells[0, 0, 0], cells.shape[2],
                               Axis(grids[i, 0], grids[i, 2], table[i, 1], cells.shape[0]),
                               Axis(grids[i, 1], grids[i, 3], table[i, 2], cells.shape[1]),
                               length, &block[table[i, 0]], &scratch[0])
