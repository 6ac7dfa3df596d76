/* The operations that keep every bit of integer sums. Needs a vector_<isa>.h. */
#ifndef NBL_INTEGER_OPS_BODY_H
#define NBL_INTEGER_OPS_BODY_H

#include "micro/epilogue/epilogue_ops_body.h"

typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t half_vs32 __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));

NBL_INLINE vf64 load_s32_as_f64(const void *row, size_t half)
{
    return __builtin_convertvector(((const half_vs32 *)row)[half], vf64);
}

/* Halves away from zero, saturating, and 0 for NaN. */
NBL_INLINE half_vs32 round_away(vf64 v)
{
    const vf64 lowest = (vf64){0} + INT32_MIN, highest = (vf64){0} + INT32_MAX;
    const vu32 inside = (vu32)(v >= lowest) & (vu32)(v <= highest);
    v = (vf64)(((vu32)v & inside) | ((vu32)lowest & (vu32)(v < lowest)) |
               ((vu32)highest & (vu32)(v > highest)));
    const half_vs32 whole = __builtin_convertvector(v, half_vs32);
    const vf64 fraction = v - __builtin_convertvector(whole, vf64);
    return whole + __builtin_convertvector(fraction + fraction, half_vs32);
}

/* One row of the patch. `old` is that row of C, and is read only if the operation has a beta. */
static void apply_integer_row(const patch *p, const nbl_op *op, const operand_row *x,
                              const char *old, const char *from, char *to)
{
    if (op->kind == NBL_OP_ADD_S32) {
        for (size_t j = 0; j < p->vectors; j++)
            store_u32(to + j * VECTOR_BYTES,
                      load_u32(from + j * VECTOR_BYTES) + (vu32)x->v[j * x->step]);
        return;
    }
    vf32 c[WIDTH / LANES];
    memset(c, 0, p->vectors * sizeof *c);
    if (op->beta != 0)
        convert(old, p->output->epilogue.type, c, NBL_S32, p->at.columns);
    for (size_t half = 0; half < 2 * p->vectors; half++)
        ((half_vs32 *)to)[half] = round_away(load_s32_as_f64(from, half) * (double)op->alpha +
                                             load_s32_as_f64(c, half) * (double)op->beta +
                                             load_s32_as_f64(x->v, half * x->step));
}

#endif
