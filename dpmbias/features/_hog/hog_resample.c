/* From interleaved RGB to planes, and bilinear resampling of planes in fixed point. */
#include <math.h>
#include <stdlib.h>

#define WIDEST_VECTORS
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

/* SHORTS pixels of a source row at the output's width, times 64. */
INLINE vushort across(const uint8_t *row, const Taps *t) {
    const vushort weights = load_shorts(t->weights);
#if LANES == 16
    __m512i bytes = _mm512_castsi128_si512((__m128i)load16(row + t->start[0]));
    UNROLL for (int run = 1; run < 4; run++)
        bytes = _mm512_mask_broadcast_i32x4(bytes, 15 << 4 * run, (__m128i)load16(row + t->start[run]));
    bytes = _mm512_shuffle_epi8(bytes, (__m512i)load_shorts(t->pair));
    return (vushort)_mm512_maddubs_epi16(bytes, (__m512i)weights);
#elif defined(__AVX2__)
    __m256i bytes = _mm256_set_m128i((__m128i)load16(row + t->start[1]), (__m128i)load16(row + t->start[0]));
    bytes = _mm256_shuffle_epi8(bytes, (__m256i)load_shorts(t->pair));
    return (vushort)_mm256_maddubs_epi16(bytes, (__m256i)weights);
#else
#if defined(__aarch64__)
    vushort pairs = (vushort)vqtbl1q_u8(load16(row + t->start[0]), (uint8x16_t)load_shorts(t->pair));
#else
    vushort pairs = {0};
    UNROLL for (int lane = 0; lane < SHORTS; lane++) {
        uint16_t two;
        memcpy(&two, row + t->start[0] + (uint8_t)t->pair[lane], 2);
        pairs[lane] = two;
    }
#endif
    return (pairs & 255) * (weights & 255) + (pairs >> 8) * (weights >> 8);
#endif
}

/* Row y of the output, from two source rows. `held` keeps the lower for the next output row, and
 * `reuse` says that it is now the upper. */
INLINE void resample_row(const Planes *in, int upper, int lower, int share, const Taps *taps, int groups,
                         uint16_t *held, const Planes *out, int y, const int channels, const int reuse) {
    const vushort near = (vushort){0} + (uint16_t)(32768 - share), far = (vushort){0} + (uint16_t)share;
    const ptrdiff_t plane = in->height * in->pitch, out_plane = out->height * out->pitch;
    const uint8_t *first = row_of(in, 0, upper), *second = row_of(in, 0, lower);
    uint8_t *target = row_of(out, 0, y);
    for (int group = 0; group < groups; group++, target += SHORTS) {
        const Taps t = taps[group];
        UNROLL for (int c = 0; c < channels; c++, held += SHORTS) {
            const vushort above = reuse ? load_shorts(held) : across(first + c * plane, &t);
            const vushort below = across(second + c * plane, &t);
            store_shorts(held, below);
            store_narrowed(target + c * out_plane, (high_product(above, near) + high_product(below, far) + 16) >> 5);
        }
    }
}

/* The rounded mean of 2 x 2 pixels, which is what the general rule gives at a step of 2. */
static void halve(const Planes *in, const Planes *out) {
    const vbyte ones = (vbyte){0} + 1;
    const int width = out->width, last = in->width - 1;
    for (int c = 0; c < in->channels; c++)
        for (int y = 0; y < out->height; y++) {
            const uint8_t *above = row_of(in, c, 2 * y), *below = 2 * y + 1 < in->height ? above + in->pitch : above;
            uint8_t *target = row_of(out, c, y);
            for (int x = 0; x < width; x += SHORTS) {
                const vushort upper = add_byte_products((vushort){0} + 2, load_bytes(above + 2 * x), ones);
                store_narrowed(target + x, add_byte_products(upper, load_bytes(below + 2 * x), ones) >> 2);
            }
            if (2 * width - 2 == last) target[width - 1] = (above[last] + below[last] + 1) >> 1;
        }
}

/* Output pixel (x, y) covers the source from (left + x step_x, top + y step_y). Steps are at
 * most 2. Borders are replicated. There is one channel, or three. */
int KERNEL(resample)(const Planes *in, double left, double top, double step_x, double step_y,
                     const Planes *out) {
    if (!left && !top && step_x == 2 && step_y == 2 && 2 * out->width <= in->width + 1
        && 2 * out->height <= in->height + 1) {
        halve(in, out);
        return 0;
    }
    const int groups = (out->width + SHORTS - 1) / SHORTS;
    Taps *taps = malloc(groups * (sizeof(Taps) + 3 * SHORTS * sizeof(uint16_t)));
    if (!taps) return -1;
    uint16_t *held = (uint16_t *)(taps + groups);
    plan_columns(taps, groups, left, step_x, in->width);

    for (int y = 0, lower = -1; y < out->height; y++) {
        int share, upper = locate(top + (y + 0.5) * step_y - 0.5, in->height, 32768, &share);
        const int reuse = upper == lower;
        lower = upper + 1 < in->height ? upper + 1 : upper;
#define ROW(channels, reuse) resample_row(in, upper, lower, share, taps, groups, held, out, y, channels, reuse)
        if (in->channels == 3) reuse ? ROW(3, 1) : ROW(3, 0);
        else reuse ? ROW(1, 1) : ROW(1, 0);
    }
    free(taps);
    return 0;
}
