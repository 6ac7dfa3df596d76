/* XNOR with VPOPCNTDQ: an xor, a count and an add for 512 products. A tile is 4 rows by 64 columns:
 * 16 accumulators, 4 vectors of B and a word of A. */
#include "micro/cpu/vector_avx512vbmi.h"

enum { MR = 4, STRIPS = 4, CARRY_SAVE = false };

#include "micro/xnor/xnor_count_body.h"

const nbl_xnor_kernel nbl_xnor_avx512vbmi = {
    .kernel = {.name = "avx512vbmi", .needs = NBL_CPU_AVX512VBMI},
    .products_per_ns = 1000,
    .copy_bits = nbl_copy_bits_avx2,
    COUNTING_MEMBERS};
