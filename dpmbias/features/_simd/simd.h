/* Vector types and the few operations that compiler vector extensions lack.
 *
 * setup.py compiles every kernel file once per vector path, with VECTOR_PATH set to the path's
 * name. A kernel is written once, for vectors of LANES floats: 8 on AVX2, 4 on SSE2 and NEON.
 * KERNEL(name) gives its function the path's suffix; dispatch.h picks one at run time.
 *
 * On AVX-512, LANES is 16 in a file that defines WIDEST_VECTORS, and 8 in the others. Only kernels
 * that never sum across lanes define it, so the path gives the same bits as AVX2.
 */
#ifndef DPMBIAS_SIMD_H
#define DPMBIAS_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512BW__) && defined(WIDEST_VECTORS)
#include <immintrin.h>
#define LANES 16
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#elif defined(__SSE2__)
#include <emmintrin.h>
#define LANES 4
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#else
#error "dpmbias needs x86-64 or 64-bit ARM"
#endif

#define JOIN_(name, path) name##_##path
#define JOIN(name, path) JOIN_(name, path)
#define KERNEL(name) JOIN(name, VECTOR_PATH)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef int16_t vshort __attribute__((vector_size(4 * LANES)));
typedef uint16_t vushort __attribute__((vector_size(4 * LANES)));
typedef uint8_t vbyte __attribute__((vector_size(4 * LANES)));
typedef float float4 __attribute__((vector_size(16)));

/* Loads and stores need no alignment. */
INLINE vfloat load(const float *p) { vfloat v; memcpy(&v, p, sizeof v); return v; }
INLINE void store(float *p, vfloat v) { memcpy(p, &v, sizeof v); }
INLINE float4 load4(const float *p) { float4 v; memcpy(&v, p, sizeof v); return v; }
INLINE void store4(float *p, float4 v) { memcpy(p, &v, sizeof v); }
INLINE vfloat splat(float x) { return x - (vfloat){0}; }

/* Keeps a loaded value in one register, where the compiler would load it again for each use. */
INLINE vfloat in_register(vfloat v) {
#if defined(__SSE2__)
    __asm__("" : "+v"(v));
#endif
    return v;
}

#if LANES == 16
INLINE vfloat vmin(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
INLINE vfloat vmax(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vfloat vsqrt(vfloat a) { return _mm512_sqrt_ps(a); }
INLINE vint pick(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }
INLINE int mask_bits(vint mask) { return _mm512_movepi32_mask((__m512i)mask); }
#elif defined(__AVX2__)
INLINE vfloat vmin(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
INLINE vfloat vmax(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vfloat vsqrt(vfloat a) { return _mm256_sqrt_ps(a); }
/* `yes` where a comparison's mask is set, else `no`. */
INLINE vint pick(vint mask, vint yes, vint no) {
    return (vint)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}
/* A bit for each lane of a comparison's mask. */
INLINE int mask_bits(vint mask) { return _mm256_movemask_ps((__m256)mask); }
/* The sums of the lanes of four vectors. */
INLINE float4 sum4(vfloat a, vfloat b, vfloat c, vfloat d) {
    vfloat ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
    vfloat cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
    vfloat all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee);
    return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}
#elif defined(__SSE2__)
INLINE vfloat vmin(vfloat a, vfloat b) { return _mm_min_ps(a, b); }
INLINE vfloat vmax(vfloat a, vfloat b) { return _mm_max_ps(a, b); }
INLINE vfloat vsqrt(vfloat a) { return _mm_sqrt_ps(a); }
INLINE vint pick(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }
INLINE int mask_bits(vint mask) { return _mm_movemask_ps((__m128)mask); }
INLINE float4 sum4(vfloat a, vfloat b, vfloat c, vfloat d) {
    vfloat ab = _mm_unpacklo_ps(a, b) + _mm_unpackhi_ps(a, b);
    vfloat cd = _mm_unpacklo_ps(c, d) + _mm_unpackhi_ps(c, d);
    return _mm_movelh_ps(ab, cd) + _mm_movehl_ps(cd, ab);
}
#else
INLINE vfloat vmin(vfloat a, vfloat b) { return vminq_f32(a, b); }
INLINE vfloat vmax(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
INLINE vfloat vsqrt(vfloat a) { return vsqrtq_f32(a); }
INLINE vint pick(vint mask, vint yes, vint no) { return vbslq_s32((uint32x4_t)mask, yes, no); }
INLINE int mask_bits(vint mask) { return vaddvq_s32(mask & (vint){1, 2, 4, 8}); }
INLINE float4 sum4(vfloat a, vfloat b, vfloat c, vfloat d) {
    return vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d));
}
#endif

INLINE int any(vint mask) { return mask_bits(mask) != 0; }

#endif
