/* The dimensions of Q, K, V and the mask are columns, rows, heads and batches. The result has its
 * rows and heads the other way round. */
#include "compat/ggml/ggml_attention.h"

#include "compat/ggml/ggml_layout.h"

#include <math.h>
#include <narrowblas/attention.h>
#include <narrowblas/blocks.h>

enum { Q, K, V, MASK, SINKS, CACHE_ROWS, SOURCES };
enum { MOST_HEADS = 512 };

/* Two more parameters follow these. They are hints, which ggml's own CPU code ignores too. */
typedef struct parameters {
    float scale, max_bias, cap;
} parameters;
enum { KNOWN_PARAMETERS = (1 << 5) - 1 };

static parameters parameters_of(const ggml_tensor *node)
{
    parameters p;
    memcpy(&p, node->op_params, sizeof p);
    return p;
}

/* 0 if the library has no such type, or if a row has gaps. */
static nbl_type type_of(const ggml_tensor *t)
{
    static const struct {
        int theirs;
        nbl_type ours;
        size_t size;
    } types[] = {{GGML_F32, NBL_F32, 4},
                 {GGML_F16, NBL_F16, 2},
                 {GGML_BF16, NBL_BF16, 2},
                 {NBL_GGUF_Q8_0, NBL_Q8_0, 34},
                 {NBL_GGUF_Q4_0, NBL_Q4_0, 18}};
    for (size_t i = 0; i < NBL_COUNT(types); i++)
        if (t->type == types[i].theirs && t->nb[0] == types[i].size)
            return types[i].ours;
    return 0;
}

static bool is_one_or(int64_t size, int64_t other) { return size == 1 || size == other; }

static bool is_cache(const ggml_tensor *t, const ggml_tensor *node)
{
    const ggml_tensor *const q = node->src[Q], *const k = node->src[K];
    return type_of(t) && t->ne[0] > 0 && t->ne[0] <= NBL_MAX_HEAD_WIDTH && t->ne[1] == k->ne[1] &&
           t->ne[2] == k->ne[2] && t->ne[2] > 0 && q->ne[2] % t->ne[2] == 0 &&
           is_one_or(t->ne[3], q->ne[3]);
}

static bool is_list(const ggml_tensor *t, int type, int64_t count)
{
    return t->type == type && nbl_ggml.is_contiguous(t) &&
           t->ne[0] * t->ne[1] * t->ne[2] * t->ne[3] == count;
}

static int64_t depth_of(const ggml_tensor *node)
{
    return node->src[CACHE_ROWS] ? node->src[CACHE_ROWS]->ne[0] : node->src[K]->ne[1];
}

bool nbl_ggml_is_attention(const ggml_tensor *node)
{
    if (node->op != nbl_ggml_ops.attention || !nbl_ggml_uses_only(node, SOURCES, KNOWN_PARAMETERS))
        return false;
    const ggml_tensor *const q = node->src[Q], *const mask = node->src[MASK];
    const ggml_tensor *const sinks = node->src[SINKS], *const rows = node->src[CACHE_ROWS];
    const parameters p = parameters_of(node);
    return isfinite(p.scale) && isfinite(p.cap) && p.cap >= 0 && isfinite(p.max_bias) &&
           type_of(q) == NBL_F32 && q->ne[2] <= MOST_HEADS && is_cache(node->src[K], node) &&
           is_cache(node->src[V], node) && q->ne[0] == node->src[K]->ne[0] &&
           type_of(node) == NBL_F32 && node->ne[0] == node->src[V]->ne[0] &&
           node->ne[1] == q->ne[2] && node->ne[2] == q->ne[1] && node->ne[3] == q->ne[3] &&
           (!mask ||
            (type_of(mask) == NBL_F16 && mask->ne[0] >= depth_of(node) && mask->ne[1] >= q->ne[1] &&
             is_one_or(mask->ne[2], q->ne[2]) && is_one_or(mask->ne[3], q->ne[3]))) &&
           (!sinks || is_list(sinks, GGML_F32, q->ne[2])) &&
           (!rows || is_list(rows, GGML_I32, rows->ne[0] * q->ne[3]));
}

static ptrdiff_t stride_of(const ggml_tensor *t, size_t dimension)
{
    return t->ne[dimension] > 1 ? (ptrdiff_t)t->nb[dimension] : 0;
}

static nbl_tensor tensor_of(const ggml_tensor *t)
{
    if (!t)
        return (nbl_tensor){0};
    return (nbl_tensor){
        t->data, type_of(t), {stride_of(t, 3), stride_of(t, 2), stride_of(t, 1), 0}};
}

/* ALiBi's slopes fall by a constant ratio. Heads past a power of two take those in between. */
static void find_slopes(float max_bias, size_t heads, float *slopes)
{
    size_t power = 1;
    while (2 * power <= heads)
        power *= 2;
    for (size_t h = 0; h < heads; h++)
        slopes[h] = exp2f(-max_bias / (float)power *
                          (h < power ? (float)h + 1 : (float)(h - power) + 0.5F));
}

nbl_status nbl_ggml_attend(const ggml_tensor *node)
{
    const ggml_tensor *const q = node->src[Q], *const k = node->src[K], *const v = node->src[V];
    const ggml_tensor *const sinks = node->src[SINKS], *const rows = node->src[CACHE_ROWS];
    const parameters p = parameters_of(node);
    nbl_attention_call call = {
        .batches = (size_t)q->ne[3],
        .heads = (size_t)q->ne[2],
        .kv_heads = (size_t)k->ne[2],
        .rows = (size_t)q->ne[1],
        .depth = (size_t)depth_of(node),
        .k_width = (size_t)k->ne[0],
        .v_width = (size_t)v->ne[0],
        .q = tensor_of(q),
        .k = tensor_of(k),
        .v = tensor_of(v),
        .out = node->data,
        .out_type = NBL_F32,
        .out_strides = {(ptrdiff_t)node->nb[3], (ptrdiff_t)node->nb[1], (ptrdiff_t)node->nb[2], 0},
        .scale = p.scale,
        .cap = p.cap,
        .mask = tensor_of(node->src[MASK]),
        .sinks = sinks ? sinks->data : NULL,
        .cache_rows = rows ? rows->data : NULL,
        .cache_height = rows ? (size_t)k->ne[1] : 0,
        .round_q = true}; /* only for quantised keys, as in ggml */
    float slopes[MOST_HEADS];
    if (p.max_bias > 0 && call.mask.data) {
        find_slopes(p.max_bias, call.heads, slopes);
        call.mask_factors = slopes;
    }
    return nbl_attention(&call);
}
