/* A tile is 6 rows by 64 columns: 24 accumulators, 4 vectors of B and one of A. */
#include "micro/cpu/vector_avx512vnni.h"

enum { MR = 6, ACCUMULATORS = 24 };

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_dot_body.h"
#include "micro/int8/int8_pack_body.h"

const nbl_int8_kernel nbl_int8_avx512vnni = {
    .kernel = {.name = "avx512vnni", .needs = NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI},
    .a_type = NBL_U8,
    .products_per_ns = 450,
    .tools.pack_bulk = pack_bulk,
    .multiply_plain = nbl_int8_multiply_plain_avx2,
    .in_place = multiply,
    .in_place_flipped = nbl_int8_multiply_flipped_avx512vnni,
    INT8_MEMBERS};
