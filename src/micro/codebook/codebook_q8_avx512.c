/* The int8 mode on AVX-512. A tile is 8 x 16, in 8 integer accumulators. */
#include "micro/cpu/vector_avx512.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 8, FUSED_ROWS = 6, LEVEL_OFFSET = 128 };

NBL_INLINE vu8 look_up(vu8 table, vu8 indices)
{
    return (vu8)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}

NBL_INLINE vu16 multiply_bytes(vu8 u, vu8 s)
{
    return (vu16)_mm512_maddubs_epi16((__m512i)u, (__m512i)s);
}

NBL_INLINE vu32 add_pairs(vu16 v)
{
    return (vu32)_mm512_madd_epi16((__m512i)v, _mm512_set1_epi16(1));
}

#include "micro/codebook/codebook_q8_maddubs.h"

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_avx512 = Q8_KERNEL("avx512", NBL_CPU_AVX512, 130);
