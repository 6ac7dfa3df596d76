/* The primitives of micro/cpu/vector.h for AVX-512 VNNI. */
#ifndef NBL_VECTOR_AVX512VNNI_H
#define NBL_VECTOR_AVX512VNNI_H

#include "micro/cpu/vector_avx512.h"

#define HAS_DOT_QUADS

/* Around the intrinsic, gcc 12 copies every accumulator to another register and back. */
NBL_INLINE vu32 dot_quads(vu32 sum, vu8 u, vu8 s)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(u), "v"(s));
    return sum;
}

#define HAS_ADD_DOT_HALVES

/* sum + dot_halves(a, b). */
NBL_INLINE vu32 add_dot_halves(vu32 sum, vs16 a, vs16 b)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#endif
