/* Dot products of one prepared row with lines of bytes that have not been reordered. Needs total()
 * as for int8_body.h, and
 *
 *   accumulator dot_line(sum, a, array_size, vu8 b)  sum plus the products of a vector of each
 */
#ifndef NBL_INT8_LINES_BODY_H
#define NBL_INT8_LINES_BODY_H

#include "micro/int8/int8_kernels.h"

NBL_INLINE void dot_some_lines(size_t count, size_t depth, const char *a, const char *lines,
                               size_t stride, uint8_t flip, uint32_t *sums)
{
    const size_t array_size = nbl_round_up(depth, NBL_LINE);
    accumulator partial[4];
    NBL_UNROLL
    for (size_t i = 0; i < count; i++)
        partial[i] = (accumulator){0};
    size_t p = 0;
    for (; p + VECTOR_BYTES <= depth; p += VECTOR_BYTES) {
        NBL_UNROLL
        for (size_t i = 0; i < count; i++)
            partial[i] =
                dot_line(partial[i], a + p, array_size, load_u8(lines + i * stride + p) ^ flip);
    }
    if (p < depth) {
        /* Nothing past a line may be read. So its last whole vector is copied, and the tail is read
         * from the copy. What follows the tail there meets the zeros that pad A. */
        vu8 ends[4 + 1] = {{0}};
        NBL_UNROLL
        for (size_t i = 0; i < count; i++)
            ends[i] = load_u8(lines + i * stride + depth - VECTOR_BYTES) ^ flip;
        NBL_UNROLL
        for (size_t i = 0; i < count; i++)
            partial[i] =
                dot_line(partial[i], a + p, array_size,
                         load_u8((const char *)ends + (i + 1) * VECTOR_BYTES - (depth - p)));
    }
    NBL_UNROLL
    for (size_t i = 0; i < count; i++)
        sums[i] = sum_lanes(total(partial[i])) + (uint32_t)nbl_load_s32(a + ARRAYS * array_size);
}

static NBL_UNUSED void dot_lines(size_t count, size_t depth, const char *a, const char *lines,
                                 size_t stride, uint8_t flip, uint32_t *sums)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        if (flip)
            dot_some_lines(4, depth, a, lines + i * stride, stride, 0x80, sums + i);
        else
            dot_some_lines(4, depth, a, lines + i * stride, stride, 0, sums + i);
    for (; i < count; i++)
        dot_some_lines(1, depth, a, lines + i * stride, stride, flip, sums + i);
}

#endif
