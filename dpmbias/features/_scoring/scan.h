/* The kernels behind _scan.pyx. */
#ifndef DPMBIAS_SCAN_H
#define DPMBIAS_SCAN_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

#define FEATURES 32
#define CHANNEL_PAIRS (FEATURES / 2)
#define LEVELS_OF_ONE 100 /* an estimate reads the feature x as the byte round(100 x) */

/* A rectangle of one level's cells. A cell has any multiple of FEATURES channels. */
typedef struct {
    const float *cells;
    const uint8_t *bytes; /* the same cells for estimates, or NULL */
    ptrdiff_t pitch;      /* features from one row to the next */
    int rows, columns, channels;
} View;

/* One side of one template. filters.py says how its 8-bit form is made. */
typedef struct {
    const float *taps;
    const int8_t *bytes;
    int rows, columns;
    float intercept;
    int16_t starts[CHANNEL_PAIRS], multiples[CHANNEL_PAIRS];
    float unit, offset; /* from an integer sum to a score */
    float margin;       /* how far an estimate may lie from the score */
} Filter;

/* A filter's score at one position. */
DECLARE_KERNEL(float, exact_score, (const View *view, const Filter *filter, int y, int x));
/* The scores of `count` filters, `step` apart, at the corner of each of three views. */
#define WINDOWS_AT_ONCE 3
DECLARE_KERNEL(void, window_scores, (const View *windows, const Filter *filters, int step, int count,
                                     float *const *scores));
/* The scores at every position, row after row. */
DECLARE_KERNEL(void, exact_scores, (const View *view, const Filter *filter, float *scores));

DECLARE_KERNEL(void, to_bytes, (const float *features, ptrdiff_t count, uint8_t *out));
/* Estimates for a filter and the next one, its mirror image: [row][column][side]. Writes up to
 * ESTIMATE_SLACK floats past the end. */
#define ESTIMATE_SLACK 12
DECLARE_KERNEL(void, estimate_scores, (const View *view, const Filter *sides, float *scores));

#define REACH 4 /* cells that a part may move each way */
/* A part's responses on one level, as far as they are known. `known` starts as zeros. */
typedef struct {
    float *values;  /* RESPONSE_FLOATS of them */
    uint8_t *known; /* RESPONSE_BLOCKS of them */
} Responses;
#define RESPONSE_FLOATS(rows, columns) ((size_t)((rows) + 1) * ((columns) + 16))
#define RESPONSE_BLOCKS(rows, columns) ((size_t)((rows) / 3 + 1) * ((columns) / 4 + 1))

/* The best of a part's responses around an anchor, less the move's cost. `costs` multiply dy^2, dy,
 * dx^2 and dx. Writes the move (down, across). Responses are estimates if the view has bytes. */
DECLARE_KERNEL(float, place_part, (const View *view, const Filter *part, const float *costs, int y,
                                   int x, Responses responses, int8_t *move));

#endif
