/* XNOR on AVX2, which counts bits only by way of vpshufb. Tuned on Zen 3. */
#include "micro/cpu/vector_avx2.h"

enum { MR = 1, STRIPS = 1, CARRY_SAVE = true, BYTE_SHIFTS = false };

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_table_body.h"
#include "micro/xnor/xnor_transpose_body.h"

void nbl_copy_bits_avx2(nbl_matrix from, nbl_rect part, char *to, size_t to_stride)
{
    copy_bits(from, part, to, to_stride);
}

const nbl_xnor_kernel nbl_xnor_avx2 = {.kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
                                       .products_per_ns = 450,
                                       .copy_bits = nbl_copy_bits_avx2,
                                       COUNTING_MEMBERS};

const nbl_xnor_kernel nbl_xnor_avx2_table = {
    .kernel = {.name = "avx2-table", .needs = NBL_CPU_AVX2, .min_m = 4},
    .products_per_ns = 1000,
    .copy_bits = nbl_copy_bits_avx2,
    TABLE_MEMBERS};
