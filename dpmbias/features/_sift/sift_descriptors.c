/* Lazebnik's dense SIFT descriptor.
 *
 * A pixel gives magnitude * max(0, cos(angle - 2 pi a / 8))^9 to orientation a. A patch has
 * 4 x 4 cells, and a pixel's weight for a cell is a triangle along each axis. The weights are
 * separable, so a whole row of patches shares one pass down the columns.
 *
 * A pixel's 8 orientations lie side by side. After the pass down the columns so do its 4 cell
 * rows, which makes 32 floats: one cell column of the descriptor, already in its final order.
 */
#include <math.h>

#include "sift.h"
#include "sift_simd.h"

enum {
    COLUMN = SIFT_CELLS * SIFT_ORIENTATIONS,
    PER_PIXEL = SIFT_ORIENTATIONS / LANES, /* vectors */
    SUMS = 8,                              /* vectors summed at once, to hide the add's latency */
};

/* A 5-tap Gaussian of sigma 0.8 that sums to 1, and its finite differences (central inside,
 * one-sided at the rim) scaled so that their absolute values sum to 2. */
static const float BLUR_0 = 0.49911642f, BLUR_1 = 0.22851215f, BLUR_2 = 0.02192964f;
static const float SLOPE_1 = 0.53595307f, SLOPE_2 = 0.46404693f;

/* Anything smaller is below float precision in a descriptor, and would make slow denormals. */
static const float LEAST_MAGNITUDE = 1e-5f, LEAST_COSINE = 0.1f;

#define HALF_ROOT 0.70710678f
static const float COSINES[] = {1, HALF_ROOT, 0, -HALF_ROOT, -1, -HALF_ROOT, 0, HALF_ROOT};
static const float SINES[] = {0, HALF_ROOT, 1, HALF_ROOT, 0, -HALF_ROOT, -1, -HALF_ROOT};

INLINE vfloat blur(const float *p, ptrdiff_t step) {
    return BLUR_2 * (load(p) + load(p + 4 * step)) + BLUR_1 * (load(p + step) + load(p + 3 * step)) +
           BLUR_0 * load(p + 2 * step);
}

/* The filter is correlated, not convolved, so this points from light to dark. */
INLINE vfloat slope(const float *p, ptrdiff_t step) {
    return SLOPE_2 * (load(p) - load(p + 4 * step)) + SLOPE_1 * (load(p + step) - load(p + 3 * step));
}

INLINE void vote(float cosine, float sine, float magnitude, float *channels) {
    UNROLL for (int a = 0; a < SIFT_ORIENTATIONS; a += LANES) {
        vfloat c = cosine * load(COSINES + a) + sine * load(SINES + a);
        c = keep(c > LEAST_COSINE, c);
        vfloat cube = c * c * c;
        store(channels + a, (cube * cube) * (cube * magnitude));
    }
}

void KERNEL(sift_orientations)(const float *grey, ptrdiff_t stride, int width, float *scratch,
                               float *channels) {
    float *blurred = scratch, *sloped = scratch + stride;
    for (int x = 0; x < width + 2 * SIFT_BORDER; x += LANES) {
        store(blurred + x, blur(grey + x, stride));
        store(sloped + x, slope(grey + x, stride));
    }
    for (int x = 0; x < width; x += LANES) {
        vfloat dx = slope(blurred + x, 1), dy = blur(sloped + x, 1);
        vfloat magnitude = vsqrt(dx * dx + dy * dy);
        vfloat inverse = keep(magnitude > LEAST_MAGNITUDE, 1.0f / magnitude);
        float cosines[LANES], sines[LANES], magnitudes[LANES];
        store(cosines, dx * inverse);
        store(sines, dy * inverse);
        store(magnitudes, magnitude);
        UNROLL for (int i = 0; i < LANES; i++)
            vote(cosines[i], sines[i], magnitudes[i],
                 channels + (ptrdiff_t)(x + i) * SIFT_ORIENTATIONS);
    }
}

/* Along one axis, a cell takes the pixels from `first` up to `end`. */
typedef struct {
    int first, end;
    float weights[SIFT_MAX_PATCH];
} Cell;

