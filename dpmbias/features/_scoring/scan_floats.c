/* Exact scores. */
#include "scan_blocks.h"

float KERNEL(exact_score)(const View *view, const Filter *filter, int y, int x) {
    const ptrdiff_t width = filter->columns * view->channels;
    const float *cells = view->cells + y * view->pitch + x * view->channels, *taps = filter->taps;
    vfloat sum[4] = {0};
    for (int dy = 0; dy < filter->rows; dy++, cells += view->pitch, taps += width)
        for (ptrdiff_t f = 0; f < width; f += 4 * LANES)
            UNROLL for (int v = 0; v < 4; v++) sum[v] += load(cells + f + v * LANES) * load(taps + f + v * LANES);
    const float4 totals = sum4(sum[0], sum[1], sum[2], sum[3]);
    return (totals[0] + totals[1]) + (totals[2] + totals[3]) + filter->intercept;
}

enum { CACHE_LINE = 16 }; /* floats */

/* Each vector that is loaded serves three windows or four filters. One filter takes four vectors at a
 * time instead, and sums as exact_score does. */
INLINE void score_windows(const View *windows, const Filter *filters, int step, const int count,
                          float *const *scores, int first) {
    const ptrdiff_t width = filters->columns * windows->channels;
    vfloat sum[WINDOWS_AT_ONCE][4] = {0};
    for (int dy = 0; dy < filters->rows; dy++) {
        const int next = least(dy + 1, filters->rows - 1); /* Rows are too short for the CPU to fetch ahead. */
        _Pragma("GCC unroll 1") for (ptrdiff_t f = 0; f < width; f += 4 / count * LANES)
            UNROLL for (int k = 0; k < 4; k++) {
                const ptrdiff_t at = f + k / count * LANES;
                const vfloat tap = in_register(load(filters[k % count * step].taps + dy * width + at));
                UNROLL for (int i = 0; i < WINDOWS_AT_ONCE; i++) {
                    if (k % count == 0 && (at - f) % CACHE_LINE == 0)
                        __builtin_prefetch(windows[i].cells + next * windows[i].pitch + at);
                    sum[i][k] += tap * load(windows[i].cells + dy * windows[i].pitch + at);
                }
            }
    }
    UNROLL for (int i = 0; i < WINDOWS_AT_ONCE; i++) {
        const float4 totals = sum4(sum[i][0], sum[i][1], sum[i][2], sum[i][3]);
        if (count == 1) scores[i][first] = (totals[0] + totals[1]) + (totals[2] + totals[3]) + filters->intercept;
        else UNROLL for (int k = 0; k < 4; k++) scores[i][first + k] = totals[k] + filters[k * step].intercept;
    }
}

void KERNEL(window_scores)(const View *windows, const Filter *filters, int step, int count, float *const *scores) {
    int k = 0;
    for (; k + 4 <= count; k += 4) score_windows(windows, filters + k * step, step, 4, scores, k);
    for (; k < count; k++) score_windows(windows, filters + k * step, step, 1, scores, k);
}

INLINE void score_rows(const View *view, const Filter *filter, int y, const int high, float *scores) {
    const int columns = view->columns - filter->columns + 1;
    int x = 0;
    for (; x + 4 <= columns; x += 4) exact_block(view, filter, y, x, high, 4, scores, columns);
    for (; x + 2 <= columns; x += 2) exact_block(view, filter, y, x, high, 2, scores, columns);
    for (; x < columns; x++) exact_block(view, filter, y, x, high, 1, scores, columns);
}

void KERNEL(exact_scores)(const View *view, const Filter *filter, float *scores) {
    const int rows = view->rows - filter->rows + 1;
    int y = 0;
    for (; y + 3 <= rows; y += 3) score_rows(view, filter, y, 3, scores);
    if (rows - y == 2) score_rows(view, filter, y, 2, scores);
    if (rows - y == 1) score_rows(view, filter, y, 1, scores);
}
