# cython: boundscheck=False, wraparound=False, cdivision=True
"""The two loops of evaluation that are too many small steps for NumPy."""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

ctypedef fused count_t:
    uint8_t
    int32_t


cdef inline double shared_area(const double* a, const double* b) noexcept nogil:
    cdef double width = min(a[2], b[2]) - max(a[0], b[0])
    cdef double height = min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0.0) * max(height, 0.0)


def touching_in_ranges(
    const double[:, ::1] first,
    const double[:, ::1] second,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
):
    cdef Py_ssize_t row, column, count = 0
    cdef double area
    # There is room for every pair, but memory that is never written costs nothing.
    room = int(np.subtract(stops, starts).sum())
    results = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    cdef int64_t[::1] rows = results[0], columns = results[1]
    cdef double[::1] shared = results[2]
    with nogil:
        for row in range(first.shape[0]):
            for column in range(starts[row], stops[row]):
                area = shared_area(&first[row, 0], &second[column, 0])
                rows[count], columns[count], shared[count] = row, column, area
                count += area > 0  # Otherwise the next pair takes its place.
    return tuple(each[:count] for each in results)


def areas_under_curves(
    const count_t[:, ::1] counts,
    const double[::1] scores,
    const uint8_t[::1] hits,
    const int64_t[::1] images,
    const int64_t[::1] positives,
    const double[::1] steps,
):
    cdef Py_ssize_t used = hits.shape[0], draw, index, points, step
    while used and not hits[used - 1]:  # What scores under the last hit changes no AP.
        used -= 1
    while 0 < used < hits.shape[0] and scores[used] == scores[used - 1]:
        used += 1
    cdef const int64_t[::1] holders = np.flatnonzero(positives).astype(np.int64, copy=False)
    cdef double[::1] found_at = np.zeros(used + 1), precision = np.zeros(used + 1)
    results = np.empty(counts.shape[0])
    cdef double[::1] areas = results
    cdef int64_t wanted, predicted, found
    cdef double best, area
    cdef bint has_hit
    with nogil:
        for draw in range(counts.shape[0]):
            wanted = 0
            for index in range(holders.shape[0]):
                wanted += counts[draw, holders[index]] * positives[holders[index]]
            if not wanted:
                areas[draw] = NAN
                continue

            # The curve has a point after each run of equal scores that holds a hit. Point 0 is none.
            points, predicted, found, has_hit = 0, 0, 0, False
            for index in range(used):
                predicted += counts[draw, images[index]]
                found += counts[draw, images[index]] * hits[index]
                has_hit |= hits[index]
                if has_hit and (index + 1 == used or scores[index + 1] != scores[index]):
                    points, has_hit = points + 1, False
                    found_at[points] = found
                    precision[points] = <double>found / max(predicted, 1)

            best, area = 0, 0
            if steps.shape[0]:
                for step in reversed(range(steps.shape[0])):
                    while points and found_at[points] / wanted >= steps[step]:
                        best, points = max(best, precision[points]), points - 1
                    area += best
                area /= steps.shape[0]
            else:
                for index in range(points, 0, -1):
                    best = max(best, precision[index])
                    area += best * (found_at[index] - found_at[index - 1])
                area /= wanted
            areas[draw] = area
    return results
