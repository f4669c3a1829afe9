/* The forward pass of a pre-norm vision transformer. Norms, softmax, GELU and the residual stream
 * are floats; vit_products.h has every matrix product but the patch embedding.
 *
 * Tokens lie in the lanes of vectors: the stream is [token / LANES][channel][token % LANES].
 */
#include "vit_products.h"

#define PANEL_TOKENS (PANEL * LANES)
#define KEY_MULTIPLE 16        /* attention pads its keys to a multiple of this */
#define LOWEST_EXPONENT -40.0f /* of 2, in a softmax; far below a byte's step, far above denormals */
#define MASKED -1e30f          /* the score of a key that is padding */

/* The buffers of one pass. */
typedef struct {
    int tokens, vectors, keys; /* the last two with padding */
    vfloat *stream;            /* [vectors][width] */
    Activations *normed;       /* [vectors][width / GROUP] */
    Activations *attended;     /* the same */
    Activations *hidden;       /* [PANEL][width / GROUP] */
    vfloat *panel;             /* [PANEL][width, or a patch's values] */
    vfloat *values;            /* one head's: [GROUP / LANES][keys, in whole groups] */
    Block *key_blocks, *value_blocks;
    float *key_scales;
    vfloat *peaks, *sums;       /* [PANEL][groups of keys] */
    Activations *probabilities; /* the same */
    size_t bytes;
} Pass;

INLINE int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }
INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int patch_values(const Transformer *network) { return 3 * network->patch * network->patch; }

static void *reserve(Pass *pass, void *scratch, size_t count, size_t size) {
    void *start = (void *)((uintptr_t)scratch + pass->bytes);
    pass->bytes += (count * size + 63) / 64 * 64;
    return start;
}

static Pass lay_out(const Transformer *network, int tokens, void *scratch) {
    Pass pass = {.tokens = tokens, .keys = round_up(tokens, KEY_MULTIPLE)};
    pass.vectors = round_up(pass.keys, PANEL_TOKENS) / LANES;
    const size_t width = network->width, vectors = pass.vectors, key_groups = groups_of(tokens);
    pass.stream = reserve(&pass, scratch, vectors * width, sizeof(vfloat));
    pass.normed = reserve(&pass, scratch, vectors * width / GROUP, sizeof(Activations));
    pass.attended = reserve(&pass, scratch, vectors * width / GROUP, sizeof(Activations));
    pass.hidden = reserve(&pass, scratch, PANEL * width / GROUP, sizeof(Activations));
    pass.panel = reserve(&pass, scratch, PANEL * (width + patch_values(network)), sizeof(vfloat));
    pass.values = reserve(&pass, scratch, key_groups * GROUP * GROUP, sizeof(float));
    pass.key_blocks = reserve(&pass, scratch, key_groups * GROUP / BLOCK_ROWS, sizeof(Block));
    pass.value_blocks = reserve(&pass, scratch, key_groups * GROUP / BLOCK_ROWS, sizeof(Block));
    pass.key_scales = reserve(&pass, scratch, key_groups * GROUP, sizeof(float));
    pass.peaks = reserve(&pass, scratch, PANEL * key_groups, sizeof(vfloat));
    pass.sums = reserve(&pass, scratch, PANEL * key_groups, sizeof(vfloat));
    pass.probabilities = reserve(&pass, scratch, PANEL * key_groups, sizeof(Activations));
    return pass;
}

size_t KERNEL(scratch_bytes)(const Transformer *network, int tokens) {
    return lay_out(network, tokens, NULL).bytes;
}

