/* The primitives of micro/cpu/vector.h for AVX-VNNI. */
#ifndef NBL_VECTOR_AVXVNNI_H
#define NBL_VECTOR_AVXVNNI_H

#include "micro/cpu/vector_avx2.h"

#define HAS_DOT_QUADS

/* Around the intrinsic, gcc 12 copies every accumulator to another register and back. */
NBL_INLINE vu32 dot_quads(vu32 sum, vu8 u, vu8 s)
{
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(u), "x"(s));
    return sum;
}

#define HAS_ADD_DOT_HALVES

/* sum + dot_halves(a, b). */
NBL_INLINE vu32 add_dot_halves(vu32 sum, vs16 a, vs16 b)
{
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

#endif
