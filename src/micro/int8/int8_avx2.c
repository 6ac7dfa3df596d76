/* A tile is one row by 64 columns: 8 accumulators, |a|, its sign and the ones. On Zen 3 that loop
 * runs at 185 GOPS; 2 x 32 at 180, 4 x 16 at 172, and vpmaddwd on widened operands at 163. */
#include "micro/cpu/vector_avx2.h"

enum { MR = 1, ACCUMULATORS = 8 };

#include "micro/int8/int8_sign_body.h"

const nbl_int8_kernel nbl_int8_avx2 = INT8_KERNEL("avx2", NBL_CPU_AVX2, 0, NBL_S8, 90, NULL);
