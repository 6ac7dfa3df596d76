/* The int8 mode with 16-bit multiplies, which every vector unit has. Two products of values within
 * 127 fit 16 bits, and so do a block's 16 of an index. A tile is 2 x 16. */
#include "micro/cpu/vector_portable.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 2, FUSED_ROWS = 2, LEVEL_OFFSET = 0 };

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    const vu8 x = (vu8)broadcast_u32(a->values + QUAD * q);
    const vu16 pairs = (vu16)(even_bytes(x) * even_bytes(b) + ((vs16)x >> 8) * ((vs16)b >> 8));
    return linear ? (vu32)((vu16)sum + pairs) : sum + add_halves((vs16)pairs);
}

NBL_INLINE vs32 total(vu32 sum, bool linear)
{
    return (vs32)(linear ? add_halves((vs16)sum) : sum);
}

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_portable = Q8_KERNEL("portable", 0, 12);
