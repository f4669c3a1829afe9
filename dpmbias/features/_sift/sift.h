/* Dense SIFT and LLC coding. _sift.pyx checks every size before it calls these. */
#ifndef DPMBIAS_SIFT_H
#define DPMBIAS_SIFT_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

enum {
    SIFT_ORIENTATIONS = 8,
    SIFT_CELLS = 4,  /* along each side of a patch */
    SIFT_LENGTH = SIFT_CELLS * SIFT_CELLS * SIFT_ORIENTATIONS,
    SIFT_MAX_PATCH = 256,
    SIFT_BORDER = 2, /* the reach of the gradient filter */
    SIFT_SLACK = 16, /* pixels that a row must have past its end, for whole vectors */
    LLC_MAX_NEIGHBOURS = 16,
    LLC_MAX_WORDS = 4096,
    LLC_MAX_LENGTH = 1024,
    LLC_WORD_BLOCK = 64,   /* the screening table is padded to a multiple of this */
    LLC_LENGTH_BLOCK = 16, /* and vectors to a multiple of this */
    LLC_LEVELS = 255,      /* what a descriptor's value of 1 is rounded to */
    LLC_RANK = 48,         /* principal components that a descriptor is projected on */
};

/* `count` patches of one size, side by side and `step` apart, the first at column `left`. */
typedef struct {
    int size, left, step, count;
} PatchRow;

/* A matrix of signed bytes, and what is added to each column's product. */
typedef struct {
    const uint16_t *pairs;  /* columns / 16 x rows / 2 x 16 */
    const int16_t *offsets; /* columns */
} ByteTable;

/* A vocabulary, prepared for the search. search.py explains the screening fields. */
typedef struct {
    int count, padded_count, length;
    const float *words;     /* count x length */
    const float *distances; /* count x count, squared */
    ByteTable basis;        /* SIFT_LENGTH x LLC_RANK, or null */
    ByteTable scoring;      /* length, or LLC_RANK with a basis, x padded_count */
    float word_error, diameter; /* make the margin without a basis */
    int margin;                 /* with one */
} Codebook;

/* One row of the 8 orientation channels, interleaved. `grey` is the first of five padded rows.
 * `scratch` has 2 * stride floats. */
DECLARE_KERNEL(void, sift_orientations,
               (const float *grey, ptrdiff_t stride, int width, float *scratch, float *channels));

/* Descriptors from the patch's `rows` of channels. `scratch` has 32 floats per pixel of a row. */
DECLARE_KERNEL(void, sift_describe,
               (const float *const *rows, PatchRow patches, float *scratch, float *descriptors));

/* The k nearest words of n vectors, nearest first, and their squared distances. */
DECLARE_KERNEL(void, sift_nearest, (const Codebook *book, const float *vectors, ptrdiff_t n, int k,
                                    int32_t *nearest, float *distances));

/* Replace the squared distances that sift_nearest gave by the LLC weights. */
DECLARE_KERNEL(void, sift_llc_weights, (const Codebook *book, ptrdiff_t n, int k, float beta,
                                        const int32_t *nearest, float *values));

#endif
