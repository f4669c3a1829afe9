/* Operations on 8- and 16-bit pixels. A vshort holds SHORTS of them, in order. */
#ifndef DPMBIAS_BYTES_H
#define DPMBIAS_BYTES_H

#include "simd.h"

#define SHORTS (2 * LANES)

typedef uint8_t byte16 __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE4(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef int32_t int4 __attribute__((vector_size(16)));
#define SHUFFLE4(a, b, ...) __builtin_shuffle(a, b, (int4){__VA_ARGS__})
#endif

INLINE vushort load_shorts(const uint16_t *p) { vushort v; memcpy(&v, p, sizeof v); return v; }
INLINE void store_shorts(uint16_t *p, vushort v) { memcpy(p, &v, sizeof v); }
INLINE vbyte load_bytes(const void *p) { vbyte v; memcpy(&v, p, sizeof v); return v; }
INLINE vbyte hold_bytes(const void *p) { return (vbyte)in_register((vfloat)load_bytes(p)); }
INLINE byte16 load16(const uint8_t *p) { byte16 v; memcpy(&v, p, sizeof v); return v; }
INLINE void store16(uint8_t *p, byte16 v) { memcpy(p, &v, sizeof v); }
INLINE vfloat to_float(vint v) { return __builtin_convertvector(v, vfloat); }

/* dx² + dy² of SHORTS pixels. Their order across the two halves is the instruction set's own;
 * only exceeds and store_halves depend on it. */
typedef struct { vint low, high; } Squares;

#if defined(__SSE2__)
INLINE byte16 zip_low(byte16 a, byte16 b) { return (byte16)_mm_unpacklo_epi8((__m128i)a, (__m128i)b); }
INLINE byte16 zip_high(byte16 a, byte16 b) { return (byte16)_mm_unpackhi_epi8((__m128i)a, (__m128i)b); }
#else
INLINE byte16 zip_low(byte16 a, byte16 b) { return vzip1q_u8(a, b); }
INLINE byte16 zip_high(byte16 a, byte16 b) { return vzip2q_u8(a, b); }
#endif

/* add_byte_products adds to each lane the products of its two unsigned `a` and two signed `b`. The
 * sum may wrap; the two products together must fit. short_products sums neighbouring lanes likewise. */
#if LANES == 16
INLINE vushort add_byte_products(vushort sum, vbyte a, vbyte b) {
    return (vushort)in_register((vfloat)(sum + (vushort)_mm512_maddubs_epi16((__m512i)a, (__m512i)b)));
}
INLINE vint short_products(vshort a, vshort b) { return (vint)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
#elif defined(__AVX2__)
INLINE vushort add_byte_products(vushort sum, vbyte a, vbyte b) {
    return (vushort)in_register((vfloat)(sum + (vushort)_mm256_maddubs_epi16((__m256i)a, (__m256i)b)));
}
INLINE vint short_products(vshort a, vshort b) { return (vint)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
#else
INLINE vushort add_byte_products(vushort sum, vbyte a, vbyte b) {
    const vushort even = (vushort)((vshort)((vushort)b << 8) >> 8), odd = (vushort)((vshort)b >> 8);
    return sum + ((vushort)a & 255) * even + ((vushort)a >> 8) * odd;
}
#if defined(__SSE2__)
INLINE vint short_products(vshort a, vshort b) { return (vint)_mm_madd_epi16((__m128i)a, (__m128i)b); }
#else
INLINE vint short_products(vshort a, vshort b) {
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
#endif
#endif

#if LANES == 16
INLINE vshort widen(const uint8_t *p) { return (vshort)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)p)); }
INLINE void store_narrowed(uint8_t *p, vushort v) { _mm256_storeu_si256((__m256i *)p, _mm512_cvtusepi16_epi8((__m512i)v)); }
INLINE vfloat shorts_to_floats(const int16_t *p) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)p)));
}
INLINE vshort larger_shorts(vshort a, vshort b) { return (vshort)_mm512_max_epi16((__m512i)a, (__m512i)b); }
INLINE vshort absolute(vshort v) { return (vshort)_mm512_abs_epi16((__m512i)v); }
INLINE vushort high_product(vushort a, vushort b) { return (vushort)_mm512_mulhi_epu16((__m512i)a, (__m512i)b); }
INLINE vshort pick_shorts(vshort mask, vshort yes, vshort no) { return (vshort)pick((vint)mask, (vint)yes, (vint)no); }
INLINE vint larger(vint a, vint b) { return (vint)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE Squares squares(vshort dx, vshort dy) {
    __m512i low = _mm512_unpacklo_epi16((__m512i)dx, (__m512i)dy);
    __m512i high = _mm512_unpackhi_epi16((__m512i)dx, (__m512i)dy);
    return (Squares){(vint)_mm512_madd_epi16(low, low), (vint)_mm512_madd_epi16(high, high)};
}
INLINE vshort exceeds(Squares a, Squares b) {
    return (vshort)_mm512_packs_epi32((__m512i)(b.low - a.low), (__m512i)(b.high - a.high)) >> 15;
}
INLINE void store_halves(float *p, vfloat low, vfloat high) {
    const vint first = {0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23};
    store(p, _mm512_permutex2var_ps(low, (__m512i)first, high));
    store(p + LANES, _mm512_permutex2var_ps(low, (__m512i)(first + 8), high));
}
#elif defined(__AVX2__)
INLINE vshort widen(const uint8_t *p) { return (vshort)_mm256_cvtepu8_epi16((__m128i)load16(p)); }
INLINE void store_narrowed(uint8_t *p, vushort v) {
    __m128i high = _mm256_extracti128_si256((__m256i)v, 1);
    store16(p, (byte16)_mm_packus_epi16(_mm256_castsi256_si128((__m256i)v), high));
}
INLINE vfloat signed_bytes_to_floats(const int8_t *p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)p)));
}
INLINE vfloat bytes_to_floats(const uint8_t *p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p)));
}
/* Two vectors of values in 0..255, rounded, as SHORTS shorts in order. */
INLINE vushort round_to_shorts(vfloat a, vfloat b) {
    __m256i packed = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
    return (vushort)_mm256_permute4x64_epi64(packed, 0xd8);
}
INLINE vfloat shorts_to_floats(const int16_t *p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)p)));
}
INLINE vshort larger_shorts(vshort a, vshort b) { return (vshort)_mm256_max_epi16((__m256i)a, (__m256i)b); }
INLINE vshort absolute(vshort v) { return (vshort)_mm256_abs_epi16((__m256i)v); }
/* (a * b) >> 16 */
INLINE vushort high_product(vushort a, vushort b) {
    return (vushort)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}