static void lay_out_cells(int size, Cell cells[SIFT_CELLS]) {
    const float per_pixel = (float)SIFT_CELLS / size;
    for (int c = 0; c < SIFT_CELLS; c++) {
        cells[c].first = size;
        cells[c].end = 0;
        for (int t = 0; t < size; t++) {
            float weight = 1 - fabsf((t + 0.5f) * per_pixel - (c + 0.5f));
            cells[c].weights[t] = weight;
            if (weight > 1e-6f) {
                if (t < cells[c].first) cells[c].first = t;
                cells[c].end = t + 1;
            }
        }
    }
}

/* Sum the rows of each cell, for pixels `left` up to `right` and a few beyond. */
static void sum_down(const float *const *rows, const Cell *cells, int left, int right,
                     float *columns) {
    for (ptrdiff_t x = left; x < right; x += SUMS / PER_PIXEL) {
        for (int c = 0; c < SIFT_CELLS; c++) {
            vfloat sums[SUMS] = {0};
            for (int t = cells[c].first; t < cells[c].end; t++) {
                const float *pixels = rows[t] + x * SIFT_ORIENTATIONS;
                UNROLL for (int i = 0; i < SUMS; i++)
                    sums[i] += cells[c].weights[t] * load(pixels + i * LANES);
            }
            float *out = columns + x * COLUMN + c * SIFT_ORIENTATIONS;
            UNROLL for (int i = 0; i < SUMS; i++)
                store(out + i / PER_PIXEL * COLUMN + i % PER_PIXEL * LANES, sums[i]);
        }
    }
}

/* Sum the columns of each cell of one patch. Returns the squares, summed by lane. */
INLINE vfloat sum_across(const float *columns, const Cell *cells, float *descriptor) {
    vfloat squares = {0};
    UNROLL for (int c = 0; c < SIFT_CELLS; c++) {
        vfloat sums[COLUMN / LANES] = {0}, cell_squares = {0};
        for (int t = cells[c].first; t < cells[c].end; t++)
            UNROLL for (int i = 0; i < COLUMN / LANES; i++)
                sums[i] += cells[c].weights[t] * load(columns + t * COLUMN + i * LANES);
        UNROLL for (int i = 0; i < COLUMN / LANES; i++) {
            store(descriptor + c * COLUMN + i * LANES, sums[i]);
            cell_squares += sums[i] * sums[i];
        }
        squares += cell_squares;
    }
    return squares;
}

/* Normalise, clip at 0.2 and normalise again, if the norm exceeds 1. Four descriptors go together,
 * so that their square roots overlap; past `count` there are none. */
INLINE void normalise(float *descriptors, int count, const vfloat squares[4]) {
    const float4 norms = sum4(squares[0], squares[1], squares[2], squares[3]);
    vfloat limits[4], clipped[4] = {0};
    for (int d = 0; d < count; d++) limits[d] = splat(0.2f * sqrtf(norms[d]));
    for (int d = 0; d < count; d++) {
        vfloat sums[4] = {0};
        UNROLL for (int i = 0; i < SIFT_LENGTH / LANES; i++) {
            vfloat v = vmin(load(descriptors + d * SIFT_LENGTH + i * LANES), limits[d]);
            sums[i % 4] += v * v;
        }
        clipped[d] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    const float4 clipped_norms = sum4(clipped[0], clipped[1], clipped[2], clipped[3]);
    for (int d = 0; d < count; d++) {
        if (!(norms[d] > 1)) continue;
        float *values = descriptors + d * SIFT_LENGTH;
        const float scale = 1 / sqrtf(clipped_norms[d]);
        UNROLL for (int i = 0; i < SIFT_LENGTH; i += LANES)
            store(values + i, vmin(load(values + i), limits[d]) * scale);
    }
}

void KERNEL(sift_describe)(const float *const *rows, PatchRow patches, float *scratch,
                           float *descriptors) {
    Cell cells[SIFT_CELLS];
    lay_out_cells(patches.size, cells);
    const int right = patches.left + (patches.count - 1) * patches.step + patches.size;
    sum_down(rows, cells, patches.left, right, scratch);
    for (ptrdiff_t first = 0; first < patches.count; first += 4) {
        const int count = patches.count - first < 4 ? patches.count - first : 4;
        float *out = descriptors + first * SIFT_LENGTH;
        vfloat squares[4] = {0};
        for (int d = 0; d < count; d++) {
            const float *columns = scratch + (patches.left + (first + d) * patches.step) * COLUMN;
            squares[d] = sum_across(columns, cells, out + d * SIFT_LENGTH);
        }
        normalise(out, count, squares);
    }
}
