/* sdot adds four s8 x s8 products to each lane, wrapping. It takes A from a lane, so A's load needs
 * no vector pipe to spread it. */
#ifndef NBL_INT8_SDOT_H
#define NBL_INT8_SDOT_H

#include "micro/cpu/vector_neon.h"

NBL_INLINE vu32 dot_vectors(vu32 sum, vu8 a, vu8 b)
{
    return (vu32)vdotq_s32((int32x4_t)sum, (int8x16_t)a, (int8x16_t)b);
}

NBL_INLINE float load_quad(const char *a, size_t plane NBL_UNUSED)
{
    float bits; /* as a float, it goes straight to a vector register */
    memcpy(&bits, a, sizeof bits);
    return bits;
}

NBL_INLINE vu32 dot(vu32 sum, float a, vu8 b)
{
    /* Given the intrinsic, compilers spread the lane first. */
    __asm__("sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

#endif
