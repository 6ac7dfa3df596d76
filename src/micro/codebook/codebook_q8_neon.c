/* The int8 mode on NEON. Two products of values within 127 fit 16 bits, and so do a block's 16 of
 * an index. A tile is 3 x 16, in 12 integer and 12 float accumulators. */
#include "micro/cpu/vector_neon.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 3, FUSED_ROWS = 2, LEVEL_OFFSET = 0 };

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    const vs8 x = (vs8)broadcast_u32(a->values + QUAD * q);
    const vs16 pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8((vs8)b)), vmull_high_s8(x, (vs8)b));
    return linear ? (vu32)((vu16)sum + (vu16)pairs) : (vu32)vpadalq_s16((vs32)sum, pairs);
}

NBL_INLINE vs32 total(vu32 sum, bool linear)
{
    return linear ? (vs32)vpaddlq_s16((vs16)sum) : (vs32)sum;
}

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_neon = Q8_KERNEL("neon", NBL_CPU_NEON, 20);
