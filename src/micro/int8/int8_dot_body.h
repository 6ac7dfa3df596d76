/* The int8 kernel for any ISA that can add four products into each 32-bit lane. Needs what
 * int8_body.h does, and
 *
 *   quad load_quad(a, array_size)           four prepared elements of A, for every lane
 *   accumulator dot(sum, quad, vu8 b)  sum plus their products with a vector of B
 */
#ifndef NBL_INT8_DOT_BODY_H
#define NBL_INT8_DOT_BODY_H

#include "micro/int8/int8_groups_body.h"

/* Left to itself, clang finds each row from the one before in every step, which slows x86. */
NBL_INLINE size_t row_offset(size_t row, size_t stride)
{
    size_t offset = row * stride;
#if defined(__clang__) && defined(__x86_64__)
    if (row > 1)
        __asm__("" : "+r"(offset));
#endif
    return offset;
}

/* The operand with fewer vectors stays in registers while the other goes by. */
NBL_INLINE void step(accumulator *sums, size_t rows, size_t vectors, const char *a, size_t a_stride,
                     size_t array_size, const int8_t *b)
{
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++) {
        const size_t i = rows < vectors ? at % rows : at / vectors,
                     v = rows < vectors ? at / rows : at % vectors;
        sums[i * vectors + v] =
            dot(sums[i * vectors + v], load_quad(a + row_offset(i, a_stride), array_size),
                load_u8(b + v * VECTOR_BYTES));
    }
}

NBL_INLINE void sum_tile(accumulator *sums, size_t rows, size_t vectors, const nbl_int8_strip *s,
                         pass *p, fetching how)
{
    const size_t a_stride = s->a_stride, b_stride = QUAD * s->width, array_size = p->array_size;
    const char *a = p->a, *const end = a + QUAD * p->quads;
    const int8_t *b = p->b;
    const size_t count = rows * vectors, sets = sets_of_sums(count);
    /* Reading four parts of the strip in turn draws more from memory than reading it in order. Each
     * part is a little short of a quarter, so that they do not all reach a new page at once. */
    if (how == STREAMING) {
        enum { STREAMS = 4, SKEW = 3 };
        const size_t part = p->quads / STREAMS - SKEW;
        for (size_t q = 0; q < part; q++, a += QUAD, b += b_stride) {
            NBL_UNROLL
            for (size_t i = 0; i < STREAMS; i++)
                step(sums + i % sets * count, rows, vectors, a + i * part * QUAD, a_stride,
                     array_size, b + i * part * b_stride);
        }
        a += (STREAMS - 1) * part * QUAD;
        b += (STREAMS - 1) * part * b_stride;
    }
    /* A small tile takes several quads at a time, to share the loop's own instructions. */
    const size_t unrolled = nbl_max(rows == 1 ? WIDEST / vectors : 1, sets),
                 pace = unrolled * p->pace;
    const bool spans_strip = tile_vectors(rows) == WIDEST;
    uintptr_t ahead = p->ahead;
    for (; how != STREAMING && a + (unrolled - 1) * QUAD < end;
         a += unrolled * QUAD, b += unrolled * b_stride) {
        ahead = look_ahead(ahead, pace, nbl_max(unrolled * vectors, spans_strip ? 0 : WIDEST), how);
        NBL_UNROLL
        for (size_t i = 0; i < unrolled; i++)
            step(sums + i % sets * count, rows, vectors, a + i * QUAD, a_stride, array_size,
                 b + i * b_stride);
    }
    p->ahead = ahead;
    for (; (how == STREAMING || unrolled > 1) && a < end; a += QUAD, b += b_stride)
        step(sums, rows, vectors, a, a_stride, array_size, b);
}

#endif
