/* Placing one part at one anchor.
 *
 * The part's responses are computed in blocks, each when an anchor first reaches it. The distance
 * transform is bounded, as in voc-release5, so it is a maximum over 9 x 9 responses, taken only at
 * the anchors and a row of vectors at a time.
 */
#include "scan_blocks.h"

enum { HIGH = 3, WIDE = 4, SPAN = 2 * REACH + 1, VECTORS = (SPAN + LANES - 1) / LANES };

static void estimate_block(const View *view, const Filter *part, int y, int x, float *scores, ptrdiff_t pitch) {
    const ptrdiff_t width = part->columns * FEATURES, row = view->pitch;
    float4 totals[HIGH] = {0};
    EACH_SHARE(pair) {
        Sums sum[HIGH][WIDE];
        UNROLL for (int i = 0; i < HIGH * WIDE; i++) sum[i / WIDE][i % WIDE] = first_sums(part, pair);
        const int8_t *taps = part->bytes + 2 * pair;
        for (int dy = 0; dy < part->rows; dy++) {
            const uint8_t *cells = view->bytes + (y + dy) * row + x * FEATURES + 2 * pair, *end = cells + width;
            _Pragma("GCC unroll 1") for (; cells < end; cells += FEATURES, taps += FEATURES) {
                const vbyte tap = hold_bytes(taps);
                UNROLL for (int i = 0; i < HIGH; i++)
                    UNROLL for (int j = 0; j < WIDE; j++)
                        sum[i][j] = add_cell(sum[i][j], load_bytes(cells + i * row + j * FEATURES), tap);
            }
        }
        UNROLL for (int i = 0; i < HIGH; i++)
            totals[i] += sum4(weighted(sum[i][0], part, pair), weighted(sum[i][1], part, pair),
                              weighted(sum[i][2], part, pair), weighted(sum[i][3], part, pair));
    }
    UNROLL for (int i = 0; i < HIGH; i++) store4(scores + (y + i) * pitch + x, totals[i] * part->unit + part->offset);
}

float KERNEL(place_part)(const View *view, const Filter *part, const float *costs, int y, int x,
                         Responses responses, int8_t *move) {
    const float none = -__builtin_inff();
    const int rows = view->rows - part->rows + 1, columns = view->columns - part->columns + 1;
    if (rows < HIGH || columns < WIDE || y < 0 || y >= rows || x < 0 || x >= columns) return none;
    const ptrdiff_t pitch = columns + 16, blocks = (columns + WIDE - 1) / WIDE;
    const int top = most(y - REACH, 0), bottom = least(y + REACH, rows - 1);
    const int left = most(x - REACH, 0), right = least(x + REACH, columns - 1);
    float *values = responses.values + REACH;

    for (int by = top / HIGH; by <= bottom / HIGH; by++)
        for (int bx = left / WIDE; bx <= right / WIDE; bx++)
            if (!responses.known[by * blocks + bx]) {
                const int v = least(by * HIGH, rows - HIGH), u = least(bx * WIDE, columns - WIDE);
                if (view->bytes) estimate_block(view, part, v, u, values, pitch);
                else exact_block(view, part, v, u, HIGH, WIDE, values, pitch);
                responses.known[by * blocks + bx] = 1;
            }

    float best = none;
    UNROLL for (int v = 0; v < VECTORS; v++) {
        vint dx;
        UNROLL for (int j = 0; j < LANES; j++) dx[j] = v * LANES + j - REACH;
        const vint inside = (dx >= left - x) & (dx <= right - x);
        vfloat column_best = splat(none);
        vint column_dy = {0};
        for (int dy = top - y; dy <= bottom - y; dy++) {
            const vfloat line = load(values + (y + dy) * pitch + x - REACH + v * LANES);
            const vfloat value = (vfloat)pick(inside, (vint)line, (vint)splat(none)) - (costs[0] * dy + costs[1]) * dy;
            column_dy = pick(value > column_best, dy - (vint){0}, column_dy);
            column_best = vmax(value, column_best);
        }
        column_best -= (costs[2] * to_float(dx) + costs[3]) * to_float(dx);
        for (int j = 0; j < least(LANES, SPAN - v * LANES); j++)
            if (column_best[j] > best) best = column_best[j], move[0] = column_dy[j], move[1] = dx[j];
    }
    return best;
}
