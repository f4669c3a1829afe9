# cython: boundscheck=False, wraparound=False, cdivision=True
"""Templates against pyramids and stored windows. Wrapped by the modules beside it."""

import numpy as np

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memmove

cdef extern from "scan.h" nogil:
    """
    #define correlate(path, ...) ON_PATH(path, correlate)(__VA_ARGS__)
    #define quantise(path, ...) ON_PATH(path, quantise)(__VA_ARGS__)
    #define score_bytes(path, ...) ON_PATH(path, score_bytes)(__VA_ARGS__)
    #define correlate_signed(path, ...) ON_PATH(path, correlate_signed)(__VA_ARGS__)
    #define quantise_signed(path, ...) ON_PATH(path, quantise_signed)(__VA_ARGS__)
    #define score_signed_bytes(path, ...) ON_PATH(path, score_signed_bytes)(__VA_ARGS__)
    #define place_on_level(path, ...) ON_PATH(path, place_part)(__VA_ARGS__)
    #define score_floats(path, ...) ON_PATH(path, score_floats)(__VA_ARGS__)
    #define multiply_add_loop(path, ...) ON_PATH(path, multiply_add_loop)(__VA_ARGS__)
    """
    enum:
        FEATURES
        TILE
        TILE_OUTPUTS

    ctypedef struct View:
        const float *cells
        ptrdiff_t along_stride, across_stride
        int along, across

    ctypedef struct Pair:
        const float *taps
        const float *spectra
        float intercept
        int along, across, first, stop
        float *scores[2]

    size_t SCRATCH(int across)
    void correlate(int path, const View *view, const Pair *pairs, int count, ptrdiff_t pitch,
                   const float *waves, float *scratch)
    void quantise(int path, const float *features, ptrdiff_t count, uint8_t *out)
    void score_bytes(int path, const uint8_t *window, ptrdiff_t pitch, int rows, int columns,
                     const float *taps, float *two_scores)
    void correlate_signed(int path, const View *view, const Pair *pair, ptrdiff_t pitch)
    void quantise_signed(int path, const float *features, ptrdiff_t count, uint8_t *out)
    float score_signed_bytes(int path, const int8_t *window, ptrdiff_t pitch, int rows,
                             ptrdiff_t width, const float *taps)
    size_t PART_SCRATCH(int rows, int columns)
    void place_on_level(int path, const View *view, Pair part, const float *costs,
                        const int *anchors, ptrdiff_t count, float *scores, int8_t *moves,
                        float *scratch)
    void score_floats(int path, const float *window, ptrdiff_t pitch, int rows, int columns,
                      const float *taps, float *two_scores)
    double multiply_add_loop(int path, int64_t repeats, float *sink)

TILE_CELLS, TILE_POSITIONS = TILE, TILE_OUTPUTS

# The columns of the table of pairs. Pairs of one component are adjacent.
cdef enum:
    TAPS, SPECTRA, COMPONENT, ALONG, ACROSS, OVERHANG_ALONG, OVERHANG_ACROSS

# The columns of a table of windows.
cdef enum:
    START, PITCH, ROWS, COLUMNS, MIRRORED

cdef struct Hit:
    int level, row, column, component, mirrored
    float score

cdef struct Hits:
    Hit *items
    size_t count, capacity

ctypedef fused feature:
    float
    uint8_t


cdef int append(Hits *hits, Hit hit) noexcept nogil:
    cdef Hit *larger
    if hits.count == hits.capacity:
        larger = <Hit *>realloc(hits.items, (2 * hits.capacity + 1024) * sizeof(Hit))
        if larger == NULL:
            return -1
        hits.items, hits.capacity = larger, 2 * hits.capacity + 1024
    hits.items[hits.count] = hit
    hits.count += 1
    return 0


cdef inline bint is_peak(const Pair *pair, ptrdiff_t pitch, int first, int stop, int x, int y,
                         float score) noexcept nogil:
    cdef int i, j
    for j in range(max(y - 1, pair.first), min(y + 2, pair.stop)):
        for i in range(max(x - 1, first), min(x + 2, stop)):
            if max(pair.scores[0][j * pitch + i], pair.scores[1][j * pitch + i]) > score:
                return False
    return True


