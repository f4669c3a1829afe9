/* Direct scoring of one small template, for a network's templates and for parts. Along is a row. */
#ifndef DPMBIAS_SCAN_BLOCK_H
#define DPMBIAS_SCAN_BLOCK_H

#include "scan.h"
#include "simd.h"

/* A block of positions, `high` by `wide`. Each of the template's vectors is loaded once for all. */
INLINE void score_block(const View *view, const Pair *pair, int x, int y, const int high,
                        const int wide, ptrdiff_t pitch) {
    const ptrdiff_t cell = view->along_stride, row = view->across_stride;
    const ptrdiff_t width = pair->along * cell;
    vfloat sum[3][4] = {0};
    for (int dy = 0; dy < pair->across; dy++) {
        const float *taps = pair->taps + dy * width, *cells = view->cells + (y + dy) * row + x * cell;
        _Pragma("GCC unroll 1") for (ptrdiff_t f = 0; f < width; f += LANES) {
            const vfloat tap = in_register(load(taps + f));
            UNROLL for (int i = 0; i < high; i++)
                UNROLL for (int j = 0; j < wide; j++)
                    sum[i][j] += tap * load(cells + i * row + j * cell + f);
        }
    }
    UNROLL for (int i = 0; i < high; i++) {
        const float4 totals = sum4(sum[i][0], sum[i][1], sum[i][2], sum[i][3]) + pair->intercept;
        UNROLL for (int j = 0; j < wide; j++) {
            float *score = pair->scores[0] + (y + i) * pitch + x + j;
            *score = totals[j] > *score ? totals[j] : *score;
        }
    }
}

#endif
