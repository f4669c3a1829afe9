/* A matrix of bytes, one window to a row, times a few float vectors; and its transpose likewise.
 * Rows are a whole number of cells long, and the vectors come in fours. */
#include "bytes.h"
#include "windows.h"

enum { VECTORS = 4 };

INLINE void products_of_rows(const uint8_t *matrix, const int count, ptrdiff_t width, const float *vectors,
                             float *out, ptrdiff_t out_pitch) {
    vfloat sum[3][VECTORS] = {0};
    for (ptrdiff_t f = 0; f < width; f += LANES) {
        vfloat features[3];
        UNROLL for (int i = 0; i < count; i++) features[i] = bytes_to_floats(matrix + i * width + f);
        UNROLL for (int k = 0; k < VECTORS; k++) {
            const vfloat weights = in_register(load(vectors + k * width + f));
            UNROLL for (int i = 0; i < count; i++) sum[i][k] += features[i] * weights;
        }
    }
    UNROLL for (int i = 0; i < count; i++) {
        const float4 totals = sum4(sum[i][0], sum[i][1], sum[i][2], sum[i][3]);
        UNROLL for (int k = 0; k < VECTORS; k++) out[k * out_pitch + i] = totals[k];
    }
}

void KERNEL(row_products)(const uint8_t *matrix, ptrdiff_t rows, ptrdiff_t width, const float *vectors, int count,
                          float *out) {
    for (ptrdiff_t row = 0; row < rows; row += rows - row < 3 ? 1 : 3)
        for (int k = 0; k < count; k += VECTORS) {
            if (rows - row < 3) products_of_rows(matrix + row * width, 1, width, vectors + k * width, out + k * rows + row, rows);
            else products_of_rows(matrix + row * width, 3, width, vectors + k * width, out + k * rows + row, rows);
        }
}

enum { ROWS_IN_CACHE = 12 };

void KERNEL(add_rows)(const uint8_t *matrix, ptrdiff_t rows, ptrdiff_t width, const float *factors, int count,
                      float *out) {
    for (ptrdiff_t first = 0; first < rows; first += ROWS_IN_CACHE) {
        const ptrdiff_t stop = first + ROWS_IN_CACHE < rows ? first + ROWS_IN_CACHE : rows;
        for (int k = 0; k < count; k += VECTORS)
            for (ptrdiff_t f = 0; f < width; f += 2 * LANES) {
                vfloat sum[VECTORS][2] = {0};
                for (ptrdiff_t row = first; row < stop; row++) {
                    const uint8_t *bytes = matrix + row * width + f;
                    const vfloat low = bytes_to_floats(bytes), high = bytes_to_floats(bytes + LANES);
                    __builtin_prefetch(bytes + ROWS_IN_CACHE * width, 0, 2);
                    UNROLL for (int i = 0; i < VECTORS; i++) {
                        const vfloat factor = splat(factors[(k + i) * rows + row]);
                        sum[i][0] += factor * low, sum[i][1] += factor * high;
                    }
                }
                UNROLL for (int i = 0; i < 2 * VECTORS; i++) {
                    float *total = out + (k + i / 2) * width + f + i % 2 * LANES;
                    store(total, load(total) + sum[i / 2][i % 2]);
                }
            }
    }
}
