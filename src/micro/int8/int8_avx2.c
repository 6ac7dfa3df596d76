/* For activations that do not suit runs. A tile is one row by 64 columns: 8 accumulators, |a|, its
 * sign and the ones. On Zen 3 that loop runs at 185 GOPS; 2 x 32 at 180, 4 x 16 at 172, and
 * vpmaddwd on widened operands at 163. */
#include "micro/cpu/vector_avx2.h"

enum { MR = 1, ACCUMULATORS = 8 };

#include "micro/int8/int8_sign_body.h"

#include "micro/int8/int8_pack_body.h"

const nbl_int8_kernel nbl_int8_avx2 = {.kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
                                       .a_type = NBL_S8,
                                       .products_per_ns = 90,
                                       .tools.pack_bulk = pack_bulk,
                                       .multiply_plain = nbl_int8_multiply_plain_avx2,
                                       .runs = &nbl_int8_runs_avx2,
                                       INT8_MEMBERS};
