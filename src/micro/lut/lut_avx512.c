#include "micro/cpu/vector_avx512.h"

NBL_INLINE vu32 pack_lanes(vs32 a, vs32 b)
{
    const __m512i order = {0, 2, 4, 6, 1, 3, 5, 7};
    return (vu32)_mm512_permutexvar_epi64(order, _mm512_packs_epi32((__m512i)a, (__m512i)b));
}

NBL_INLINE vu8 spread_bits(const char *from)
{
    uint64_t bits;
    memcpy(&bits, from, sizeof bits);
    return (vu8)_mm512_movm_epi8(bits);
}

NBL_INLINE void zip(vu32 a, vu32 b, vu32 *low, vu32 *high)
{
    const __m512i x = (__m512i)a, y = (__m512i)b, order = {0, 1, 8, 9, 2, 3, 10, 11};
    const __m512i lows = _mm512_unpacklo_epi32(x, y), highs = _mm512_unpackhi_epi32(x, y);
    *low = (vu32)_mm512_permutex2var_epi64(lows, order, highs);
    *high = (vu32)_mm512_permutex2var_epi64(lows, order + 4, highs);
}

NBL_INLINE uint32_t short_sign_bits(const vu32 *v) { return _mm512_movepi16_mask((__m512i)v[0]); }

#define BYTE_OF_QUARTER 0, 1, 2, 3

#include "micro/lut/lut_body.h"

const nbl_lut_kernel nbl_lut_avx512 = LUT_KERNEL("avx512", NBL_CPU_AVX512, 3.6);
