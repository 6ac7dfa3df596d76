#include "micro/cpu/vector_avx512.h"

NBL_INLINE vs16 dot_bytes(vu8 u, vu8 s)
{
    return (vs16)_mm512_maddubs_epi16((__m512i)u, (__m512i)s);
}
NBL_INLINE vu32 add_pairs(vs16 v)
{
    return (vu32)_mm512_madd_epi16((__m512i)v, _mm512_set1_epi16(1));
}

#include "micro/lut/lut_dense_body.h"

const nbl_int8_kernel nbl_lut_dense_avx512 = DENSE_KERNEL("avx512", NBL_CPU_AVX512, 290);
