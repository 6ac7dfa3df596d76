/* For AVX-512 without VNNI. A tile is 4 rows by 64 columns: 16 accumulators, 4 vectors of B, |a|,
 * its sign and the ones. */
#include "micro/cpu/vector_avx512.h"

enum { MR = 4, ACCUMULATORS = 16 };

#include "micro/int8/int8_sign_body.h"

#include "micro/int8/int8_pack_body.h"

const nbl_int8_kernel nbl_int8_avx512 = {.kernel = {.name = "avx512", .needs = NBL_CPU_AVX512},
                                         .a_type = NBL_S8,
                                         .products_per_ns = 210,
                                         .tools.pack_bulk = pack_bulk,
                                         .multiply_plain = nbl_int8_multiply_plain_avx2,
                                         .runs = &nbl_int8_runs_avx512,
                                         INT8_MEMBERS};
