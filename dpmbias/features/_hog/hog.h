/* The kernels behind _hog.pyx. Those that return int give 0, or -1 when out of memory. */
#ifndef DPMBIAS_HOG_H
#define DPMBIAS_HOG_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

#define FEATURES 32

/* An image as one plane per channel. Each row has at least ROW_SLACK items after its last pixel,
 * which kernels may read and write, so that no vector loop needs a scalar tail. */
#define ROW_SLACK 64
typedef struct {
    void *pixels;
    int channels, height, width;
    ptrdiff_t pitch; /* items from one row to the next */
    int is_float;    /* float32 rather than uint8; only hog_cells takes such planes */
} Planes;

DECLARE_KERNEL(void, split_channels, (const uint8_t *rgb, const Planes *out));
DECLARE_KERNEL(int, resample, (const Planes *in, double left, double top, double step_x,
                               double step_y, const Planes *out));
/* Of image row y, for x from 1 to visible - 2. The outputs need ROW_SLACK more items. */
DECLARE_KERNEL(void, gradients, (const Planes *in, int y, int visible, float *magnitude, uint16_t *slot));
DECLARE_KERNEL(int, hog_cells, (const Planes *in, int cell, float *out, ptrdiff_t out_pitch));

#endif
