/* The kernels behind _cascade.pyx.
 *
 * A projected cell is eight bytes, held as four planes of byte pairs, so that one vector holds a
 * pair of SHORTS neighbouring cells. Positions count along a level's rows, padding included.
 * A mirror negates the first pair's axes, and leaves the others as they are.
 */
#ifndef DPMBIAS_CASCADE_H
#define DPMBIAS_CASCADE_H

#include <stddef.h>
#include <stdint.h>

#include "scan.h"

#define AXES 8
#define AXIS_PAIRS (AXES / 2)
#define MOST_COLUMNS 64
#define SLACK 128 /* items that a kernel may read or write past the end of a plane or a map */

typedef struct {
    const uint16_t *cells;
    ptrdiff_t plane, pitch; /* cells from one plane to the next, and from one row to the next */
} Projected;

/* A filter and its mirror image on the axes. A response of theirs counts in `unit`s. */
typedef struct {
    const int32_t *taps; /* [column / 2][pair][row][column % 2]: two 8-bit weights, twice over */
    int rows, pairs, columns; /* It reads only the first `pairs` planes. */
    int16_t starts[2];
    float unit;
} Sides;

/* Values by row and column. */
typedef struct {
    void *values;
    ptrdiff_t pitch;
    int rows, columns;
} Map;

/* `axes` is (FEATURES + 1) x AXES, its last row being added. Reads up to three cells too many. */
DECLARE_KERNEL(void, project, (const float *cells, ptrdiff_t count, const float *axes, uint16_t *out,
                               ptrdiff_t plane));
/* Both sides' responses at the first `count` positions. */
DECLARE_KERNEL(void, respond, (const Projected *level, const Sides *filter, ptrdiff_t count,
                               int16_t *plain, int16_t *mirrored));

/* Float `scores` become a root's 16-bit responses, as scores. */
DECLARE_KERNEL(void, start_scores, (const Map *responses, float unit, float offset, const Map *scores));
/* Score (y, x) gains the part's best move from the response (2y + top, 2x + left). `costs` are those
 * of each move down and then across, in units. Past the map's edge, its last
 * response repeats. `line` has room for every column that is read, and SLACK on each side. */
DECLARE_KERNEL(void, add_part, (const Map *responses, int top, int left, const int16_t *costs, float unit,
                                int16_t *line, const Map *scores));
/* The columns, doubled and plus the side, at which one row's scores reach `least` and lie within
 * `tolerance` of the best around them on either side. The maps are bordered with minus infinity. */
DECLARE_KERNEL(int, near_peaks, (const float *plain, const float *mirrored, ptrdiff_t pitch, int columns,
                                 float least, float tolerance, int *found));

#endif
