/* The primitives of micro/cpu/vector.h for NEON with dotprod. */
#ifndef NBL_VECTOR_DOTPROD_H
#define NBL_VECTOR_DOTPROD_H

#include "micro/cpu/vector_neon.h"

#define HAS_DOT_QUADS

NBL_INLINE vu32 dot_quads(vu32 sum, vu8 x, vu8 s)
{
    return (vu32)vdotq_s32((vs32)sum, (vs8)x, (vs8)s);
}

/* Four bytes, held as a float so that they are loaded straight into a vector register. */
NBL_INLINE float load_lane(const void *from)
{
    float bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

/* dot_quads with the same four bytes in every lane of one operand. Given the intrinsic, compilers
 * spend an instruction on spreading them. */
NBL_INLINE vu32 dot_lane(vu32 sum, float lane, vu8 s)
{
    __asm__("sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sum) : "w"(lane), "w"(s));
    return sum;
}

#endif
