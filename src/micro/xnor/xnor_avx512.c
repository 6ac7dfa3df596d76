/* XNOR on AVX-512 without VPOPCNTDQ, as on Skylake and Cascade Lake: the AVX2 methods, twice as
 * wide. */
#include "micro/cpu/vector_avx512.h"

enum { MR = 1, STRIPS = 2, CARRY_SAVE = true, BYTE_SHIFTS = false };

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_table_body.h"

const nbl_xnor_kernel nbl_xnor_avx512 = {.kernel = {.name = "avx512", .needs = NBL_CPU_AVX512},
                                         .products_per_ns = 600,
                                         .copy_bits = nbl_copy_bits_avx2,
                                         COUNTING_MEMBERS};

const nbl_xnor_kernel nbl_xnor_avx512_table = {
    .kernel = {.name = "avx512-table", .needs = NBL_CPU_AVX512, .min_m = 8},
    .products_per_ns = 1000,
    .copy_bits = nbl_copy_bits_avx2,
    TABLE_MEMBERS};
