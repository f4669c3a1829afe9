# cython: boundscheck=False, wraparound=False, cdivision=True
"""Simplified models against projected pyramids. Wrapped by cascade.py."""

import numpy as np

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy

cdef extern from "cascade.h" nogil:
    """
    #define project(path, ...) ON_PATH(path, project)(__VA_ARGS__)
    #define respond(path, ...) ON_PATH(path, respond)(__VA_ARGS__)
    #define start_scores(path, ...) ON_PATH(path, start_scores)(__VA_ARGS__)
    #define add_part(path, ...) ON_PATH(path, add_part)(__VA_ARGS__)
    #define near_peaks(path, ...) ON_PATH(path, near_peaks)(__VA_ARGS__)
    """
    enum:
        FEATURES
        AXIS_PAIRS
        REACH
        SLACK

    ctypedef struct Projected:
        const uint16_t *cells
        ptrdiff_t plane, pitch

    ctypedef struct Sides:
        const int32_t *taps
        int rows, columns
        int16_t starts[2]
        float unit

    ctypedef struct Map:
        void *values
        ptrdiff_t pitch
        int rows, columns

    void project(int path, const float *cells, ptrdiff_t count, const float *axes, uint16_t *out,
                 ptrdiff_t plane)
    void respond(int path, const Projected *level, const Sides *filter, ptrdiff_t count,
                 int16_t *plain, int16_t *mirrored)
    void start_scores(int path, const Map *responses, float unit, float offset, const Map *scores)
    void add_part(int path, const Map *responses, int top, int left, const int16_t *costs,
                  float unit, int16_t *line, const Map *scores)
    int near_peaks(int path, const float *plain, const float *mirrored, ptrdiff_t pitch,
                   int columns, float least, float tolerance, int *found)

LONGEST_MOVE = REACH

# The columns of a pyramid's table.
cdef enum:
    START, ROWS, COLUMNS

cdef enum:
    WIDEST_VECTOR = 8  # floats

cdef struct Hit:
    int level, row, column, component, mirrored
    float score

cdef struct Hits:
    Hit *items
    size_t count, capacity


cdef class ProjectedLevels:
    """A HOG pyramid on the `axes`, with room to score its largest level. `outside` is the padding."""

    cdef uint16_t[:, ::1] planes
    cdef const int64_t[:, ::1] table
    cdef int path, pad_y, pad_x
    cdef ptrdiff_t most_cells, most_columns

    def __cinit__(self, int path, const float[::1] block, table, padding, const float[:, ::1] axes,
                  outside):
        cdef ptrdiff_t level, y, first, count, total = block.shape[0] // FEATURES
        self.path, self.table = path, table
        self.pad_y, self.pad_x = padding
        if not (self.pad_y and self.pad_x):
            raise ValueError("the cascade needs a padded pyramid")
        self.planes = outside.repeat(total + SLACK).reshape(AXIS_PAIRS, -1)
        with nogil:
            for level in range(self.table.shape[0]):
                count = self.table[level, COLUMNS]
                self.most_columns = max(self.most_columns, count)
                self.most_cells = max(self.most_cells,
                                      (self.table[level, ROWS] + 2) * (count + 2 * WIDEST_VECTOR))
                for y in range(self.pad_y, self.table[level, ROWS] - self.pad_y):
                    first = self.table[level, START] // FEATURES + y * count + self.pad_x
                    project(path, &block[first * FEATURES], (count - 2 * self.pad_x + 3) // 4 * 4,
                            &axes[0, 0], &self.planes[0, first], self.planes.shape[1])

    cdef bint responses(self, int level, const Sides *filter, int pad_y, int pad_x, int16_t *room,
                        Map *sides) noexcept nogil:
        """On a level with only this much of its padding. False if the filter does not fit."""
        cdef int rows = self.table[level, ROWS] - 2 * self.pad_y
        cdef int columns = self.table[level, COLUMNS] - 2 * self.pad_x
        cdef ptrdiff_t pitch = self.table[level, COLUMNS]
        cdef Map each = Map(room, pitch, rows + 2 * pad_y - filter.rows + 1,
                            columns + 2 * pad_x - filter.columns + 1)
        if min(rows, columns, each.rows, each.columns) <= 0:
            return False
        cdef ptrdiff_t first = (self.table[level, START] // FEATURES
                                + (self.pad_y - pad_y) * pitch + self.pad_x - pad_x)
        cdef Projected cells = Projected(&self.planes[0, first], self.planes.shape[1], pitch)
        sides[0] = sides[1] = each
        sides[1].values = room + self.most_cells + SLACK
        respond(self.path, &cells, filter, (each.rows - 1) * pitch + each.columns, room,
                <int16_t *>sides[1].values)
        return True


cdef struct Scratch:
    int16_t *responses
    int16_t *line
    int *found
    Map scores[2]


