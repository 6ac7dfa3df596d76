/* XNOR on AVX-512 without VPOPCNTDQ, as on Skylake and Cascade Lake: the AVX2 methods, twice as
 * wide. */
#include "micro/xnor/xnor_avx512.h"

enum { MR = 1, STRIPS = 2, CARRY_SAVE = true, TALLIES = 255 / 8, BYTE_SHIFTS = false };

NBL_INLINE vu32 tally(vu32 counts, vu32 bits)
{
    const vu8 table = load_table((const uint8_t[]){0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4});
    return counts + (vu32)(lookup(table, (vu8)bits & 15) + lookup(table, (vu8)bits >> 4));
}

NBL_INLINE vu32 total(vu32 counts) { return add_halves(dot_bytes((vu8)counts, (vu8){0} + 1)); }

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_pack_body.h"
#include "micro/xnor/xnor_table_body.h"

const nbl_xnor_kernel nbl_xnor_avx512 = COUNT_KERNEL("avx512", NBL_CPU_AVX512, 600);
const nbl_xnor_kernel nbl_xnor_avx512_table = TABLE_KERNEL("avx512-table", NBL_CPU_AVX512, 8, 1000);
