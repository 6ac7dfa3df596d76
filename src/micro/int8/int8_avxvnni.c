/* A tile is 6 rows by 16 columns: 12 accumulators, which cover its latency, 2 vectors of B and one
 * of A. */
#include "micro/cpu/vector_avxvnni.h"

enum { MR = 6, ACCUMULATORS = 12 };

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_dot_body.h"
#include "micro/int8/int8_pack_body.h"

const nbl_int8_kernel nbl_int8_avxvnni = {
    .kernel = {.name = "avxvnni", .needs = NBL_CPU_AVX2 | NBL_CPU_AVXVNNI},
    .a_type = NBL_U8,
    .products_per_ns = 260,
    .tools.pack_bulk = pack_bulk,
    .multiply_plain = nbl_int8_multiply_plain_avx2,
    .in_place = multiply,
    INT8_MEMBERS};
