/* Scoring a block of positions at once, so that each of a filter's vectors is loaded once for all. */
#ifndef DPMBIAS_SCAN_BLOCKS_H
#define DPMBIAS_SCAN_BLOCKS_H

#include "bytes.h"
#include "scan.h"

#define BYTES (2 * SHORTS)

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }

/* Exact scores of `high` x `wide` positions, up to 3 x 4. */
INLINE void exact_block(const View *view, const Filter *filter, int y, int x, const int high,
                        const int wide, float *scores, ptrdiff_t pitch) {
    const ptrdiff_t cell = view->channels, row = view->pitch, width = filter->columns * cell;
    vfloat sum[3][4] = {0};
    for (int dy = 0; dy < filter->rows; dy++) {
        const float *taps = filter->taps + dy * width, *cells = view->cells + (y + dy) * row + x * cell;
        _Pragma("GCC unroll 1") for (ptrdiff_t f = 0; f < width; f += LANES) {
            const vfloat tap = in_register(load(taps + f));
            UNROLL for (int i = 0; i < high; i++)
                UNROLL for (int j = 0; j < wide; j++)
                    sum[i][j] += tap * load(cells + i * row + j * cell + f);
        }
    }
    UNROLL for (int i = 0; i < high; i++) {
        const float4 totals = sum4(sum[i][0], sum[i][1], sum[i][2], sum[i][3]) + filter->intercept;
        UNROLL for (int j = 0; j < wide; j++) scores[(y + i) * pitch + x + j] = totals[j];
    }
}

/* An estimate sums each pair of channels over a window in 16 bits. A narrow vector holds only some
 * of a cell's pairs, so the window is walked once for each such share: the one from `pair` on. */
#define EACH_SHARE(pair) _Pragma("GCC unroll 1") for (int pair = 0; pair < CHANNEL_PAIRS; pair += SHORTS)

INLINE vshort starts_from(const Filter *filter, int pair) {
    return (vshort)load_shorts((const uint16_t *)filter->starts + pair);
}

INLINE vshort multiples_from(const Filter *filter, int pair) {
    return (vshort)load_shorts((const uint16_t *)filter->multiples + pair);
}

#ifdef __AVX512VNNI__
/* One instruction sums two pairs in 32 bits. They share a multiple, so the estimate is the same. */
typedef vint Sums;
INLINE Sums first_sums(const Filter *filter, int pair) {
    return short_products(starts_from(filter, pair), (vshort){0} + 1);
}
INLINE Sums add_cell(Sums sums, vbyte cell, vbyte taps) {
    return (Sums)in_register((vfloat)_mm256_dpbusd_epi32((__m256i)sums, (__m256i)cell, (__m256i)taps));
}
INLINE vfloat weighted(Sums sums, const Filter *filter, int pair) {
    return to_float(sums * ((vint)multiples_from(filter, pair) >> 16));
}
#else
typedef vushort Sums;
INLINE Sums first_sums(const Filter *filter, int pair) { return (Sums)starts_from(filter, pair); }
INLINE Sums add_cell(Sums sums, vbyte cell, vbyte taps) { return add_byte_products(sums, cell, taps); }
INLINE vfloat weighted(Sums sums, const Filter *filter, int pair) {
    return to_float(short_products((vshort)sums, multiples_from(filter, pair)));
}
#endif

#endif
