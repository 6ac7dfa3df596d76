/* vpdpbusd adds four u8 x s8 products to each lane, wrapping and never saturating. A tile is 6 rows
 * by 16 columns: 12 accumulators, which cover its latency, 2 vectors of B and one of A. */
#include "micro/cpu/vector_avxvnni.h"

enum { MR = 6, ACCUMULATORS = 12 };

NBL_INLINE vu8 load_quad(const char *a, size_t array_size NBL_UNUSED)
{
    return (vu8)broadcast_u32(a);
}

NBL_INLINE vu32 dot(vu32 sum, vu8 a, vu8 b) { return dot_quads(sum, a, b); }

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_avxvnni = {
    .kernel = {.name = "avxvnni", .needs = NBL_CPU_AVX2 | NBL_CPU_AVXVNNI},
    .mr = MR,
    .arrays = ARRAYS,
    .a_type = NBL_U8,
    .products_per_ns = 260,
    .prepare = prepare,
    .multiply = multiply,
    .tools = {.pack_strip = nbl_int8_pack_strip_avx2, .sum_columns = sum_columns},
    .apply_terms = apply_terms,
    .dot_lines = dot_lines,
    .dot_groups = dot_groups,
    .prepare_groups = prepare_groups,
    .multiply_groups = multiply_groups,
    .multiply_plain = nbl_int8_multiply_plain_avx2,
    .in_place = multiply,
};
