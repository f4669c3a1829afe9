/* Quantizing to bytes, and the one matrix product that linear layers and attention share.
 *
 * A vector holds one channel of LANES tokens, so no sum runs across lanes; and every multiply-add
 * is spelled out, so the compiler has none to choose. AVX2, AVX-512 and VNNI thus give the same bits.
 *
 * Without VNNI, bytes are multiplied fastest into 16-bit sums. A group's 64 products go into two
 * such sums, one for each half of a quad. By the Cauchy-Schwarz inequality a sum is at most the
 * Euclidean length of its 32 activations times that of its 32 weights, so the quantization steps are
 * chosen to bound those lengths. A sum may wrap on the way, but it always ends exact.
 */
#ifndef DPMBIAS_VIT_PRODUCTS_H
#define DPMBIAS_VIT_PRODUCTS_H

#define WIDEST_VECTORS
#include "bytes.h"
#include "vit.h"

/* Rounding adds at most sqrt(32) / 2 to a length, and (190 + 2.83) * (167 + 2.83) < 2^15. */
#define ACTIVATION_LENGTH 190.0f
#define WEIGHT_LENGTH 167.0f
#define LARGEST_BYTE 127.0f /* also bounds two neighbouring weights together, as pmaddubsw needs */
#define ZERO_POINT 128      /* added to signed activations */
#define TINY 1e-20f         /* the step of a group of zeros */
#define ROTATED 16          /* channels of one Hadamard transform */
#define QUADS (GROUP / 4)
#define PANEL 2                         /* vectors of tokens that are multiplied at once */
#define TILE_ROWS (LANES == 16 ? 8 : 4) /* and rows of the matrix */

/* Ties a product to its sum, or GCC computes all of a tile's products first and spills the sums. */
#if defined(__SSE2__)
#define PIN(sum) __asm__ volatile("" : "+v"(sum))
#else
#define PIN(sum)
#endif

typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));

/* GROUP channels of LANES tokens, as unsigned bytes with a step for each token. */
typedef struct {
    vint quads[QUADS];
    vfloat step;
} Activations;

