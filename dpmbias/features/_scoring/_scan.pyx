# cython: boundscheck=False, wraparound=False, cdivision=True
"""Filters against pyramids. Wrapped by the modules beside it."""

import numpy as np

from dpmbias.features._hog._hog import aligned_floats

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport INT64_MAX, int8_t, int16_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

cdef extern from "scan.h" nogil:
    """
    #define exact_score(path, ...) ON_PATH(path, exact_score)(__VA_ARGS__)
    #define exact_scores(path, ...) ON_PATH(path, exact_scores)(__VA_ARGS__)
    #define window_scores(path, ...) ON_PATH(path, window_scores)(__VA_ARGS__)
    #define to_bytes(path, ...) ON_PATH(path, to_bytes)(__VA_ARGS__)
    #define estimate_scores(path, ...) ON_PATH(path, estimate_scores)(__VA_ARGS__)
    #define place_at_anchor(path, ...) ON_PATH(path, place_part)(__VA_ARGS__)
    """
    enum:
        CHANNEL_PAIRS
        LEVELS_OF_ONE
        ESTIMATE_SLACK
        WINDOWS_AT_ONCE

    ctypedef struct View:
        const float *cells
        const uint8_t *bytes
        ptrdiff_t pitch
        int rows, columns, channels

    ctypedef struct Filter:
        const float *taps
        const int8_t *bytes
        int rows, columns
        float intercept
        int16_t starts[CHANNEL_PAIRS]
        int16_t multiples[CHANNEL_PAIRS]
        float unit, offset, margin

    ctypedef struct Responses:
        float *values
        uint8_t *known

    size_t RESPONSE_FLOATS(int rows, int columns)
    size_t RESPONSE_BLOCKS(int rows, int columns)
    float exact_score(int path, const View *view, const Filter *filter, int y, int x)
    void exact_scores(int path, const View *view, const Filter *filter, float *scores)
    void window_scores(int path, const View *windows, const Filter *filters, int step, int count,
                       float **scores)
    void to_bytes(int path, const float *features, ptrdiff_t count, uint8_t *out)
    void estimate_scores(int path, const View *view, const Filter *sides, float *scores)
    float place_at_anchor(int path, const View *view, const Filter *part, const float *costs, int y,
                          int x, Responses responses, int8_t *move)

FEATURE_STEPS = LEVELS_OF_ONE

# The columns of a pyramid's table.
cdef enum:
    START, ROWS, COLUMNS

# The columns of a table of locations.
cdef enum:
    LEVEL, ROW, COLUMN, COMPONENT, MIRRORED

cdef enum:
    ROW_BITS = 22

cdef struct Hit:
    int level, row, column, component, mirrored
    float score

cdef struct Hits:
    Hit *items
    size_t count, capacity


cdef class Filters:
    """Templates of one shape, each followed by its mirror image if `sides` is 2."""

    cdef Filter *items
    cdef readonly int count, sides, channels
    cdef object arrays

    def __cinit__(self, const float[:, :, :, ::1] taps, const float[::1] intercepts, rounded):
        cdef const int8_t[:, :, ::1] weights
        cdef const int16_t[:, ::1] starts, multiples
        cdef Filter *each
        cdef int k
        self.count, self.channels, self.arrays = taps.shape[0], taps.shape[3], (taps, rounded)
        self.sides = 1 if rounded is None else 2
        self.items = <Filter *>calloc(self.count, sizeof(Filter))
        if self.items == NULL:
            raise MemoryError()
        for k in range(self.count):
            each = self.items + k
            each.taps, each.intercept = &taps[k, 0, 0, 0], intercepts[k]
            each.rows, each.columns = taps.shape[1], taps.shape[2]
            if rounded is not None:
                weights, starts, multiples = rounded.weights, rounded.starts, rounded.multiples
                each.bytes, each.unit = &weights[k, 0, 0], rounded.units[k]
                each.offset, each.margin = rounded.offsets[k] + intercepts[k], rounded.margins[k]
                memcpy(each.starts, &starts[k, 0], sizeof(each.starts))
                memcpy(each.multiples, &multiples[k, 0], sizeof(each.multiples))

    def __dealloc__(self):
        free(self.items)


