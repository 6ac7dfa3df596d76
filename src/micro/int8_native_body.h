/* What ISAs with an instruction for four exact products have in common: A needs only copying, and
 * sums cannot saturate. Needs a vector_<isa>.h, MR, ACCUMULATORS, and load_quad and dot for
 * vu32 accumulators (see int8_dot_body.h). */
#ifndef NBL_INT8_NATIVE_BODY_H
#define NBL_INT8_NATIVE_BODY_H

#include "micro/int8.h"

enum { PLANES = 1, SUMMED_QUADS = NBL_INT8_BLOCK };

typedef vu32 accumulator;

NBL_INLINE vs16 prepare_vector(vu8 a, char *to, size_t plane NBL_UNUSED)
{
    store_u8(to, a);
    return (vs16){0};
}

NBL_INLINE vu32 total(accumulator sum) { return sum; }
NBL_INLINE vu32 add_bytes(vu32 partial, vu8 b) { return dot(partial, load_quad("\1\1\1\1", 0), b); }
NBL_INLINE vu32 byte_totals(vu32 partial) { return partial; }

#include "micro/int8_prepare_body.h"
#include "micro/int8_sums_body.h"

#endif