typedef struct {
    const Block *blocks;
    const float *scales;
    const float *biases; /* or NULL */
    int rows;   /* a multiple of 16 */
    int groups; /* of columns */
} Matrix;

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) {
#if LANES == 16
    return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE int groups_of(int channels) { return (channels + GROUP - 1) / GROUP; }
INLINE vfloat magnitude(vfloat x) { return (vfloat)((vint)x & INT32_MAX); }
INLINE vbyte spread_quad(int32_t quad) { return (vbyte)(quad - (vint){0}); }

/* Rounds x[0..3] * factor + zero_point, which must lie in 0..255, into the bytes of each lane.
 * Adding 2^23 to a float leaves its rounded value in the lowest bits. */
INLINE vint round_to_quad(const vfloat *x, vfloat factor, int zero_point) {
    vuint bits[4];
    UNROLL for (int i = 0; i < 4; i++) bits[i] = (vuint)multiply_add(x[i], factor, splat(0x1p23f + zero_point));
    return (vint)(((bits[0] & 255) | bits[1] << 8) | (bits[2] << 16 | bits[3] << 24));
}

/* The larger of a group's two squared lengths. */
INLINE vfloat squared_length(const vfloat *x) {
    vfloat squares[4] = {0};
    for (int c = 0; c < GROUP; c += 4)
        UNROLL for (int i = 0; i < 4; i++) squares[i] = multiply_add(x[c + i], x[c + i], squares[i]);
    return vmax(squares[0] + squares[1], squares[2] + squares[3]);
}

/* Hadamard transforms, which spread a channel's outliers over its neighbours. Applied to both
 * activations and weights, they multiply each product by ROTATED. */
INLINE void rotate(vfloat *x, int channels) {
    for (int first = 0; first < channels; first += ROTATED, x += ROTATED) {
        UNROLL for (int span = 1; span < ROTATED; span *= 2)
            UNROLL for (int i = 0; i < ROTATED; i++)
                if (!(i & span)) {
                    const vfloat a = x[i], b = x[i + span];
                    x[i] = a + b;
                    x[i + span] = a - b;
                }
    }
}

INLINE void quantize_group(const vfloat *restrict x, Activations *restrict out) {
    vfloat largest[4] = {0};
    for (int c = 0; c < GROUP; c += 4)
        UNROLL for (int i = 0; i < 4; i++) largest[i] = vmax(largest[i], magnitude(x[c + i]));
    const vfloat peak = vmax(vmax(largest[0], largest[1]), vmax(largest[2], largest[3]));
    out->step = TINY + vmax(peak * (1 / LARGEST_BYTE), vsqrt(squared_length(x)) * (1 / ACTIVATION_LENGTH));
    const vfloat factor = 1 / out->step;
    for (int q = 0; q < QUADS; q++) out->quads[q] = round_to_quad(x + 4 * q, factor, ZERO_POINT);
}

/* Replaces a group by what `quantized` lost of it. */
INLINE void subtract_quantized(vfloat *x, const Activations *quantized) {
    const vfloat factor = 1 / quantized->step, offset = splat(0x1p23f + ZERO_POINT);
    for (int c = 0; c < GROUP; c++)
        x[c] = multiply_add(offset - multiply_add(x[c], factor, offset), quantized->step, x[c]);
}

/* Quantizes LANES rows of a matrix, one in each lane of `x`, for activations of this zero point. */
static void quantize_rows(const vfloat *x, int groups, int zero_point, Block *blocks, float *scales) {
    vfloat pair = {0}, length = {0};
    for (int g = 0; g < groups; g++) {
        const vfloat *group = x + g * GROUP;
        length = vmax(length, squared_length(group));
        for (int c = 0; c < GROUP; c += 4)
            pair = vmax(pair, vmax(magnitude(group[c]) + magnitude(group[c + 1]),
                                   magnitude(group[c + 2]) + magnitude(group[c + 3])));
    }
    const vfloat step = TINY + vmax(pair * (1 / LARGEST_BYTE), vsqrt(length) * (1 / WEIGHT_LENGTH));
    const vfloat factor = 1 / step;
    store(scales, step);
    for (int g = 0; g < groups; g++) {
        vint fields[sizeof(Block) / sizeof blocks->starts]; /* of a Block, with all LANES rows */
        vushort sums = {0};
        for (int q = 0; q < QUADS; q++) {
            fields[q] = round_to_quad(x + g * GROUP + 4 * q, factor, 128) ^ (int32_t)0x80808080;
            sums = add_byte_products(sums, (vbyte){0} + 1, (vbyte)fields[q]);
        }
        fields[QUADS] = short_products((vshort)sums, (vshort){0} - (int16_t)zero_point);
        fields[QUADS + 1] = (vint)(sums * (uint16_t)-zero_point);
        for (int b = 0; b < LANES / BLOCK_ROWS; b++)
            UNROLL for (int f = 0; f < QUADS + 2; f++)
                store16((uint8_t *)&blocks[b * groups + g] + 16 * f, load16((uint8_t *)&fields[f] + 16 * b));
    }
}

#if defined(__AVX512VNNI__)
typedef vint Sums;
INLINE Sums first_sums(const Block *block, int row) { return (Sums)spread_quad(block->starts[row]); }
INLINE Sums add_quads(Sums sums, vbyte tokens, vbyte weights) {
    return (Sums)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)tokens, (__m512i)weights);
}
INLINE vfloat total(Sums sums) { return to_float(sums); }
#else
typedef vushort Sums;
INLINE Sums first_sums(const Block *block, int row) { return (Sums)spread_quad(block->half_starts[row]); }
INLINE Sums add_quads(Sums sums, vbyte tokens, vbyte weights) {
#if LANES == 4 && defined(__SSE2__)
    /* The one instruction beyond SSE2 on the portable path; see CPU_RUNS_VIT. It halves the time. */
    __asm__("pmaddubsw %1, %0" : "+x"(tokens) : "x"(weights));
    return sums + (Sums)tokens;
#else
    return add_byte_products(sums, tokens, weights);
#endif
}
INLINE vfloat total(Sums sums) { return to_float(short_products((vshort)sums, (vshort){0} + 1)); }
#endif