cdef class Levels:
    """A pyramid as the kernels read it."""

    cdef const float[::1] block
    cdef uint8_t[::1] room
    cdef const int64_t[:, ::1] table
    cdef int path, channels, pad_y, pad_x
    cdef bint has_bytes

    def __cinit__(self, int path, block, table, int channels, padding):
        self.path, self.block, self.table, self.channels = path, block, table, channels
        self.pad_y, self.pad_x = padding
        self.room = None

    cdef int reserve_bytes(self) except -1:
        """For estimates, which read HOG's cells as bytes, after `fill_bytes`."""
        if self.room is None:
            self.room = aligned_floats(self.block.shape[0] // 4).view(np.uint8)
        return 0

    cdef void fill_bytes(self) noexcept nogil:
        if self.room is not None and not self.has_bytes:
            to_bytes(self.path, &self.block[0], self.block.shape[0], &self.room[0])
            self.has_bytes = True

    cdef View view(self, int level, int pad_y, int pad_x) noexcept nogil:
        """A level with only this much of its padding; empty if it has no cell of the image."""
        cdef int rows = self.table[level, ROWS] - 2 * self.pad_y
        cdef int columns = self.table[level, COLUMNS] - 2 * self.pad_x
        cdef ptrdiff_t pitch = self.table[level, COLUMNS] * self.channels
        cdef ptrdiff_t start = (self.table[level, START] + (self.pad_y - pad_y) * pitch
                                + (self.pad_x - pad_x) * self.channels)
        if rows <= 0 or columns <= 0:
            return View(NULL, NULL, 0, 0, 0, 0)
        cdef View view = View(&self.block[start], NULL, pitch, rows + 2 * pad_y,
                              columns + 2 * pad_x, self.channels)
        if self.room is not None:
            view.bytes = &self.room[start]
        return view

    cdef int check(self, Filters filters, int pad_y, int pad_x) except -1:
        if pad_y > self.pad_y or pad_x > self.pad_x:
            raise ValueError(f"the pyramid needs a padding of {(pad_y, pad_x)}")
        if filters.channels != self.channels:
            raise ValueError("the pyramid holds other features than the templates")
        return 0


cdef struct Scan:
    # One component on one level. `scores` holds a map for each template: [row][column][side].
    View view
    const Filter *filters
    float *scores
    ptrdiff_t map_length
    int path, count, sides, rows, columns
    float margin
    Hit corner  # the location of its first position


cdef bint fill_maps(const Scan *s, float threshold) noexcept nogil:
    """Fill the maps, and say whether any exact score may reach `threshold`."""
    cdef ptrdiff_t i, length = <ptrdiff_t>s.sides * s.rows * s.columns
    cdef int k, reaches = 0
    cdef float *scores
    for k in range(s.count // s.sides if length else 0):
        scores = s.scores + k * s.map_length
        if s.sides == 2:
            estimate_scores(s.path, &s.view, s.filters + 2 * k, scores)
        else:
            exact_scores(s.path, &s.view, s.filters + k, scores)
        for i in range(length):
            reaches |= scores[i] + s.margin >= threshold
    return reaches


cdef inline float estimate_at(const Scan *s, ptrdiff_t position) noexcept nogil:
    cdef const float *sides = s.scores + position * s.sides
    cdef float best = max(sides[0], sides[s.sides - 1])
    cdef int k = s.sides
    while k < s.count:
        sides, k = sides + s.map_length, k + s.sides
        best = max(best, sides[0], sides[s.sides - 1])
    return best


cdef float score_at(const Scan *s, int y, int x, int *mirrored) noexcept nogil:
    """The exact best score, from the filters whose estimates could be the best."""
    cdef ptrdiff_t position = <ptrdiff_t>y * s.columns + x
    cdef float score, best = -INFINITY, estimate = estimate_at(s, position)
    cdef int k
    mirrored[0] = 0
    if s.sides == 1:
        return estimate
    for k in range(s.count):
        if s.scores[k // 2 * s.map_length + 2 * position + k % 2] >= estimate - 2 * s.margin:
            score = exact_score(s.path, &s.view, s.filters + k, y, x)
            if score > best:
                best, mirrored[0] = score, k % 2
    return best


cdef bint is_beaten(const Scan *s, int y, int x, float score, bint exactly) noexcept nogil:
    """Whether a neighbour scores more: surely by its estimate, or else `exactly`."""
    cdef int i, j, side
    cdef float other
    for j in range(max(y - 1, 0), min(y + 2, s.rows)):
        for i in range(max(x - 1, 0), min(x + 2, s.columns)):
            other = estimate_at(s, <ptrdiff_t>j * s.columns + i)
            if other - s.margin > score:
                return True
            if exactly and other + s.margin > score and (i != x or j != y):
                if score_at(s, j, i, &side) > score:
                    return True
    return False


cdef int collect(const Scan *s, float threshold, bint peaks, Hits *hits) noexcept nogil:
    """Append the positions that pass. An estimate only ever rules a position out."""
    cdef Hit hit = s.corner
    cdef Hit *larger
    cdef float estimate
    cdef int y, x
    for y in range(s.rows):
        for x in range(s.columns):
            estimate = estimate_at(s, <ptrdiff_t>y * s.columns + x) + s.margin
            if not estimate >= threshold or (peaks and is_beaten(s, y, x, estimate, False)):
                continue
            hit.score = score_at(s, y, x, &hit.mirrored)
            if not hit.score >= threshold or (peaks and is_beaten(s, y, x, hit.score, True)):
                continue
            if hits.count == hits.capacity:
                larger = <Hit *>realloc(hits.items, (2 * hits.capacity + 1024) * sizeof(Hit))
                if larger == NULL:
                    return -1
                hits.items, hits.capacity = larger, 2 * hits.capacity + 1024
            hit.row, hit.column = s.corner.row + y, s.corner.column + x
            hits.items[hits.count] = hit
            hits.count += 1
    return 0


cdef object prepare_scans(Levels levels, Filters filters, int component, overhang, Scan *scans):
    """Set up one component's scan of each level, and return the array that holds their maps."""
    cdef int k, level, pad_y = overhang[0], pad_x = overhang[1]
    cdef ptrdiff_t total = 0
    cdef Scan s
    levels.check(filters, pad_y, pad_x)
    if filters.sides == 2:
        levels.reserve_bytes()
    s.path, s.filters, s.count, s.sides = levels.path, filters.items, filters.count, filters.sides
    s.margin = 0
    for k in range(s.count):
        s.margin = max(s.margin, s.filters[k].margin)
    for level in range(levels.table.shape[0]):
        s.view = levels.view(level, pad_y, pad_x)
        s.rows = max(s.view.rows - s.filters.rows + 1, 0)
        s.columns = max(s.view.columns - s.filters.columns + 1, 0)
        s.corner = Hit(level, levels.pad_y - pad_y, levels.pad_x - pad_x, component, 0, 0)
        scans[level] = s
        total += <ptrdiff_t>s.sides * s.rows * s.columns
    cdef float[:, ::1] maps = np.empty((s.count // s.sides, total + ESTIMATE_SLACK), np.float32)
    total = 0
    for level in range(levels.table.shape[0]):
        scans[level].scores, scans[level].map_length = &maps[0, total], maps.shape[1]
        total += <ptrdiff_t>s.sides * scans[level].rows * scans[level].columns
    return maps.base


def scan(Levels levels, components, overhangs, float threshold, float least, bint peaks):
    """The positions that score `least`, if any may reach `threshold`. `components` are `Filters`.

    Each is an int32 row of its location and its score's bits.
    """
    cdef ptrdiff_t k, depth = levels.table.shape[0], count = len(components) * depth
    cdef int reaches = 0, failed = 0
    cdef Hits hits = Hits(NULL, 0, 0)
    cdef int[:, ::1] out
    cdef Scan *scans = <Scan *>calloc(count + 1, sizeof(Scan))
    try:
        if scans == NULL:
            raise MemoryError()
        # The scans point into these arrays, which must live until they end.
        maps = [prepare_scans(levels, components[k], k, overhangs[k], scans + k * depth)
                for k in range(len(components))]
        with nogil:
            levels.fill_bytes()
            for k in range(count):
                reaches |= fill_maps(scans + k, threshold)
            for k in range(count if reaches else 0):
                failed |= collect(scans + k, least, peaks, &hits)
        if failed:
            raise MemoryError()
        out = found = np.empty((hits.count, 6), np.int32)
        if hits.count:
            memcpy(&out[0, 0], hits.items, hits.count * sizeof(Hit))
        return found
    finally:
        free(scans)
        free(hits.items)


cdef inline int64_t position(const int[:, :] locations, ptrdiff_t i) noexcept nogil:
    """One number that rises with component, level, row and column."""
    return (((<int64_t>locations[i, COMPONENT] << 13 | locations[i, LEVEL]) << ROW_BITS
             | locations[i, ROW]) << ROW_BITS) + locations[i, COLUMN]


def best_at_each_position(const int[:, :] locations, const float[:] scores, float least, bint peaks):
    """The indices of each position's first best hit, if it scores `least`.

    With `peaks`, no neighbour may be better. The hits are in order of component, level, row and column.
    """
    cdef ptrdiff_t i, j, row, count = 0, total = locations.shape[0]
    result = np.empty(total, np.int64)
    cdef int64_t[::1] kept = result, positions = np.empty(total + 1, np.int64)
    cdef ptrdiff_t[3] firsts = [0, 0, 0]  # in the row above, its own row and the one below
    cdef int64_t middle
    cdef bint beaten
    for i in range(total):
        positions[i] = position(locations, i)
    positions[total] = INT64_MAX  # It ends every search.
    for i in range(total):
        if not scores[i] >= least:
            continue
        beaten = False
        for row in range(1 - peaks, 2 + peaks):
            j, middle = firsts[row], positions[i] + (row - 1) * (1 << ROW_BITS)
            while positions[j] < middle - peaks:
                j += 1
            firsts[row] = j
            while positions[j] <= middle + peaks:
                beaten |= scores[j] > scores[i] or (
                    scores[j] == scores[i] and j < i and positions[j] == positions[i])
                j += 1
        kept[count] = i
        count += not beaten
    return result[:count]


cdef int respond(Levels levels, const Filter *filters, int sides, const int[:, :] locations,
                 int component, float[:, ::1] out) except -1 nogil:
    cdef View windows[2][WINDOWS_AT_ONCE]  # that wait for the kernel, by side
    cdef float *scores[2][WINDOWS_AT_ONCE]
    cdef int[2] waiting = [0, 0]
    cdef int side, k, count = out.shape[1]
    cdef ptrdiff_t i
    cdef View view
    for i in range(locations.shape[0]):
        if locations[i, COMPONENT] != component:
            continue
        if not 0 <= locations[i, LEVEL] < levels.table.shape[0]:
            raise IndexError(f"the pyramid has no level {locations[i, LEVEL]}")
        view, side = levels.view(locations[i, LEVEL], levels.pad_y, levels.pad_x), locations[i, MIRRORED]
        if not (0 <= locations[i, ROW] <= view.rows - filters.rows
                and 0 <= locations[i, COLUMN] <= view.columns - filters.columns
                and 0 <= side < sides):
            raise IndexError(f"window {i} lies outside its pyramid")
        view.cells += locations[i, ROW] * view.pitch + locations[i, COLUMN] * view.channels
        for k in range(waiting[side], WINDOWS_AT_ONCE):  # It also fills any spare room.
            # Only what the kernel reads: copying a whole `View` that was just written is slow.
            windows[side][k].cells, windows[side][k].pitch = view.cells, view.pitch
            windows[side][k].channels, scores[side][k] = view.channels, &out[i, 0]
        waiting[side] = (waiting[side] + 1) % WINDOWS_AT_ONCE
        if not waiting[side]:
            window_scores(levels.path, windows[side], filters + side, sides, count, scores[side])
    for side in range(2):
        if waiting[side]:
            window_scores(levels.path, windows[side], filters + side, sides, count, scores[side])
    return 0


def responses(Levels levels, components, const int[:, :] locations, int first=0):
    """locations × templates: exact scores, on each location's own side.

    `components` are the `Filters` of the components from `first` on.
    """
    cdef Filters filters = components[0]
    cdef int k, count = len(components), sides = filters.sides, templates = filters.count // sides
    cdef size_t[::1] addresses = np.empty(count, np.uintp)
    for k, filters in enumerate(components):
        levels.check(filters, 0, 0)
        if filters.sides != sides or filters.count != sides * templates:
            raise ValueError("the components differ in their number of templates")
        addresses[k] = <size_t>filters.items
    cdef float[:, ::1] out = np.empty((locations.shape[0], templates), np.float32)
    with nogil:
        for k in range(count):
            respond(levels, <Filter *>addresses[k], sides, locations, first + k, out)
    return out.base


cdef class Placer:
    """Places a star's parts for root `locations`, which are in order of level.

    `anchors` are sides × parts × 2, and `costs` sides × parts × 4. A part may lie `padding` cells
    outside the image.
    """

    cdef Levels levels
    cdef Filters parts
    cdef const int64_t[:, :, ::1] anchors
    cdef const float[:, :, ::1] costs
    cdef const int[:, ::1] locations
    cdef float[::1] values
    cdef uint8_t[::1] known
    cdef int8_t[:, :, ::1] displacements
    cdef int interval, pad_y, pad_x

    def __cinit__(self, Levels levels, Filters parts, anchors, costs, int interval, padding,
                  locations):
        self.levels, self.parts, self.anchors, self.costs = levels, parts, anchors, costs
        self.locations, self.interval = locations, interval
        self.pad_y, self.pad_x = padding
        levels.check(parts, self.pad_y, self.pad_x)
        cdef ptrdiff_t i, level, rows = 0, columns = 0
        for i in range(self.locations.shape[0]):
            level = self.locations[i, LEVEL] - interval
            if not 0 <= level < levels.table.shape[0] or levels.table[level, START] < 0:
                raise IndexError(f"the pyramid has no level {level}")
            rows = max(rows, levels.table[level, ROWS])
            columns = max(columns, levels.table[level, COLUMNS])
        self.values = np.empty(RESPONSE_FLOATS(rows, columns), np.float32)
        self.known = np.empty(RESPONSE_BLOCKS(rows, columns), np.uint8)

    cdef inline (int, int) at_rest(self, ptrdiff_t i, int part) noexcept nogil:
        """Both levels lack a ring of one cell, so a root's cell c starts at the fine cell 2c + 1."""
        cdef const int64_t *anchor = &self.anchors[self.locations[i, MIRRORED], part, 0]
        return (2 * (self.locations[i, ROW] - self.levels.pad_y) + 1 + anchor[0] + self.pad_y,
                2 * (self.locations[i, COLUMN] - self.levels.pad_x) + 1 + anchor[1] + self.pad_x)

    def place(self, bint exact):
        """What the parts add, and their displacements (n × parts × 2); by estimates, unless `exact`."""
        result = np.zeros(self.locations.shape[0], np.float32)
        self.displacements = displacements = np.zeros((self.locations.shape[0], self.anchors.shape[1], 2), np.int8)
        cdef float[::1] scores = result
        cdef Responses known = Responses(&self.values[0], &self.known[0])
        cdef ptrdiff_t i, first = 0, stop = 0
        cdef int k, part, side, y, x
        cdef View view
        if not exact:
            self.levels.reserve_bytes()
        with nogil:
            self.levels.fill_bytes()
            while first < scores.shape[0]:  # A level at a time, while it is in the CPU's cache.
                while stop < scores.shape[0] and self.locations[stop, LEVEL] == self.locations[first, LEVEL]:
                    stop += 1
                view = self.levels.view(self.locations[first, LEVEL] - self.interval, self.pad_y, self.pad_x)
                if exact:
                    view.bytes = NULL
                for k in range(self.parts.count):
                    part, side = k // 2, k % 2
                    memset(known.known, 0, RESPONSE_BLOCKS(view.rows, view.columns))
                    for i in range(first, stop):
                        if self.locations[i, MIRRORED] == side:
                            y, x = self.at_rest(i, part)
                            scores[i] += place_at_anchor(
                                self.levels.path, &view, self.parts.items + k,
                                &self.costs[side, part, 0], y, x, known, &self.displacements[i, part, 0])
                first = stop
        return result, displacements

    def exact_scores(self, const int64_t[::1] which):
        """What all the parts add, where they have been placed."""
        result = np.zeros(which.shape[0], np.float32)
        cdef float[::1] out = result
        cdef const float *costs
        cdef ptrdiff_t i, k
        cdef int part, side, y, x, dy, dx
        cdef View view
        with nogil:
            for k in range(which.shape[0]):
                i, side = which[k], self.locations[which[k], MIRRORED]
                view = self.levels.view(self.locations[i, LEVEL] - self.interval, self.pad_y, self.pad_x)
                for part in range(self.displacements.shape[1]):
                    y, x = self.at_rest(i, part)
                    dy, dx = self.displacements[i, part, 0], self.displacements[i, part, 1]
                    costs = &self.costs[side, part, 0]
                    out[k] += exact_score(
                        self.levels.path, &view, self.parts.items + 2 * part + side, y + dy, x + dx
                    ) - (costs[0] * dy + costs[1]) * dy - (costs[2] * dx + costs[3]) * dx
        return result
