/* XNOR on NEON. A counting tile is 4 rows by 16 columns: 16 accumulators, 4 vectors of B and a word
 * of A. */
#include "micro/cpu/vector_neon.h"

enum { MR = 4, STRIPS = 1, CARRY_SAVE = false, TALLIES = 255 / 8, BYTE_SHIFTS = true };

NBL_INLINE vu32 tally(vu32 counts, vu32 bits) { return counts + (vu32)vcntq_u8((vu8)bits); }
NBL_INLINE vu32 total(vu32 counts) { return vpaddlq_u16(vpaddlq_u8((vu8)counts)); }

static const vu8 byte_bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};

NBL_INLINE uint64_t bits_of_bytes(vs8 set)
{
    const vu8 bits = (vu8)set & byte_bits;
    return vaddvq_u16((vu16)vzip1q_u8(bits, vextq_u8(bits, bits, 8)));
}

NBL_INLINE uint64_t bits_of_lanes(const vs32 *set)
{
    return bits_of_bytes(vuzp1q_s8((vs8)vuzp1q_s16((vs16)set[0], (vs16)set[1]),
                                   (vs8)vuzp1q_s16((vs16)set[2], (vs16)set[3])));
}

NBL_INLINE vs8 bytes_of_bits(uint64_t bits)
{
    return (vs8)vtstq_u8(vcombine_u8(vdup_n_u8((uint8_t)bits), vdup_n_u8((uint8_t)(bits >> 8))),
                         byte_bits);
}

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_pack_body.h"
#include "micro/xnor/xnor_table_body.h"

const nbl_xnor_kernel nbl_xnor_neon = COUNT_KERNEL("neon", NBL_CPU_NEON, 300);
const nbl_xnor_kernel nbl_xnor_neon_table = TABLE_KERNEL("neon-table", NBL_CPU_NEON, 16, 400);
