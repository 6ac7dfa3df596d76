#include "micro/x86/vector_avx2.h"

NBL_INLINE vu16 widen_bytes(const void *from)
{
    return (vu16)_mm256_cvtepu8_epi16(_mm_loadu_si128(from));
}

NBL_INLINE void zip(vu32 a, vu32 b, size_t size, vu32 *low, vu32 *high)
{
    const __m256i x = (__m256i)a, y = (__m256i)b;
    const __m256i lows = size == 2 ? _mm256_unpacklo_epi16(x, y) : _mm256_unpacklo_epi32(x, y);
    const __m256i highs = size == 2 ? _mm256_unpackhi_epi16(x, y) : _mm256_unpackhi_epi32(x, y);
    *low = (vu32)_mm256_permute2x128_si256(lows, highs, 0x20);
    *high = (vu32)_mm256_permute2x128_si256(lows, highs, 0x31);
}

NBL_INLINE uint32_t short_sign_bits(const vu32 *v)
{
    const __m256i bytes = _mm256_packs_epi16((__m256i)v[0], (__m256i)v[1]);
    return (uint32_t)_mm256_movemask_epi8(bytes);
}

#define BYTE_OF_QUARTER 0, 2, 1, 3 /* the pack works on each half */

#include "micro/lut_body.h"

const nbl_lut_kernel nbl_lut_avx2 = LUT_KERNEL("avx2", NBL_CPU_AVX2, 2.5);
