/* The scores of a simplified model: responses, the distance transform and peaks. */
#define WIDEST_VECTORS
#include "bytes.h"
#include "cascade.h"

INLINE vbyte spread_tap(const int32_t *tap) { return (vbyte)in_register((vfloat)(*tap - (vint){0})); }

/* Both sides at `vectors` x SHORTS positions. Sums may wrap on the way; the whole sum fits. */
INLINE void respond_at(const Projected *level, const Sides *filter, ptrdiff_t first, const int vectors,
                       int16_t *plain, int16_t *mirrored) {
    vushort sums[6][2];
    UNROLL for (int i = 0; i < 2 * vectors; i++) sums[i / 2][i % 2] = (vushort){0} + (uint16_t)filter->starts[i % 2];
    const int32_t *taps = filter->taps;
    for (int row = 0; row < filter->rows; row++)
        _Pragma("GCC unroll 1") for (int pair = 0; pair < filter->pairs; pair++) {
            const uint16_t *cells = level->cells + pair * level->plane + row * level->pitch + first;
            _Pragma("GCC unroll 1") for (const uint16_t *end = cells + filter->columns; cells < end; cells++, taps += 2) {
                const vbyte one = spread_tap(taps), other = spread_tap(taps + 1);
                UNROLL for (int i = 0; i < vectors; i++) {
                    const vbyte bytes = hold_bytes(cells + i * SHORTS);
                    sums[i][0] = add_byte_products(sums[i][0], bytes, one);
                    sums[i][1] = add_byte_products(sums[i][1], bytes, other);
                }
            }
        }
    UNROLL for (int i = 0; i < vectors; i++) {
        store_shorts((uint16_t *)plain + first + i * SHORTS, sums[i][0]);
        store_shorts((uint16_t *)mirrored + first + i * SHORTS, sums[i][1]);
    }
}

void KERNEL(respond)(const Projected *level, const Sides *filter, ptrdiff_t count, int16_t *plain,
                     int16_t *mirrored) {
    ptrdiff_t first = 0;
    for (; first + 4 * SHORTS < count; first += 6 * SHORTS) respond_at(level, filter, first, 6, plain, mirrored);
    for (; first < count; first += 2 * SHORTS) respond_at(level, filter, first, 2, plain, mirrored);
}

INLINE vshort load_signed(const int16_t *p) { return (vshort)load_shorts((const uint16_t *)p); }

void KERNEL(start_scores)(const Map *responses, float unit, float offset, const Map *scores) {
    for (int y = 0; y < scores->rows; y++) {
        const int16_t *row = (const int16_t *)responses->values + y * responses->pitch;
        float *out = (float *)scores->values + y * scores->pitch;
        for (int x = 0; x < scores->columns; x += LANES) store(out + x, shorts_to_floats(row + x) * unit + offset);
    }
}

/* Responses lie within +-16000 and costs within +-8000, so nothing wraps. */
enum { SPAN = 2 * REACH + 1 };

void KERNEL(add_part)(const Map *responses, int top, int left, const int16_t *costs, float unit, int16_t *line,
                      const Map *scores) {
    const int columns = responses->columns;
    vshort down[SPAN], across[SPAN];
    for (int k = 0; k < SPAN; k++) down[k] = costs[k] - (vshort){0}, across[k] = costs[SPAN + k] - (vshort){0};
    for (int y = 0; y < scores->rows; y++) {
        const int16_t *rows[SPAN];
        UNROLL for (int k = 0; k < SPAN; k++) {
            const int row = 2 * y + top + k - REACH, last = responses->rows - 1;
            rows[k] = (const int16_t *)responses->values + (row < 0 ? 0 : row > last ? last : row) * responses->pitch;
        }
        for (int x = 0; x < columns; x += SHORTS) {
            vshort best = load_signed(rows[0] + x) - down[0];
            UNROLL for (int k = 1; k < SPAN; k++) best = larger_shorts(best, load_signed(rows[k] + x) - down[k]);
            store_shorts((uint16_t *)line + x, (vushort)best);
        }
        const vushort outside = (vushort){0} + (uint16_t)line[0];
        for (int x = 0; x > left - REACH; x -= SHORTS) store_shorts((uint16_t *)line + x - SHORTS, outside);
        for (int x = columns; x < 2 * scores->columns + left + REACH; x += SHORTS)
            store_shorts((uint16_t *)line + x, outside);
        float *out = (float *)scores->values + y * scores->pitch;
        for (int x = 0; x < scores->columns; x += LANES) {
            const int16_t *first = line + 2 * x + left - REACH;
            vshort best = load_signed(first) - across[0];
            UNROLL for (int k = 1; k < SPAN; k++) best = larger_shorts(best, load_signed(first + k) - across[k]);
            const vint evens = short_products(best, (vshort)((vint){0} + 1));
            store(out + x, load(out + x) + to_float(evens) * unit);
        }
    }
}

int KERNEL(near_peaks)(const float *plain, const float *mirrored, ptrdiff_t pitch, int columns, float least,
                       float tolerance, int *found) {
    int count = 0;
    for (int x = 0; x < columns; x += LANES) {
        vfloat best = vmax(load(plain + x), load(mirrored + x));
        if (!any(best >= least)) continue;
        UNROLL for (int k = 0; k < 9; k++) {
            const ptrdiff_t at = x + (k / 3 - 1) * pitch + k % 3 - 1;
            best = vmax(best, vmax(load(plain + at), load(mirrored + at)));
        }
        const vfloat bar = vmax(best - tolerance, splat(least));
        const vint one = load(plain + x) >= bar, other = load(mirrored + x) >= bar;
        for (int lanes = mask_bits(one | other); lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes), column = x + lane;
            found[count] = 2 * column, count -= one[lane];
            found[count] = 2 * column + 1, count -= other[lane];
        }
    }
    return count;
}
