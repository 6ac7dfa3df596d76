/* Prepares rows of A for an int8 kernel. Needs a vector_<isa>.h, ARRAYS, and
 *
 *   vs16 prepare_vector(vu8 a, char *to, size_t array_size)
 *
 * which stores a vector of A in each array and returns terms of the row's start value. A lane's
 * terms, over a block of k, must sum within 16 bits. */
#ifndef NBL_INT8_PREPARE_BODY_H
#define NBL_INT8_PREPARE_BODY_H

#include "micro/int8/int8_kernels.h"

/* Up to a block of one row. Returns its part of the start value. */
NBL_INLINE vu32 prepare_block(size_t depth, const char *a, uint8_t flip, char *to,
                              size_t array_size)
{
    vs16 terms = {0};
    size_t p = 0;
    for (; p + NBL_LINE <= depth; p += NBL_LINE) {
        NBL_UNROLL
        for (size_t v = 0; v < NBL_LINE; v += VECTOR_BYTES)
            terms += prepare_vector(load_u8(a + p + v) ^ flip, to + p + v, array_size);
    }
    if (p < depth) {
        uint8_t tail[NBL_LINE];
        memset(tail, flip, sizeof tail);
        memcpy(tail, a + p, depth - p);
        for (size_t v = 0; v < NBL_LINE; v += VECTOR_BYTES)
            terms += prepare_vector(load_u8(tail + v) ^ flip, to + p + v, array_size);
    }
    return add_halves(terms);
}

NBL_INLINE void prepare_row(size_t depth, const char *a, uint8_t flip, char *to)
{
    const size_t array_size = nbl_round_up(depth, NBL_LINE);
    vu32 terms = {0};
    for (size_t p = 0; p < depth; p += NBL_INT8_BLOCK)
        terms += prepare_block(nbl_min(NBL_INT8_BLOCK, depth - p), a + p, flip, to + p, array_size);
    const uint32_t start = sum_lanes(terms);
    memcpy(to + ARRAYS * array_size, &start, sizeof start);
}

static NBL_UNUSED void prepare(size_t rows, size_t depth, const char *a, size_t stride,
                               uint8_t flip, char *prepared, size_t prepared_stride)
{
    for (size_t i = 0; i < rows; i++)
        if (flip)
            prepare_row(depth, a + i * stride, 0x80, prepared + i * prepared_stride);
        else
            prepare_row(depth, a + i * stride, 0, prepared + i * prepared_stride);
}

#endif