/* The exact products of one group of a tile. Its rows' blocks, and its vectors, are `groups` apart. */
INLINE void multiply_group(const Block *blocks, const Activations *tokens, ptrdiff_t groups,
                           Sums sums[TILE_ROWS][PANEL]) {
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < PANEL; v++)
            sums[r][v] = first_sums(blocks + r / BLOCK_ROWS * groups, r % BLOCK_ROWS);
    UNROLL for (int q = 0; q < QUADS; q++) {
        vbyte held[PANEL];
        UNROLL for (int v = 0; v < PANEL; v++) held[v] = hold_bytes(&tokens[v * groups].quads[q]);
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {
            const vbyte weights = spread_quad(blocks[r / BLOCK_ROWS * groups].quads[q][r % BLOCK_ROWS]);
            UNROLL for (int v = 0; v < PANEL; v++) {
                sums[r][v] = add_quads(sums[r][v], held[v], weights);
                PIN(sums[r][v]);
            }
        }
    }
}

/* Adds one group's products to a tile's totals. */
INLINE void add_group(const Block *blocks, const Activations *tokens, ptrdiff_t groups,
                      vfloat totals[TILE_ROWS][PANEL]) {
    Sums sums[TILE_ROWS][PANEL];
    multiply_group(blocks, tokens, groups, sums);
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < PANEL; v++)
            totals[r][v] = multiply_add(total(sums[r][v]), tokens[v * groups].step, totals[r][v]);
}

/* out = matrix @ tokens + biases, or with `add` out += that. `tokens` is [PANEL][groups], and `out`
 * is [PANEL][rows]. */
static __attribute__((noinline)) void multiply(Matrix matrix, const Activations *tokens, int add, vfloat *out) {
    const int groups = matrix.groups;
    for (int first = 0; first < matrix.rows; first += TILE_ROWS) {
        const Block *blocks = matrix.blocks + first / BLOCK_ROWS * groups;
        vfloat totals[TILE_ROWS][PANEL];
        UNROLL for (int r = 0; r < TILE_ROWS; r++)
            UNROLL for (int v = 0; v < PANEL; v++) totals[r][v] = splat(0);
        for (int g = 0; g < groups; g++) add_group(blocks + g, tokens + g, groups, totals);
        static const float zeros[TILE_ROWS];
        const float *biases = matrix.biases ? matrix.biases + first : zeros;
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {
            const vfloat scale = splat(matrix.scales[first + r]), bias = splat(biases[r]);
            UNROLL for (int v = 0; v < PANEL; v++) {
                vfloat *target = out + v * matrix.rows + first + r;
                const vfloat result = multiply_add(totals[r][v], scale, bias);
                *target = add ? *target + result : result;
            }
        }
    }
}

/* The attention scores of a panel of queries, still to be multiplied by each query's step. */
static __attribute__((noinline)) void multiply_keys(Matrix keys, const Activations *queries, vfloat *out) {
    for (int first = 0; first < keys.rows; first += TILE_ROWS) {
        Sums sums[TILE_ROWS][PANEL];
        multiply_group(keys.blocks + first / BLOCK_ROWS, queries, 1, sums);
        UNROLL for (int r = 0; r < TILE_ROWS; r++)
            UNROLL for (int v = 0; v < PANEL; v++)
                out[v * keys.rows + first + r] = total(sums[r][v]) * keys.scales[first + r];
    }
}

#endif
