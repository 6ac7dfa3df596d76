#include "micro/cpu/vector_avx2.h"

NBL_INLINE vu32 pack_lanes(vs32 a, vs32 b)
{
    return (vu32)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), 0xd8);
}

NBL_INLINE vu8 spread_bits(const char *from)
{
    const int64_t each = 0x0101010101010101;
    const __m256i owners = {0, each, 2 * each, 3 * each};
    const vu8 places = (vu8)_mm256_set1_epi64x((int64_t)0x8040201008040201);
    return (vu8)(((vu8)_mm256_shuffle_epi8((__m256i)broadcast_u32(from), owners) & places) ==
                 places);
}

NBL_INLINE void zip(vu32 a, vu32 b, vu32 *low, vu32 *high)
{
    const __m256i x = (__m256i)a, y = (__m256i)b;
    const __m256i lows = _mm256_unpacklo_epi32(x, y), highs = _mm256_unpackhi_epi32(x, y);
    *low = (vu32)_mm256_permute2x128_si256(lows, highs, 0x20);
    *high = (vu32)_mm256_permute2x128_si256(lows, highs, 0x31);
}

NBL_INLINE uint32_t short_sign_bits(const vu32 *v)
{
    const __m256i bytes = _mm256_packs_epi16((__m256i)v[0], (__m256i)v[1]);
    return (uint32_t)_mm256_movemask_epi8(bytes);
}

#define BYTE_OF_QUARTER 0, 2, 1, 3 /* the pack works on each half */

#include "micro/lut/lut_body.h"

const nbl_lut_kernel nbl_lut_avx2 = LUT_KERNEL("avx2", NBL_CPU_AVX2, 2.5);
