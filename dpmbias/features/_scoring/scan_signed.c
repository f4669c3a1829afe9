/* Scoring a network's maps. Templates are a few cells a side, so a Fourier transform would not
 * pay. A feature in -2..2 is stored as the signed byte round(63.5 x). */
#include "bytes.h"
#include "scan_block.h"

INLINE void score_rows(const View *view, const Pair *pair, int y, const int high, ptrdiff_t pitch) {
    const int positions = view->along - pair->along + 1;
    int x = 0;
    for (; x + 4 <= positions; x += 4) score_block(view, pair, x, y, high, 4, pitch);
    for (; x + 2 <= positions; x += 2) score_block(view, pair, x, y, high, 2, pitch);
    for (; x < positions; x++) score_block(view, pair, x, y, high, 1, pitch);
}

void KERNEL(correlate_signed)(const View *view, const Pair *pair, ptrdiff_t pitch) {
    int y = pair->first;
    for (; y + 3 <= pair->stop; y += 3) score_rows(view, pair, y, 3, pitch);
    if (pair->stop - y == 2) score_rows(view, pair, y, 2, pitch);
    if (pair->stop - y == 1) score_rows(view, pair, y, 1, pitch);
}

INLINE vfloat offset_byte(const float *features) {
    return vmin(vmax(load(features), splat(-2)), splat(2)) * 63.5f + 128;
}

void KERNEL(quantise_signed)(const float *features, ptrdiff_t count, uint8_t *out) {
    for (ptrdiff_t i = 0; i < count; i += SHORTS)
        store_narrowed(out + i,
                       round_to_shorts(offset_byte(features + i), offset_byte(features + i + LANES)) ^ 128);
}

float KERNEL(score_signed_bytes)(const int8_t *window, ptrdiff_t pitch, int rows, ptrdiff_t width,
                                 const float *taps) {
    vfloat sum[4] = {0};
    for (int y = 0; y < rows; y++, window += pitch, taps += width)
        for (ptrdiff_t f = 0; f < width; f += 4 * LANES)
            UNROLL for (int v = 0; v < 4; v++)
                sum[v] += signed_bytes_to_floats(window + f + v * LANES) * load(taps + f + v * LANES);
    const float4 totals = sum4(sum[0], sum[1], sum[2], sum[3]);
    return (totals[0] + totals[1] + totals[2] + totals[3]) / 63.5f;
}
