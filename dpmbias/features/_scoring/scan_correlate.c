/* Scoring templates at every position of a level.
 *
 * Direct scoring costs rows x columns x 32 multiplications a position. Most of a level goes
 * through a Fourier transform along one axis instead, which costs about a third of that and agrees
 * to rounding. Features f and f + 16 form one complex channel z, a template's form v, and
 *
 *     score = Re IFFT( sum over channels and the other axis of FFT(z) conj FFT(v) ).
 *
 * Vector lanes run over channels throughout, so the transform needs no shuffle. Only the real part
 * is wanted, so frequencies k and TILE - k are summed before the inverse. Positions too few to fill
 * a tile, and templates too long for one, are scored directly.
 */
#include "scan.h"
#include "simd.h"

#define HALF (FEATURES / 2)
#define GROUPS (TILE / 2 + 1)

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }

/* Both templates at up to six neighbouring positions across, in twelve accumulators. */
INLINE void direct_block(const View *view, const Pair *pair, int x, int y, const int count,
                         ptrdiff_t pitch) {
    const ptrdiff_t next = view->across_stride;
    const float *taps = pair->taps;
    vfloat sum[6][2] = {0};
    for (int dy = 0; dy < pair->across; dy++) {
        const float *cell = view->cells + (y + dy) * next + x * view->along_stride;
        for (int dx = 0; dx < pair->along; dx++, cell += view->along_stride, taps += 2 * FEATURES)
            _Pragma("GCC unroll 1") for (int f = 0; f < FEATURES; f += LANES) {
                vfloat plain = load(taps + f), mirrored = load(taps + FEATURES + f);
                UNROLL for (int i = 0; i < count; i++) {
                    vfloat features = in_register(load(cell + i * next + f));
                    sum[i][0] += features * plain;
                    sum[i][1] += features * mirrored;
                }
            }
    }
    UNROLL for (int i = 0; i < count; i += 2) {
        float4 totals = sum4(sum[i][0], sum[i][1], sum[i + 1][0], sum[i + 1][1]) + pair->intercept;
        UNROLL for (int j = 0; j < least(4, 2 * (count - i)); j++) {
            float *score = pair->scores[j % 2] + (y + i + j / 2) * pitch + x;
            *score = totals[j] > *score ? totals[j] : *score;
        }
    }
}

static void direct(const View *view, const Pair *pair, int from, ptrdiff_t pitch) {
    const int positions = view->along - pair->along + 1;
    for (int y = pair->first, count; y < pair->stop; y += count) {
        int left = pair->stop - y;
        count = left == 7 || left == 8 ? 4 : least(left, 6);
        for (int x = from; x < positions; x++)
            switch (count) {
            case 6: direct_block(view, pair, x, y, 6, pitch); break;
            case 5: direct_block(view, pair, x, y, 5, pitch); break;
            case 4: direct_block(view, pair, x, y, 4, pitch); break;
            case 3: direct_block(view, pair, x, y, 3, pitch); break;
            case 2: direct_block(view, pair, x, y, 2, pitch); break;
            default: direct_block(view, pair, x, y, 1, pitch);
            }
    }
}

/* cos(pi i / 16) */
static const float COSINE[9] = {1.f,          0.980785280f, 0.923879533f, 0.831469612f, 0.707106781f,
                                0.555570233f, 0.382683432f, 0.195090322f, 0.f};

/* One decimation-in-frequency step between items i and i + span of a TILE-point transform. */
INLINE void butterfly(vfloat *re, vfloat *im, const int i, const int span) {
    const int turn = i % span * (TILE / 2 / span), j = i + span;
    const vfloat a = re[i], b = im[i], c = re[j], d = im[j];
    re[i] = a + c, im[i] = b + d;
    if (turn == 0) {
        re[j] = a - c, im[j] = b - d;
    } else if (turn == 8) {
        re[j] = b - d, im[j] = c - a;
    } else {
        const float cosine = turn < 8 ? COSINE[turn] : -COSINE[16 - turn];
        const float sine = COSINE[turn < 8 ? 8 - turn : turn - 8];
        re[j] = (a - c) * cosine + (b - d) * sine;
        im[j] = (b - d) * cosine - (a - c) * sine;
    }
}

