/* The int8 mode on sdot. A tile is 3 x 16, in 12 integer and 12 float accumulators. */
#include "micro/cpu/vector_neon.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 3, FUSED_ROWS = 2, LEVEL_OFFSET = 0 };

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    (void)linear;
    const vs8 quads = (vs8)load_u8(a->values + q / 4 * VECTOR_BYTES);
    return (vu32)(q % 4 == 0   ? vdotq_laneq_s32((vs32)sum, (vs8)b, quads, 0)
                  : q % 4 == 1 ? vdotq_laneq_s32((vs32)sum, (vs8)b, quads, 1)
                  : q % 4 == 2 ? vdotq_laneq_s32((vs32)sum, (vs8)b, quads, 2)
                               : vdotq_laneq_s32((vs32)sum, (vs8)b, quads, 3));
}

NBL_INLINE vs32 total(vu32 sum, bool linear)
{
    (void)linear;
    return (vs32)sum;
}

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_dotprod =
    Q8_KERNEL("dotprod", NBL_CPU_NEON | NBL_CPU_DOTPROD, 70);
