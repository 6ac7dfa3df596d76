/* Products of two plain rows of s8. Include a vector_<isa>.h first. */
#ifndef NBL_RESCORE_BODY_H
#define NBL_RESCORE_BODY_H

#include "base/base.h"

NBL_INLINE vu32 sum_terms(vu8 x, vu8 y, bool differences)
{
    if (!differences)
        return dot_halves(even_bytes(x), even_bytes(y)) + dot_halves(odd_bytes(x), odd_bytes(y));
    const vs16 even = even_bytes(x) - even_bytes(y), odd = odd_bytes(x) - odd_bytes(y);
    return dot_halves(even, even) + dot_halves(odd, odd);
}

/* The last `tail` bytes of a row of k, with zeros for the rest of the vector. */
NBL_INLINE vu8 load_row_end(const int8_t *row, size_t k, size_t tail)
{
    static const uint64_t zeros_then_ones[] = {
        0, 0, 0, 0, 0, 0, 0, 0, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    if (k >= VECTOR_BYTES)
        return load_u8(row + k - VECTOR_BYTES) &
               load_u8((const char *)zeros_then_ones + NBL_LINE - VECTOR_BYTES + tail);
    int8_t whole[VECTOR_BYTES] = {0};
    return load_u8(memcpy(whole, row, k));
}

NBL_INLINE int32_t sum_row(const int8_t *x, const int8_t *y, size_t k, bool differences)
{
    const size_t tail = k % VECTOR_BYTES;
    vu32 sums = {0};
    for (size_t p = 0; p < k - tail; p += VECTOR_BYTES)
        sums += sum_terms(load_u8(x + p), load_u8(y + p), differences);
    if (tail)
        sums += sum_terms(load_row_end(x, k, tail), load_row_end(y, k, tail), differences);
    return (int32_t)sum_lanes(sums);
}

static int32_t dot(const int8_t *x, const int8_t *y, size_t k) { return sum_row(x, y, k, false); }

static int32_t distance(const int8_t *x, const int8_t *y, size_t k)
{
    return sum_row(x, y, k, true);
}

#endif
