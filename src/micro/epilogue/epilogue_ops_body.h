/* The epilogue's operations, on a patch of C in L1. Needs a vector_<isa>.h. */
#ifndef NBL_EPILOGUE_OPS_BODY_H
#define NBL_EPILOGUE_OPS_BODY_H

#include "micro/epilogue/activation_body.h"
#include "micro/epilogue/elementwise_body.h"

/* Rows are padded to whole sweeps, which are unrolled. */
enum { PATCH = 2048, WIDTH = 256, SWEEP = LANES < 8 ? 16 : 32, SWEEP_VECTORS = SWEEP / LANES };

typedef struct patch {
    const nbl_output *output;
    const nbl_op *integer_op; /* if the chain began with one; `output` then has the rest */
    bool swapped;             /* its rows are columns of C */
    nbl_rect at;
    nbl_type type;  /* NBL_S32 or NBL_F32 */
    size_t vectors; /* in a row */
    vf32 v[PATCH / LANES];
} patch;

/* A row of an operand, or one vector of it if that says all. */
typedef struct operand_row {
    size_t step;
    vf32 v[WIDTH / LANES];
} operand_row;

/* Stale padding could be denormal, which is slow. */
NBL_INLINE void clear_padding(const patch *p, vf32 *row)
{
    if (p->at.columns % SWEEP) {
        NBL_UNROLL
        for (size_t v = 0; v < SWEEP_VECTORS; v++)
            row[p->vectors - 1 - v] = (vf32){0};
    }
}

static void read_operand(const patch *p, const nbl_operand *x, size_t i, nbl_type type,
                         operand_row *row)
{
    row->step = x->column_stride != 0;
    if (row->step) {
        clear_padding(p, row->v);
        gather(x, p->at.row + i, p->at.column, p->at.columns, row->v, type);
        return;
    }
    uint32_t value;
    if (x->type == type)
        memcpy(&value, (const char *)x->data + (p->at.row + i) * x->row_stride * 4, 4);
    else
        gather(x, p->at.row + i, 0, 1, &value, type);
    NBL_UNROLL
    for (size_t v = 0; v < SWEEP_VECTORS; v++)
        row->v[v] = (vf32)splat_u32(value);
}

/* Moves `row` on to row i of the patch. Returns false if it is the same as the last. */
NBL_INLINE bool fetch(const patch *p, const nbl_operand *x, size_t i, nbl_type type,
                      operand_row *row)
{
    if (i > 0 && (p->swapped ? x->column_stride : x->row_stride) == 0)
        return false;
    const nbl_operand as_stored = p->swapped ? nbl_swap_operand(*x) : *x;
    read_operand(p, &as_stored, i, type, row);
    return true;
}

NBL_INLINE void combine(vf32 *v, size_t vectors, const operand_row *x, bool add)
{
    const vf32 *from = x->v;
    const size_t step = x->step * SWEEP_VECTORS;
    for (size_t j = 0; j < vectors; j += SWEEP_VECTORS, from += step) {
        NBL_UNROLL
        for (size_t u = 0; u < SWEEP_VECTORS; u++)
            v[j + u] = add ? v[j + u] + from[u] : v[j + u] * from[u];
    }
}

static void apply_operand(patch *p, const nbl_op *op)
{
    operand_row x, scale, scaled;
    for (size_t i = 0; i < p->at.rows; i++) {
        const bool new_x = fetch(p, &op->x, i, NBL_F32, &x);
        if (op->scale.data && (fetch(p, &op->scale, i, NBL_F32, &scale) || new_x)) {
            scaled.step = 1;
            for (size_t j = 0; j < p->vectors; j++)
                scaled.v[j] = x.v[j * x.step] * scale.v[j * scale.step];
        }
        const operand_row *const term = op->scale.data ? &scaled : &x;
        if (op->kind == NBL_OP_ADD)
            combine(p->v + i * p->vectors, p->vectors, term, true);
        else
            combine(p->v + i * p->vectors, p->vectors, term, false);
    }
}

NBL_INLINE vf32 activate(vf32 v, nbl_op_kind kind, float alpha, float beta)
{
    switch (kind) {
    case NBL_OP_RELU:
        return max_f32((vf32){0}, v);
    case NBL_OP_LEAKY_RELU:
        return select_f32(v > 0.0F, v, v * alpha);
    case NBL_OP_CLIP:
        return min_f32(splat_f32(beta), max_f32(splat_f32(alpha), v));
    case NBL_OP_GELU_TANH:
        return gelu_tanh_f32(v);
    case NBL_OP_GELU_ERF:
        return gelu_erf_f32(v);
    case NBL_OP_SWISH:
        return swish_f32(v, alpha);
    case NBL_OP_TANH:
        return tanh_f32(v);
    default:
        return sigmoid_f32(v);
    }
}

