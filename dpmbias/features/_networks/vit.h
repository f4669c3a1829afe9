/* The kernels behind _vit.pyx: a vision transformer whose matrix products are taken in bytes. */
#ifndef DPMBIAS_VIT_H
#define DPMBIAS_VIT_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

#if defined(__x86_64__)
#define CPU_RUNS_VIT __builtin_cpu_supports("ssse3")
#else
#define CPU_RUNS_VIT 1
#endif

#define GROUP 64     /* channels that share a quantization step; also the width of a head */
#define BLOCK_ROWS 4 /* rows of a matrix that are stored together */

/* BLOCK_ROWS rows by GROUP columns of a matrix. A quad is four signed bytes of one row.
 * Activations are stored plus 128, so a row's sum starts from -128 times its weights: as one int32
 * in `starts`, or in `half_starts` as two int16, for the low and the high halves of its quads. */
typedef struct {
    int32_t quads[GROUP / 4][BLOCK_ROWS];
    int32_t starts[BLOCK_ROWS];
    int32_t half_starts[BLOCK_ROWS];
} Block;

/* A layer's weights are square matrices: these four, then for each `width` hidden channels of its
 * MLP the matrix into them and the matrix out of them. */
enum { QUERY, KEY, VALUE, ATTENTION_OUTPUT, MLP };

typedef struct {
    int width;    /* channels of a token, a multiple of GROUP */
    int layers;
    int matrices; /* of one layer */
    int patch;    /* pixels along a patch's side */
    float epsilon;
    const float *embedding; /* [width][pixel row][pixel column][colour] */
    const Block *blocks;    /* [layer][matrix][row / BLOCK_ROWS][column / GROUP] */
    const float *scales;    /* [layer][matrix][row] */
    const float *biases;    /* [layer][matrix][row] */
    const float *norms;     /* [two for each layer, then the last][gain, shift][width] */
} Transformer;

/* Quantizes a square matrix whose rows are `stride` apart. `scratch` is 64 * width bytes. */
DECLARE_KERNEL(void, quantize_matrix, (const float *matrix, ptrdiff_t stride, int width, Block *blocks,
                                       float *scales, void *scratch));

DECLARE_KERNEL(size_t, scratch_bytes, (const Transformer *network, int tokens));

/* Runs the network on RGB `pixels` of rows by columns of patches. `positions` and `out` have a row
 * for each patch, then one for the class token. Every `scratch` is aligned to 64 bytes. */
DECLARE_KERNEL(void, forward, (const Transformer *network, const uint8_t *pixels, int rows, int columns,
                               const float *positions, float *out, void *scratch));

#endif
