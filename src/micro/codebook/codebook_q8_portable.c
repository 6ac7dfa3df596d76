/* The int8 mode with 16-bit multiplies, which every vector unit has. Two products of values within
 * 127 fit 16 bits, and so do a block's 16 of an index. A tile is 2 x 16. */
#include "micro/cpu/vector_portable.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 2, FUSED_ROWS = 2, LEVEL_OFFSET = 0 };

/* Bytes are joined in whole words: inserting each into a vector would go through memory. */
NBL_NOINLINE vu8 look_up(vu8 table, vu8 indices)
{
    typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));
    uint8_t entries[VECTOR_BYTES];
    uint64_t words[2] = {0};
    store_u8(entries, table);
    NBL_UNROLL
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        words[i / 8] |= (uint64_t)entries[((vu64)indices)[i / 8] >> i % 8 * 8 & 0xff] << i % 8 * 8;
    return (vu8)(vu64){words[0], words[1]};
}

NBL_INLINE vs16 even_bytes(vu8 v) { return (vs16)((vu16)v << 8) >> 8; }
NBL_INLINE vu32 add_pairs(vu32 v) { return (vu32)(((vs32)(v << 16) >> 16) + ((vs32)v >> 16)); }

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    const vu8 x = (vu8)broadcast_u32(a->values + QUAD * q);
    const vu16 pairs = (vu16)(even_bytes(x) * even_bytes(b) + ((vs16)x >> 8) * ((vs16)b >> 8));
    return linear ? (vu32)((vu16)sum + pairs) : sum + add_pairs((vu32)pairs);
}

NBL_INLINE vs32 total(vu32 sum, bool linear) { return (vs32)(linear ? add_pairs(sum) : sum); }

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_portable = Q8_KERNEL("portable", 0, 12);