/* out[column][row] = in[row][column], four by four but for the edges. */
static void transpose(const float *in, ptrdiff_t in_stride, int rows, int columns, float *out,
                      ptrdiff_t out_stride) {
    const int whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (int r = 0; r < whole_rows; r += 4)
        for (int c = 0; c < whole_columns; c += 4) {
            float4 x[4];
            UNROLL for (int i = 0; i < 4; i++) x[i] = load4(in + (r + i) * in_stride + c);
            UNROLL for (int round = 0; round < 2; round++) {
                const float4 a = x[0], b = x[1], c = x[2], d = x[3];
                x[0] = SHUFFLE4(a, c, 0, 4, 1, 5);
                x[1] = SHUFFLE4(a, c, 2, 6, 3, 7);
                x[2] = SHUFFLE4(b, d, 0, 4, 1, 5);
                x[3] = SHUFFLE4(b, d, 2, 6, 3, 7);
            }
            UNROLL for (int i = 0; i < 4; i++) store4(out + (c + i) * out_stride + r, x[i]);
        }
    for (int r = 0; r < rows; r++)
        for (int c = r < whole_rows ? whole_columns : 0; c < columns; c++)
            out[c * out_stride + r] = in[r * in_stride + c];
}

void KERNEL(quantize_matrix)(const float *matrix, ptrdiff_t stride, int width, Block *blocks, float *scales,
                             void *scratch) {
    const int groups = width / GROUP;
    for (int row = 0; row < width; row += LANES) {
        transpose(matrix + row * stride, stride, LANES, width, scratch, LANES);
        rotate(scratch, width);
        quantize_rows(scratch, groups, ZERO_POINT, blocks + row / BLOCK_ROWS * groups, scales + row);
        store(scales + row, load(scales + row) / ROTATED);
    }
}

