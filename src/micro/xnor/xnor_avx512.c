/* XNOR on AVX-512 without VPOPCNTDQ, as on Skylake and Cascade Lake: the AVX2 methods, twice as
 * wide. */
#include "micro/cpu/vector_avx512.h"

enum { MR = 1, STRIPS = 2, CARRY_SAVE = true, BYTE_SHIFTS = false };

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_pack_body.h"
#include "micro/xnor/xnor_table_body.h"

const nbl_xnor_kernel nbl_xnor_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512},
    .mr = MR,
    .products_per_ns = 600,
    .multiply = multiply_by_counting,
    .pack = pack,
    .unpack = unpack,
    .copy_bits = nbl_copy_bits_avx2,
};

const nbl_xnor_kernel nbl_xnor_avx512_table = {
    .kernel = {.name = "avx512-table", .needs = NBL_CPU_AVX512, .min_m = 8},
    .mr = 2,
    .products_per_ns = 1000,
    .scratch = sizeof(workspace),
    .scratch_per_row = sizeof(row_state),
    .multiply = multiply_by_tables,
    .pack = pack,
    .unpack = unpack,
    .copy_bits = nbl_copy_bits_avx2,
};
