/* Exact int8 with 16-bit multiplies, which every vector unit has.
 *
 * A is negated as it is widened: a pair of products then lies in -32768..32512 and fits 16 bits,
 * where -128 * -128 twice would not. A tile is 2 rows by 16 columns, in 8 accumulators.
 */
#include "micro/cpu/vector_portable.h"

enum { ARRAYS = 2, MR = 2, ACCUMULATORS = 8 };

typedef vu32 accumulator;
typedef struct quad {
    vs16 even, odd;
} quad;

NBL_INLINE quad widen(vu8 bytes) { return (quad){even_bytes(bytes), odd_bytes(bytes)}; }

NBL_INLINE vs16 prepare_vector(vu8 a, char *to, size_t array_size)
{
    store_u8(to, (vu8)-widen(a).even);
    store_u8(to + array_size, (vu8)-widen(a).odd);
    return (vs16){0};
}

NBL_INLINE quad load_quad(const char *a, size_t array_size)
{
    return (quad){(vs16)broadcast_u32(a), (vs16)broadcast_u32(a + array_size)};
}

NBL_INLINE accumulator dot(accumulator sum, quad a, vu8 b)
{
    return sum - add_halves(a.even * widen(b).even + a.odd * widen(b).odd);
}

NBL_INLINE accumulator dot_line(accumulator sum, const char *a, size_t array_size, vu8 b)
{
    return dot(sum, (quad){(vs16)load_u8(a), (vs16)load_u8(a + array_size)}, b);
}

NBL_INLINE accumulator holding(vu32 sums) { return sums; }
NBL_INLINE vu32 total(accumulator sum) { return sum; }

/* Pairs are summed in 16 bits, which hold 128 of them. */
enum { SUMMED_QUADS = 128 };
NBL_INLINE vu32 add_bytes(vu32 partial, vu8 b)
{
    return (vu32)((vs16)partial + widen(b).even + widen(b).odd);
}
NBL_INLINE vu32 byte_totals(vu32 partial) { return add_halves((vs16)partial); }

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_portable = {
    .kernel = {.name = "portable"}, .a_type = NBL_S8, .products_per_ns = 15, INT8_MEMBERS};
