/* Windows stored as bytes: a feature in 0..1 becomes round(255 x). */
#include "bytes.h"
#include "scan.h"

/* `count` is a whole number of cells. */
void KERNEL(quantise)(const float *features, ptrdiff_t count, uint8_t *out) {
    for (ptrdiff_t i = 0; i < count; i += SHORTS)
        store_narrowed(out + i, round_to_shorts(load(features + i) * 255, load(features + i + LANES) * 255));
}

/* One window against a template and its mirror image, laid out [rows][columns][2][FEATURES]. */
INLINE void score_window(const void *window, const int bytes, ptrdiff_t pitch, int rows, int columns,
                         const float *taps, float *two_scores) {
    vfloat sum[2][4] = {0};
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++, taps += 2 * FEATURES)
            UNROLL for (int v = 0; v < FEATURES / LANES; v++) {
                const ptrdiff_t at = y * pitch + x * FEATURES + v * LANES;
                vfloat features = bytes ? bytes_to_floats((const uint8_t *)window + at) : load((const float *)window + at);
                sum[0][v % 4] += features * load(taps + v * LANES);
                sum[1][v % 4] += features * load(taps + FEATURES + v * LANES);
            }
    float4 totals = sum4(sum[0][0] + sum[0][1], sum[0][2] + sum[0][3], sum[1][0] + sum[1][1],
                         sum[1][2] + sum[1][3]);
    two_scores[0] = (totals[0] + totals[1]) / (bytes ? 255 : 1);
    two_scores[1] = (totals[2] + totals[3]) / (bytes ? 255 : 1);
}

void KERNEL(score_bytes)(const uint8_t *window, ptrdiff_t pitch, int rows, int columns,
                         const float *taps, float *two_scores) {
    score_window(window, 1, pitch, rows, columns, taps, two_scores);
}

void KERNEL(score_floats)(const float *window, ptrdiff_t pitch, int rows, int columns,
                          const float *taps, float *two_scores) {
    score_window(window, 0, pitch, rows, columns, taps, two_scores);
}
