/* The nearest words of a vector, found with 8-bit arithmetic.
 *
 * The nearest word b has the highest score x.b - |b|^2 / 2. Scores of all words are computed from
 * values rounded to bytes, and the few words within a margin of the k-th best get their true
 * distance.
 *
 * Without a basis, the margin bounds what rounding can do, so the search is exact. A vector that
 * bytes can't hold (a negative value, or longer than 1) is measured against every word.
 *
 * With a basis, a SIFT descriptor is first projected on it, which about halves the products. The
 * margin is then a constant that covers nearly every error, but not all.
 */
#include <math.h>

#include "sift.h"
#include "sift_simd.h"

enum {
    BATCH = 4,            /* vectors that share one pass over a table */
    TABLE_COLUMNS = 16,   /* columns side by side in a table */
    EVERY_WORD = 1 << 16, /* a margin wider than any two scores are apart */
};

/* A vector on its way through the search. */
typedef struct {
    _Alignas(64) int32_t pairs[LLC_MAX_LENGTH / 2]; /* two bytes, twice, for a load to broadcast */
    int16_t products[LLC_MAX_WORDS];                /* with a table's columns */
    uint16_t words[LLC_MAX_WORDS + 4];              /* the shortlist */
} Query;

INLINE void store_pairs(int32_t *pairs, vuint low, vuint high) {
    const vuint pair = (low & 255) | (high & 255) << 8, twice = pair | pair << 16;
    memcpy(pairs, &twice, sizeof twice);
}

/* Adding 2^23 rounds a float to a whole number, and leaves that number in its low bits. */
INLINE vuint to_byte(vfloat value, vfloat *error_squares) {
    const vfloat shifted = value * (float)LLC_LEVELS + 0x1p23f;
    const vfloat error = value * (float)LLC_LEVELS - (shifted - 0x1p23f);
    *error_squares += error * error;
    return (vuint)shifted;
}

/* Values i and i + length / 2 make a pair. Returns the margin of an exact search. */
INLINE int round_to_bytes(const Codebook *book, int length, const float *vector, int32_t *pairs) {
    vfloat squares = {0}, low_errors = {0}, high_errors = {0}, least = {0};
    for (int i = 0; i < length / 2; i += LANES) {
        vfloat low = load(vector + i), high = load(vector + length / 2 + i);
        store_pairs(pairs + i, to_byte(low, &low_errors), to_byte(high, &high_errors));
        squares += low * low + high * high;
        least = vmin(least, vmin(low, high));
    }
    const float4 sums = sum4(squares, low_errors + high_errors, least, least);
    const float margin = sqrtf(sums[0]) * book->word_error + sqrtf(sums[1]) * book->diameter;
    const int fits = sums[0] <= 1.001f && sums[2] == 0 && margin < EVERY_WORD;
    return fits ? (int)margin + 3 : EVERY_WORD; /* 3 covers the rounding of the offsets */
}

/* `width` vectors of columns. Sums wrap around on the way, but the finished ones fit 16 bits. */
INLINE void multiply_columns(ByteTable table, int steps, int first, int width, Query batch[BATCH]) {
    const uint16_t *columns[2];
    vushort sums[BATCH][2];
    UNROLL for (int c = 0; c < width; c++) {
        const int column = first + c * SHORTS, within = column % TABLE_COLUMNS;
        columns[c] = table.pairs + (column - within) * steps + within;
        UNROLL for (int v = 0; v < BATCH; v++) sums[v][c] = load_shorts(table.offsets + column);
    }
    _Pragma("GCC unroll 2") for (int i = 0; i < steps; i++) {
        UNROLL for (int v = 0; v < BATCH; v++) {
            const vushort pair = (vushort)(batch[v].pairs[i] + (vint){0});
            UNROLL for (int c = 0; c < width; c++)
                sums[v][c] += pair_products(pair, load_shorts(columns[c] + i * TABLE_COLUMNS));
        }
    }
    UNROLL for (int v = 0; v < BATCH; v++)
        UNROLL for (int c = 0; c < width; c++)
            memcpy(batch[v].products + first + c * SHORTS, &sums[v][c], sizeof(vushort));
}

/* Not inlined, or the compiler keeps some of the sums in memory. */
static __attribute__((noinline)) void multiply(ByteTable table, int rows, int columns,
                                               Query batch[BATCH]) {
    int first = 0;
    for (; first + 2 * SHORTS <= columns; first += 2 * SHORTS)
        multiply_columns(table, rows / 2, first, 2, batch);
    if (first < columns) multiply_columns(table, rows / 2, first, 1, batch);
}

/* Replace the bytes by the high bytes of their products with the basis. Neighbours make a pair. */
INLINE void project(const Codebook *book, Query batch[BATCH]) {
    multiply(book->basis, SIFT_LENGTH, LLC_RANK, batch);
    for (int v = 0; v < BATCH; v++)
        for (int i = 0; i < LLC_RANK / 2; i += LANES) {
            const vuint two = (vuint)load_shorts(batch[v].products + 2 * i);
            store_pairs(batch[v].pairs + i, two >> 8, two >> 24);
        }
}

