# cython: boundscheck=False, wraparound=False, cdivision=True
"""Blobs, their gradients, and nearest descriptors. Wrapped by keypoints.py."""

import numpy as np

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

cdef extern from "keypoints.h" nogil:
    """
    #define run_peaks(path, ...) ON_PATH(path, blob_peaks)(__VA_ARGS__)
    #define run_harmonics(path, ...) ON_PATH(path, patch_harmonics)(__VA_ARGS__)
    #define run_tree(path, ...) ON_PATH(path, nearest_in_tree)(__VA_ARGS__)
    """
    enum:
        DESCRIPTOR_BYTES
        LEAF_SIZE
        HARMONICS
        PEAK_MARGIN

    ctypedef struct Peak:
        pass
    ctypedef struct Patch:
        pass
    ctypedef struct ScaleSpace:
        const float *pixels
        int levels, side

    int run_peaks(int path, ScaleSpace space, const uint8_t *inside, float least_strength,
                  float most_elongation, Peak *peaks, float *differences)
    void run_harmonics(int path, ScaleSpace space, const Patch *patches, int count,
                       const float *grid, int samples, int from_root, float *out, float *gradients)
    void run_tree(int path, const int8_t *descriptors, const int32_t *owners, int count,
                  const int16_t *directions, int32_t *nearest, int32_t *distances, int64_t *order)


cdef ScaleSpace _space(const float[:, :, ::1] blurred) except *:
    if blurred.shape[0] < 2 or blurred.shape[1] < 3 or blurred.shape[1] != blurred.shape[2]:
        raise ValueError("a scale space is two or more squares of at least 3 pixels")
    return ScaleSpace(&blurred[0, 0, 0], blurred.shape[0], blurred.shape[1])


def peaks(int path, const float[:, :, ::1] blurred, const uint8_t[:, ::1] inside,
          float least_strength, float most_elongation):
    cdef ScaleSpace space = _space(blurred)
    if inside.shape[0] != space.side or inside.shape[1] != space.side:
        raise ValueError("the mask must have the image's shape")
    cdef int count, size = (space.levels - 1) * space.side * space.side
    result = np.empty((size, 5), np.float32)
    cdef float[:, ::1] out = result
    cdef float[::1] differences = np.empty(size + PEAK_MARGIN, np.float32)
    differences[size:] = 0
    with nogil:
        count = run_peaks(path, space, &inside[0, 0], least_strength, most_elongation,
                          <Peak *>&out[0, 0], &differences[0])
    return result[:count].copy()


def harmonics(int path, const float[:, :, ::1] blurred, const float[:, ::1] patches,
              const float[:, ::1] grid, bint from_root):
    cdef ScaleSpace space = _space(blurred)
    if patches.shape[1] != 6 or grid.shape[0] != 2:
        raise ValueError("a patch is six numbers, and a grid two rows")
    result = np.zeros((patches.shape[0], HARMONICS, 2, grid.shape[1]), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef float[::1] gradients = np.zeros(2 * (space.side + 3) ** 2, np.float32)
    with nogil:
        run_harmonics(path, space, <const Patch *>&patches[0, 0], patches.shape[0], &grid[0, 0],
                      grid.shape[1], from_root, &out[0, 0, 0, 0], &gradients[0])
    return result


def tree(int path, const int8_t[:, ::1] descriptors, const int32_t[::1] owners,
         const int16_t[:, ::1] directions):
    cdef int count = descriptors.shape[0]
    if descriptors.shape[1] != DESCRIPTOR_BYTES or directions.shape[1] != DESCRIPTOR_BYTES:
        raise ValueError(f"descriptors and directions have {DESCRIPTOR_BYTES} dimensions")
    if owners.shape[0] != count or count > (<int64_t>LEAF_SIZE << min(directions.shape[0], 32)):
        raise ValueError("there are too few owners or directions for these descriptors")
    nearest, distances = np.empty((2, count), np.int32)
    cdef int32_t[::1] rows = nearest, squares = distances
    cdef int64_t[::1] order = np.empty(count, np.int64)
    with nogil:
        run_tree(path, &descriptors[0, 0], &owners[0], count, &directions[0, 0], &rows[0],
                 &squares[0], &order[0])
    return nearest, distances
