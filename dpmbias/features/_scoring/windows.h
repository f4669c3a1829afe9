/* The kernels behind _windows.pyx. */
#ifndef DPMBIAS_WINDOWS_H
#define DPMBIAS_WINDOWS_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

#define FEATURES 32

/* `count` is a whole number of cells. */
DECLARE_KERNEL(void, quantise, (const float *features, ptrdiff_t count, uint8_t *out));
/* One window against a template and its mirror image, laid out [rows][columns][2][FEATURES]. */
DECLARE_KERNEL(void, score_bytes, (const uint8_t *window, ptrdiff_t pitch, int rows, int columns,
                                   const float *taps, float *two_scores));
/* The same for a network's maps: any multiple of FEATURES channels, signed, with no mirror. */
DECLARE_KERNEL(void, quantise_signed, (const float *features, ptrdiff_t count, uint8_t *out));
DECLARE_KERNEL(float, score_signed_bytes, (const int8_t *window, ptrdiff_t pitch, int rows,
                                           ptrdiff_t width, const float *taps));

/* `matrix` is rows x width. `vectors` is count x width, and `out` count x rows. */
DECLARE_KERNEL(void, row_products, (const uint8_t *matrix, ptrdiff_t rows, ptrdiff_t width,
                                    const float *vectors, int count, float *out));
/* Each of the `count` rows of `out` gains the matrix's rows, times its own row of `factors`. */
DECLARE_KERNEL(void, add_rows, (const uint8_t *matrix, ptrdiff_t rows, ptrdiff_t width,
                                const float *factors, int count, float *out));

#endif
