/* Windows stored as bytes. A HOG feature in 0..1 becomes round(255 x), and a network's feature in
 * -2..2 the signed byte round(63.5 x). */
#include "bytes.h"
#include "windows.h"

void KERNEL(quantise)(const float *features, ptrdiff_t count, uint8_t *out) {
    for (ptrdiff_t i = 0; i < count; i += SHORTS)
        store_narrowed(out + i, round_to_shorts(load(features + i) * 255, load(features + i + LANES) * 255));
}

void KERNEL(score_bytes)(const uint8_t *window, ptrdiff_t pitch, int rows, int columns,
                         const float *taps, float *two_scores) {
    vfloat sum[2][4] = {0};
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++, taps += 2 * FEATURES)
            UNROLL for (int v = 0; v < FEATURES / LANES; v++) {
                const vfloat features = bytes_to_floats(window + y * pitch + x * FEATURES + v * LANES);
                sum[0][v % 4] += features * load(taps + v * LANES);
                sum[1][v % 4] += features * load(taps + FEATURES + v * LANES);
            }
    float4 totals = sum4(sum[0][0] + sum[0][1], sum[0][2] + sum[0][3], sum[1][0] + sum[1][1],
                         sum[1][2] + sum[1][3]);
    two_scores[0] = (totals[0] + totals[1]) / 255;
    two_scores[1] = (totals[2] + totals[3]) / 255;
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
