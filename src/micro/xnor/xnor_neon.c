/* XNOR on NEON. A counting tile is 4 rows by 16 columns: 16 accumulators, 4 vectors of B and a word
 * of A. The numbers are estimates from counts of instructions. */
#include "micro/cpu/vector_neon.h"

enum { MR = 4, STRIPS = 1, CARRY_SAVE = false, BYTE_SHIFTS = true };

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_table_body.h"
#include "micro/xnor/xnor_transpose_body.h"

const nbl_xnor_kernel nbl_xnor_neon = {.kernel = {.name = "neon", .needs = NBL_CPU_NEON},
                                       .products_per_ns = 300,
                                       .copy_bits = copy_bits,
                                       COUNTING_MEMBERS};

const nbl_xnor_kernel nbl_xnor_neon_table = {
    .kernel = {.name = "neon-table", .needs = NBL_CPU_NEON, .min_m = 16},
    .products_per_ns = 400,
    .copy_bits = copy_bits,
    TABLE_MEMBERS};
