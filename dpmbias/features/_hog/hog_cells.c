/* Felzenszwalb's HOG, one row of cells at a time.
 *
 * The grid has round(size / cell) cells a side, and the output drops its outer ring.
 *
 * 1. Gradients. Each pixel takes the central difference of its strongest channel, and the nearest
 *    of 18 directions.
 * 2. Votes. The magnitude is shared bilinearly between the four cells whose centres surround the
 *    pixel. Pixels between the same four centres form a "quad", whose bins hold the four cells'
 *    shares side by side, so a vote is one 4-lane add.
 * 3. Features. A cell's histogram is divided by the energy of each of the four 2 x 2 blocks around
 *    it and capped at 0.2. Sums over the blocks give 18 signed and 9 unsigned features; sums over
 *    directions give 4 of texture. The last feature, truncation, is 0 inside the image.
 */
#include <stdlib.h>

#include "bytes.h"
#include "hog.h"

#define BINS 20 /* 18 directions, rounded up to whole 4 x 4 transposes */
#define QUAD (4 * BINS)

/* The share of the later cell, for the pixel at `phase` within its quad. */
INLINE float later_share(int phase, int cell) { return (phase - (cell + 1) / 2 + 0.5f) / cell + 0.5f; }

/* Consecutive votes go to different quads, so that none waits for the one before it. */
INLINE void vote(const float *magnitude, const uint16_t *slot, int cell, float down, int count,
                 float *quads) {
    const float4 vertical = {1 - down, 1 - down, down, down};
    for (int phase = 0; phase < cell; phase++) {
        const float right = later_share(phase, cell);
        const float4 shares = vertical * (float4){1 - right, right, 1 - right, right};
        const float *m = magnitude + phase;
        const uint16_t *s = slot + phase;
        for (float *quad = quads; quad < quads + count * QUAD; quad += 4 * QUAD, m += 4 * cell, s += 4 * cell)
            UNROLL for (int i = 0; i < 4; i++) {
                float *bin = quad + i * QUAD + s[i * cell];
                store4(bin, load4(bin) + shares * m[i * cell]);
            }
    }
}

/* Finish the row of histograms above a row of quads and start the one below. The quads are emptied. */
static void gather(float *quads, int cells, float *above, float *below) {
    float4 upper_right[BINS / 4] = {0}, lower_right[BINS / 4] = {0};
    for (int x = 0; x <= cells; x++, quads += QUAD) {
        UNROLL for (int k = 0; k < BINS / 4; k++) {
            const float *p = quads + 16 * k;
            float4 a = load4(p), b = load4(p + 4), c = load4(p + 8), d = load4(p + 12);
            float4 upper_ab = SHUFFLE4(a, b, 0, 4, 1, 5), upper_cd = SHUFFLE4(c, d, 0, 4, 1, 5);
            float4 lower_ab = SHUFFLE4(a, b, 2, 6, 3, 7), lower_cd = SHUFFLE4(c, d, 2, 6, 3, 7);
            if (x > 0) {
                ptrdiff_t at = (ptrdiff_t)(x - 1) * FEATURES + 4 * k;
                store4(above + at, load4(above + at) + upper_right[k] + SHUFFLE4(upper_ab, upper_cd, 0, 1, 4, 5));
                store4(below + at, lower_right[k] + SHUFFLE4(lower_ab, lower_cd, 0, 1, 4, 5));
            }
            upper_right[k] = SHUFFLE4(upper_ab, upper_cd, 2, 3, 6, 7);
            lower_right[k] = SHUFFLE4(lower_ab, lower_cd, 2, 3, 6, 7);
        }
        UNROLL for (int i = 0; i < QUAD; i += LANES) store(quads + i, in_register((vfloat){0}));
    }
}

/* Append the nine unsigned bins to each histogram, and give their energy. */
static void add_unsigned(float *histograms, int cells, float *energy) {
    for (int x = 0; x < cells; x++, histograms += FEATURES) {
        float *h = histograms;
        float4 a = load4(h) + load4(h + 9), b = load4(h + 4) + load4(h + 13);
        float last = h[8] + h[17];
        store4(h + 18, a);
        store4(h + 22, b);
        h[26] = last;
        float4 sum = a * a + b * b;
        energy[x] = (sum[0] + sum[2]) + (sum[1] + sum[3]) + last * last;
    }
}

