/* Peaks of a difference of Gaussians, and the gradients around them. */
#include <math.h>

#include "keypoints.h"
#include "simd.h"

#define TINY 1e-6f

/* Where the parabola through three samples is highest, from the middle one. */
INLINE float vertex(float before, float peak, float after) {
    return (after - before) / (2 * (2 * peak - before - after) + TINY);
}

INLINE vfloat largest_nearby(const float *p, int side) {
    vfloat largest = load(p);
    for (int row = -side; row <= side; row += side)
        largest = vmax(vmax(largest, load(p + row)), vmax(load(p + row - 1), load(p + row + 1)));
    return largest;
}

/* An edge curves far more across than along itself. */
INLINE int is_round(const float *p, int side, float most_elongation) {
    const float across = p[-1] + p[1] - 2 * p[0], down = p[-side] + p[side] - 2 * p[0];
    const float mixed = (p[-side - 1] + p[side + 1] - p[-side + 1] - p[side - 1]) / 4;
    return most_elongation * (across * down - mixed * mixed) > (across + down) * (across + down);
}

int KERNEL(blob_peaks)(ScaleSpace space, const uint8_t *inside, float least_strength,
                       float most_elongation, Peak *peaks, float *differences) {
    const int side = space.side, area = side * side, last = space.levels - 2;
    for (int i = 0; i < (last + 1) * area; i++)
        differences[i] = fabsf(space.pixels[i + area] - space.pixels[i]);
    int count = 0;
    for (int level = 0; level <= last; level++)
        for (int y = 1; y < side - 1; y++)
            for (int start = 1; start < side - 1; start += LANES) {
                const float *row = differences + level * area + y * side;
                const vfloat own = load(row + start);
                vint is_peak = (own >= largest_nearby(row + start, side)) & (own > least_strength);
                if (!any(is_peak)) continue;
                if (level > 0) is_peak &= own > largest_nearby(row + start - area, side);
                if (level < last) is_peak &= own > largest_nearby(row + start + area, side);
                for (int bits = mask_bits(is_peak); bits; bits &= bits - 1) {
                    const int x = start + __builtin_ctz(bits);
                    const float *p = row + x;
                    if (x >= side - 1 || !inside[y * side + x]) continue;
                    if (!is_round(p, side, most_elongation)) continue;
                    const float finer = level > 0 && level < last ? vertex(p[-area], *p, p[area]) : 0;
                    peaks[count++] = (Peak){x + vertex(p[-1], *p, p[1]),
                                            y + vertex(p[-side], *p, p[side]), level, level + finer, *p};
                }
            }
    return count;
}

/* Central differences as (x, y) pairs. Pixel (0, 0) is at (1, 1), in a frame that stays zero. */
INLINE void fill_gradients(const float *restrict image, int side, float *restrict gradients) {
    for (int y = 1; y < side - 1; y++) {
        const float *row = image + y * side;
        float *out = gradients + 2 * ((y + 1) * (side + 3) + 1);
        for (int x = 0; x < side; x++) {
            out[2 * x] = row[x + 1] - row[x - 1];
            out[2 * x + 1] = row[x + side] - row[x - side];
        }
        out[0] = out[2 * (side - 1)] = 0;
    }
}

INLINE float clamped(float value, float most) { return value > 0 ? (value < most ? value : most) : 0; }

/* The gradients at a patch's samples, between pixels, and as seen along its direction. */
INLINE void sample_patch(const float *gradients, int side, Patch patch, const float *grid, int samples,
                         float *restrict across, float *restrict down) {
    const float cosine = patch.radius * patch.cosine, sine = patch.radius * patch.sine;
    for (int i = 0; i < samples; i++) {
        across[i] = clamped(patch.x + 1 + cosine * grid[i] - sine * grid[samples + i], side + 1);
        down[i] = clamped(patch.y + 1 + sine * grid[i] + cosine * grid[samples + i], side + 1);
    }
    for (int i = 0; i < samples; i++) {
        const int x = (int)across[i], y = (int)down[i];
        const float *p = gradients + 2 * (y * (side + 3) + x);
        const float4 top = load4(p), both = top + (load4(p + 2 * (side + 3)) - top) * (down[i] - y);
        const float share = across[i] - x;
        const float gx = both[0] + (both[2] - both[0]) * share, gy = both[1] + (both[3] - both[1]) * share;
        across[i] = gx * patch.cosine + gy * patch.sine;
        down[i] = gy * patch.cosine - gx * patch.sine;
    }
}

/* The first two rows of `out` hold the gradients, and get the first harmonic. */
INLINE void turn_by_directions(float *out, int samples, int from_root) {
#pragma GCC ivdep
    for (int i = 0; i < samples; i++) {
        const float x = out[i], y = out[samples + i], length = sqrtf(x * x + y * y);
        const float inverse = 1 / (length + TINY), cosine = x * inverse, sine = y * inverse;
        float real = from_root ? sqrtf(length) : x, imaginary = from_root ? 0 : y;
        UNROLL for (int order = 0; order < HARMONICS; order++) {
            out[2 * order * samples + i] = real;
            out[(2 * order + 1) * samples + i] = imaginary;
            const float turned = real * cosine - imaginary * sine;
            imaginary = real * sine + imaginary * cosine;
            real = turned;
        }
    }
}

void KERNEL(patch_harmonics)(ScaleSpace space, const Patch *patches, int count, const float *grid,
                             int samples, int from_root, float *out, float *gradients) {
    for (int level = 0; level < space.levels; level++) {
        int is_filled = 0;
        for (int k = 0; k < count; k++) {
            if (patches[k].level != level) continue;
            if (!is_filled) fill_gradients(space.pixels + level * space.side * space.side, space.side, gradients);
            is_filled = 1;
            float *its = out + (ptrdiff_t)k * 2 * HARMONICS * samples;
            sample_patch(gradients, space.side, patches[k], grid, samples, its, its + samples);
            if (from_root) turn_by_directions(its, samples, 1);
            else turn_by_directions(its, samples, 0);
        }
    }
}
