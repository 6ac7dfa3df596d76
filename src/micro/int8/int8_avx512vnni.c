#include "micro/int8/int8_avx512vnni.h"

NBL_INLINE vu8 load_quad(const char *a, size_t array_size NBL_UNUSED)
{
    return (vu8)broadcast_u32(a);
}

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_avx512vnni = {
    .kernel = {.name = "avx512vnni", .needs = NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI},
    .mr = MR,
    .arrays = ARRAYS,
    .a_type = NBL_U8,
    .products_per_ns = 450,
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
    .in_place_flipped = nbl_int8_multiply_flipped_avx512vnni,
};
