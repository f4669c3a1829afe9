/* The kernels behind _maps.pyx. `channels` is always a multiple of 32. */
#ifndef DPMBIAS_MAPS_H
#define DPMBIAS_MAPS_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

/* Where the cells of a result lie along one axis of a map, in the map's cells. */
typedef struct {
    double start, step;
    int count, length; /* of the result, and of the map */
} Axis;

/* out[i] = steps[i] * unit * values[i] @ matrix + offset. The matrix is whole numbers, by pair of
 * inputs, channel, and input in the pair. `scratch` holds a few cells' pairs, and starts as zeros. */
#define PROJECTED_AT_ONCE 6
DECLARE_KERNEL(void, project, (const int8_t *values, const float *steps, ptrdiff_t cells, int inputs,
                               const int16_t *matrix, float unit, const float *offset, int channels,
                               float *out, int16_t *scratch));
/* `scratch` holds one row of the map. */
DECLARE_KERNEL(void, resample, (const float *map, int channels, Axis down, Axis across, float length,
                                float *out, float *scratch));

#endif
