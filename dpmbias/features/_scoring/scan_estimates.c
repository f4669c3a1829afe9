/* Estimates of HOG scores, from 8-bit features and weights. With 8 LANES a whole cell is one vector. */
#include "scan_blocks.h"

/* `count` is a whole number of cells. */
void KERNEL(to_bytes)(const float *features, ptrdiff_t count, uint8_t *out) {
    for (ptrdiff_t i = 0; i < count; i += SHORTS)
        store_narrowed(out + i, round_to_shorts(load(features + i) * LEVELS_OF_ONE,
                                                load(features + i + LANES) * LEVELS_OF_ONE));
}

enum { WINDOWS = 6 };

/* Both sides at any six windows, in twelve accumulators. */
INLINE void estimate_windows(const uint8_t *const *windows, ptrdiff_t pitch, const Filter *sides,
                             float *scores) {
    const ptrdiff_t width = sides->columns * FEATURES, length = sides->rows * width;
    float4 totals[WINDOWS / 2] = {0};
    EACH_SHARE(pair) {
        Sums sum[WINDOWS][2];
        UNROLL for (int i = 0; i < 2 * WINDOWS; i++) sum[i / 2][i % 2] = first_sums(sides + i % 2, pair);
        const int8_t *taps = sides->bytes + 2 * pair;
        for (ptrdiff_t row = 2 * pair; row < sides->rows * pitch; row += pitch)
            _Pragma("GCC unroll 1") for (ptrdiff_t at = row; at < row + width; at += FEATURES, taps += FEATURES) {
                const vbyte plain = hold_bytes(taps), mirrored = hold_bytes(taps + length);
                UNROLL for (int i = 0; i < WINDOWS; i++) {
                    const vbyte cell = hold_bytes(windows[i] + at);
                    sum[i][0] = add_cell(sum[i][0], cell, plain);
                    sum[i][1] = add_cell(sum[i][1], cell, mirrored);
                }
            }
        UNROLL for (int i = 0; i < WINDOWS; i += 2)
            totals[i / 2] += sum4(weighted(sum[i][0], sides, pair), weighted(sum[i][1], sides + 1, pair),
                                  weighted(sum[i + 1][0], sides, pair), weighted(sum[i + 1][1], sides + 1, pair));
    }
    const float4 unit = {sides[0].unit, sides[1].unit, sides[0].unit, sides[1].unit};
    const float4 offset = {sides[0].offset, sides[1].offset, sides[0].offset, sides[1].offset};
    UNROLL for (int i = 0; i < WINDOWS / 2; i++) store4(scores + 4 * i, totals[i] * unit + offset);
}

/* Windows are taken in reading order, across the ends of rows, so that none of the six is idle. */
void KERNEL(estimate_scores)(const View *view, const Filter *sides, float *scores) {
    const int rows = view->rows - sides->rows + 1, columns = view->columns - sides->columns + 1;
    for (int y = 0, x = 0; y < rows; scores += 2 * WINDOWS) {
        const uint8_t *windows[WINDOWS];
        UNROLL for (int i = 0; i < WINDOWS; i++) {
            windows[i] = view->bytes + least(y, rows - 1) * view->pitch + x * FEATURES;
            if (++x == columns) x = 0, y++;
        }
        estimate_windows(windows, view->pitch, sides, scores);
    }
}
