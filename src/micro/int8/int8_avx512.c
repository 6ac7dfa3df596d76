/* For AVX-512 without VNNI. A tile is 4 rows by 64 columns: 16 accumulators, 4 vectors of B, |a|,
 * its sign and the ones. */
#include "micro/cpu/vector_avx512.h"

enum { MR = 4, ACCUMULATORS = 16 };

NBL_INLINE vu8 abs_s8(vu8 v) { return (vu8)_mm512_abs_epi8((__m512i)v); }
NBL_INLINE vs16 dot_bytes(vu8 u, vu8 s)
{
    return (vs16)_mm512_maddubs_epi16((__m512i)u, (__m512i)s);
}
NBL_INLINE vu32 add_pairs(vs16 v)
{
    return (vu32)_mm512_madd_epi16((__m512i)v, _mm512_set1_epi16(1));
}

#include "micro/int8/int8_sign_body.h"

const nbl_int8_kernel nbl_int8_avx512 = INT8_KERNEL("avx512", NBL_CPU_AVX512, 0, NBL_S8, 210, NULL);