INLINE int bit_reversed(int i) {
    return (i & 1) << 4 | (i & 2) << 2 | (i & 4) | (i & 8) >> 2 | (i & 16) >> 4;
}

/* Transform one line of a tile. Past `length` cells the last one repeats; no score uses those. */
static void transform(const float *cells, ptrdiff_t stride, int length, float *out, ptrdiff_t slot) {
    const float *from[TILE];
    for (int i = 0; i < TILE; i++) from[i] = cells + least(i, length - 1) * stride;
    _Pragma("GCC unroll 1") for (int f = 0; f < HALF; f += LANES) {
        vfloat re[TILE], im[TILE];
        UNROLL for (int j = 0; j < 8; j++) {
            UNROLL for (int i = j; i < TILE; i += 8)
                re[i] = load(from[i] + f), im[i] = load(from[i] + HALF + f);
            butterfly(re, im, j, 16), butterfly(re, im, j + 8, 16);
            butterfly(re, im, j, 8), butterfly(re, im, j + 16, 8);
        }
        UNROLL for (int j = 0; j < TILE; j += 8) {
            UNROLL for (int i = j; i < j + 4; i++) butterfly(re, im, i, 4);
            UNROLL for (int h = j; h < j + 8; h += 4) {
                butterfly(re, im, h, 2), butterfly(re, im, h + 1, 2);
                butterfly(re, im, h, 1), butterfly(re, im, h + 2, 1);
                UNROLL for (int i = h; i < h + 4; i++) {
                    const int k = bit_reversed(i);
                    store(out + k * slot + f, re[i]);
                    store(out + k * slot + HALF + f, k > TILE / 2 ? -im[i] : im[i]);
                }
            }
        }
    }
}

/* The spectrum of both templates' scores at frequency k, for up to three positions across. */
INLINE void multiply_block(const float *lines, ptrdiff_t slot, const Pair *pair, int k,
                           const int count, float *out) {
    vfloat re[3][2] = {0}, im[3][2] = {0};
    for (int side = 0; side < (k % (TILE / 2) ? 2 : 1); side++) {
        const int frequency = side ? TILE - k : k;
        const float *z = lines + frequency * slot;
        const float *v = pair->spectra + (ptrdiff_t)frequency * pair->across * 2 * FEATURES;
        for (int dy = 0; dy < pair->across; dy++, z += FEATURES, v += 2 * FEATURES)
            UNROLL for (int f = 0; f < HALF; f += LANES)
                UNROLL for (int part = 0; part < 2; part++) {
                    vfloat x[3];
                    UNROLL for (int i = 0; i < count; i++)
                        x[i] = in_register(load(z + i * FEATURES + part * HALF + f));
                    UNROLL for (int t = 0; t < 2; t++) {
                        vfloat same = in_register(load(v + t * FEATURES + part * HALF + f));
                        UNROLL for (int i = 0; i < count; i++) re[i][t] += x[i] * same;
                        vfloat other = in_register(load(v + t * FEATURES + (1 - part) * HALF + f));
                        UNROLL for (int i = 0; i < count; i++)
                            im[i][t] = part ? im[i][t] + x[i] * other : im[i][t] - x[i] * other;
                    }
                }
    }
    UNROLL for (int i = 0; i < count; i++)
        store4(out + i * GROUPS * 4, sum4(re[i][0], im[i][0], re[i][1], im[i][1]));
}

