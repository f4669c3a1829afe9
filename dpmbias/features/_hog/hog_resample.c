/* From interleaved RGB to planes, and bilinear resampling of planes in fixed point. */
#include <math.h>
#include <stdlib.h>

#include "bytes.h"
#include "hog.h"

INLINE uint8_t *row_of(const Planes *planes, int channel, int y) {
    return (uint8_t *)planes->pixels + ((ptrdiff_t)channel * planes->height + y) * planes->pitch;
}

/* Five perfect shuffles of 96 bytes send byte 3p + c to 32c + p. */
INLINE void split_32_pixels(const uint8_t *rgb, uint8_t *red, ptrdiff_t plane) {
    byte16 v[6], next[6];
    UNROLL for (int i = 0; i < 6; i++) v[i] = load16(rgb + 16 * i);
    UNROLL for (int round = 0; round < 5; round++) {
        UNROLL for (int i = 0; i < 3; i++) {
            next[2 * i] = zip_low(v[i], v[i + 3]);
            next[2 * i + 1] = zip_high(v[i], v[i + 3]);
        }
        UNROLL for (int i = 0; i < 6; i++) v[i] = next[i];
    }
    UNROLL for (int i = 0; i < 6; i++) store16(red + (i / 2) * plane + 16 * (i % 2), v[i]);
}

void KERNEL(split_channels)(const uint8_t *rgb, const Planes *out) {
    const ptrdiff_t width = out->width, plane = out->height * out->pitch;
    for (int y = 0; y < out->height; y++, rgb += 3 * width) {
        uint8_t *red = row_of(out, 0, y);
        if (width >= 32) {
            for (ptrdiff_t x = 0; x + 32 < width; x += 32) split_32_pixels(rgb + 3 * x, red + x, plane);
            split_32_pixels(rgb + 3 * (width - 32), red + width - 32, plane);
        } else {
            for (int x = 0; x < width; x++)
                for (int c = 0; c < 3; c++) red[c * plane + x] = rgb[3 * x + c];
        }
    }
}

/* How SHORTS neighbouring output pixels are made from a source row. With a step of at most 2,
 * each run of eight reads within 16 bytes of its `start`. */
typedef struct {
    uint16_t pair[SHORTS];    /* bytes: offsets from `start` of the left and the right source */
    uint16_t weights[SHORTS]; /* bytes: their weights, which sum to 64 */
    int32_t start[SHORTS / 8];
} Taps;

/* The source pixel at or before a position, and the share (of `one`) of the pixel after it. */
INLINE int locate(double position, int size, int one, int *share) {
    position = position < 0 ? 0 : position > size - 1 ? size - 1 : position;
    int before = (int)position;
    *share = (int)((position - before) * one + 0.5);
    return before;
}

static void plan_columns(Taps *taps, int groups, double left, double step, int width) {
    for (int x = 0; x < groups * SHORTS; x++) {
        Taps *group = taps + x / SHORTS;
        int lane = x % SHORTS, share;
        int source = locate(left + (x + 0.5) * step - 0.5, width, 64, &share);
        if (lane % 8 == 0) group->start[lane / 8] = source;
        int offset = source - group->start[lane / 8];
        if (offset > 14) offset = 14, share = 64; /* only by rounding, at a step of exactly 2 */
        group->pair[lane] = offset | (offset + 1) << 8;
        group->weights[lane] = (64 - share) | share << 8;
    }
}

/* One source row at the output's width, times 64. */
INLINE void resample_row(const uint8_t *row, const Taps *taps, int groups, uint16_t *out) {
    for (const Taps *t = taps; t < taps + groups; t++, out += SHORTS) {
        vushort weights = load_shorts(t->weights);
#if defined(__AVX2__)
        __m256i bytes = _mm256_set_m128i((__m128i)load16(row + t->start[1]),
                                         (__m128i)load16(row + t->start[0]));
        bytes = _mm256_shuffle_epi8(bytes, (__m256i)load_shorts(t->pair));
        store_shorts(out, (vushort)_mm256_maddubs_epi16(bytes, (__m256i)weights));
#else
        vushort pairs;
#if defined(__aarch64__)
        pairs = (vushort)vqtbl1q_u8(load16(row + t->start[0]), (uint8x16_t)load_shorts(t->pair));
#else
        pairs = (vushort){0};
        UNROLL for (int lane = 0; lane < SHORTS; lane++) {
            uint16_t two;
            memcpy(&two, row + t->start[0] + (uint8_t)t->pair[lane], 2);
            pairs[lane] = two;
        }
#endif
        store_shorts(out, (pairs & 255) * (weights & 255) + (pairs >> 8) * (weights >> 8));
#endif
    }
}

/* Output pixel (x, y) covers the source from (left + x step_x, top + y step_y). Steps are at
 * most 2; at exactly 2 this is the mean of 2 x 2 pixels. Borders are replicated. */
int KERNEL(resample)(const Planes *in, double left, double top, double step_x, double step_y,
                     const Planes *out) {
    const int groups = (out->width + SHORTS - 1) / SHORTS, length = groups * SHORTS;
    Taps *taps = malloc(groups * sizeof(Taps) + 2 * length * sizeof(uint16_t));
    if (!taps) return -1;
    uint16_t *rows = (uint16_t *)(taps + groups);
    plan_columns(taps, groups, left, step_x, in->width);

    for (int channel = 0; channel < in->channels; channel++) {
        int held[2] = {-1, -1}; /* source row y waits in rows[y % 2] */
        for (int y = 0; y < out->height; y++) {
            int share, upper = locate(top + (y + 0.5) * step_y - 0.5, in->height, 32768, &share);
            int sources[2] = {upper, upper + 1 < in->height ? upper + 1 : upper};
            for (int i = 0; i < 2; i++) {
                int slot = sources[i] % 2;
                if (held[slot] != sources[i])
                    resample_row(row_of(in, channel, sources[i]), taps, groups, rows + slot * length);
                held[slot] = sources[i];
            }
            const uint16_t *above = rows + sources[0] % 2 * length, *below = rows + sources[1] % 2 * length;
            const vushort near = (vushort){0} + (uint16_t)(32768 - share), far = (vushort){0} + (uint16_t)share;
            uint8_t *target = row_of(out, channel, y);
            for (int x = 0; x < length; x += SHORTS) {
                vushort sum = high_product(load_shorts(above + x), near) + high_product(load_shorts(below + x), far);
                store_narrowed(target + x, (sum + 16) >> 5);
            }
        }
    }
    free(taps);
    return 0;
}
