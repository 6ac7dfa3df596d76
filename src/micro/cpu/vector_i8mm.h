/* The primitives of micro/cpu/vector.h for NEON with dotprod and i8mm. */
#ifndef NBL_VECTOR_I8MM_H
#define NBL_VECTOR_I8MM_H

#include "micro/cpu/vector_dotprod.h"

/* Adds the product of two rows and two columns, each of eight signed bytes, to a square of 2 x 2.
 * gcc 12 copies the sums around the intrinsic, and clang 14 around the assembly. */
NBL_INLINE vu32 dot_squares(vu32 sum, vu8 rows, vu8 columns)
{
#ifdef __clang__
    sum = (vu32)vmmlaq_s32((vs32)sum, (vs8)rows, (vs8)columns);
    PIN(sum);
#else
    __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns));
#endif
    return sum;
}

#endif
