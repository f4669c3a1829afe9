/* From HOG cells to their eight bytes on the principal axes. */
#include "bytes.h"
#include "cascade.h"

enum { CELLS = 4, VECTORS = AXES / LANES };

void KERNEL(project)(const float *cells, ptrdiff_t count, const float *axes, uint16_t *out, ptrdiff_t plane) {
    for (ptrdiff_t x = 0; x < count; x += CELLS, cells += CELLS * FEATURES) {
        vfloat sums[2][CELLS * VECTORS] = {0}; /* Two chains, so that no addition waits. */
        UNROLL for (int f = 0; f < FEATURES; f++)
            UNROLL for (int v = 0; v < VECTORS; v++) {
                const vfloat axis = in_register(load(axes + f * AXES + v * LANES));
                UNROLL for (int i = 0; i < CELLS; i++)
                    sums[f % 2][i * VECTORS + v] += axis * cells[i * FEATURES + f];
            }
        uint16_t pairs[CELLS][AXIS_PAIRS];
        UNROLL for (int v = 0; v < CELLS * VECTORS; v++)
            sums[0][v] += sums[1][v] + load(axes + FEATURES * AXES + v % VECTORS * LANES);
        UNROLL for (int v = 0; v < CELLS * VECTORS; v += 2)
            store_narrowed((uint8_t *)pairs + v * LANES, round_to_shorts(sums[0][v], sums[0][v + 1]));
        UNROLL for (int i = 0; i < CELLS; i++)
            if (x + i < count)
                UNROLL for (int pair = 0; pair < AXIS_PAIRS; pair++) out[pair * plane + x + i] = pairs[i][pair];
    }
}
