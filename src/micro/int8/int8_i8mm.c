/* smmla multiplies 2 rows by 2 columns over 8 of k, wrapping: twice the work of an sdot. Zipping
 * two quads of B gives it those columns. A tile is 6 rows by 16 columns: 24 accumulators, 3 pairs
 * of rows and B on its way through. An odd row, and an odd quad, go by sdot. */
#include "micro/cpu/vector_i8mm.h"

enum { MR = 6, ACCUMULATORS = 24 };

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_groups_body.h"

/* Until they are untangled, the two accumulators of a pair of rows hold 2 x 2 squares. */
NBL_INLINE void step(accumulator *sums, size_t rows, size_t vectors, const char *a, size_t a_stride,
                     const int8_t *b, size_t b_stride)
{
    int8x16_t pairs[MR / 2];
    NBL_UNROLL
    for (size_t i = 0; i < rows / 2; i++)
        pairs[i] = vcombine_s8(vld1_s8((const int8_t *)a + 2 * i * a_stride),
                               vld1_s8((const int8_t *)a + (2 * i + 1) * a_stride));
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        const vu32 upper = load_u32(b + v * VECTOR_BYTES),
                   lower = load_u32(b + b_stride + v * VECTOR_BYTES);
        NBL_UNROLL
        for (size_t i = 0; i < rows / 2; i++) {
            accumulator *const left = &sums[2 * i * vectors + v], *const right = left + vectors;
            *left = dot_squares(*left, (vu8)pairs[i], (vu8)vzip1q_u32(upper, lower));
            *right = dot_squares(*right, (vu8)pairs[i], (vu8)vzip2q_u32(upper, lower));
        }
        if (rows % 2) {
            const char *const last = a + (rows - 1) * a_stride;
            accumulator *const sum = &sums[(rows - 1) * vectors + v];
            *sum = dot(dot(*sum, load_quad(last, 0), (vu8)upper), load_quad(last + QUAD, 0),
                       (vu8)lower);
        }
#ifdef __clang__
        __asm__ volatile("" ::: "memory"); /* or it loads all of B at once, and spills */
#endif
    }
}

NBL_INLINE void sum_tile(accumulator *sums, size_t rows, size_t vectors, const nbl_int8_strip *s,
                         pass *p, fetching how)
{
    const size_t a_stride = s->a_stride, b_stride = QUAD * s->width;
    const char *a = p->a;
    const int8_t *b = p->b;
    for (size_t q = p->quads / 2; q; q--, a += 2 * QUAD, b += 2 * b_stride) {
        if (how != STREAMING)
            p->ahead = look_ahead(look_ahead(p->ahead, p->pace, WIDEST, how), p->pace, WIDEST, how);
        step(sums, rows, vectors, a, a_stride, b, b_stride);
    }
    NBL_UNROLL
    for (size_t at = 0; at < rows / 2 * vectors; at++) {
        accumulator *const left = &sums[at / vectors * 2 * vectors + at % vectors], *const right =
                                                                                        left +
                                                                                        vectors;
        const uint64x2_t x = (uint64x2_t)*left, y = (uint64x2_t)*right;
        *left = (vu32)vzip1q_u64(x, y);
        *right = (vu32)vzip2q_u64(x, y);
    }
    if (p->quads % 2) {
        NBL_UNROLL
        for (size_t at = 0; at < rows * vectors; at++)
            sums[at] = dot(sums[at], load_quad(a + at / vectors * a_stride, 0),
                           load_u8(b + at % vectors * VECTOR_BYTES));
    }
}

/* With fewer than four rows the zips cost what smmla saves. */
const nbl_int8_kernel nbl_int8_i8mm = {
    .kernel = {.name = "i8mm", .needs = NBL_CPU_NEON | NBL_CPU_DOTPROD | NBL_CPU_I8MM, .min_m = 4},
    .a_type = NBL_S8,
    .products_per_ns = 120,
    INT8_MEMBERS};
