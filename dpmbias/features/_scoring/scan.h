/* The kernels behind _scan.pyx. */
#ifndef DPMBIAS_SCAN_H
#define DPMBIAS_SCAN_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

#define FEATURES 32
#define TILE 32         /* cells in one Fourier transform */
#define TILE_OUTPUTS 24 /* the most positions that one transform scores */
#define BAND 48         /* positions across that are transformed together */

/* Part of a level. "Along" is the axis that is transformed, rows or columns; "across" the other. */
typedef struct {
    const float *cells;
    ptrdiff_t along_stride, across_stride; /* in floats */
    int along, across;                     /* in cells */
} View;

/* A template and its mirror image. */
typedef struct {
    const float *taps;    /* [across][along][2][FEATURES] */
    const float *spectra; /* [TILE][across][2][FEATURES]: conjugated above TILE / 2 */
    float intercept;
    int along, across;
    int first, stop;      /* the positions across to score */
    float *scores[2];     /* [position across][pitch]; each keeps the larger of old and new */
} Pair;

/* Floats of scratch that correlate needs, when no template is more than `across` cells across. */
#define SCRATCH(across) ((size_t)TILE * FEATURES * ((BAND + (across)) | 1) + BAND * 17 * 4)

/* Score every position. `pitch` must exceed view->along by TILE_OUTPUTS. With `waves` (see
 * filter_bank.py) tiles go through the Fourier transform; with NULL all is done directly. */
DECLARE_KERNEL(void, correlate, (const View *view, const Pair *pairs, int count, ptrdiff_t pitch,
                                 const float *waves, float *scratch));
DECLARE_KERNEL(void, quantise, (const float *features, ptrdiff_t count, uint8_t *out));
DECLARE_KERNEL(void, score_bytes, (const uint8_t *window, ptrdiff_t pitch, int rows, int columns,
                                   const float *taps, float *two_scores));
DECLARE_KERNEL(void, score_floats, (const float *window, ptrdiff_t pitch, int rows, int columns,
                                    const float *taps, float *two_scores));
/* The same for a network's maps: any multiple of FEATURES channels, signed, with no mirror.
 * Along is a row, taps are [across][along][channels], and only scores[0] is written. */
DECLARE_KERNEL(void, correlate_signed, (const View *view, const Pair *pair, ptrdiff_t pitch));
DECLARE_KERNEL(void, quantise_signed, (const float *features, ptrdiff_t count, uint8_t *out));
DECLARE_KERNEL(float, score_signed_bytes, (const int8_t *window, ptrdiff_t pitch, int rows,
                                           ptrdiff_t width, const float *taps));

#define REACH 4 /* cells that a part may move each way */
/* Floats of scratch that place_part needs for a level. */
#define PART_SCRATCH(rows, columns) ((size_t)((rows) + 1) * ((columns) + 16) * 5 / 4 + 16)

/* For each of `count` anchors (row, column), add to its score the part's best response less its
 * cost, and give the move (down, across). `costs` multiply dy^2, dy, dx^2 and dx. */
DECLARE_KERNEL(void, place_part, (const View *view, Pair part, const float *costs,
                                  const int *anchors, ptrdiff_t count, float *scores, int8_t *moves,
                                  float *scratch));
DECLARE_KERNEL(double, multiply_add_loop, (int64_t repeats, float *sink));

#endif
