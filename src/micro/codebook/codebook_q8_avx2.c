/* The int8 mode on AVX2. A tile is 4 x 16, in 8 integer accumulators. */
#include "micro/cpu/vector_avx2.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 4, FUSED_ROWS = 2, LEVEL_OFFSET = 128 };

#include "micro/codebook/codebook_q8_maddubs.h"

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_avx2 = Q8_KERNEL("avx2", NBL_CPU_AVX2, 80);
