/* The f32 kernels that decode a slice by any method. Needs what decoded_body.h does. */
#ifndef NBL_DECODED_METHODS_BODY_H
#define NBL_DECODED_METHODS_BODY_H

#include "micro/decoded/decoded_body.h"
#include "micro/decoded/decoded_factors_body.h"

/* Multiplies if there are rows, and otherwise fills the panel. */
NBL_INLINE void walk(const nbl_decoded_slice *b, const nbl_decoded_rows *t, const float *a_sums,
                     float *panel, method how)
{
    const size_t rows = t ? t->count : 0;
    if (t)
        WITH_CONSTANT(rows, NBL_DECODED_FUSED_ROWS, fused_tiles, b, t, a_sums, how);
    else
        decode_slice(b, panel, how);
}

NBL_NOINLINE void choose_method(const nbl_decoded_slice *b, const nbl_decoded_rows *t,
                                const float *a_sums, float *panel)
{
    if (b->table->linear)
        walk(b, t, a_sums, panel, LINEAR);
    else if (b->bits <= 2)
        walk(b, t, a_sums, panel, UP_TO_2_BITS);
    else if (b->bits == 3)
        walk(b, t, a_sums, panel, THREE_BITS);
    else if (b->bits == 4)
        walk(b, t, a_sums, panel, FOUR_BITS);
    else
        walk(b, t, a_sums, panel, WIDE);
}

static void multiply(const nbl_decoded_slice *b, const nbl_decoded_rows *rows, const float *a_sums)
{
    choose_method(b, rows, a_sums, NULL);
}

static void decode(const nbl_decoded_slice *b, float *panel)
{
    choose_method(b, NULL, NULL, panel);
}

#endif
