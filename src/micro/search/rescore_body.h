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

/* A row that is not a whole number of vectors ends with one that steps back, and has the bytes that
 * were counted already cleared. */
NBL_INLINE int32_t sum_row(const int8_t *x, const int8_t *y, size_t k, bool differences)
{
    if (k < VECTOR_BYTES) {
        int32_t sum = 0;
        for (size_t p = 0; p < k; p++)
            sum += differences ? (x[p] - y[p]) * (x[p] - y[p]) : x[p] * y[p];
        return sum;
    }
    const size_t tail = k % VECTOR_BYTES, last = k - VECTOR_BYTES;
    vu32 sums = {0};
    for (size_t p = 0; p < k - tail; p += VECTOR_BYTES)
        sums += sum_terms(load_u8(x + p), load_u8(y + p), differences);
    if (tail) {
        const vu8 fresh = (vu8)bytes_of_bits(UINT64_MAX << (VECTOR_BYTES - tail));
        sums += sum_terms(load_u8(x + last) & fresh, load_u8(y + last) & fresh, differences);
    }
    return (int32_t)sum_lanes(sums);
}

static int32_t dot(const int8_t *x, const int8_t *y, size_t k) { return sum_row(x, y, k, false); }

static int32_t distance(const int8_t *x, const int8_t *y, size_t k)
{
    return sum_row(x, y, k, true);
}

#endif
