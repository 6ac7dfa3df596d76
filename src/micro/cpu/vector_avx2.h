/* The primitives of micro/cpu/vector.h for AVX2. */
#ifndef NBL_VECTOR_AVX2_H
#define NBL_VECTOR_AVX2_H

#define VECTOR_BYTES 32
#define REGISTERS 16
#define PIN(v) __asm__("" : "+x"(v))

#include "micro/cpu/vector.h"

#include <immintrin.h>

NBL_INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
NBL_INLINE vf32 max_f32(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }
NBL_INLINE vf32 min_f32(vf32 a, vf32 b) { return _mm256_min_ps(a, b); }
NBL_INLINE vs32 round_f32(vf32 v) { return (vs32)_mm256_cvtps_epi32(v); }

NBL_INLINE vs32 widen_s8(const void *from)
{
    return (vs32)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}
NBL_INLINE vs32 widen_u8(const void *from)
{
    return (vs32)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}
NBL_INLINE vs32 widen_s16(const void *from)
{
    return (vs32)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}
NBL_INLINE vf32 widen_f16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

NBL_INLINE __m128i pack_s16(vs32 v)
{
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v),
                           _mm256_extracti128_si256((__m256i)v, 1));
}

NBL_INLINE void narrow_s8(void *to, vs32 v)
{
    _mm_storeu_si64(to, _mm_packs_epi16(pack_s16(v), pack_s16(v)));
}
NBL_INLINE void narrow_u8(void *to, vs32 v)
{
    _mm_storeu_si64(to, _mm_packus_epi16(pack_s16(v), pack_s16(v)));
}
NBL_INLINE void narrow_s16(void *to, vs32 v) { _mm_storeu_si128(to, pack_s16(v)); }
NBL_INLINE void narrow_f16(void *to, vf32 v)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

NBL_INLINE uint32_t sum_lanes(vu32 v)
{
    __m128i sum =
        _mm_add_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
    sum = _mm_add_epi32(sum, _mm_shuffle_epi32(sum, 0x4e));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_shuffle_epi32(sum, 0xb1)));
}

NBL_INLINE uint32_t sign_bits(vs32 v) { return (uint32_t)_mm256_movemask_ps((vf32)v); }

#endif
