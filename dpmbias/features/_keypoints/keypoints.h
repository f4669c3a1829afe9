/* The kernels behind _keypoints.pyx. keypoints.py says what each computes. */
#ifndef DPMBIAS_KEYPOINTS_H
#define DPMBIAS_KEYPOINTS_H

#include <stdint.h>

#include "dispatch.h"

#define DESCRIPTOR_BYTES 32
#define LEAF_SIZE 256
#define HARMONICS 4
#define PEAK_MARGIN 16 /* floats that may be read past the last difference */

typedef struct { float x, y, level, scale, strength; } Peak;
typedef struct { float x, y, level, radius, cosine, sine; } Patch;

/* A square image under several blurs. */
typedef struct {
    const float *pixels;
    int levels, side;
} ScaleSpace;

/* Gives the number of peaks. `differences` holds a level fewer than the space, and the margin. */
DECLARE_KERNEL(int, blob_peaks, (ScaleSpace space, const uint8_t *inside, float least_strength,
                                 float most_elongation, Peak *peaks, float *differences));
/* `grid` is all x, then all y. `gradients` holds 2 (side + 3)² floats, and starts as zeros. */
DECLARE_KERNEL(void, patch_harmonics, (ScaleSpace space, const Patch *patches, int count,
                                       const float *grid, int samples, int from_root, float *out,
                                       float *gradients));
/* There are enough directions to halve `count` down to LEAF_SIZE. `order` holds `count` keys. */
DECLARE_KERNEL(void, nearest_in_tree, (const int8_t *descriptors, const int32_t *owners, int count,
                                       const int16_t *directions, int32_t *nearest,
                                       int32_t *distances, int64_t *order));

#endif