cdef int collect(const Pair *pair, ptrdiff_t pitch, int first, int stop, float threshold,
                 bint peaks, bint transposed, Hit corner, Hits *hits) noexcept nogil:
    """Append the positions where the better of a template and its mirror passes the threshold."""
    cdef Hit hit = corner
    cdef int x, y
    cdef const float *plain
    cdef const float *mirrored
    for y in range(pair.first, pair.stop):
        plain, mirrored = pair.scores[0] + y * pitch, pair.scores[1] + y * pitch
        for x in range(first, stop):
            hit.score = max(plain[x], mirrored[x])
            if hit.score >= threshold and (
                    not peaks or is_peak(pair, pitch, first, stop, x, y, hit.score)):
                hit.row = corner.row + (x if transposed else y)
                hit.column = corner.column + (y if transposed else x)
                hit.mirrored = mirrored[x] > plain[x]
                if append(hits, hit):
                    return -1
    return 0


def scan(int path, const float[::1] block, const int64_t[:, ::1] levels, int skip_y, int skip_x,
         const float[::1] weights, const int64_t[:, ::1] table, const float[::1] intercepts,
         bint transposed, const float[::1] waves, float threshold, bint peaks,
         int channels, bint is_signed):
    """Hits as int32 rows of level, row, column, component, mirrored and the score's bits."""
    cdef int count = table.shape[0], components = table[count - 1, COMPONENT] + 1
    cdef int i, level, widest = 0, pad_along = 0, pad_across = 0, margin, failed = 0
    cdef ptrdiff_t rows, columns, pitch, size, largest = 0, j
    for i in range(count):
        widest = max(widest, table[i, ACROSS])
        pad_along = max(pad_along, table[i, OVERHANG_ALONG])
        pad_across = max(pad_across, table[i, OVERHANG_ACROSS])
    for level in range(levels.shape[0]):
        largest = max(largest, (levels[level, 1] + TILE_OUTPUTS) * (levels[level, 2] + TILE_OUTPUTS))

    cdef size_t floats = SCRATCH(widest) + 2 * components * largest + 16
    cdef Pair *pairs = <Pair *>malloc(count * sizeof(Pair) + floats * sizeof(float))
    if pairs == NULL:
        raise MemoryError()
    cdef float *scratch = <float *>((<size_t>(pairs + count) + 63) // 64 * 64)
    cdef float *scores = scratch + SCRATCH(widest)
    cdef const float *inverse = &waves[0] if waves.shape[0] else NULL
    cdef Hits hits = Hits(NULL, 0, 0)
    cdef View view
    cdef uint8_t[::1] result

    with nogil:
        for i in range(count):
            pairs[i].taps, pairs[i].spectra = &weights[table[i, TAPS]], &weights[table[i, SPECTRA]]
            pairs[i].along, pairs[i].across = table[i, ALONG], table[i, ACROSS]
            pairs[i].intercept = intercepts[i]
            pairs[i].first = pad_across - table[i, OVERHANG_ACROSS]
        for level in range(levels.shape[0]):
            rows, columns = levels[level, 1] - 2 * skip_y, levels[level, 2] - 2 * skip_x
            if rows <= 0 or columns <= 0:
                continue
            j = levels[level, 2] * channels
            view.cells = &block[levels[level, 0] + skip_y * j + skip_x * channels]
            if transposed:
                view = View(view.cells, j, channels, rows, columns)
            else:
                view = View(view.cells, channels, j, columns, rows)
            if view.along == 2 * pad_along or view.across == 2 * pad_across:
                continue
            pitch = view.along + TILE_OUTPUTS
            size = view.across * pitch
            for j in range(2 * components * size):
                scores[j] = -INFINITY
            for i in range(count):
                pairs[i].stop = view.across - pairs[i].first - pairs[i].across + 1
                pairs[i].scores[0] = scores + 2 * table[i, COMPONENT] * size
                pairs[i].scores[1] = pairs[i].scores[0] + size
                if is_signed:
                    correlate_signed(path, &view, &pairs[i], pitch)
            if not is_signed:
                correlate(path, &view, pairs, count, pitch, inverse, scratch)
            for i in range(count):
                if i == 0 or table[i, COMPONENT] != table[i - 1, COMPONENT]:
                    margin = pad_along - table[i, OVERHANG_ALONG]
                    failed |= collect(
                        &pairs[i], pitch, margin, view.along - margin - pairs[i].along + 1,
                        threshold, peaks, transposed,
                        Hit(level, skip_y, skip_x, table[i, COMPONENT], 0, 0), &hits)
    try:
        if failed:
            raise MemoryError()
        found = np.empty((hits.count, 6), np.int32)
        if hits.count:
            result = found.reshape(-1).view(np.uint8)
            memcpy(&result[0], hits.items, hits.count * sizeof(Hit))
        return found
    finally:
        free(hits.items)
        free(pairs)


def place_part(int path, const float[::1] block, const int64_t[:, ::1] levels, int skip_y,
               int skip_x, const float[:, :, ::1] taps, const float[::1] costs,
               const int[::1] level_of, const int[:, ::1] anchors, float[::1] scores,
               int8_t[:, ::1] moves):
    """Anchors of one level are adjacent. They count from `skip` cells into the padding."""
    cdef ptrdiff_t first = 0, stop, level, pitch, count = level_of.shape[0]
    cdef size_t floats = 0
    for stop in range(count):
        level = level_of[stop]
        if not 0 <= level < levels.shape[0] or levels[level, 0] < 0:
            raise IndexError(f"the pyramid has no level {level}")
        floats = max(floats, PART_SCRATCH(levels[level, 1], levels[level, 2]))
    if not count:
        return
    cdef float[::1] scratch = np.empty(floats, np.float32)
    cdef View view
    cdef Pair part
    part.taps, part.intercept = &taps[0, 0, 0], 0
    part.across, part.along = taps.shape[0], taps.shape[1]
    with nogil:
        while first < count:
            level, stop = level_of[first], first
            while stop < count and level_of[stop] == level:
                stop += 1
            pitch = levels[level, 2] * FEATURES
            view = View(&block[levels[level, 0] + skip_y * pitch + skip_x * FEATURES], FEATURES,
                        pitch, levels[level, 2] - 2 * skip_x, levels[level, 1] - 2 * skip_y)
            place_on_level(path, &view, part, &costs[0], &anchors[first, 0], stop - first,
                           &scores[first], &moves[first, 0], &scratch[0])
            first = stop


cdef int check_windows(const int64_t[:, ::1] windows, ptrdiff_t size, int channels) except -1:
    cdef ptrdiff_t i
    for i in range(windows.shape[0]):
        if (min(windows[i, START], windows[i, PITCH], windows[i, ROWS] - 1, windows[i, COLUMNS]) < 0
                or windows[i, START] + (windows[i, ROWS] - 1) * windows[i, PITCH]
                + windows[i, COLUMNS] * channels > size):
            raise IndexError(f"window {i} lies outside its block")
    return 0


def locate(const int64_t[:, ::1] levels, const int[:, :] places, const int64_t[:, :] shapes,
           int channels):
    """The table of the windows at `places` in a pyramid, each of its own rows and columns."""
    result = np.empty((places.shape[0], 5), np.int64)
    cdef int64_t[:, ::1] out = result
    cdef ptrdiff_t i, level
    for i in range(places.shape[0]):
        level = places[i, 0]
        if not 0 <= level < levels.shape[0]:
            raise IndexError(f"window {i} lies outside its pyramid")
        out[i, PITCH] = levels[level, 2] * channels
        out[i, START] = levels[level, 0] + places[i, 1] * out[i, PITCH] + places[i, 2] * channels
        out[i, ROWS], out[i, COLUMNS], out[i, MIRRORED] = shapes[i, 0], shapes[i, 1], places[i, 4]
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


def score_windows(int path, const feature[::1] block, const int64_t[:, ::1] windows,
                  const float[::1] taps, float[:, ::1] out):
    cdef ptrdiff_t i
    check_windows(windows, block.shape[0], FEATURES)
    for i in range(windows.shape[0]):
        if windows[i, ROWS] * windows[i, COLUMNS] * 2 * FEATURES != taps.shape[0]:
            raise ValueError(f"window {i} is not the size of the template")
    with nogil:
        for i in range(windows.shape[0]):
            if feature is float:
                score_floats(path, &block[windows[i, START]], windows[i, PITCH], windows[i, ROWS],
                             windows[i, COLUMNS], &taps[0], &out[i, 0])
            else:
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


def multiply_adds(int path, int64_t repeats):
    """Run nothing but multiply-adds, and return the floating-point operations done."""
    cdef float[2] sink = [0.5, 0.25]
    return multiply_add_loop(path, repeats, sink)
