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

/* The sum of each quad's products, for the vector of a line that starts at p. */
NBL_INLINE vu32 dot_each_quad(vu8 line, bool is_signed, const nbl_int8_halves *b, size_t p)
{
    const vs16 even = is_signed ? (vs16)((vu16)line << 8) >> 8 : (vs16)line & 0xff;
    const vs16 odd = is_signed ? (vs16)line >> 8 : (vs16)((vu16)line >> 8);
    return dot_halves(even, (vs16)load_u8(b->even + p / 2)) +
           dot_halves(odd, (vs16)load_u8(b->odd + p / 2));
}

/* Writes a vector of sums for each `step` bytes of the line, up to `end`. */
NBL_INLINE void dot_steps(const char *line, bool is_signed, nbl_int8_halves b, size_t step,
                          size_t end, uint32_t *sums)
{
    const size_t whole = b.depth - b.depth % VECTOR_BYTES;
    for (size_t top = 0; top < end; top += step, sums += LANES) {
        vu32 sum = {0};
        for (size_t p = top; p < nbl_min(top + step, whole); p += VECTOR_BYTES)
            sum += dot_each_quad(load_u8(line + p), is_signed, &b, p);
        if (__builtin_expect(top + step > whole, 0) && top <= whole) {
            vu8 rest = {0};
            memcpy(&rest, line + whole, b.depth - whole);
            sum += dot_each_quad(rest, is_signed, &b, whole);
        }
        store_u32(sums, sum);
    }
}

static NBL_UNUSED void dot_groups(const char *line, nbl_type type, const nbl_int8_halves *b,
                                  uint32_t *sums)
{
    /* A group of whole vectors is first summed into one. */
    size_t each = b->quads % LANES ? b->quads : LANES;
    const size_t step = b->quads % LANES ? VECTOR_BYTES : 4 * b->quads,
                 end = 4 * b->quads * b->groups;
    if (type == NBL_S8)
        dot_steps(line, true, *b, step, end, sums);
    else
        dot_steps(line, false, *b, step, end, sums);
    /* Neighbours are added while each group has an even count of sums. */
    for (; each % 2 == 0; each /= 2)
        for (size_t i = 0, count = each * b->groups; i < count; i += 2 * LANES) {
            const vu32 low = load_u32(sums + i), high = load_u32(sums + i + LANES);
            store_u32(sums + i / 2, take_even(low, high) + take_odd(low, high));
        }
    for (size_t g = 0; each > 1 && g < b->groups; g++) {
        uint32_t sum = 0;
        for (size_t i = 0; i < each; i++)
            sum += sums[g * each + i];
        sums[g] = sum;
    }
}

#endif
