/* The vector operations that only the SIFT and LLC kernels need. */
#ifndef DPMBIAS_SIFT_SIMD_H
#define DPMBIAS_SIFT_SIMD_H

#include "simd.h"

#define SHORTS (2 * LANES)

typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));

INLINE vushort load_shorts(const void *p) { vushort v; memcpy(&v, p, sizeof v); return v; }
INLINE vfloat keep(vint mask, vfloat v) { return (vfloat)(mask & (vint)v); }

/* pair_products: in each 16-bit lane, low byte times low byte plus high byte times high byte.
 *   The bytes of `x` are unsigned and those of `w` signed. The result must fit a signed lane.
 * short_peak: the largest lane.
 * lane_bits: one bit for each lane of two masks, the first lane lowest. */
#if defined(__AVX2__)
INLINE vushort pair_products(vushort x, vushort w) {
    return (vushort)_mm256_maddubs_epi16((__m256i)x, (__m256i)w);
}
INLINE vshort short_max(vshort a, vshort b) {
    return (vshort)_mm256_max_epi16((__m256i)a, (__m256i)b);
}
INLINE int16_t short_peak(vshort v) {
    __m128i half = _mm_max_epi16(_mm256_castsi256_si128((__m256i)v),
                                 _mm256_extracti128_si256((__m256i)v, 1));
    __m128i reversed = _mm_xor_si128(half, _mm_set1_epi16(0x7fff));
    return (int16_t)(_mm_cvtsi128_si32(_mm_minpos_epu16(reversed)) ^ 0x7fff);
}
INLINE uint32_t lane_bits(vshort a, vshort b) {
    __m256i bytes = _mm256_packs_epi16((__m256i)a, (__m256i)b);
    return (uint32_t)_mm256_movemask_epi8(_mm256_permute4x64_epi64(bytes, 0xd8));
}
#else
INLINE vushort pair_products(vushort x, vushort w) {
    return (x & 255) * (vushort)((vshort)(w << 8) >> 8) + (x >> 8) * (vushort)((vshort)w >> 8);
}
#if defined(__SSE2__)
INLINE vshort short_max(vshort a, vshort b) {
    return (vshort)_mm_max_epi16((__m128i)a, (__m128i)b);
}
INLINE int16_t short_peak(vshort v) {
    v = short_max(v, (vshort)_mm_shuffle_epi32((__m128i)v, 0x4e));
    v = short_max(v, (vshort)_mm_shuffle_epi32((__m128i)v, 0xb1));
    return short_max(v, (vshort)_mm_shufflelo_epi16((__m128i)v, 0xb1))[0];
}
INLINE uint32_t lane_bits(vshort a, vshort b) {
    return (uint32_t)_mm_movemask_epi8(_mm_packs_epi16((__m128i)a, (__m128i)b));
}
#else
INLINE vshort short_max(vshort a, vshort b) { return vmaxq_s16(a, b); }
INLINE int16_t short_peak(vshort v) { return vmaxvq_s16(v); }
INLINE uint32_t lane_bits(vshort a, vshort b) {
    const vushort bit = {1, 2, 4, 8, 16, 32, 64, 128};
    return vaddvq_u16(((vushort)a & bit) | ((vushort)b & (bit << 8)));
}
#endif
#endif

#endif
