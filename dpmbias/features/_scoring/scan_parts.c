/* Placing one part at some of a level's positions.
 *
 * The part's responses are computed in blocks, each when an anchor first reaches it. The distance
 * transform is bounded, as in voc-release5, so it is a maximum over 9 x 9 responses, taken only at
 * the anchors and a row of vectors at a time.
 */
#include "scan_block.h"

enum { HIGH = 3, WIDE = 4, SPAN = 2 * REACH + 1, VECTORS = (SPAN + LANES - 1) / LANES };

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }

void KERNEL(place_part)(const View *view, Pair part, const float *costs, const int *anchors,
                        ptrdiff_t count, float *scores, int8_t *moves, float *scratch) {
    const float none = -__builtin_inff();
    const int rows = view->across - part.across + 1, columns = view->along - part.along + 1;
    if (rows < HIGH || columns < WIDE) {
        for (ptrdiff_t i = 0; i < count; i++) scores[i] = none;
        return;
    }
    const ptrdiff_t pitch = columns + 16, blocks = (columns + WIDE - 1) / WIDE;
    uint8_t *known = (uint8_t *)(scratch + rows * pitch);
    memset(known, 0, blocks * ((rows + HIGH - 1) / HIGH));
    part.scores[0] = scratch + REACH;

    vint offsets[VECTORS];
    vfloat across[VECTORS];
    for (int i = 0; i < VECTORS * LANES; i++) {
        const int dx = i - REACH;
        offsets[i / LANES][i % LANES] = dx, across[i / LANES][i % LANES] = (costs[2] * dx + costs[3]) * dx;
    }

    for (ptrdiff_t i = 0; i < count; i++) {
        const int y = anchors[2 * i], x = anchors[2 * i + 1];
        if (y < 0 || y >= rows || x < 0 || x >= columns) {
            scores[i] = none;
            continue;
        }
        const int top = most(y - REACH, 0), bottom = least(y + REACH, rows - 1);
        const int left = most(x - REACH, 0), right = least(x + REACH, columns - 1);
        for (int by = top / HIGH; by <= bottom / HIGH; by++)
            for (int bx = left / WIDE; bx <= right / WIDE; bx++)
                if (!known[by * blocks + bx]) {
                    const int v = least(by * HIGH, rows - HIGH), u = least(bx * WIDE, columns - WIDE);
                    for (int j = 0; j < HIGH; j++) store4(part.scores[0] + (v + j) * pitch + u, none - (float4){0});
                    score_block(view, &part, u, v, HIGH, WIDE, pitch);
                    known[by * blocks + bx] = 1;
                }

        float best = none;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const vint inside = (offsets[v] >= left - x) & (offsets[v] <= right - x);
            vfloat column_best = splat(none);
            vint column_dy = {0};
            for (int dy = top - y; dy <= bottom - y; dy++) {
                const vfloat responses = load(part.scores[0] + (y + dy) * pitch + x - REACH + v * LANES);
                const vfloat kept = (vfloat)pick(inside, (vint)responses, (vint)splat(none));
                const vfloat value = kept - (costs[0] * dy + costs[1]) * dy;
                column_dy = pick(value > column_best, dy - (vint){0}, column_dy);
                column_best = vmax(value, column_best);
            }
            column_best -= across[v];
            for (int j = 0; j < least(LANES, SPAN - v * LANES); j++)
                if (column_best[j] > best)
                    best = column_best[j], moves[2 * i] = column_dy[j], moves[2 * i + 1] = offsets[v][j];
        }
        scores[i] += best;
    }
}
