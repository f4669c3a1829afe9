# cython: boundscheck=False, wraparound=False, cdivision=True
"""Simplified models against projected pyramids. Wrapped by cascade.py."""

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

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
        MOST_COLUMNS
        REACH
        SLACK

    ctypedef struct Projected:
        const uint16_t *cells
        ptrdiff_t plane, pitch

    ctypedef struct Sides:
        const int32_t *taps
        int rows, pairs, columns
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
    WIDEST_VECTOR = 16  # floats
    BINS = 4096  # of a histogram of scores, around zero
    BINS_PER_UNIT = 256

cdef struct Hit:
    int level, row, column, component, mirrored
    float score

cdef struct Best:
    # Hits as they are found, and a histogram of their scores. The `bar` is the edge of the highest
    # bin that has the `wanted` count `above` it. Scores from `sure` up are kept, and not counted.
    Hit *hits
    ptrdiff_t count, capacity, wanted, above
    float sure, bar
    int lowest_bin
    int histogram[BINS]


cdef int offer(Best *best, Hit hit) noexcept nogil:
    cdef Hit *larger
    if not hit.score >= best.bar:
        return 0
    if best.count == best.capacity:
        larger = <Hit *>realloc(best.hits, (2 * best.capacity + 2048) * sizeof(Hit))
        if larger == NULL:
            return -1
        best.hits, best.capacity = larger, 2 * best.capacity + 2048
    best.hits[best.count] = hit
    best.count += 1
    if hit.score >= best.sure:
        return 0
    best.above += 1
    cdef float bin = min(max(hit.score * BINS_PER_UNIT, -BINS // 2), BINS // 2 - 1)
    best.histogram[<int>bin - (bin < <int>bin) + BINS // 2] += 1  # `floorf` is slow before SSE4.
    while best.above - best.histogram[best.lowest_bin] >= best.wanted:
        best.above -= best.histogram[best.lowest_bin]
        best.lowest_bin += 1
        best.bar = <float>(best.lowest_bin - BINS // 2) / BINS_PER_UNIT
    return 0


cdef object best_locations(const Best *best):
    """In the order found. Of equal scores at the bar, the first are kept."""
    cdef float[::1] scores = np.empty(best.above, np.float32)
    cdef int[:, ::1] locations = np.empty((best.count, 5), np.int32)
    cdef ptrdiff_t i, count = 0, ties = best.wanted
    cdef float bar = best.bar
    if best.above > best.wanted:
        for i in range(best.count):
            if bar <= best.hits[i].score < best.sure:
                scores[count], count = best.hits[i].score, count + 1
        scores.base.partition(count - best.wanted)
        bar = scores[count - best.wanted]
        for i in range(count - best.wanted, count):
            ties -= scores[i] > bar
    count = 0
    for i in range(best.count):
        ties -= best.hits[i].score == bar
        if best.hits[i].score > bar or best.hits[i].score == bar and ties >= 0:
            memcpy(&locations[count, 0], best.hits + i, 5 * sizeof(int))
            count += 1
    return locations.base[:count]


cdef struct Level:
    ptrdiff_t first  # its top left cell, in a plane
    int rows, columns  # without padding


cdef class ProjectedLevels:
    """A HOG pyramid on the `axes`, in a `gap` (rows, columns) of cells that are `outside`.

    One gap serves as the padding of both the rows, or the levels, that it lies between.
    """

    cdef uint16_t[:, ::1] planes
    cdef Level *levels
    cdef int path, count, pad_y, pad_x, gap_y, gap_x
    cdef ptrdiff_t most_cells, most_columns  # of any map

    def __cinit__(self, int path, const float[::1] block, const int64_t[:, ::1] table, padding, gap,
                  const float[:, ::1] axes, const uint16_t[::1] outside):
        cdef uint16_t *plane
        cdef uint16_t pair
        cdef ptrdiff_t k, y, start, width, pitch = 0, total = 0
        cdef Level *level
        self.path, self.count = path, table.shape[0]
        (self.pad_y, self.pad_x), (self.gap_y, self.gap_x) = padding, gap
        if min(self.pad_y, self.pad_x) < 1:  # `project` reads past the end of a row.
            raise ValueError("the cascade needs a padded pyramid")
        self.levels = <Level *>calloc(self.count, sizeof(Level))
        if self.levels == NULL:
            raise MemoryError()
        for k in range(self.count):
            level = self.levels + k
            level.rows = max(table[k, ROWS] - 2 * self.pad_y, 0)
            level.columns = max(table[k, COLUMNS] - 2 * self.pad_x, 0)
            level.first = total + self.gap_y * max(pitch, level.columns + self.gap_x) + self.gap_x
            pitch = level.columns + self.gap_x
            total = level.first + level.rows * pitch
            width = pitch + self.gap_x + WIDEST_VECTOR
            self.most_columns = max(self.most_columns, width)
            self.most_cells = max(self.most_cells, (level.rows + 2 * self.gap_y + 2) * width)
        self.planes = np.empty((AXIS_PAIRS, total + self.gap_y * pitch + SLACK), np.uint16)
        with nogil:
            for k in range(AXIS_PAIRS):
                plane, pair = &self.planes[k, 0], outside[k]
                for y in range(self.planes.shape[1]):
                    plane[y] = pair
            for k in range(self.count):
                level = self.levels + k
                for y in range(level.rows):
                    start = ((self.pad_y + y) * table[k, COLUMNS] + self.pad_x) * FEATURES
                    project(path, &block[table[k, START] + start], level.columns, &axes[0, 0],
                            &self.planes[0, level.first + y * (level.columns + self.gap_x)],
                            self.planes.shape[1])

    def __dealloc__(self):
        free(self.levels)

    cdef bint responses(self, int k, const Sides *filter, int pad_y, int pad_x, int16_t *room,
                        Map *sides) noexcept nogil:
        """On level k, with this much padding. False if the filter does not fit."""
        cdef Level level = self.levels[k]
        cdef ptrdiff_t pitch = level.columns + self.gap_x
        cdef Map each = Map(room, pitch, level.rows + 2 * pad_y - filter.rows + 1,
                            level.columns + 2 * pad_x - filter.columns + 1)
        if min(level.rows, level.columns, each.rows, each.columns) <= 0:
            return False
        cdef Projected cells = Projected(&self.planes[0, level.first - pad_y * pitch - pad_x],
                                         self.planes.shape[1], pitch)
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


cdef class Simplified:
    """A simplified root, and any parts: `filters` are cascade.py's `ProjectedFilter`s.

    `anchors` are sides × parts × 2, and `costs` sides × parts × displacements down and across. The root may
    reach `overhang` cells outside the image. A candidate may score `margin`
    less than a threshold, and `tolerance` less than a neighbour.
    """

    cdef Sides *filters
    cdef object arrays
    cdef const int64_t[:, :, ::1] anchors
    cdef const int16_t[:, :, ::1] costs
    cdef int parts, pad_y, pad_x
    cdef float offset, finest_offset, margin, tolerance

    def __cinit__(self, filters, anchors, costs, offsets, overhang, margin, tolerance):
        cdef const int32_t[:, :, :, ::1] taps
        self.arrays, self.anchors, self.costs, self.parts = filters, anchors, costs, len(filters) - 1
        self.offset, self.finest_offset = offsets
        self.margin, self.tolerance = margin, tolerance
        self.pad_y, self.pad_x = overhang
        self.filters = <Sides *>calloc(len(filters), sizeof(Sides))
        if self.filters == NULL:
            raise MemoryError()
        for k, each in enumerate(filters):
            if each.columns > MOST_COLUMNS:
                raise ValueError("a filter is too wide for the cascade")
            taps = each.taps
            self.filters[k].taps, self.filters[k].unit = &taps[0, 0, 0, 0], each.unit
            self.filters[k].rows, self.filters[k].columns = taps.shape[2], each.columns
            self.filters[k].pairs = taps.shape[1]
            self.filters[k].starts[0], self.filters[k].starts[1] = each.starts
        if self.parts and (anchors.min() < 0 or anchors[..., 1].max() > 2 * self.filters.columns):
            raise ValueError("a part is anchored outside its root")

    def __dealloc__(self):
        free(self.filters)

    cdef bint score(self, ProjectedLevels levels, int level, int interval, Scratch *s) noexcept nogil:
        """Fill the scores of both sides, in the border that `near_peaks` needs."""
        cdef Map responses[2]
        cdef Map *scores
        cdef const Sides *filter
        cdef float *first
        cdef float offset = self.offset + self.finest_offset * (level < 2 * interval)
        cdef int side, part, y
        if not levels.responses(level, self.filters, self.pad_y, self.pad_x, s.responses, responses):
            return False
        for side in range(2):
            scores = s.scores + side
            scores.rows, scores.columns = responses[0].rows, responses[0].columns
            scores.pitch = scores.columns + WIDEST_VECTOR
            start_scores(levels.path, responses + side, self.filters.unit, offset, scores)
        for part in range(self.parts):
            filter = self.filters + 1 + part  # Its map ends where it lies wholly outside the image.
            if not levels.responses(level - interval, filter, filter.rows, filter.columns,
                                    s.responses, responses):
                return False
            for side in range(2):  # A root's cell c starts at the fine cell 2c + 1.
                add_part(levels.path, responses + side,
                         1 + self.anchors[side, part, 0] - 2 * self.pad_y + filter.rows,
                         1 + self.anchors[side, part, 1] - 2 * self.pad_x + filter.columns,
                         &self.costs[side, part, 0], filter.unit, s.line, s.scores + side)
        for side in range(2):
            first = <float *>s.scores[side].values
            fill(first - scores.pitch - 1, scores.pitch + 1)
            fill(first + scores.rows * scores.pitch, scores.pitch)
            for y in range(scores.rows):
                fill(first + y * scores.pitch + scores.columns, WIDEST_VECTOR)
        return True

    cdef int offer_peaks(self, ProjectedLevels levels, int component, int interval, float threshold,
                         Scratch *s, Best *best) noexcept nogil:
        cdef const float *sides[2]
        cdef int top = levels.pad_y - self.pad_y, left = levels.pad_x - self.pad_x
        cdef int level, y, k, x, side
        for level in range(interval, levels.count):
            for y in range(s.scores[0].rows if self.score(levels, level, interval, s) else 0):
                for side in range(2):
                    sides[side] = <float *>s.scores[side].values + y * s.scores[0].pitch
                for k in range(near_peaks(
                        levels.path, sides[0], sides[1], s.scores[0].pitch, s.scores[0].columns,
                        max(threshold - self.margin, best.bar), self.tolerance, s.found)):
                    x, side = s.found[k] >> 1, s.found[k] & 1
                    if offer(best, Hit(level, top + y, left + x, component, side, sides[side][x])):
                        return -1
        return 0


def candidates(ProjectedLevels levels, stars, int interval, float threshold, ptrdiff_t wanted,
               float sure):
    """The locations of all near-peaks that reach `sure`, and of the `wanted` best others.

    They are in order of star, level, row, column and side. Parts lie `interval` levels finer than their root.
    """
    cdef ptrdiff_t cells = levels.most_cells + SLACK, width = levels.most_columns + 2 * SLACK
    cdef int16_t[::1] shorts = np.empty(2 * cells + 5 * width, np.int16)
    cdef float[::1] floats = np.empty(2 * (cells + width), np.float32)
    cdef int[::1] found = np.empty(2 * width, np.int32)
    cdef Scratch s
    s.responses, s.line, s.found = &shorts[0], &shorts[2 * cells + 2 * width], &found[0]
    s.scores[0].values, s.scores[1].values = &floats[width], &floats[cells + 2 * width]
    cdef Best best
    memset(&best, 0, sizeof(best))
    best.wanted, best.sure, best.bar = max(wanted, 1), sure, -FLT_MAX  # above the maps' borders

    cdef Simplified star
    cdef const Sides *last
    cdef int component, failed = 0
    cdef size_t[::1] addresses = np.empty(len(stars), np.uintp)  # to reach them without the GIL
    for component, star in enumerate(stars):
        last = star.filters + star.parts
        if (star.pad_y > min(levels.pad_y, levels.gap_y) or star.pad_x > min(levels.pad_x, levels.gap_x)
                or star.parts and (last.rows > levels.gap_y or last.columns > levels.gap_x)):
            raise ValueError("the pyramid has too little padding")
        addresses[component] = <size_t><void *>star
    try:
        with nogil:
            for component in range(addresses.shape[0]):
                failed |= (<Simplified><void *>addresses[component]).offer_peaks(
                    levels, component, interval, threshold, &s, &best)
        if failed:
            raise MemoryError()
        return best_locations(&best)
    finally:
        free(best.hits)
