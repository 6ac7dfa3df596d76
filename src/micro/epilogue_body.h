/* The epilogue. Needs a vector_<isa>.h.
 *
 * A patch of sums is brought into L1 the way C lies, each operation sweeps it in turn, and it is
 * stored. So an operation is chosen once for a patch, and costs a load and a store per vector.
 */
#ifndef NBL_EPILOGUE_BODY_H
#define NBL_EPILOGUE_BODY_H

#include "micro/activation_body.h"
#include "micro/elementwise_body.h"
#include "reorder/shuffle.h"

/* Rows are padded to whole sweeps, which are unrolled. */
enum { PATCH = 2048, WIDTH = 256, SWEEP = LANES < 8 ? 16 : 32, SWEEP_VECTORS = SWEEP / LANES };

/* Rows and columns here are those of C as it is stored. */
typedef struct patch {
    const nbl_output *output;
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

/* Moves `row` on to row i of the patch. Returns false if it is the same as the last. */
static bool fetch(const patch *p, nbl_operand x, size_t i, nbl_type type, operand_row *row)
{
    if (p->output->transposed)
        x = nbl_swap_operand(x);
    if (i > 0 && x.row_stride == 0)
        return false;
    row->step = x.column_stride != 0;
    if (row->step) {
        clear_padding(p, row->v);
        gather(&x, p->at.row + i, p->at.column, p->at.columns, row->v, type);
        return true;
    }
    uint32_t value;
    gather(&x, p->at.row + i, 0, 1, &value, type);
    for (size_t v = 0; v < SWEEP_VECTORS; v++)
        row->v[v] = (vf32)splat_u32(value);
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
        const bool new_x = fetch(p, op->x, i, NBL_F32, &x);
        if (op->scale.data && (fetch(p, op->scale, i, NBL_F32, &scale) || new_x)) {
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
#define SWEEP_CASE(kind)                                                                           \
    case kind:                                                                                     \
        sweep(p, kind, op->alpha, op->beta);                                                       \
        break
    switch (op->kind) {
        SWEEP_CASE(NBL_OP_RELU);
        SWEEP_CASE(NBL_OP_LEAKY_RELU);
        SWEEP_CASE(NBL_OP_CLIP);
        SWEEP_CASE(NBL_OP_GELU_TANH);
        SWEEP_CASE(NBL_OP_GELU_ERF);
        SWEEP_CASE(NBL_OP_SWISH);
        SWEEP_CASE(NBL_OP_TANH);
        SWEEP_CASE(NBL_OP_SIGMOID);
    case NBL_OP_ADD:
    case NBL_OP_MUL:
        apply_operand(p, op);
    }
#undef SWEEP_CASE
}

NBL_INLINE char *row_of_c(const patch *p, size_t i)
{
    const nbl_type type = p->output->epilogue.type;
    return p->output->c + (p->at.row + i) * p->output->stride +
           (type == NBL_BITS ? p->at.column / 8 : p->at.column * nbl_type_size(type));
}

static void apply_alpha_beta(patch *p)
{
    const nbl_output *const out = p->output;
    for (size_t i = 0; i < p->at.rows; i++) {
        vf32 *const v = p->v + i * p->vectors, old[WIDTH / LANES];
        memset(old, 0, p->vectors * sizeof *old);
        if (out->beta != 0)
            convert(row_of_c(p, i), out->epilogue.type, old, p->type, p->at.columns);
        if (p->type == NBL_S32) {
            const uint32_t alpha = (uint32_t)(int32_t)out->alpha,
                           beta = (uint32_t)(int32_t)out->beta;
            for (size_t j = 0; j < p->vectors; j++)
                v[j] = (vf32)((vu32)v[j] * alpha + (vu32)old[j] * beta);
        } else {
            const float alpha = (float)out->alpha, beta = (float)out->beta;
            for (size_t j = 0; j < p->vectors; j++)
                v[j] = v[j] * alpha + old[j] * beta;
        }
    }
}

/* Whether each sum exceeds t. Rounding t down decides the same for an integer. */
NBL_INLINE vs32 integer_exceeds(vs32 sums, vf32 t)
{
    const vs32 nearest = saturate_to_s32(t);
    const vs32 rounded_up = to_f32(nearest) > t;
    return ((sums > nearest) | ((sums == nearest) & rounded_up)) & ~is_nan(t);
}

NBL_INLINE void pack_row(const patch *p, const vf32 *v, const operand_row *t, nbl_type type,
                         nbl_type threshold_type, uint8_t *bytes)
{
    for (size_t j = 0; j < p->vectors; j += SWEEP_VECTORS) {
        uint32_t bits = 0;
        NBL_UNROLL
        for (size_t u = 0; u < SWEEP_VECTORS; u++) {
            const vf32 x = v[j + u], limit = t->v[j * t->step + u];
            bits |= sign_bits(type == NBL_F32             ? x > limit
                              : threshold_type == NBL_S32 ? (vs32)x > (vs32)limit
                                                          : integer_exceeds((vs32)x, limit))
                    << (u * LANES);
        }
        memcpy(bytes + j * LANES / 8, &bits, SWEEP / 8);
    }
}

static void store_bits(const patch *p)
{
    static const int32_t zero = 0;
    const nbl_operand given = p->output->epilogue.threshold;
    const nbl_operand threshold = given.data ? given : nbl_per_tensor(&zero, NBL_S32);
    const nbl_type type = nbl_is_integer(threshold.type) ? p->type : NBL_F32;
    const size_t columns = p->at.columns;
    operand_row t;
    for (size_t i = 0; i < p->at.rows; i++) {
        const vf32 *const v = p->v + i * p->vectors;
        uint8_t bytes[WIDTH / 8] = {0};
        fetch(p, threshold, i, type, &t);
        if (p->type == NBL_F32)
            pack_row(p, v, &t, NBL_F32, NBL_F32, bytes);
        else if (type == NBL_S32)
            pack_row(p, v, &t, NBL_S32, NBL_S32, bytes);
        else
            pack_row(p, v, &t, NBL_S32, NBL_F32, bytes);
        if (columns % 8)
            bytes[columns / 8] &= (uint8_t)((1U << columns % 8) - 1);
        memcpy(row_of_c(p, i), bytes, nbl_ceil_div(columns, 8));
    }
}

static void finish_patch(patch *p, const char *sums, size_t stride)
{
    const nbl_output *const out = p->output;
    const nbl_epilogue *const epilogue = &out->epilogue;
    const bool scaled = out->alpha != 1 || out->beta != 0;
    const nbl_type sums_type = out->sums == NBL_S32 ? NBL_S32 : NBL_F32;
    const nbl_type last_type =
        epilogue->count || nbl_is_float(epilogue->type) ? NBL_F32 : sums_type;

    p->type = scaled || out->transposed ? sums_type : last_type;
    for (size_t i = 0; i < p->at.rows; i++) {
        clear_padding(p, p->v + i * p->vectors);
        if (!out->transposed)
            convert(sums + i * stride, out->sums, p->v + i * p->vectors, p->type, p->at.columns);
    }
    if (out->transposed)
        nbl_transpose(4, p->at.columns, p->at.rows, sums, stride, p->v, p->vectors * VECTOR_BYTES);
    if (scaled)
        apply_alpha_beta(p);
    if (p->type != last_type)
        for (size_t j = 0; j < p->at.rows * p->vectors; j++)
            p->v[j] = to_f32((vs32)p->v[j]);
    p->type = last_type;

    for (size_t i = 0; i < epilogue->count; i++)
        apply(p, &epilogue->ops[i]);

    if (epilogue->type == NBL_BITS)
        store_bits(p);
    else
        for (size_t i = 0; i < p->at.rows; i++)
            convert(p->v + i * p->vectors, p->type, row_of_c(p, i), epilogue->type, p->at.columns);
}

static void finish(const nbl_output *output, nbl_rect part, const void *sums, size_t stride)
{
    const size_t size = nbl_type_size(output->sums);
    const nbl_matrix source = {sums, stride, output->transposed};
    if (output->transposed)
        part = (nbl_rect){part.column, part.row, part.columns, part.rows};
    /* A transposed patch is narrower, so that it takes in whole cache lines of the sums. */
    const size_t width = output->transposed ? PATCH / 16 : WIDTH;
    const size_t height = PATCH / nbl_round_up(nbl_min(width, part.columns), SWEEP);
    patch p;
    p.output = output;
    for (size_t i = 0; i < part.rows; i += height)
        for (size_t j = 0; j < part.columns; j += width) {
            p.at = (nbl_rect){part.row + i, part.column + j, nbl_min(height, part.rows - i),
                              nbl_min(width, part.columns - j)};
            p.vectors = nbl_round_up(p.at.columns, SWEEP) / LANES;
            finish_patch(&p, nbl_element(source, i, j, size), stride);
        }
}

#define EPILOGUE_KERNEL(name, needs)                                                               \
    {                                                                                              \
        {name, needs, 0}, finish, convert, gather, accumulate, subtract_products, range, ranges    \
    }

#endif
