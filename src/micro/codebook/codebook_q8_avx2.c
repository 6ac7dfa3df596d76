/* The int8 mode on AVX2. A tile is 4 x 16, in 8 integer accumulators. */
#include "micro/cpu/vector_avx2.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 4, FUSED_ROWS = 2, LEVEL_OFFSET = 128 };

NBL_INLINE vu8 look_up(vu8 table, vu8 indices)
{
    return (vu8)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}

NBL_INLINE vu16 multiply_bytes(vu8 u, vu8 s)
{
    return (vu16)_mm256_maddubs_epi16((__m256i)u, (__m256i)s);
}

NBL_INLINE vu32 add_pairs(vu16 v)
{
    return (vu32)_mm256_madd_epi16((__m256i)v, _mm256_set1_epi16(1));
}

#include "micro/codebook/codebook_q8_maddubs.h"

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_avx2 = Q8_KERNEL("avx2", NBL_CPU_AVX2, 80);
