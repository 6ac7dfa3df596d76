/* What ISAs with an instruction for four exact products have in common: A needs only copying, and
 * sums cannot saturate. Needs a vector_<isa>.h that has dot_quads(), whose sums wrap. */
#ifndef NBL_INT8_NATIVE_BODY_H
#define NBL_INT8_NATIVE_BODY_H

#include "micro/int8/int8_kernels.h"

enum { ARRAYS = 1, SUMMED_QUADS = NBL_INT8_BLOCK };

typedef vu32 accumulator;

NBL_INLINE vs16 prepare_vector(vu8 a, char *to, size_t array_size NBL_UNUSED)
{
    store_u8(to, a);
    return (vs16){0};
}

#ifdef NBL_VECTOR_DOTPROD_H
/* sdot takes A from a lane, so A's load needs no vector pipe to spread it. */
NBL_INLINE float load_quad(const char *a, size_t array_size NBL_UNUSED) { return load_lane(a); }
NBL_INLINE vu32 dot(vu32 sum, float a, vu8 b) { return dot_lane(sum, a, b); }
#else
NBL_INLINE vu8 load_quad(const char *a, size_t array_size NBL_UNUSED)
{
    vu32 quad = broadcast_u32(a);
#ifdef FLIPS_A
    PIN(quad); /* or the XOR is done before the broadcast, in a general register */
    quad ^= 0x80808080;
#endif
    return (vu8)quad;
}
NBL_INLINE vu32 dot(vu32 sum, vu8 a, vu8 b) { return dot_quads(sum, a, b); }
#endif

NBL_INLINE vu32 dot_line(vu32 sum, const char *a, size_t array_size NBL_UNUSED, vu8 b)
{
    return dot_quads(sum, load_u8(a), b);
}

NBL_INLINE accumulator holding(vu32 sums) { return sums; }
NBL_INLINE vu32 total(accumulator sum) { return sum; }
NBL_INLINE vu32 add_bytes(vu32 partial, vu8 b) { return dot_quads(partial, (vu8){0} + 1, b); }
NBL_INLINE vu32 byte_totals(vu32 partial) { return partial; }

#endif
