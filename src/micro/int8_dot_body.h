/* The int8 kernel for any ISA that can add four products into each 32-bit lane. Needs what
 * int8_body.h does, and
 *
 *   quad load_quad(a, plane)           four prepared elements of A, for every lane
 *   accumulator dot(sum, quad, vu8 b)  sum plus their products with a vector of B
 */
#ifndef NBL_INT8_DOT_BODY_H
#define NBL_INT8_DOT_BODY_H

#include "micro/int8_body.h"

/* The operand with fewer vectors stays in registers while the other goes by. */
NBL_INLINE void step(accumulator *sums, size_t rows, size_t vectors, const char *a, size_t a_stride,
                     size_t plane, const int8_t *b)
{
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++) {
        const size_t i = rows < vectors ? at % rows : at / vectors,
                     v = rows < vectors ? at / rows : at % vectors;
        sums[i * vectors + v] = dot(sums[i * vectors + v], load_quad(a + i * a_stride, plane),
                                    load_u8(b + v * VECTOR_BYTES));
    }
}

NBL_INLINE void sum_tile(accumulator *sums, size_t rows, size_t vectors, const nbl_int8_strip *s,
                         pass *p, fetching how)
{
    const size_t a_stride = s->a_stride, b_stride = QUAD * s->width, plane = p->plane;
    const char *a = p->a, *const end = a + QUAD * p->quads;
    const int8_t *b = p->b;
    /* Several streams draw more from memory than one: 1.5 times as much on Zen 3, where software
     * prefetches add nothing to them. */
    if (how == STREAMING) {
        enum { STREAMS = 4 };
        const size_t part = p->quads / STREAMS;
        for (size_t q = 0; q < part; q++, a += QUAD, b += b_stride) {
            NBL_UNROLL
            for (size_t i = 0; i < STREAMS; i++)
                step(sums, rows, vectors, a + i * part * QUAD, a_stride, plane,
                     b + i * part * b_stride);
        }
        a += (STREAMS - 1) * part * QUAD;
        b += (STREAMS - 1) * part * b_stride;
    }
    const size_t pace = p->pace;
    uintptr_t ahead = p->ahead;
    for (; a < end; a += QUAD, b += b_stride) {
        if (how != STREAMING)
            ahead = prefetch_quad(ahead, pace, how);
        step(sums, rows, vectors, a, a_stride, plane, b);
    }
    p->ahead = ahead;
}

#endif
