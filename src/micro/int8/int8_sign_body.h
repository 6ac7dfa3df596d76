/* Exact int8 without VNNI. Needs a vector_<isa>.h, MR and ACCUMULATORS.
 *
 * vpmaddubsw adds pairs of u8 x s8 products and saturates at 16 bits, which is how other libraries
 * go wrong. Here the unsigned operand is |a|, at most 128, so a pair lies in -32768..32512. The
 * sign of a moves to b as a complement, which unlike a negation also works for -128:
 *
 *     a < 0:   a * b = |a| * ~b + |a|
 *
 * The |a| terms depend on the row alone and become its start value. That is four operations for a
 * vector of products, straight from the stored layout.
 */
#ifndef NBL_INT8_SIGN_BODY_H
#define NBL_INT8_SIGN_BODY_H

enum { ARRAYS = 2 };

typedef vu32 accumulator;
typedef struct quad {
    vu8 magnitude, sign;
} quad;

/* A lane's term is at most 256, and a block has at most 64 vectors. */
NBL_INLINE vs16 prepare_vector(vu8 a, char *to, size_t array_size)
{
    const quad x = {abs_s8(a), (vu8)((vs8)a < 0)};
    store_u8(to, x.magnitude);
    store_u8(to + array_size, x.sign);
    return -dot_bytes(x.magnitude, x.sign);
}

/* |a - zero| may reach 255, and a pair of products fits 16 bits while two of them sum to 256. */
#define SUBTRACTS_ZERO
NBL_INLINE vs16 prepare_difference(vu8 a, int8_t zero, char *to, size_t array_size, vu8 *unsafe)
{
    const vu8 sign = (vu8)((vs8)a < zero), magnitude = ((a - (uint8_t)zero) ^ sign) - sign;
    store_u8(to, magnitude);
    store_u8(to + array_size, sign);
    *unsafe |= (vu8)(add_unsigned_bytes(magnitude) > 256);
    return -dot_bytes(magnitude, sign);
}

NBL_INLINE quad load_quad(const char *a, size_t array_size)
{
    return (quad){(vu8)broadcast_u32(a), (vu8)broadcast_u32(a + array_size)};
}

NBL_INLINE accumulator dot(accumulator sum, quad a, vu8 b)
{
    sum += add_halves(dot_bytes(a.magnitude, b ^ a.sign));
    PIN(sum);
    return sum;
}

NBL_INLINE accumulator dot_line(accumulator sum, const char *a, size_t array_size, vu8 b)
{
    return dot(sum, (quad){load_u8(a), load_u8(a + array_size)}, b);
}

NBL_INLINE accumulator holding(vu32 sums) { return sums; }
NBL_INLINE vu32 total(accumulator sum) { return sum; }

/* Pairs are summed in 16 bits, which hold 128 of them. */
enum { SUMMED_QUADS = 128 };
NBL_INLINE vu32 add_bytes(vu32 partial, vu8 b)
{
    return (vu32)((vs16)partial + dot_bytes((vu8){0} + 1, b));
}
NBL_INLINE vu32 byte_totals(vu32 partial) { return add_halves((vs16)partial); }

#include "micro/int8/int8_dot_body.h"

#endif
