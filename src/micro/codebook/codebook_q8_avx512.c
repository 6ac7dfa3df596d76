/* The int8 mode on AVX-512. A tile is 8 x 16, in 8 integer accumulators. */
#include "micro/cpu/vector_avx512.h"

#include "micro/codebook/codebook_slice_body.h"

enum { MR = 8, FUSED_ROWS = 6, LEVEL_OFFSET = 128 };

#include "micro/codebook/codebook_q8_maddubs.h"

#include "micro/codebook/codebook_q8_body.h"

const nbl_codebook_q8_kernel nbl_codebook_q8_avx512 = Q8_KERNEL("avx512", NBL_CPU_AVX512, 130);