/* By Horner's rule, with the highest power first. */
INLINE vfloat polynomial(const float *coefficients, int count, vfloat x) {
    vfloat sum = splat(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

/* 2^x for x <= 0, within 0.2%: finer than the byte that it is rounded to. */
INLINE vfloat power_of_two(vfloat x) {
    static const float coefficients[] = {0.23842901f, 0.7034482f, 1.00044316f};
    x = vmax(x, splat(LOWEST_EXPONENT));
    const vfloat whole = x + 0x1.8p23f; /* its lowest bits are x, rounded */
    const vfloat rest = x - (whole - 0x1.8p23f);
    const vfloat near_one = polynomial(coefficients, 3, rest);
    return (vfloat)((vuint)near_one + ((vuint)whole << 23));
}

/* x times the normal distribution function, a minimax polynomial that reaches 0 and 1 at -3.75 and
 * 3.75. The result is within 0.0006. */
INLINE vfloat gelu(vfloat x) {
    static const float coefficients[] = {-4.66821668e-7f, 2.60090144e-5f,  -6.05220539e-4f,
                                         7.77209653e-3f,  -6.23834881e-2f, 0.396303179f};
    const vfloat t = vmin(vmax(x, splat(-3.75f)), splat(3.75f));
    return x * multiply_add(polynomial(coefficients, 6, t * t), t, splat(0.5f));
}

static void layer_norm(const Transformer *network, int number, const vfloat *restrict x, vfloat *restrict out) {
    const int width = network->width;
    const float *gain = network->norms + 2 * number * width, *shift = gain + width;
    vfloat sums[4] = {0}, squares[4] = {0};
    for (int c = 0; c < width; c += 4)
        UNROLL for (int i = 0; i < 4; i++) sums[i] += x[c + i];
    const vfloat mean = ((sums[0] + sums[1]) + (sums[2] + sums[3])) / (float)width;
    for (int c = 0; c < width; c += 4)
        UNROLL for (int i = 0; i < 4; i++) squares[i] = multiply_add(x[c + i] - mean, x[c + i] - mean, squares[i]);
    const vfloat variance = ((squares[0] + squares[1]) + (squares[2] + squares[3])) / (float)width;
    const vfloat factor = 1 / vsqrt(variance + network->epsilon);
    for (int c = 0; c < width; c++) out[c] = multiply_add((x[c] - mean) * factor, splat(gain[c]), splat(shift[c]));
}

/* The input of a linear layer. It leaves `x` rotated. */
static void rotate_and_quantize(vfloat *x, int groups, Activations *out) {
    for (int g = 0; g < groups; g++) {
        rotate(x + g * GROUP, GROUP);
        quantize_group(x + g * GROUP, out + g);
    }
}

/* Fills `normed` for one panel, and any `remainders` with a second byte for what the first lost. */
static void norm_panel(const Transformer *network, const Pass *pass, int number, int first,
                       Activations *remainders) {
    const ptrdiff_t width = network->width, groups = width / GROUP;
    for (int v = first; v < first + PANEL; v++) {
        layer_norm(network, number, pass->stream + v * width, pass->panel);
        rotate_and_quantize(pass->panel, groups, pass->normed + v * groups);
        if (remainders)
            for (int g = 0; g < groups; g++) {
                subtract_quantized(pass->panel + g * GROUP, pass->normed + v * groups + g);
                quantize_group(pass->panel + g * GROUP, remainders + v * groups + g);
            }
    }
}

static Matrix weights(const Transformer *network, int layer, int number, int first_row, int rows) {
    const int width = network->width;
    const ptrdiff_t row = (ptrdiff_t)(layer * network->matrices + number) * width + first_row;
    const Block *blocks = network->blocks + row / BLOCK_ROWS * (width / GROUP);
    return (Matrix){blocks, network->scales + row, network->biases + row, rows, width / GROUP};
}

/* The stream starts as each token's position plus the embedding of its patch. */
static void embed(const Transformer *network, const Pass *pass, const uint8_t *pixels, int columns,
                  const float *positions) {
    const ptrdiff_t width = network->width, patch = network->patch, inputs = patch_values(network);
    memset(pass->stream, 0, pass->vectors * width * sizeof(vfloat));
    for (int v = 0; v * LANES < pass->tokens; v++)
        transpose(positions + v * LANES * width, width, smaller(LANES, pass->tokens - v * LANES), width,
                  (float *)(pass->stream + v * width), LANES);
    const int patches = pass->tokens - 1;
    for (int first = 0; first * LANES < patches; first += PANEL) {
        memset(pass->panel, 0, PANEL * inputs * sizeof(vfloat));
        for (int t = 0; t < smaller(PANEL_TOKENS, patches - first * LANES); t++) {
            const ptrdiff_t row = (first * LANES + t) / columns, column = (first * LANES + t) % columns;
            float *target = (float *)pass->panel + t;
            for (int y = 0; y < patch; y++) {
                const uint8_t *line = pixels + ((row * patch + y) * columns + column) * 3 * patch;
                for (int i = 0; i < 3 * patch; i++, target += PANEL_TOKENS) *target = line[i];
            }
        }
        for (int c = 0; c < width; c += 4) {
            vfloat sums[4][PANEL] = {0};
            for (int i = 0; i < inputs; i++)
                UNROLL for (int r = 0; r < 4; r++) {
                    const vfloat weight = splat(network->embedding[(c + r) * inputs + i]);
                    UNROLL for (int v = 0; v < PANEL; v++)
                        sums[r][v] = multiply_add(pass->panel[i * PANEL + v], weight, sums[r][v]);
                }
            UNROLL for (int r = 0; r < 4; r++)
                UNROLL for (int v = 0; v < PANEL; v++) pass->stream[(first + v) * width + c + r] += sums[r][v];
        }
    }
}

/* Makes one head's keys and values into matrices: a row for each key, and for each value channel. */
static void keys_and_values(const Transformer *network, const Pass *pass, int layer, int head,
                            float *value_scales) {
    const int groups = network->width / GROUP, key_groups = groups_of(pass->keys), room = key_groups * GROUP;
    for (int first = 0; first < pass->vectors; first += PANEL) {
        const Activations *normed = pass->normed + first * groups;
        multiply(weights(network, layer, KEY, head * GROUP, GROUP), normed, 0, pass->panel);
        for (int v = 0; v < PANEL; v++) {
            const int token = (first + v) * LANES;
            quantize_rows(pass->panel + v * GROUP, 1, ZERO_POINT, pass->key_blocks + token / BLOCK_ROWS,
                          pass->key_scales + token);
        }
        multiply(weights(network, layer, VALUE, head * GROUP, GROUP), normed, 0, pass->panel);
        for (int v = 0; v < PANEL; v++)
            for (int c = 0; c < GROUP; c += LANES)
                transpose((float *)(pass->panel + v * GROUP + c), LANES, LANES, LANES,
                          (float *)(pass->values + c / LANES * room + (first + v) * LANES), LANES);
    }
    /* Past the last token the values are zero, so whatever `probabilities` holds there adds nothing. */
    for (int c = 0; c < GROUP; c += LANES) {
        vfloat *values = pass->values + c / LANES * room;
        memset(values + pass->tokens, 0, (room - pass->tokens) * sizeof(vfloat));
        quantize_rows(values, key_groups, 0, pass->value_blocks + c / BLOCK_ROWS * key_groups, value_scales + c);
    }
}

/* Quantizes 2^(unit * (scores - their peak)) for one group of keys. Returns unit * peak, and puts the
 * sum of the bytes in `sum`. */
INLINE vfloat exponentiate(vfloat *restrict scores, int keys, vfloat unit, Activations *restrict out, vfloat *sum) {
    vfloat peaks[4] = {scores[0], scores[1], scores[2], scores[3]};
    for (int k = 4; k < keys; k += 4)
        UNROLL for (int i = 0; i < 4; i++) peaks[i] = vmax(peaks[i], scores[k + i]);
    const vfloat peak = vmax(vmax(peaks[0], peaks[1]), vmax(peaks[2], peaks[3])) * unit;
    vfloat squares[4] = {0};
    for (int k = 0; k < keys; k += 4)
        UNROLL for (int i = 0; i < 4; i++) {
            scores[k + i] = power_of_two(multiply_add(scores[k + i], unit, -peak));
            squares[i] = multiply_add(scores[k + i], scores[k + i], squares[i]);
        }
    const vfloat length = vsqrt(vmax(squares[0] + squares[1], squares[2] + squares[3]));
    const vfloat factor = ACTIVATION_LENGTH / length;
    Sums bytes = {0};
    for (int q = 0; q < keys / 4; q++) {
        out->quads[q] = round_to_quad(scores + 4 * q, factor, 0);
        bytes = add_quads(bytes, (vbyte)out->quads[q], (vbyte){0} + 1);
    }
    out->step = length;
    *sum = total(bytes);
    return peak;
}

/* Fills `probabilities` for a panel of queries. Each group of keys is exponentiated from its own
 * peak, so that small probabilities keep their precision; its step then makes up the difference. */
static void softmax(const Pass *pass, const Activations *queries) {
    const int groups = groups_of(pass->keys);
    vfloat scores[PANEL * GROUP], highest[PANEL];
    for (int v = 0; v < PANEL; v++) highest[v] = splat(MASKED);
    for (int g = 0; g < groups; g++) {
        const int first = g * GROUP, keys = smaller(GROUP, pass->keys - first);
        const Matrix matrix = {pass->key_blocks + first / BLOCK_ROWS, pass->key_scales + first, NULL, keys, 1};
        multiply_keys(matrix, queries, scores);
        for (int v = 0; v < PANEL; v++) {
            const int at = v * groups + g;
            for (int k = pass->tokens - first; k < keys; k++) scores[v * keys + k] = splat(MASKED);
            pass->peaks[at] =
                exponentiate(scores + v * keys, keys, queries[v].step, pass->probabilities + at, pass->sums + at);
            highest[v] = vmax(highest[v], pass->peaks[at]);
        }
    }
    for (int v = 0; v < PANEL; v++) {
        Activations *probabilities = pass->probabilities + v * groups;
        vfloat sum = {0};
        for (int g = 0; g < groups; g++) {
            probabilities[g].step *= power_of_two(pass->peaks[v * groups + g] - highest[v]);
            sum = multiply_add(probabilities[g].step, pass->sums[v * groups + g], sum);
        }
        const vfloat factor = 1 / sum;
        for (int g = 0; g < groups; g++) probabilities[g].step *= factor;
    }
}

/* Fills one head's group of `attended`. The queries' weights hold log2(e) / sqrt(GROUP). */
static void attend(const Transformer *network, const Pass *pass, int layer, int head) {
    const int groups = network->width / GROUP;
    float value_scales[GROUP];
    keys_and_values(network, pass, layer, head, value_scales);
    const Matrix values = {pass->value_blocks, value_scales, NULL, GROUP, groups_of(pass->keys)};
    for (int first = 0; first < pass->vectors; first += PANEL) {
        Activations queries[PANEL];
        multiply(weights(network, layer, QUERY, head * GROUP, GROUP), pass->normed + first * groups, 0, pass->panel);
        for (int v = 0; v < PANEL; v++) quantize_group(pass->panel + v * GROUP, queries + v);
        softmax(pass, queries);
        multiply(values, pass->probabilities, 0, pass->panel);
        for (int v = 0; v < PANEL; v++)
            rotate_and_quantize(pass->panel + v * GROUP, 1, pass->attended + (first + v) * groups + head);
    }
}

static void run_layer(const Transformer *network, const Pass *pass, int layer) {
    const ptrdiff_t width = network->width, groups = width / GROUP;
    for (int first = 0; first < pass->vectors; first += PANEL) norm_panel(network, pass, 2 * layer, first, NULL);
    for (int head = 0; head < groups; head++) attend(network, pass, layer, head);
    /* In a blank sky, tokens differ only by their positions, and the first MLP magnifies differences
     * finer than a byte. So its input gets two; `attended` is free by then. */
    Activations *remainders = layer == 0 ? pass->attended : NULL;
    for (int first = 0; first < pass->vectors; first += PANEL) {
        multiply(weights(network, layer, ATTENTION_OUTPUT, 0, width), pass->attended + first * groups, 1,
                 pass->stream + first * width);
        norm_panel(network, pass, 2 * layer + 1, first, remainders);
    }
    /* The MLP goes by slices of its hidden channels, whose two matrices stay in the L2 cache. */
    for (int number = MLP; number < network->matrices; number += 2)
        for (int first = 0; first < pass->vectors; first += PANEL) {
            Matrix into_hidden = weights(network, layer, number, 0, width);
            multiply(into_hidden, pass->normed + first * groups, 0, pass->panel);
            into_hidden.biases = NULL;
            if (remainders) multiply(into_hidden, remainders + first * groups, 1, pass->panel);
            for (int c = 0; c < PANEL * width; c++) pass->panel[c] = gelu(pass->panel[c]);
            rotate_and_quantize(pass->panel, PANEL * groups, pass->hidden);
            multiply(weights(network, layer, number + 1, 0, width), pass->hidden, 1, pass->stream + first * width);
        }
}

void KERNEL(forward)(const Transformer *network, const uint8_t *pixels, int rows, int columns,
                     const float *positions, float *out, void *scratch) {
    const ptrdiff_t width = network->width;
    const Pass pass = lay_out(network, rows * columns + 1, scratch);
    embed(network, &pass, pixels, columns, positions);
    for (int layer = 0; layer < network->layers; layer++) run_layer(network, &pass, layer);
    for (int v = 0; v * LANES < pass.tokens; v++) {
        layer_norm(network, 2 * network->layers, pass.stream + v * width, pass.panel);
        transpose((float *)pass.panel, LANES, width, smaller(LANES, pass.tokens - v * LANES),
                  out + v * LANES * width, width);
    }
}
