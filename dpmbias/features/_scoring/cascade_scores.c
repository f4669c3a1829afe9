/* The scores of a simplified model: responses, the distance transform and peaks. */
#define WIDEST_VECTORS
#include "bytes.h"
#include "cascade.h"

INLINE vbyte spread_tap(const int32_t *tap) { return (vbyte)in_register((vfloat)(*tap - (vint){0})); }

INLINE vshort load_signed(const int16_t *p) { return (vshort)load_shorts((const uint16_t *)p); }

/* A filter's mirror image has the same columns in reverse order, but for the sign of the first pair
 * of axes. So the products of each column are taken once, and each side adds them up at its own
 * shifts. Sums may wrap on the way; a whole response fits. */
enum { RUN = 384 }; /* positions whose column responses are held at once */
typedef struct { vushort plain[RUN / SHORTS], mirrored[RUN / SHORTS]; } Column;

INLINE void add_plane(const uint16_t *cells, ptrdiff_t pitch, const int32_t *taps, int rows, const int vectors,
                      vushort sums[][2]) {
    _Pragma("GCC unroll 1") for (const int32_t *end = taps + 2 * rows; taps < end; cells += pitch, taps += 2) {
        const vbyte one = spread_tap(taps), other = spread_tap(taps + 1);
        UNROLL for (int i = 0; i < vectors; i++) {
            const vbyte bytes = hold_bytes(cells + i * SHORTS);
            sums[i][0] = add_byte_products(sums[i][0], bytes, one);
            sums[i][1] = add_byte_products(sums[i][1], bytes, other);
        }
    }
}

/* Every column at `vectors` x SHORTS positions, from vector `at` of the run that starts at `cells`. */
INLINE void respond_by_column(const Projected *level, const uint16_t *cells, const Sides *filter, int at,
                              const int vectors, Column *columns) {
    const int32_t *taps = filter->taps;
    for (Column *two = columns; two < columns + filter->columns; two += 2) {
        vushort sums[6][2];
        UNROLL for (int i = 0; i < 2 * vectors; i++) sums[i / 2][i % 2] = (vushort){0};
        _Pragma("GCC unroll 1") for (int pair = 0; pair < filter->pairs; pair++, taps += 2 * filter->rows) {
            add_plane(cells + pair * level->plane + at * SHORTS, level->pitch, taps, filter->rows, vectors, sums);
            if (pair == 0)
                UNROLL for (int i = 0; i < 2 * vectors; i++) two[i % 2].mirrored[at + i / 2] = sums[i / 2][i % 2] << 1;
        }
        UNROLL for (int i = 0; i < 2 * vectors; i++) {
            two[i % 2].plain[at + i / 2] = sums[i / 2][i % 2];
            two[i % 2].mirrored[at + i / 2] = sums[i / 2][i % 2] - two[i % 2].mirrored[at + i / 2];
        }
    }
}

void KERNEL(respond)(const Projected *level, const Sides *filter, ptrdiff_t count, int16_t *plain,
                     int16_t *mirrored) {
    Column columns[MOST_COLUMNS + 1];
    const int last = filter->columns - 1;
    for (ptrdiff_t first = 0; first < count; first += RUN - last) {
        const int length = count - first < RUN - last ? count - first : RUN - last;
        int at = 0;
        for (; (at + 4) * SHORTS < length + last; at += 6) respond_by_column(level, level->cells + first, filter, at, 6, columns);
        for (; at * SHORTS < length + last; at += 2) respond_by_column(level, level->cells + first, filter, at, 2, columns);
        for (int x = 0; x < length; x += SHORTS) {
            vushort one = (vushort){0} + (uint16_t)filter->starts[0], other = (vushort){0} + (uint16_t)filter->starts[1];
            const uint16_t *left = (uint16_t *)columns + x, *right = left + RUN + last;
            for (int c = 0; c <= last; c++, left += 2 * RUN + 1, right += 2 * RUN - 1)
                one += load_shorts(left), other += load_shorts(right);
            store_shorts((uint16_t *)plain + first + x, one);
            store_shorts((uint16_t *)mirrored + first + x, other);
        }
    }
}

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
