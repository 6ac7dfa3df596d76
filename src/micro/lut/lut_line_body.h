/* A cache line of partial sums, and the step of looking one up. Needs a vector_<isa>.h. */
#ifndef NBL_LUT_LINE_BODY_H
#define NBL_LUT_LINE_BODY_H

#include "micro/lut/lut_kernels.h"

enum { VECTORS = NBL_LINE / VECTOR_BYTES };

typedef struct line {
    vu32 v[VECTORS];
} line;

/* Integers wrap. The type should be a constant. */
NBL_INLINE vu32 add(vu32 a, vu32 b, nbl_type type)
{
    return type == NBL_S16   ? (vu32)((vu16)a + (vu16)b)
           : type == NBL_S32 ? a + b
                             : (vu32)((vf32)a + (vf32)b);
}

NBL_INLINE void load_line(line *to, const char *from)
{
    NBL_UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        to->v[v] = load_u32(from + v * VECTOR_BYTES);
}

NBL_INLINE void add_line(line *sum, const char *from, nbl_type type)
{
    NBL_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        sum->v[v] = add(sum->v[v], load_u32(from + v * VECTOR_BYTES), type);
        PIN(sum->v[v]);
    }
}

/* The offset of the entry that `width` bits of a word index, from bit `first` up: a rotate and
 * a mask, since its size is a power of two. */
NBL_INLINE size_t entry_offset(uint64_t word, size_t first, size_t width, size_t entry)
{
    const size_t turn = (first - __builtin_ctzll(entry)) % 64;
    return (word >> turn | word << (-turn % 64)) & ((1U << width) - 1) * entry;
}

#endif