INLINE vshort pick_shorts(vshort mask, vshort yes, vshort no) {
    return (vshort)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
}
INLINE vint larger(vint a, vint b) { return (vint)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE Squares squares(vshort dx, vshort dy) {
    __m256i low = _mm256_unpacklo_epi16((__m256i)dx, (__m256i)dy);
    __m256i high = _mm256_unpackhi_epi16((__m256i)dx, (__m256i)dy);
    return (Squares){(vint)_mm256_madd_epi16(low, low), (vint)_mm256_madd_epi16(high, high)};
}
INLINE vshort exceeds(Squares a, Squares b) {
    return (vshort)_mm256_packs_epi32((__m256i)(a.low > b.low), (__m256i)(a.high > b.high));
}
INLINE void store_halves(float *p, vfloat low, vfloat high) {
    store4(p, _mm256_castps256_ps128(low));
    store4(p + 4, _mm256_castps256_ps128(high));
    store4(p + 8, _mm256_extractf128_ps(low, 1));
    store4(p + 12, _mm256_extractf128_ps(high, 1));
}
#else
INLINE vshort widen(const uint8_t *p) {
    uint64_t eight;
    memcpy(&eight, p, 8);
    typedef uint64_t two __attribute__((vector_size(16)));
    return (vshort)zip_low((byte16)(two){eight, 0}, (byte16){0});
}
INLINE vshort pick_shorts(vshort mask, vshort yes, vshort no) { return (mask & yes) | (~mask & no); }
INLINE vint larger(vint a, vint b) { return pick(a > b, a, b); }
INLINE void store_halves(float *p, vfloat low, vfloat high) { store(p, low); store(p + 4, high); }
INLINE vfloat signed_bytes_to_floats(const int8_t *p) {
    int32_t four;
    memcpy(&four, p, 4);
    const byte16 pairs = zip_low((byte16)(vint){four}, (byte16)(vint){four});
    return to_float((vint)zip_low(pairs, pairs) >> 24);
}
INLINE vfloat bytes_to_floats(const uint8_t *p) {
    int32_t four;
    memcpy(&four, p, 4);
    return to_float((vint)zip_low(zip_low((byte16)(vint){four}, (byte16){0}), (byte16){0}));
}
#if defined(__SSE2__)
INLINE void store_narrowed(uint8_t *p, vushort v) {
    _mm_storel_epi64((__m128i *)p, _mm_packus_epi16((__m128i)v, (__m128i)v));
}
INLINE vushort round_to_shorts(vfloat a, vfloat b) {
    return (vushort)_mm_packs_epi32(_mm_cvtps_epi32(a), _mm_cvtps_epi32(b));
}
INLINE vfloat shorts_to_floats(const int16_t *p) {
    const __m128i four = _mm_loadl_epi64((const __m128i *)p);
    return to_float((vint)_mm_unpacklo_epi16(four, four) >> 16);
}
INLINE vshort larger_shorts(vshort a, vshort b) { return (vshort)_mm_max_epi16((__m128i)a, (__m128i)b); }
INLINE vshort absolute(vshort v) { return (vshort)_mm_max_epi16((__m128i)v, (__m128i)-v); }
INLINE vushort high_product(vushort a, vushort b) {
    return (vushort)_mm_mulhi_epu16((__m128i)a, (__m128i)b);
}
INLINE Squares squares(vshort dx, vshort dy) {
    __m128i low = _mm_unpacklo_epi16((__m128i)dx, (__m128i)dy);
    __m128i high = _mm_unpackhi_epi16((__m128i)dx, (__m128i)dy);
    return (Squares){(vint)_mm_madd_epi16(low, low), (vint)_mm_madd_epi16(high, high)};
}
INLINE vshort exceeds(Squares a, Squares b) {
    return (vshort)_mm_packs_epi32((__m128i)(a.low > b.low), (__m128i)(a.high > b.high));
}
#else
INLINE void store_narrowed(uint8_t *p, vushort v) { vst1_u8(p, vqmovn_u16(v)); }
INLINE vushort round_to_shorts(vfloat a, vfloat b) {
    return vcombine_u16(vqmovun_s32(vcvtnq_s32_f32(a)), vqmovun_s32(vcvtnq_s32_f32(b)));
}
INLINE vfloat shorts_to_floats(const int16_t *p) { return to_float(vmovl_s16(vld1_s16(p))); }
INLINE vshort larger_shorts(vshort a, vshort b) { return vmaxq_s16(a, b); }
INLINE vshort absolute(vshort v) { return vabsq_s16(v); }
INLINE vushort high_product(vushort a, vushort b) {
    uint32x4_t low = vmull_u16(vget_low_u16(a), vget_low_u16(b));
    return vuzp2q_u16((uint16x8_t)low, (uint16x8_t)vmull_high_u16(a, b));
}
INLINE Squares squares(vshort dx, vshort dy) {
    int16x4_t x = vget_low_s16(dx), y = vget_low_s16(dy);
    return (Squares){vmlal_s16(vmull_s16(x, x), y, y), vmlal_high_s16(vmull_high_s16(dx, dx), dy, dy)};
}
INLINE vshort exceeds(Squares a, Squares b) {
    return vuzp1q_s16((int16x8_t)(a.low > b.low), (int16x8_t)(a.high > b.high));
}
#endif
#endif

#endif
