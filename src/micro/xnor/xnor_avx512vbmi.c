/* XNOR with VPOPCNTDQ: an xor, a count and an add for 512 products. A tile is 4 rows by 64 columns:
 * 16 accumulators, 4 vectors of B and a word of A. */
#include "micro/xnor/xnor_avx512.h"

enum { MR = 4, STRIPS = 4, CARRY_SAVE = false, TALLIES = INT32_MAX / 32 };

NBL_INLINE vu32 tally(vu32 counts, vu32 bits)
{
    return counts + (vu32)_mm512_popcnt_epi32((__m512i)bits);
}

NBL_INLINE vu32 total(vu32 counts) { return counts; }

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_pack_body.h"

const nbl_xnor_kernel nbl_xnor_avx512vbmi = COUNT_KERNEL("avx512vbmi", NBL_CPU_AVX512VBMI, 1000);
