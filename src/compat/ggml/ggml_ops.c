/* In ggml, dimension 0 is the contiguous one. So weights are ne[1] rows of ne[0], as ours are. */
#include "compat/ggml/ggml_ops.h"

#include "compat/ggml/ggml_weights.h"

#include <narrowblas/batch.h>
#include <narrowblas/blocks.h>
#include <stdlib.h>

bool nbl_ggml_does_nothing(const ggml_tensor *node)
{
    return node->op == GGML_OP_NONE || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_VIEW ||
           node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE ||
           node->ne[0] * node->ne[1] * node->ne[2] * node->ne[3] == 0;
}

static bool has_float_rows(const ggml_tensor *x)
{
    return x->type == GGML_TYPE_F32 && x->nb[0] == sizeof(float) && x->nb[1] % sizeof(float) == 0 &&
           x->nb[1] >= (size_t)x->ne[0] * sizeof(float);
}

bool nbl_ggml_can_compute(const ggml_tensor *node)
{
    const ggml_tensor *const w = node->src[0], *const x = node->src[1];
    if (node->type != GGML_TYPE_F32 || !nbl_ggml.is_contiguous(node))
        return false;
    switch (node->op) {
    case GGML_OP_MUL_MAT:
        return has_float_rows(x) && !node->src[2];
    case GGML_OP_MUL_MAT_ID:
        return has_float_rows(x) && x->nb[2] % x->nb[1] == 0 && !node->src[3];
    case GGML_OP_GET_ROWS:
        return w->ne[2] * w->ne[3] == 1 && x->ne[1] * x->ne[2] == 1 && x->nb[0] == sizeof(int32_t);
    default:
        return false;
    }
}

/* Results are not needed before the next other node, so those of neighbours cannot share memory. */
bool nbl_ggml_can_join(const ggml_tensor *node, const ggml_tensor *next)
{
    return node->op != GGML_OP_GET_ROWS && next->op == node->op && next->src[1] == node->src[1] &&
           next->flags == node->flags;
}

/* Products that are yet to run, and room for the row indices of those that have some. */
typedef struct batch {
    nbl_product *products;
    size_t count;
    int32_t *indices;
} batch;

static nbl_product product_of(const ggml_tensor *node, size_t matrix, size_t m)
{
    const ggml_tensor *const x = node->src[1];
    return (nbl_product){.m = m,
                         .a = x->data,
                         .a_type = NBL_F32,
                         .lda = x->nb[1] / sizeof(float),
                         .b = &nbl_ggml_matrices(node->src[0])[matrix],
                         .c = node->data,
                         .ldc = (size_t)node->ne[0]};
}

/* Whether one matrix of weights meets all the rows of x, and they are evenly spaced. */
static bool is_one_product(const ggml_tensor *node)
{
    const ggml_tensor *const w = node->src[0], *const x = node->src[1];
    return w->ne[2] * w->ne[3] == 1 && (x->ne[2] * x->ne[3] == 1 || nbl_ggml.is_contiguous(x));
}

static void add_mul_mat(batch *b, const ggml_tensor *node)
{
    const ggml_tensor *const w = node->src[0], *const x = node->src[1];
    if (is_one_product(node)) {
        b->products[b->count++] = product_of(node, 0, (size_t)(x->ne[1] * x->ne[2] * x->ne[3]));
        return;
    }
    /* Each matrix of weights serves an equal run of the matrices of x. */
    for (int64_t i3 = 0; i3 < x->ne[3]; i3++)
        for (int64_t i2 = 0; i2 < x->ne[2]; i2++) {
            const int64_t matrix = i3 * w->ne[3] / x->ne[3] * w->ne[2] + i2 * w->ne[2] / x->ne[2];
            nbl_product *const p = &b->products[b->count++];
            *p = product_of(node, (size_t)matrix, (size_t)x->ne[1]);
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
static size_t input_of(const ggml_tensor *node, size_t row)
{
    const ggml_tensor *const x = node->src[1];
    const size_t chosen = (size_t)node->ne[1];
    return row / chosen * (x->nb[2] / x->nb[1]) + row % chosen % (size_t)x->ne[1];
}

/* Sorts the rows by expert, and adds a product for each expert that has some. */
static nbl_status add_experts(batch *b, const ggml_tensor *node)
{
    const size_t rows = rows_of(node), experts = (size_t)node->src[0]->ne[2];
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
            nbl_product *const p = &b->products[b->count++];
            *p = product_of(node, e, (size_t)ends[e + 1]);
            p->a_rows = (nbl_rows){inputs + ends[e], input_of(node, rows - 1) + 1};
            p->c_rows = (nbl_rows){outputs + ends[e], rows};
        }
        ends[e + 1] += ends[e];
    }
    for (size_t row = 0; row < rows; row++) {
        const int32_t expert = expert_of(node, row);
        if (expert != -1) {
            inputs[ends[expert]] = (int32_t)input_of(node, row);
            outputs[ends[expert]++] = (int32_t)row;
        }
    }
    return NBL_OK;
}

nbl_status nbl_ggml_compute(ggml_tensor *const *nodes, size_t count)
{
    const ggml_tensor *const first = nodes[0], *const x = first->src[1];
    if (first->op == GGML_OP_GET_ROWS)
        return nbl_dequantise_rows((size_t)x->ne[0], x->data, nbl_ggml_matrices(first->src[0]),
                                   first->data, NBL_F32, (size_t)first->ne[0]);
    size_t products = 0, indices = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t experts = (size_t)nodes[i]->src[0]->ne[2], rows = rows_of(nodes[i]);
        const bool routed = first->op == GGML_OP_MUL_MAT_ID;
        products += routed ? nbl_min(experts, rows) : (size_t)(x->ne[2] * x->ne[3]);
        indices += routed ? experts + 1 + 2 * rows : 0;
    }
    const size_t bytes = products * sizeof(nbl_product) + indices * sizeof(int32_t);
    batch b = {.products = malloc(nbl_max(bytes, 1))};
    if (!b.products)
        return NBL_ERR_MEMORY;
    b.indices = (int32_t *)(b.products + products);

    nbl_status status = NBL_OK;
    for (size_t i = 0; status == NBL_OK && i < count; i++)
        if (first->op == GGML_OP_MUL_MAT)
            add_mul_mat(&b, nodes[i]);
        else
            status = add_experts(&b, nodes[i]);
    if (status == NBL_OK)
        status = nbl_gemm_batch(b.products, b.count, NULL);
    free(b.products);
    return status;
}
