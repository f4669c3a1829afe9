/* The exact nearest words of a vector, found with 8-bit arithmetic.
 *
 * The nearest word b has the highest score x.b - |b|^2 / 2. Scores of all words are computed from
 * values rounded to bytes. Rounding moves the difference between two scores by a bounded margin,
 * so only words within that margin of the k-th best can be among the k nearest. Those few get
 * their true distance. A vector that bytes can't hold (a negative value, or longer than 1) is
 * measured against every word.
 */
#include <math.h>

#include "sift.h"
#include "sift_simd.h"

enum {
    BATCH = 4,            /* vectors that share one pass over the table */
    TABLE_WORDS = 16,     /* words side by side in the table */
    EVERY_WORD = 1 << 16, /* a margin wider than any two scores are apart */
};

/* Values i and i + length / 2 make a pair of bytes, held twice so that a load broadcasts it. */
typedef struct {
    _Alignas(64) int32_t pairs[LLC_MAX_LENGTH / 2];
    int16_t scores[LLC_MAX_WORDS];
    int margin;
} Screened;

/* Adding 2^23 rounds a float to a whole number, and leaves that number in its low bits. */
INLINE vuint to_byte(vfloat value, vfloat *error_squares) {
    const vfloat shifted = value * (float)LLC_LEVELS + 0x1p23f;
    const vfloat error = value * (float)LLC_LEVELS - (shifted - 0x1p23f);
    *error_squares += error * error;
    return (vuint)shifted;
}

INLINE void round_to_bytes(const Codebook *book, int length, const float *vector, Screened *out) {
    vfloat squares = {0}, low_errors = {0}, high_errors = {0}, least = {0};
    for (int i = 0; i < length / 2; i += LANES) {
        vfloat low = load(vector + i), high = load(vector + length / 2 + i);
        vuint pair = to_byte(low, &low_errors) | to_byte(high, &high_errors) << 8;
        vuint twice = (pair & 0xffff) | pair << 16;
        memcpy(out->pairs + i, &twice, sizeof twice);
        squares += low * low + high * high;
        least = vmin(least, vmin(low, high));
    }
    const float4 sums = sum4(squares, low_errors + high_errors, least, least);
    const float margin = sqrtf(sums[0]) * book->word_error + sqrtf(sums[1]) * book->diameter;
    const int fits = sums[0] <= 1.001f && sums[2] == 0 && margin < EVERY_WORD;
    out->margin = fits ? (int)margin + 3 : EVERY_WORD; /* 3 covers the rounding of the offsets */
}

/* Sums wrap around on the way, but the finished scores fit 16 bits. */
INLINE void score_words(const Codebook *book, int length, Screened batch[BATCH]) {
    const int steps = length / 2;
    for (int word = 0; word < book->padded_count; word += 2 * SHORTS) {
        const uint16_t *left = book->table + word * steps;
        const uint16_t *right = left + (SHORTS == TABLE_WORDS ? TABLE_WORDS * steps : SHORTS);
        vushort sums[BATCH][2];
        UNROLL for (int v = 0; v < BATCH; v++) {
            sums[v][0] = load_shorts(book->offsets + word);
            sums[v][1] = load_shorts(book->offsets + word + SHORTS);
        }
        _Pragma("GCC unroll 2") for (int i = 0; i < steps; i++) {
            const vushort a = load_shorts(left + i * TABLE_WORDS);
            const vushort b = load_shorts(right + i * TABLE_WORDS);
            UNROLL for (int v = 0; v < BATCH; v++) {
                const vushort pair = (vushort)(batch[v].pairs[i] + (vint){0});
                sums[v][0] += pair_products(pair, a);
                sums[v][1] += pair_products(pair, b);
            }
        }
        UNROLL for (int v = 0; v < BATCH; v++) {
            memcpy(batch[v].scores + word, &sums[v][0], sizeof(vushort));
            memcpy(batch[v].scores + word + SHORTS, &sums[v][1], sizeof(vushort));
        }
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

/* List the words that may be among the k nearest. There are always at least k. */
INLINE int shortlist(const Codebook *book, const Screened *screened, int k, int32_t *words) {
    const int bar = reached_by(screened->scores, book->padded_count, k) - screened->margin;
    int count = 0;
    if (bar <= INT16_MIN) {
        for (; count < book->count; count++) words[count] = count;
        return count;
    }
    /* Padding scores INT16_MIN, so it is never listed. */
    const vshort bars = (int16_t)bar + (vshort){0};
    for (int first = 0; first < book->padded_count; first += LLC_WORD_BLOCK) {
        uint64_t passed = 0;
        UNROLL for (int i = 0; i < LLC_WORD_BLOCK; i += 2 * SHORTS) {
            const int16_t *scores = screened->scores + first + i;
            passed |= (uint64_t)lane_bits((vshort)load_shorts(scores) > bars,
                                          (vshort)load_shorts(scores + SHORTS) > bars) << i;
        }
        for (; passed; passed &= passed - 1) words[count++] = first + __builtin_ctzll(passed);
    }
    return count;
}

INLINE float4 distances_to(const Codebook *book, int length, const float *vector,
                           const int32_t words[4]) {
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
INLINE void rank_exactly(const Codebook *book, int length, const float *vector, int32_t *words,
                         int count, int k, int32_t *nearest, float *distances) {
    uint64_t best[LLC_MAX_NEIGHBOURS];
    for (int rank = 0; rank < k; rank++) best[rank] = UINT64_MAX;
    for (int i = 0; i < 3; i++) words[count + i] = words[0];
    for (int first = 0; first < count; first += 4) {
        const float4 found = distances_to(book, length, vector, words + first);
        uint32_t bits[4];
        memcpy(bits, &found, sizeof bits);
        UNROLL for (int w = 0; w < 4; w++) {
            uint64_t key = (uint64_t)bits[w] << 32 | (uint32_t)words[first + w];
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

INLINE void search(const Codebook *book, int length, const float *vectors, ptrdiff_t n, int k,
                   int32_t *nearest, float *distances) {
    Screened batch[BATCH];
    int32_t words[LLC_MAX_WORDS + 3];
    for (ptrdiff_t first = 0; first < n; first += BATCH) {
        for (int v = 0; v < BATCH; v++) {
            const ptrdiff_t row = first + v < n ? first + v : first;
            round_to_bytes(book, length, vectors + row * length, batch + v);
        }
        score_words(book, length, batch);
        for (ptrdiff_t row = first; row < n && row < first + BATCH; row++) {
            const int count = shortlist(book, batch + (row - first), k, words);
            rank_exactly(book, length, vectors + row * length, words, count, k, nearest + row * k,
                         distances + row * k);
        }
    }
}

void KERNEL(sift_nearest)(const Codebook *book, const float *vectors, ptrdiff_t n, int k,
                          int32_t *nearest, float *distances) {
    /* With the paper's sizes as constants the compiler unrolls the loops. */
    if (book->length == SIFT_LENGTH && k == 3)
        search(book, SIFT_LENGTH, vectors, n, 3, nearest, distances);
    else
        search(book, book->length, vectors, n, k, nearest, distances);
}
