# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Loops around the SIFT and LLC kernels. Each function checks the sizes that its kernel trusts."""

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t

import numpy as np

cdef extern from "sift.h" nogil:
    enum:
        SIFT_ORIENTATIONS, SIFT_CELLS, SIFT_LENGTH, SIFT_MAX_PATCH, SIFT_BORDER, SIFT_SLACK
        LLC_MAX_NEIGHBOURS, LLC_MAX_WORDS, LLC_MAX_LENGTH, LLC_WORD_BLOCK, LLC_LENGTH_BLOCK
        LLC_LEVELS, LLC_RANK

    ctypedef struct PatchRow:
        int size, left, step, count

    ctypedef struct ByteTable:
        const uint16_t *pairs
        const int16_t *offsets

    ctypedef struct Codebook:
        int count, padded_count, length
        const float *words
        const float *distances
        ByteTable basis, scoring
        float word_error, diameter
        int margin

cdef extern from * nogil:
    """
    #define orientations(path, ...) ON_PATH(path, sift_orientations)(__VA_ARGS__)
    #define describe_row(path, ...) ON_PATH(path, sift_describe)(__VA_ARGS__)
    #define find_nearest(path, ...) ON_PATH(path, sift_nearest)(__VA_ARGS__)
    #define llc_weights(path, ...) ON_PATH(path, sift_llc_weights)(__VA_ARGS__)
    """
    void orientations(int, const float *, ptrdiff_t, int, float *, float *)
    void describe_row(int, const float **, PatchRow, float *, float *)
    void find_nearest(int, const Codebook *, const float *, ptrdiff_t, int, int32_t *, float *)
    void llc_weights(int, const Codebook *, ptrdiff_t, int, float, const int32_t *, float *)

LENGTH, MAX_PATCH, MAX_WIDTH = SIFT_LENGTH, SIFT_MAX_PATCH, 1 << 20
MAX_NEIGHBOURS, MAX_WORDS, MAX_LENGTH = LLC_MAX_NEIGHBOURS, LLC_MAX_WORDS, LLC_MAX_LENGTH
WORD_BLOCK, LENGTH_BLOCK, LEVELS, RANK = LLC_WORD_BLOCK, LLC_LENGTH_BLOCK, LLC_LEVELS, LLC_RANK

cdef enum:
    SIZE, TOP, LEFT, COUNT, FIRST  # the columns of `strips`


cdef require(bint condition, str what):
    if not condition:
        raise ValueError(f"the kernel was given {what}")


