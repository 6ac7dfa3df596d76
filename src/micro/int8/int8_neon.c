/* smull makes exact 16-bit products and sadalp adds them in pairs to 32 bits, so a column's sum
 * lies in two lanes until the end. A tile is 2 rows by 16 columns, in 16 registers. */
#include "micro/cpu/vector_neon.h"

enum { ARRAYS = 1, MR = 2, ACCUMULATORS = 8 };

typedef struct accumulator {
    int32x4_t low, high;
} accumulator;

NBL_INLINE vs16 prepare_vector(vu8 a, char *to, size_t array_size NBL_UNUSED)
{
    store_u8(to, a);
    return (vs16){0};
}

NBL_INLINE vs8 load_quad(const char *a, size_t array_size NBL_UNUSED)
{
    vs8 quad = (vs8)broadcast_u32(a);
    PIN(quad); /* or clang builds its two halves apart */
    return quad;
}

NBL_INLINE accumulator dot(accumulator sum, vs8 a, vu8 b)
{
    return (accumulator){
        vpadalq_s16(sum.low, vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b))),
        vpadalq_s16(sum.high, vmull_high_s8((int8x16_t)a, (int8x16_t)b))};
}

NBL_INLINE accumulator dot_line(accumulator sum, const char *a, size_t array_size NBL_UNUSED, vu8 b)
{
    return dot(sum, (vs8)load_u8(a), b);
}

NBL_INLINE accumulator holding(vu32 sums)
{
    return (accumulator){vzip1q_s32((vs32)sums, (vs32){0}), vzip2q_s32((vs32)sums, (vs32){0})};
}

NBL_INLINE vu32 total(accumulator sum) { return (vu32)vpaddq_s32(sum.low, sum.high); }

/* Pairs are summed in 16 bits, which hold 128 of them. */
enum { SUMMED_QUADS = 128 };
NBL_INLINE vu32 add_bytes(vu32 partial, vu8 b)
{
    return (vu32)vpadalq_s8((int16x8_t)partial, (int8x16_t)b);
}
NBL_INLINE vu32 byte_totals(vu32 partial) { return (vu32)vpaddlq_s16((int16x8_t)partial); }

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_neon = {.kernel = {.name = "neon", .needs = NBL_CPU_NEON},
                                       .a_type = NBL_S8,
                                       .products_per_ns = 15,
                                       .runs = &nbl_int8_runs_neon,
                                       INT8_MEMBERS};