cdef void fill(float *values, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(count):
        values[i] = -INFINITY


cdef class Star:
    """A simplified root, and any parts: `filters` are cascade.py's `ProjectedFilter`s.

    `anchors` are sides × parts × 2, and `costs` sides × parts × moves down and across. The root may
    reach `overhang` cells outside the image, and a part twice that.
    """

    cdef Sides *filters
    cdef object arrays
    cdef const int64_t[:, :, ::1] anchors
    cdef const int16_t[:, :, ::1] costs
    cdef int parts, pad_y, pad_x
    cdef float offset, finest_offset

    def __cinit__(self, filters, anchors, costs, float offset, float finest_offset, overhang):
        cdef const int32_t[:, :, :, ::1] taps
        self.arrays, self.anchors, self.costs, self.parts = filters, anchors, costs, len(filters) - 1
        self.offset, self.finest_offset = offset, finest_offset
        self.pad_y, self.pad_x = overhang
        self.filters = <Sides *>calloc(len(filters), sizeof(Sides))
        if self.filters == NULL:
            raise MemoryError()
        for k, each in enumerate(filters):
            taps = each.taps
            self.filters[k].taps, self.filters[k].unit = &taps[0, 0, 0, 0], each.unit
            self.filters[k].rows, self.filters[k].columns = taps.shape[0], taps.shape[2]
            self.filters[k].starts[0], self.filters[k].starts[1] = each.starts
        if self.parts and (anchors.min() < 0 or anchors[..., 1].max() > 2 * self.filters.columns):
            raise ValueError("a part is anchored outside its root")

    def __dealloc__(self):
        free(self.filters)

    cdef bint score(self, ProjectedLevels levels, int level, int interval, Scratch *s) noexcept nogil:
        """Fill the scores of both sides, in the border that `near_peaks` needs."""
        cdef Map responses[2]
        cdef Map *scores
        cdef float *first
        cdef float offset = self.offset + self.finest_offset * (level < 2 * interval)
        cdef int side, part, y
        if not levels.responses(level, self.filters, self.pad_y, self.pad_x, s.responses, responses):
            return False
        for side in range(2):
            scores = s.scores + side
            scores.rows, scores.columns = responses[0].rows, responses[0].columns
            scores.pitch = scores.columns + 2 * WIDEST_VECTOR
            start_scores(levels.path, responses + side, self.filters.unit, offset, scores)
        for part in range(self.parts):
            if not levels.responses(level - interval, self.filters + 1 + part, 2 * self.pad_y,
                                    2 * self.pad_x, s.responses, responses):
                return False
            for side in range(2):  # A root's cell c starts at the fine cell 2c + 1.
                add_part(levels.path, responses + side, 1 + self.anchors[side, part, 0],
                         1 + self.anchors[side, part, 1], &self.costs[side, part, 0],
                         self.filters[1 + part].unit, s.line, s.scores + side)
        for side in range(2):
            first = <float *>s.scores[side].values
            fill(first - scores.pitch - 1, scores.pitch + 1)
            fill(first + scores.rows * scores.pitch, scores.pitch)
            for y in range(scores.rows):
                fill(first + y * scores.pitch + scores.columns, 2 * WIDEST_VECTOR)
        return True

    cdef int collect(self, ProjectedLevels levels, Scratch *s, float least, float tolerance, Hit corner,
                     Hits *hits) noexcept nogil:
        cdef const float *sides[2]
        cdef Hit *larger
        cdef int y, k, x, side, count
        for y in range(s.scores[0].rows):
            for side in range(2):
                sides[side] = <float *>s.scores[side].values + y * s.scores[0].pitch
            count = near_peaks(levels.path, sides[0], sides[1], s.scores[0].pitch,
                               s.scores[0].columns, least, tolerance, s.found)
            if hits.count + count > hits.capacity:
                larger = <Hit *>realloc(hits.items, (2 * (hits.count + count) + 1024) * sizeof(Hit))
                if larger == NULL:
                    return -1
                hits.items, hits.capacity = larger, 2 * (hits.count + count) + 1024
            for k in range(count):
                x, side = s.found[k] >> 1, s.found[k] & 1
                hits.items[hits.count + k] = Hit(corner.level, corner.row + y, corner.column + x,
                                                 corner.component, side, sides[side][x])
            hits.count += count
        return 0

    def near_peaks(self, ProjectedLevels levels, int component, int interval, float least,
                   float tolerance):
        """int32 rows of a place and its score's bits, in order of level, row, column and side.

        Parts lie `interval` levels finer than their root.
        """
        cdef int reach = 2 if self.parts else 1
        if reach * self.pad_y > levels.pad_y or reach * self.pad_x > levels.pad_x:
            raise ValueError(f"the pyramid needs a padding of {reach * self.pad_y, reach * self.pad_x}")
        cdef ptrdiff_t cells = levels.most_cells + SLACK, width = levels.most_columns + 2 * SLACK
        cdef int16_t[::1] responses = np.empty(2 * cells, np.int16)
        cdef int16_t[::1] line = np.empty(3 * width, np.int16)
        cdef int[::1] found = np.empty(2 * width, np.int32)
        cdef float[:, ::1] scores = np.empty((2, cells + width), np.float32)
        cdef Scratch s
        s.responses, s.line, s.found = &responses[0], &line[SLACK], &found[0]
        s.scores[0].values, s.scores[1].values = &scores[0, width], &scores[1, width]
        cdef Hits hits = Hits(NULL, 0, 0)
        cdef Hit corner = Hit(0, levels.pad_y - self.pad_y, levels.pad_x - self.pad_x, component, 0, 0)
        cdef int level, failed = 0
        cdef int[:, ::1] out
        least = max(least, -1e30)  # The border must not pass.
        with nogil:
            for level in range(interval, levels.table.shape[0]):
                if self.score(levels, level, interval, &s):
                    corner.level = level
                    failed |= self.collect(levels, &s, least, tolerance, corner, &hits)
        try:
            if failed:
                raise MemoryError()
            out = result = np.empty((hits.count, 6), np.int32)
            if hits.count:
                memcpy(&out[0, 0], hits.items, hits.count * sizeof(Hit))
            return result
        finally:
            free(hits.items)