cdef aligned_zeros(Py_ssize_t rows, Py_ssize_t columns):
    spare = np.zeros(rows * columns + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


def to_grey(const uint8_t[:, :, ::1] rgb):
    require(rgb.shape[2] == 3, "an image that is not RGB")
    result = np.empty((rgb.shape[0], rgb.shape[1]), np.float32)
    cdef float[:, ::1] grey = result
    cdef Py_ssize_t x, y
    with nogil:
        for y in range(rgb.shape[0]):
            for x in range(rgb.shape[1]):
                grey[y, x] = <float>0.001 * (
                    299 * rgb[y, x, 0] + 587 * rgb[y, x, 1] + 114 * rgb[y, x, 2]
                )
    return result


cdef class Strips:
    """Rows of patches in one image, described from top to bottom.

    A row of `strips` is a patch size, the top and left of the first patch, the number of patches
    and the index of the first in the output. They come sorted by bottom edge, so that the
    orientations of only the last few rows of pixels need to exist.
    """

    cdef const int64_t[:, ::1] strips
    cdef float[:, ::1] padded, ring, scratch
    cdef int path, width, step, rows_done
    cdef Py_ssize_t total, longest

    def __init__(self, grey, strips, int step, int path):
        size, top, left, count, first = strips.T
        height, width = grey.shape
        self.total, self.longest = count.sum(), count.max(initial=1)
        require(width <= MAX_WIDTH and 0 < step <= MAX_WIDTH, "too wide an image or step")
        require(np.all((strips >= 0) & (strips < 1 << 31)), "strips out of range")
        require(np.all((size > 0) & (size <= MAX_PATCH) & (count > 0)), "an empty or huge strip")
        require(np.all(left + (count - 1) * step + size <= width), "strips outside the image")
        require(np.all(np.diff(top + size, append=height) >= 0), "strips out of order")
        require(np.all(first + count <= self.total), "strips outside the output")
        self.strips, self.width, self.step, self.path = strips, width, step, path
        self.padded = np.pad(grey, ((SIFT_BORDER,) * 2, (SIFT_BORDER, SIFT_BORDER + SIFT_SLACK)))
        # An odd number of cache lines per row keeps the rows out of each other's cache sets.
        pixels = (width + SIFT_SLACK + 3) // 4 * 4 + 2
        self.ring = aligned_zeros(size.max(initial=1), pixels * SIFT_ORIENTATIONS)
        self.scratch = aligned_zeros(1, pixels * SIFT_ORIENTATIONS * SIFT_CELLS)

    cdef void describe_strip(self, Py_ssize_t index, float *out) noexcept nogil:
        cdef const int64_t *strip = &self.strips[index, 0]
        cdef const float *rows[SIFT_MAX_PATCH]
        cdef int y, held = self.ring.shape[0]
        while self.rows_done < strip[TOP] + strip[SIZE]:
            y = self.rows_done
            orientations(self.path, &self.padded[y, 0], self.padded.shape[1], self.width,
                         &self.scratch[0, 0], &self.ring[y % held, 0])
            self.rows_done += 1
        for y in range(strip[SIZE]):
            rows[y] = &self.ring[(strip[TOP] + y) % held, 0]
        cdef PatchRow patches
        patches.size, patches.left = strip[SIZE], strip[LEFT]
        patches.step, patches.count = self.step, strip[COUNT]
        describe_row(self.path, rows, patches, &self.scratch[0, 0], out)

    def describe(self):
        """All descriptors, (n, 128)."""
        result = np.empty((self.total, SIFT_LENGTH), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t i
        self.rows_done = 0
        with nogil:
            for i in range(self.strips.shape[0]):
                self.describe_strip(i, &out[self.strips[i, FIRST], 0])
        return result

    def encode(self, Search search not None, int k, float beta):
        """The LLC words and weights, (n, k) each, holding one strip's descriptors at a time."""
        require(search.book.length == SIFT_LENGTH, "words that are not SIFT descriptors")
        words, weights = search.outputs(self.total, k)
        cdef int32_t[:, ::1] nearest = words
        cdef float[:, ::1] values = weights, descriptors = aligned_zeros(self.longest, SIFT_LENGTH)
        cdef Py_ssize_t i, first, count
        self.rows_done = 0
        with nogil:
            for i in range(self.strips.shape[0]):
                first, count = self.strips[i, FIRST], self.strips[i, COUNT]
                self.describe_strip(i, &descriptors[0, 0])
                find_nearest(self.path, &search.book, &descriptors[0, 0], count, k,
                             &nearest[first, 0], &values[first, 0])
                llc_weights(self.path, &search.book, count, k, beta, &nearest[first, 0],
                            &values[first, 0])
        return words, weights


cdef class Search:
    """A vocabulary in the form that the kernels read. Threads may share it."""

    cdef Codebook book
    cdef list arrays

    def __init__(self, words, const float[:, ::1] distances, scoring, *, float word_error=INFINITY,
                 float diameter=INFINITY, basis=None, int margin=1):
        count, length = words.shape
        require(0 < count <= MAX_WORDS, "a bad word count")
        require(0 < length <= MAX_LENGTH and length % LENGTH_BLOCK == 0, "a bad word length")
        require(distances.shape[0] == count == distances.shape[1], "distances of another size")
        require(min(word_error, diameter) >= 0 and margin > 0, "a negative margin")
        cdef float[:, ::1] held = aligned_zeros(count, length)
        np.copyto(np.asarray(held), words)
        self.arrays = [held, distances]
        self.book.count, self.book.length = count, length
        self.book.padded_count = count + -count % WORD_BLOCK
        self.book.words, self.book.distances = &held[0, 0], &distances[0, 0]
        self.book.word_error, self.book.diameter, self.book.margin = word_error, diameter, margin
        if basis is not None:
            require(length == LENGTH, "a basis for words that are not SIFT descriptors")
            self.book.basis = self.lay_out(basis, RANK, length, RANK)
            length = RANK
        self.book.scoring = self.lay_out(scoring, count, length, self.book.padded_count)

    cdef ByteTable lay_out(self, table, int columns, int rows, int padded) except *:
        """Interleave a table's columns. Those added as padding give the least product."""
        pairs, given_offsets = table
        require(pairs.shape == (columns, rows // 2, 2), "a table of another size")
        pairs = np.pad(pairs.astype(np.int8), ((0, padded - columns), (0, 0), (0, 0)))
        blocks = aligned_zeros(padded, rows // 4).view(np.int8).reshape(-1, rows // 2, 16, 2)
        blocks[:] = pairs.reshape(-1, 16, rows // 2, 2).transpose(0, 2, 1, 3)
        offsets = np.full(padded, -32768, np.int16)
        offsets[:columns] = given_offsets.astype(np.int64)  # They wrap around, as the sums do.
        cdef const uint16_t[::1] held_pairs = blocks.ravel().view(np.uint16)
        cdef const int16_t[::1] held_offsets = offsets
        self.arrays += [held_pairs, held_offsets]
        return ByteTable(&held_pairs[0], &held_offsets[0])

    cdef outputs(self, Py_ssize_t n, int k):
        require(0 < k <= min(MAX_NEIGHBOURS, self.book.count), "too many neighbours")
        return np.empty((n, k), np.int32), np.empty((n, k), np.float32)

    def nearest(self, const float[:, ::1] vectors, int k, int path):
        """The k nearest words and their squared distances, (n, k) each, nearest first."""
        require(vectors.shape[1] == self.book.length, "vectors of another length")
        words, distances = self.outputs(vectors.shape[0], k)
        cdef int32_t[:, ::1] nearest = words
        cdef float[:, ::1] values = distances
        if vectors.shape[0]:
            with nogil:
                find_nearest(path, &self.book, &vectors[0, 0], vectors.shape[0], k,
                             &nearest[0, 0], &values[0, 0])
        return words, distances

    def encode(self, vectors, int k, float beta, int path):
        """The LLC words and weights, (n, k) each."""
        words, weights = self.nearest(vectors, k, path)
        cdef int32_t[:, ::1] nearest = words
        cdef float[:, ::1] values = weights
        if nearest.shape[0]:
            with nogil:
                llc_weights(path, &self.book, nearest.shape[0], k, beta, &nearest[0, 0],
                            &values[0, 0])
        return words, weights


def sum_by_word(const float[:, ::1] vectors, const int32_t[::1] words, int n_words):
    """The float64 sum of each word's vectors, added in order."""
    require(words.shape[0] == vectors.shape[0], "another number of words than vectors")
    require(np.all(np.asarray(words).view(np.uint32) < n_words), "a word out of range")
    result = np.zeros((n_words, vectors.shape[1]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(vectors.shape[0]):
            for j in range(vectors.shape[1]):
                sums[words[i], j] += vectors[i, j]
    return result


def max_by_cell(const int32_t[:, ::1] words, const float[:, ::1] weights,
                const int64_t[::1] cells, Py_ssize_t n_cells, int n_words):
    """Per cell and word, the largest weight (-inf if unused) and the number of codes using it."""
    require(np.shape(words) == np.shape(weights), "another number of weights than words")
    require(cells.shape[0] == words.shape[0], "another number of cells than codes")
    require(np.all(np.asarray(words).view(np.uint32) < n_words), "a word out of range")
    require(np.all(np.asarray(cells).view(np.uint64) < n_cells), "a cell out of range")
    maxima = np.full((n_cells, n_words), -INFINITY, np.float32)
    counts = np.zeros((n_cells, n_words), np.int64)
    cdef float[:, ::1] largest = maxima
    cdef int64_t[:, ::1] uses = counts
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(words.shape[0]):
            for j in range(words.shape[1]):
                largest[cells[i], words[i, j]] = max(largest[cells[i], words[i, j]], weights[i, j])
                uses[cells[i], words[i, j]] += 1
    return maxima, counts
