#include "compat/ggml/ggml_products.h"

#include "compat/ggml/ggml_layout.h"
#include "compat/ggml/ggml_weights.h"
#include "system/memory.h"

#include <narrowblas/batch.h>
#include <narrowblas/blocks.h>

/* ---- Which nodes ---- */

static size_t row_size(const ggml_tensor *x) { return (size_t)x->ne[0] * sizeof(float); }

/* The least distance between rows of x, in bytes. A dimension of size 1 may have any stride. */
static size_t row_stride(const ggml_tensor *x, size_t dimensions)
{
    size_t least = SIZE_MAX;
    for (size_t d = 1; d < dimensions; d++)
        if (x->ne[d] > 1)
            least = nbl_min(least, x->nb[d]);
    return least == SIZE_MAX ? row_size(x) : least;
}

/* Whether the rows in its first dimensions are among those of one matrix of floats. */
static bool has_float_rows(const ggml_tensor *x, size_t dimensions)
{
    const size_t stride = row_stride(x, dimensions);
    bool fit = x->type == GGML_F32 && x->nb[0] == sizeof(float) && stride % sizeof(float) == 0 &&
               stride >= nbl_max(row_size(x), 1);
    for (size_t d = 1; fit && d < dimensions; d++)
        fit = x->ne[d] == 1 || x->nb[d] % stride == 0;
    return fit;
}

bool nbl_ggml_is_product(const ggml_tensor *node)
{
    enum { PRECISIONS = 1 << 0 | 1 << 3 }; /* parameters that ggml's own CPU code ignores too */
    const ggml_tensor *const w = node->src[0], *const x = node->src[1];
    if (node->type != GGML_F32 || !nbl_ggml.is_contiguous(node))
        return false;
    if (node->op == nbl_ggml_ops.mul_mat)
        return nbl_ggml_uses_only(node, 2, PRECISIONS) && has_float_rows(x, 2);
    if (node->op == nbl_ggml_ops.mul_mat_id)
        return nbl_ggml_uses_only(node, 3, PRECISIONS) && has_float_rows(x, 3);
    return node->op == nbl_ggml_ops.get_rows && nbl_ggml_uses_only(node, 2, 0) &&
           w->ne[2] * w->ne[3] == 1 && x->type == GGML_I32 && x->ne[1] * x->ne[2] * x->ne[3] == 1 &&
           x->nb[0] == sizeof(int32_t);
}

/* Results are not needed before the next other node, so those of neighbours cannot share memory. */
bool nbl_ggml_can_join(const ggml_tensor *node, const ggml_tensor *next)
{
    return (node->op == nbl_ggml_ops.mul_mat || node->op == nbl_ggml_ops.mul_mat_id) &&
           next->op == node->op && next->src[1] == node->src[1];
}

bool nbl_ggml_can_finish(const ggml_tensor *product, const ggml_tensor *last,
                         const ggml_tensor *next)
{
    const ggml_tensor *const x = next->src[1];
    if (product->op != nbl_ggml_ops.mul_mat_id || next->src[0] != last ||
        next->data != product->data || !x || x->type != GGML_F32 || !nbl_ggml.is_contiguous(x) ||
        x->data == product->data || x->view_src == product || nbl_ggml_is_ours(x))
        return false;
    if (next->op == nbl_ggml_ops.add_id)
        return nbl_ggml_uses_only(next, 3, 0) && next->src[2] == product->src[2] &&
               x->ne[0] == product->ne[0] && x->ne[1] == product->src[0]->ne[2];
    return next->op == nbl_ggml_ops.mul && nbl_ggml_uses_only(next, 2, 0) && x->ne[0] == 1 &&
           x->ne[1] == product->ne[1] && x->ne[2] == product->ne[2];
}

/* ---- Computing them ---- */

typedef struct epilogue {
    nbl_epilogue whole;
    nbl_op ops[NBL_GGML_MOST_NODES - 1];
} epilogue;

/* Products that are yet to run, and room for the epilogues and row indices of experts' products. */
typedef struct batch {
    nbl_product *products;
    size_t count;
    epilogue *epilogues;
    int32_t *indices;
} batch;

static nbl_product *add_product(batch *b, const ggml_tensor *node, size_t matrix, size_t m,
                                size_t stride)
{
    b->products[b->count] = (nbl_product){.m = m,
                                          .a = node->src[1]->data,
                                          .a_type = NBL_F32,
                                          .lda = stride / sizeof(float),
                                          .b = &nbl_ggml_matrices(node->src[0])[matrix],
                                          .c = node->data,
                                          .ldc = (size_t)node->ne[0],
                                          .q8 = true};
    return &b->products[b->count++];
}

/* Whether all the rows of x are evenly spaced, in order. */
static bool is_one_matrix(const ggml_tensor *x)
{
    size_t next = row_stride(x, 4);
    for (size_t d = 1; d < 4; next *= (size_t)x->ne[d++])
        if (x->ne[d] > 1 && x->nb[d] != next)
            return false;
    return has_float_rows(x, 4);
}

static void add_mul_mat(batch *b, const ggml_tensor *node)
{
    const ggml_tensor *const w = node->src[0], *const x = node->src[1];
    if (w->ne[2] * w->ne[3] == 1 && is_one_matrix(x)) {
        add_product(b, node, 0, (size_t)(x->ne[1] * x->ne[2] * x->ne[3]), row_stride(x, 4));
        return;
    }
    /* Each matrix of weights serves an equal run of the matrices of x. */
    for (int64_t i3 = 0; i3 < x->ne[3]; i3++)
        for (int64_t i2 = 0; i2 < x->ne[2]; i2++) {
            const int64_t matrix = i3 * w->ne[3] / x->ne[3] * w->ne[2] + i2 * w->ne[2] / x->ne[2];
            nbl_product *const p =
                add_product(b, node, (size_t)matrix, (size_t)x->ne[1], row_stride(x, 2));
            p->a = (const char *)x->data + i2 * x->nb[2] + i3 * x->nb[3];
            p->c = (char *)node->data + i2 * node->nb[2] + i3 * node->nb[3];
        }
}