static void block_norms(const float *upper, const float *lower, int blocks, float *norms) {
    for (int x = 0; x < blocks; x += LANES) {
        vfloat energy = load(upper + x) + load(upper + x + 1) + load(lower + x) + load(lower + x + 1);
        store(norms + x, 0.5f / vsqrt(energy + 1e-4f));
    }
}

/* The norms carry the final factor of a half, so the cap is 0.1 and texture is doubled. */
static void write_features(const float *histograms, const float *upper, const float *lower,
                           int count, float *out) {
    const vint first_two = {-1, -1};
    for (int x = 0; x < count; x++, histograms += FEATURES, out += FEATURES) {
        const vfloat norms[4] = {splat(lower[x + 1]), splat(upper[x + 1]), splat(lower[x]), splat(upper[x])};
        vfloat texture[4];
        UNROLL for (int v = 0; v * LANES < 27; v++) {
            vfloat bins = load(histograms + v * LANES), capped[4];
            UNROLL for (int n = 0; n < 4; n++) {
                capped[n] = vmin(bins * norms[n], splat(0.1f));
                if (v == 0) texture[n] = capped[n];
                else if (v * LANES < 16) texture[n] += capped[n];
                else if (v * LANES == 16) texture[n] += (vfloat)((vint)capped[n] & first_two);
            }
            store(out + v * LANES, (capped[0] + capped[1]) + (capped[2] + capped[3]));
        }
        store4(out + 27, sum4(texture[0], texture[1], texture[2], texture[3]) * (2 * 0.2357f));
        out[31] = 0;
    }
}

/* The grid must be at least 3 x 3 cells. */
int KERNEL(hog_cells)(const Planes *in, int cell, float *out, ptrdiff_t out_pitch) {
    const int rows = (2 * in->height + cell) / (2 * cell), cells = (2 * in->width + cell) / (2 * cell);
    const int lead = (cell + 1) / 2; /* the first quad starts this far before the image */
    const size_t quad_count = (cells + 4) / 4 * 4, line = cells + 2 * LANES;
    const size_t pixels = quad_count * cell + 2 * ROW_SLACK, row_size = (size_t)cells * FEATURES;
    void *memory = calloc(quad_count * QUAD + 3 * row_size + 4 * line + 2 * pixels + 16, sizeof(float));
    if (!memory) return -1;
    float *quads = (float *)(((uintptr_t)memory + 63) & ~(uintptr_t)63);
    float *histograms = quads + quad_count * QUAD, *energy = histograms + 3 * row_size;
    float *norms = energy + 2 * line, *magnitude = norms + 2 * line;
    uint16_t *slot = (uint16_t *)(magnitude + pixels);

    for (int quad_row = 0; quad_row <= rows; quad_row++) {
        for (int phase = 0; phase < cell; phase++) {
            int y = quad_row * cell + phase - lead;
            if (y < 1 || y > rows * cell - 2) continue;
            KERNEL(gradients)(in, y, cells * cell, magnitude + lead, slot + lead);
            if (cell == 8) vote(magnitude, slot, 8, later_share(phase, 8), quad_count, quads);
            else if (cell == 4) vote(magnitude, slot, 4, later_share(phase, 4), quad_count, quads);
            else vote(magnitude, slot, cell, later_share(phase, cell), quad_count, quads);
        }
        const int done = quad_row - 1, now = quad_row % 2, before = 1 - now;
        float *finished = histograms + (done + 3) % 3 * row_size;
        gather(quads, cells, finished, histograms + quad_row % 3 * row_size);
        if (done >= 0) add_unsigned(finished, cells, energy + now * line);
        if (done >= 1) block_norms(energy + before * line, energy + now * line, cells - 1, norms + now * line);
        if (done >= 2)
            write_features(histograms + (done - 1) % 3 * row_size + FEATURES, norms + before * line,
                           norms + now * line, cells - 2, out + (done - 2) * out_pitch);
    }
    free(memory);
    return 0;
}
