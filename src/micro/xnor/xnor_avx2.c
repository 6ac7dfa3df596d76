/* XNOR on AVX2, which counts bits only by way of vpshufb. */
#include "micro/cpu/vector_avx2.h"

enum { MR = 1, STRIPS = 1, CARRY_SAVE = true, TALLIES = 255 / 8, BYTE_SHIFTS = false };

NBL_INLINE vu32 tally(vu32 counts, vu32 bits)
{
    const vu8 table = load_table((const uint8_t[]){0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4});
    return counts + (vu32)(lookup(table, (vu8)bits & 15) + lookup(table, (vu8)bits >> 4));
}

NBL_INLINE vu32 total(vu32 counts) { return add_halves(dot_bytes((vu8)counts, (vu8){0} + 1)); }

NBL_INLINE uint64_t bits_of_bytes(vs8 set) { return (uint32_t)_mm256_movemask_epi8((__m256i)set); }

NBL_INLINE uint64_t bits_of_lanes(const vs32 *set)
{
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)set[0], (__m256i)set[1]),
                                             _mm256_packs_epi32((__m256i)set[2], (__m256i)set[3]));
    return bits_of_bytes(
        (vs8)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

NBL_INLINE vs8 bytes_of_bits(uint64_t bits)
{
    const vu8 sources = (vu8)((vu32){0, 0, 1, 1, 2, 2, 3, 3} * 0x01010101);
    const vu8 bit = (vu8)_mm256_set1_epi64x((int64_t)0x8040201008040201);
    return (lookup((vu8)splat_u32((uint32_t)bits), sources) & bit) == bit;
}

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_pack_body.h"
#include "micro/xnor/xnor_table_body.h"

const nbl_xnor_kernel nbl_xnor_avx2 = COUNT_KERNEL("avx2", NBL_CPU_AVX2, 450);
const nbl_xnor_kernel nbl_xnor_avx2_table = TABLE_KERNEL("avx2-table", NBL_CPU_AVX2, 4, 1000);