/* A score that at least k words reach: the k-th highest of the lanes' maxima. */
INLINE int reached_by(const int16_t *scores, int count, int k) {
    const vshort lowest = INT16_MIN + (vshort){0};
    vshort best = lowest;
    for (int word = 0; word < count; word += SHORTS)
        best = short_max(best, (vshort)load_shorts(scores + word));
    for (int rank = 1; rank < k; rank++) {
        vshort taken = best == short_peak(best);
        best = (taken & lowest) | (~taken & best);
    }
    return short_peak(best);
}

/* Append the places of the set bits, and overwrite up to four entries after them. Taking four
 * bits a turn, set or not, makes the branch predictable. */
INLINE int list_bits(uint64_t bits, int first, uint16_t *listed, int count) {
    do {
        UNROLL for (int i = 0; i < 4; i++) {
            listed[count] = first + __builtin_ctzll(bits | 1ull << 63);
            count += bits != 0;
            bits &= bits - 1;
        }
    } while (bits);
    return count;
}

/* List the words that score above `bar`. */
INLINE int shortlist(const Codebook *book, const int16_t *scores, int bar, uint16_t *listed) {
    int count = 0;
    if (bar <= INT16_MIN) {
        for (; count < book->count; count++) listed[count] = count;
        return count;
    }
    /* Padding scores INT16_MIN, so it is never listed. */
    const vshort bars = (int16_t)bar + (vshort){0};
    for (int first = 0; first < book->padded_count; first += LLC_WORD_BLOCK) {
        uint64_t passed = 0;
        UNROLL for (int i = 0; i < LLC_WORD_BLOCK; i += 2 * SHORTS)
            passed |= (uint64_t)lane_bits((vshort)load_shorts(scores + first + i) > bars,
                                          (vshort)load_shorts(scores + first + i + SHORTS) > bars)
                      << i;
        count = list_bits(passed, first, listed, count);
    }
    return count;
}

INLINE float4 distances_to(const Codebook *book, int length, const float *vector,
                           const uint16_t words[4]) {
    vfloat sums[4] = {0};
    for (int i = 0; i < length; i += LANES) {
        const vfloat values = load(vector + i);
        UNROLL for (int w = 0; w < 4; w++) {
            vfloat difference = values - load(book->words + words[w] * length + i);
            sums[w] += difference * difference;
        }
    }
    return sum4(sums[0], sums[1], sums[2], sums[3]);
}

/* Keep the k nearest of the listed words; the lower index wins a tie. A distance's bits, then the
 * index, make one integer that sorts without a branch. */
INLINE void rank_exactly(const Codebook *book, int length, const float *vector, uint16_t *words,
                         int count, int k, int32_t *nearest, float *distances) {
    uint64_t best[LLC_MAX_NEIGHBOURS];
    for (int rank = 0; rank < k; rank++) best[rank] = UINT64_MAX;
    for (int i = 0; i < 3; i++) words[count + i] = words[0];
    for (int first = 0; first < count; first += 4) {
        const float4 found = distances_to(book, length, vector, words + first);
        uint32_t bits[4];
        memcpy(bits, &found, sizeof bits);
        UNROLL for (int w = 0; w < 4; w++) {
            uint64_t key = (uint64_t)bits[w] << 32 | words[first + w];
            key |= -(uint64_t)(first + w >= count);
            for (int rank = 0; rank < k; rank++) {
                const uint64_t held = best[rank];
                best[rank] = key < held ? key : held;
                key = key < held ? held : key;
            }
        }
    }
    for (int rank = 0; rank < k; rank++) {
        const uint32_t bits = best[rank] >> 32;
        nearest[rank] = (int32_t)(uint32_t)best[rank];
        memcpy(distances + rank, &bits, sizeof bits);
    }
}

/* Each stage runs over the whole batch, so that the vectors' chains of latency overlap. */
INLINE void search(const Codebook *book, int length, int projected, const float *vectors,
                   ptrdiff_t n, int k, int32_t *nearest, float *distances) {
    Query batch[BATCH];
    for (ptrdiff_t first = 0; first < n; first += BATCH) {
        const int count = n - first < BATCH ? n - first : BATCH;
        int margins[BATCH], bars[BATCH], listed[BATCH];
        for (int v = 0; v < BATCH; v++) {
            const float *vector = vectors + (v < count ? first + v : first) * length;
            const int bound = round_to_bytes(book, length, vector, batch[v].pairs);
            margins[v] = projected ? book->margin : bound;
        }
        if (projected) project(book, batch);
        multiply(book->scoring, projected ? LLC_RANK : length, book->padded_count, batch);
        for (int v = 0; v < BATCH; v++)
            bars[v] = reached_by(batch[v].products, book->padded_count, k) - margins[v];
        for (int v = 0; v < BATCH; v++)
            listed[v] = shortlist(book, batch[v].products, bars[v], batch[v].words);
        for (ptrdiff_t v = 0, row = first; v < count; v++, row++)
            rank_exactly(book, length, vectors + row * length, batch[v].words, listed[v], k,
                         nearest + row * k, distances + row * k);
    }
}

void KERNEL(sift_nearest)(const Codebook *book, const float *vectors, ptrdiff_t n, int k,
                          int32_t *nearest, float *distances) {
    /* With the paper's sizes as constants the compiler unrolls the loops. */
    if (!book->basis.pairs)
        search(book, book->length, 0, vectors, n, k, nearest, distances);
    else if (k == 3)
        search(book, SIFT_LENGTH, 1, vectors, n, 3, nearest, distances);
    else
        search(book, SIFT_LENGTH, 1, vectors, n, k, nearest, distances);
}