NBL_INLINE void sweep(patch *p, nbl_op_kind kind, float alpha, float beta)
{
    for (vf32 *v = p->v, *const end = v + p->at.rows * p->vectors; v < end; v += 2) {
        v[0] = activate(v[0], kind, alpha, beta);
        v[1] = activate(v[1], kind, alpha, beta);
    }
}

static void apply(patch *p, const nbl_op *op)
{
    const bool silu = op->kind == NBL_OP_SILU;
    const float alpha = silu ? 1 : op->alpha;
#define SWEEP_CASE(kind)                                                                           \
    case kind:                                                                                     \
        sweep(p, kind, alpha, op->beta);                                                           \
        break
    switch (silu ? NBL_OP_SWISH : op->kind) {
        SWEEP_CASE(NBL_OP_RELU);
        SWEEP_CASE(NBL_OP_LEAKY_RELU);
        SWEEP_CASE(NBL_OP_CLIP);
        SWEEP_CASE(NBL_OP_GELU_TANH);
        SWEEP_CASE(NBL_OP_GELU_ERF);
        SWEEP_CASE(NBL_OP_SWISH);
        SWEEP_CASE(NBL_OP_TANH);
        SWEEP_CASE(NBL_OP_SIGMOID);
    default:
        apply_operand(p, op);
    }
#undef SWEEP_CASE
}

/* The start of most chains: a product, a sum and a rectifier, any of which may be missing. */
typedef struct affine {
    nbl_operand factor, term;
    nbl_op rectifier;
    size_t count; /* of operations that it stands for */
} affine;

static affine find_affine(const nbl_epilogue *epilogue)
{
    static const float one = 1, nothing = -0.0F;
    affine a = {nbl_per_tensor(&one, NBL_F32), nbl_per_tensor(&nothing, NBL_F32), {0}, 0};
    const nbl_op *const ops = epilogue->ops;
    if (a.count < epilogue->count && ops[a.count].kind == NBL_OP_MUL && !ops[a.count].scale.data)
        a.factor = ops[a.count++].x;
    if (a.count < epilogue->count && ops[a.count].kind == NBL_OP_ADD && !ops[a.count].scale.data)
        a.term = ops[a.count++].x;
    if (a.count < epilogue->count &&
        (ops[a.count].kind == NBL_OP_RELU || ops[a.count].kind == NBL_OP_LEAKY_RELU))
        a.rectifier = ops[a.count++];
    return a;
}

NBL_INLINE void affine_rows(const patch *p, const affine *a, nbl_op_kind rectifier, nbl_type type,
                            nbl_matrix from, char *to, size_t to_stride)
{
    const float alpha = a->rectifier.alpha;
    const size_t bytes = p->vectors * VECTOR_BYTES;
    operand_row factor, term;
    for (size_t i = 0; i < p->at.rows; i++, from.data += from.stride, to += to_stride) {
        fetch(p, &a->factor, i, NBL_F32, &factor);
        fetch(p, &a->term, i, NBL_F32, &term);
        const vf32 *x = factor.v, *y = term.v;
        const size_t x_step = factor.step * SWEEP_VECTORS, y_step = term.step * SWEEP_VECTORS;
        for (size_t at = 0; at < bytes; at += 4 * SWEEP, x += x_step, y += y_step) {
            NBL_UNROLL
            for (size_t u = 0; u < SWEEP_VECTORS; u++) {
                const vf32 v = load_floats(from.data + at + u * VECTOR_BYTES, type) * x[u] + y[u];
                store_f32(to + at + u * VECTOR_BYTES,
                          rectifier ? activate(v, rectifier, alpha, 0) : v);
            }
        }
    }
}

/* In one sweep, from the patch or sums of its type, to the patch or an f32 C. */
NBL_NOINLINE void apply_affine(const patch *p, const affine *a, nbl_matrix from, char *to,
                               size_t to_stride)
{
#define AFFINE_CASE(rectifier)                                                                     \
    (p->type == NBL_S32 ? affine_rows(p, a, rectifier, NBL_S32, from, to, to_stride)               \
                        : affine_rows(p, a, rectifier, NBL_F32, from, to, to_stride))
    if (a->rectifier.kind == NBL_OP_RELU)
        AFFINE_CASE(NBL_OP_RELU);
    else if (a->rectifier.kind == NBL_OP_LEAKY_RELU)
        AFFINE_CASE(NBL_OP_LEAKY_RELU);
    else
        AFFINE_CASE(0);
#undef AFFINE_CASE
}

#endif
