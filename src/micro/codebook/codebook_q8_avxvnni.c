/* The int8 mode on AVX-VNNI. A tile is 5 x 16, in 10 integer accumulators. */
#include "micro/cpu/vector_avx2.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 5, FUSED_ROWS = 2, LEVEL_OFFSET = 128 };

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    (void)linear;
    return (vu32)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)b,
                                         (__m256i)broadcast_u32(a->values + QUAD * q));
}

NBL_INLINE vs32 total(vu32 sum, bool linear)
{
    (void)linear;
    return (vs32)sum;
}

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_avxvnni =
    Q8_KERNEL("avxvnni", NBL_CPU_AVX2 | NBL_CPU_AVXVNNI, 150);
