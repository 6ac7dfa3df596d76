/* The int8 mode on AVX-512 VNNI. A tile is 10 x 16, in 10 integer accumulators. */
#include "micro/cpu/vector_avx512.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 10, FUSED_ROWS = 16, LEVEL_OFFSET = 128 };

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    (void)linear;
    return (vu32)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)b,
                                     (__m512i)broadcast_u32(a->values + QUAD * q));
}

NBL_INLINE vs32 total(vu32 sum, bool linear)
{
    (void)linear;
    return (vs32)sum;
}

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_avx512vnni =
    Q8_KERNEL("avx512vnni", NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI, 250);
