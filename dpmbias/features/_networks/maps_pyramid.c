/* From a network's map as bytes to the levels of a pyramid. */
#include <math.h>

#include "bytes.h"
#include "maps.h"

/* On x86 the product is tied to its sum, or GCC computes all twelve first and spills the sums. */
INLINE vint add_short_products(vint sum, vshort a, vshort b) {
    sum += short_products(a, b);
#if defined(__SSE2__)
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

INLINE vshort spread_pair(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return (vshort)(both - (vint){0});
}

void KERNEL(project)(const int8_t *restrict values, const float *steps, ptrdiff_t cells, int inputs,
                     const int16_t *matrix, float unit, const float *offset, int channels, float *out,
                     int16_t *restrict scratch) {
    enum { CELLS = PROJECTED_AT_ONCE };
    const int even = inputs + inputs % 2;
    for (ptrdiff_t first = 0; first < cells; first += CELLS) {
        ptrdiff_t cell[CELLS]; /* Past the end, the last cell repeats. */
        for (int i = 0; i < CELLS; i++) {
            cell[i] = first + i < cells ? first + i : cells - 1;
            for (int k = 0; k < inputs; k++) scratch[i * even + k] = values[cell[i] * inputs + k];
        }
        for (int c = 0; c < channels; c += 2 * LANES) {
            vint sum[CELLS][2] = {0};
            const int16_t *row = matrix + 2 * c;
            for (ptrdiff_t k = 0; k < even; k += 2, row += 2 * channels) {
                const vshort weights[2] = {(vshort)hold_bytes(row), (vshort)hold_bytes(row + SHORTS)};
                UNROLL for (int i = 0; i < CELLS; i++) {
                    const vshort pair = spread_pair(scratch + i * even + k);
                    UNROLL for (int v = 0; v < 2; v++) sum[i][v] = add_short_products(sum[i][v], pair, weights[v]);
                }
            }
            UNROLL for (int i = 0; i < CELLS; i++)
                UNROLL for (int v = 0; v < 2; v++)
                    store(out + cell[i] * channels + c + v * LANES,
                          to_float(sum[i][v]) * (steps[cell[i]] * unit) + load(offset + c + v * LANES));
        }
    }
}

/* The mean of the items (of `size` floats) under cell `index` of the result, which is taken to be
 * at least one item wide: area resampling when shrinking, and bilinear when enlarging. Returns 0,
 * and writes nothing, if the cell's centre is outside. */
INLINE int average(const float *items, ptrdiff_t size, Axis axis, int index, float *out) {
    const double centre = axis.start + (index + 0.5) * axis.step, half = axis.step > 1 ? axis.step / 2 : 0.5;
    if (!(centre >= 0 && centre <= axis.length)) return 0;
    const double low = centre > half ? centre - half : 0;
    const double high = centre + half < axis.length ? centre + half : axis.length;
    for (int i = (int)low; i < high; i++) {
        const float share = ((i + 1 < high ? i + 1 : high) - (i > low ? i : low)) / (high - low);
        const float *item = items + i * size;
        if (i == (int)low)
            for (ptrdiff_t f = 0; f < size; f += LANES) store(out + f, share * load(item + f));
        else
            for (ptrdiff_t f = 0; f < size; f += LANES) store(out + f, load(out + f) + share * load(item + f));
    }
    return 1;
}

/* Every cell is given one `length`. A cell outside the map has it all in its last channel. */
void KERNEL(resample)(const float *map, int channels, Axis down, Axis across, float length,
                      float *out, float *scratch) {
    for (int y = 0; y < down.count; y++) {
        const int inside = average(map, (ptrdiff_t)across.length * channels, down, y, scratch);
        for (int x = 0; x < across.count; x++, out += channels)
            if (inside && average(scratch, channels, across, x, out)) {
                vfloat squares = {0};
                for (int f = 0; f < channels; f += LANES) squares += load(out + f) * load(out + f);
                const float factor = length / sqrtf(sum4(squares, squares, squares, squares)[0] + 1e-12f);
                for (int f = 0; f < channels; f += LANES) store(out + f, load(out + f) * factor);
            } else {
                for (int f = 0; f < channels; f += LANES) store(out + f, splat(0));
                out[channels - 1] = length;
            }
    }
}