static void multiply(const float *lines, ptrdiff_t slot, const Pair *pair, int count, float *out) {
    for (int k = 0; k < GROUPS; k++) {
        int y = 0;
        for (; y + 3 <= count; y += 3)
            multiply_block(lines + y * FEATURES, slot, pair, k, 3, out + (y * GROUPS + k) * 4);
        if (count - y == 2)
            multiply_block(lines + y * FEATURES, slot, pair, k, 2, out + (y * GROUPS + k) * 4);
        else if (count - y == 1)
            multiply_block(lines + y * FEATURES, slot, pair, k, 1, out + (y * GROUPS + k) * 4);
    }
}

/* The inverse transform of one line, as a small matrix product. `limit` keeps the first `step`. */
static void invert(const float *spectrum, const float *waves, const float *limit, const Pair *pair,
                   ptrdiff_t at) {
    enum { VECTORS = TILE_OUTPUTS / LANES };
    vfloat sum[2][VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) sum[0][v] = sum[1][v] = splat(pair->intercept);
    for (int i = 0; i < 2 * GROUPS; i++, waves += TILE_OUTPUTS) {
        const float *both = spectrum + i / 2 * 4 + i % 2;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            vfloat wave = load(waves + v * LANES);
            sum[0][v] += wave * both[0], sum[1][v] += wave * both[2];
        }
    }
    UNROLL for (int t = 0; t < 2; t++)
        UNROLL for (int v = 0; v < VECTORS; v++) {
            float *scores = pair->scores[t] + at + v * LANES;
            store(scores, vmax(load(scores), vmin(sum[t][v], load(limit + v * LANES))));
        }
}

void KERNEL(correlate)(const View *view, const Pair *pairs, int count, ptrdiff_t pitch,
                       const float *waves, float *scratch) {
    int longest = 0, shortest = view->along + 1, widest = 0;
    for (const Pair *pair = pairs; pair < pairs + count; pair++) {
        longest = most(longest, pair->along), shortest = least(shortest, pair->along);
        widest = most(widest, pair->across);
    }
    const int step = least(TILE - longest + 1, TILE_OUTPUTS);
    const ptrdiff_t slot = ((BAND + widest) | 1) * FEATURES;
    float *spectrum = scratch + TILE * slot, limit[TILE_OUTPUTS];
    for (int i = 0; i < TILE_OUTPUTS; i++) limit[i] = i < step ? __builtin_inff() : -__builtin_inff();

    /* A tile costs as much as 80 / length positions scored directly. */
    int done = 0;
    while (waves && step > 0 && least(step, view->along - shortest + 1 - done) * shortest > 80) done += step;

    for (int top = 0; top < view->across; top += BAND)
        for (int x = 0; x < done; x += step) {
            for (int y = top; y < least(view->across, top + BAND + widest - 1); y++)
                transform(view->cells + y * view->across_stride + x * view->along_stride,
                          view->along_stride, view->along - x, scratch + (y - top) * FEATURES, slot);
            for (const Pair *pair = pairs; pair < pairs + count; pair++) {
                const int first = most(pair->first, top), stop = least(pair->stop, top + BAND);
                multiply(scratch + (first - top) * FEATURES, slot, pair, stop - first, spectrum);
                for (int y = first; y < stop; y++)
                    invert(spectrum + (y - first) * GROUPS * 4, waves, limit, pair, y * pitch + x);
            }
        }
    for (const Pair *pair = pairs; pair < pairs + count; pair++) direct(view, pair, done, pitch);
}

/* The CPU's ceiling for the loops above: twelve independent chains. Returns the operations done. */
double KERNEL(multiply_add_loop)(int64_t repeats, float *sink) {
    vfloat sum[12], a = splat(sink[0]), b = splat(sink[1]);
    UNROLL for (int i = 0; i < 12; i++) sum[i] = splat(i);
    for (int64_t n = 0; n < repeats; n++)
        UNROLL for (int i = 0; i < 12; i++) sum[i] = sum[i] * a + b;
    UNROLL for (int i = 0; i < 12; i++) sink[0] += sum[i][0] + sum[i][LANES - 1];
    return 2.0 * 12 * LANES * repeats;
}
