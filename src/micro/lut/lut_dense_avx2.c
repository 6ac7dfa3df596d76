#include "micro/cpu/vector_avx2.h"

NBL_INLINE vs16 dot_bytes(vu8 u, vu8 s)
{
    return (vs16)_mm256_maddubs_epi16((__m256i)u, (__m256i)s);
}
NBL_INLINE vu32 add_pairs(vs16 v)
{
    return (vu32)_mm256_madd_epi16((__m256i)v, _mm256_set1_epi16(1));
}

#include "micro/lut/lut_dense_body.h"

const nbl_int8_kernel nbl_lut_dense_avx2 = DENSE_KERNEL("avx2", NBL_CPU_AVX2, 145);