static size_t rows_of(const ggml_tensor *node) { return (size_t)(node->ne[1] * node->ne[2]); }

/* Each token has ne[1] rows of the result, one for each expert that it chose. */
static int32_t expert_of(const ggml_tensor *node, size_t row)
{
    const ggml_tensor *const ids = node->src[2];
    const size_t chosen = (size_t)node->ne[1];
    return nbl_load_s32((const char *)ids->data + row / chosen * ids->nb[1] +
                        row % chosen * ids->nb[0]);
}

/* A token has one row of x, or one for each of its experts. */
static size_t input_of(const ggml_tensor *node, size_t row, size_t stride)
{
    const ggml_tensor *const x = node->src[1];
    const size_t chosen = (size_t)node->ne[1];
    return (row / chosen * x->nb[2] + row % chosen % (size_t)x->ne[1] * x->nb[1]) / stride;
}

/* What the nodes that finish a product do to the rows of one expert. */
static const nbl_epilogue *finish(ggml_tensor *const *nodes, size_t count, size_t expert,
                                  epilogue *e)
{
    for (size_t i = 0; i < count; i++) {
        const ggml_tensor *const x = nodes[i]->src[1];
        const float *const values = x->data;
        e->ops[i] = nodes[i]->op == nbl_ggml_ops.mul
                        ? (nbl_op){.kind = NBL_OP_MUL, .x = nbl_per_row(values, NBL_F32)}
                        : (nbl_op){.kind = NBL_OP_ADD,
                                   .x = nbl_per_column(values + expert * x->ne[0], NBL_F32)};
    }
    e->whole = (nbl_epilogue){.type = NBL_F32, .ops = e->ops, .count = count};
    return &e->whole;
}

/* Sorts the rows of the first node by expert, and adds a product for each expert that has some. */
static nbl_status add_experts(batch *b, ggml_tensor *const *nodes, size_t finishers)
{
    const ggml_tensor *const node = nodes[0];
    const size_t rows = rows_of(node), experts = (size_t)node->src[0]->ne[2];
    const size_t stride = row_stride(node->src[1], 3);
    int32_t *const ends = b->indices, *const inputs = ends + experts + 1,
                   *const outputs = inputs + rows;
    b->indices = outputs + rows;
    memset(ends, 0, (experts + 1) * sizeof *ends);
    for (size_t row = 0; row < rows; row++) {
        const int32_t expert = expert_of(node, row);
        if (expert == -1) /* none */
            memset((char *)node->data + row * node->nb[1], 0, node->nb[1]);
        else if ((size_t)expert >= experts)
            return NBL_ERR_INDEX;
        else
            ends[expert + 1]++;
    }
    for (size_t e = 0; e < experts; e++) {
        if (ends[e + 1]) {
            nbl_product *const p = add_product(b, node, e, (size_t)ends[e + 1], stride);
            p->epilogue = finishers ? finish(nodes + 1, finishers, e, b->epilogues++) : NULL;
            p->a_rows = (nbl_rows){inputs + ends[e], input_of(node, rows - 1, stride) + 1};
            p->c_rows = (nbl_rows){outputs + ends[e], rows};
        }
        ends[e + 1] += ends[e];
    }
    for (size_t row = 0; row < rows; row++) {
        const int32_t expert = expert_of(node, row);
        if (expert != -1) {
            inputs[ends[expert]] = (int32_t)input_of(node, row, stride);
            outputs[ends[expert]++] = (int32_t)row;
        }
    }
    return NBL_OK;
}

nbl_status nbl_ggml_multiply(ggml_tensor *const *nodes, size_t count)
{
    const ggml_tensor *const first = nodes[0], *const x = first->src[1];
    if (first->op == nbl_ggml_ops.get_rows)
        return nbl_dequantise_rows((size_t)x->ne[0], x->data, nbl_ggml_matrices(first->src[0]),
                                   first->data, NBL_F32, (size_t)first->ne[0]);
    const bool routed = first->op == nbl_ggml_ops.mul_mat_id;
    const size_t finishers = nodes[count - 1]->op == first->op ? 0 : count - 1;
    count -= finishers;

    size_t products = 0, indices = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t experts = (size_t)nodes[i]->src[0]->ne[2], rows = rows_of(nodes[i]);
        products += routed ? nbl_min(experts, rows) : (size_t)(x->ne[2] * x->ne[3]);
        indices += routed ? experts + 1 + 2 * rows : 0;
    }
    const size_t epilogues = finishers ? products : 0;
    batch b = {.products = nbl_allocate(products * sizeof(nbl_product) +
                                        epilogues * sizeof(epilogue) + indices * sizeof(int32_t))};
    if (!b.products)
        return NBL_ERR_MEMORY;
    b.epilogues = (epilogue *)(b.products + products);
    b.indices = (int32_t *)(b.epilogues + epilogues);

    nbl_status status = NBL_OK;
    for (size_t i = 0; status == NBL_OK && i < count; i++)
        if (routed)
            status = add_experts(&b, nodes + i, finishers);
        else
            add_mul_mat(&b, nodes[i]);
    if (status == NBL_OK)
        status = nbl_gemm_batch(b.products, b.count, NULL);
    nbl_free(b.products);
    return status;
}
