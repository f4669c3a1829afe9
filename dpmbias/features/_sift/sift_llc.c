/* The weights of locality-constrained linear coding, one descriptor per lane.
 *
 * With Z the rows b_j - x and Q = Z Z', solve (Q + beta tr(Q) I) w = 1 and divide w by its sum.
 * Q needs only distances that are already known:
 *     Q_ij = (|b_i - x|^2 + |b_j - x|^2 - |b_i - b_j|^2) / 2
 */
#include "sift.h"
#include "sift_simd.h"

typedef vfloat Matrix[LLC_MAX_NEIGHBOURS][LLC_MAX_NEIGHBOURS];

/* The upper triangle of Q / tr(Q) + beta I. Where the trace is zero the weights come out equal. */
INLINE void build(const Codebook *book, int count, int k, float beta, const int32_t *nearest,
                  const float *distances, Matrix q) {
    /* Lanes past `count` repeat the first. */
    vfloat trace = {0};
    for (int i = 0; i < k; i++) {
        vfloat own = {0};
        UNROLL for (int lane = 0; lane < LANES; lane++)
            own[lane] = distances[(lane < count ? lane * k : 0) + i];
        q[i][i] = own;
        trace += own;
        for (int j = 0; j < i; j++) {
            vfloat apart = {0};
            UNROLL for (int lane = 0; lane < LANES; lane++) {
                const int32_t *words = nearest + (lane < count ? lane * k : 0);
                apart[lane] = book->distances[words[j] * book->count + words[i]];
            }
            q[j][i] = 0.5f * (q[j][j] + own - apart);
        }
    }
    const vfloat inverse = keep(trace > 1e-30f, 1.0f / trace);
    for (int i = 0; i < k; i++) {
        for (int j = i; j < k; j++) q[i][j] *= inverse;
        q[i][i] += beta;
    }
}

/* Gaussian elimination. The matrix is positive definite, so it needs no pivoting. */
INLINE void solve(int k, Matrix q, vfloat *weights) {
    for (int i = 0; i < k; i++) weights[i] = splat(1);
    for (int i = 0; i < k; i++) {
        for (int j = i + 1; j < k; j++) {
            const vfloat factor = q[i][j] / q[i][i];
            for (int m = j; m < k; m++) q[j][m] -= factor * q[i][m];
            weights[j] -= factor * weights[i];
        }
    }
    vfloat total = {0};
    for (int i = k - 1; i >= 0; i--) {
        for (int j = i + 1; j < k; j++) weights[i] -= q[i][j] * weights[j];
        weights[i] /= q[i][i];
        total += weights[i];
    }
    for (int i = 0; i < k; i++) weights[i] /= total;
}

INLINE void weigh(const Codebook *book, int count, int k, float beta, const int32_t *nearest,
                  float *values) {
    Matrix q;
    vfloat weights[LLC_MAX_NEIGHBOURS];
    build(book, count, k, beta, nearest, values, q);
    solve(k, q, weights);
    for (int lane = 0; lane < count; lane++)
        for (int i = 0; i < k; i++) values[lane * k + i] = weights[i][lane];
}

void KERNEL(sift_llc_weights)(const Codebook *book, ptrdiff_t n, int k, float beta,
                              const int32_t *nearest, float *values) {
    for (ptrdiff_t first = 0; first < n; first += LANES) {
        const int count = n - first < LANES ? n - first : LANES;
        if (count == LANES && k == 3)
            weigh(book, LANES, 3, beta, nearest + first * k, values + first * k);
        else
            weigh(book, count, k, beta, nearest + first * k, values + first * k);
    }
}
