#include "compat/ggml/ggml_proof.h"

#include "compat/ggml/ggml_graph.h"
#include "compat/ggml/ggml_layout.h"
#include "compat/ggml/ggml_weights.h"

#include <narrowblas/blocks.h>
#include <stdio.h>

enum { K = 256, N = 16, MOST_BYTES = 2 * K * N };

/* Weights of any bytes have finite scales, as long as the bytes are small. */
static void fill(ggml_tensor *t)
{
    union {
        uint8_t bytes[MOST_BYTES];
        float floats[MOST_BYTES / sizeof(float)];
    } data;
    const size_t size = nbl_min(nbl_ggml.nbytes(t), sizeof data);
    uint32_t seed = (uint32_t)size;
    for (size_t i = 0; i < size / (t->type == GGML_F32 ? sizeof(float) : 1); i++) {
        seed = seed * 1664525 + 1013904223;
        if (t->type == GGML_F32)
            data.floats[i] = (float)(seed >> 24) - 96;
        else
            data.bytes[i] = (uint8_t)(seed >> 26);
    }
    nbl_ggml.backend_tensor_set(t, &data, 0, size);
}

static ggml_backend *one_thread(void)
{
    ggml_backend *const backend = nbl_ggml.backend_dev_init(nbl_ggml.cpu, NULL);
    nbl_any_function *const set_threads = nbl_ggml.backend_reg_get_proc_address(
        nbl_ggml.backend_dev_backend_reg(nbl_ggml.cpu), "ggml_backend_set_n_threads");
    if (backend && set_threads)
        ((void (*)(ggml_backend *, int))set_threads)(backend, 1);
    return backend;
}

/* Computes a node of N floats. If that is to be done by us, it fails unless we took the node. */
static bool compute(ggml_context *context, ggml_tensor *node, bool by_us, float *result)
{
    ggml_graph *const graph = nbl_ggml.new_graph_custom(context, 8, false);
    nbl_ggml.build_forward_expand(graph, node);
    ggml_buffer *const buffer =
        nbl_ggml.backend_alloc_ctx_tensors_from_buft(context, nbl_ggml.backend_cpu_buffer_type());
    ggml_backend *const backend = buffer ? one_thread() : NULL;
    bool done = false;
    if (backend) {
        for (size_t i = 0; node->src[i]; i++)
            fill(node->src[i]);
        size_t threads = 0;
        done = by_us ? nbl_ggml_can_take(node) &&
                           nbl_ggml_compute_graph(backend, graph, &threads) == 0 && threads
                     : nbl_ggml_stock_compute(backend, graph) == 0;
        nbl_ggml.backend_tensor_get(node, result, 0, N * sizeof *result);
    }
    nbl_ggml.backend_free(backend);
    nbl_ggml.backend_buffer_free(buffer);
    return done;
}

static bool agree(const float *ours, const float *theirs)
{
    double off = 0, all = 0;
    for (size_t i = 0; i < N; i++) {
        const double a = (double)ours[i], b = (double)theirs[i];
        off += (a - b) * (a - b);
        all += b * b;
    }
    return off < 1e-3 * all;
}

/* The latest product, until the watcher sees it. Other threads may be running graphs too. */
static const ggml_tensor *_Atomic awaited;

static void note_node(const ggml_tensor *node)
{
    if (node == awaited)
        awaited = NULL;
}

static bool multiply(int type, bool by_us, float *result)
{
    nbl_ggml_scratch scratch;
    ggml_context *const context = nbl_ggml_context(&scratch);
    ggml_tensor *const w = nbl_ggml.new_tensor_3d(context, type, K, N, 1);
    ggml_buffer *const buffer =
        by_us ? nbl_ggml.backend_alloc_ctx_tensors_from_buft(context, nbl_ggml_buffer_type) : NULL;
    ggml_tensor *const node =
        nbl_ggml.mul_mat(context, w, nbl_ggml.new_tensor_3d(context, GGML_F32, K, 1, 1));
    awaited = node;
    const bool done = compute(context, node, by_us, result);
    nbl_ggml.backend_buffer_free(buffer);
    nbl_ggml.free(context);
    return done;
}

static bool products_agree(int type)
{
    float ours[N], theirs[N];
    return multiply(type, true, ours) && multiply(type, false, theirs) && agree(ours, theirs);
}

static bool attend(bool by_us, float *result)
{
    enum { WIDTH = 32, DEPTH = 8, MASK_ROWS = 64 }; /* older ggmls want a padded mask */
    nbl_ggml_scratch scratch;
    ggml_context *const c = nbl_ggml_context(&scratch);
    ggml_tensor *const node = nbl_ggml.flash_attn_ext(
        c, nbl_ggml.new_tensor_3d(c, GGML_F32, WIDTH, 1, 1),
        nbl_ggml.new_tensor_3d(c, GGML_F16, WIDTH, DEPTH, 1),
        nbl_ggml.new_tensor_3d(c, GGML_F16, N, DEPTH, 1),
        nbl_ggml.new_tensor_3d(c, GGML_F16, DEPTH, MASK_ROWS, 1), 0.03F, 1, 2);
    const bool done = compute(c, node, by_us, result);
    nbl_ggml.free(c);
    return done;
}

static bool attention_agrees(void)
{
    float ours[N], theirs[N];
    return attend(true, ours) && attend(false, theirs) && agree(ours, theirs);
}

static bool watching_works(void)
{
    float result[N];
    return multiply(NBL_GGUF_Q8_0, false, result) && !awaited;
}

bool nbl_ggml_prove_layout(ggml_buffer_type *extra)
{
    ggml_backend *const backend = one_thread();
    if (!backend)
        return false;
    nbl_ggml_stock_compute =
        (ggml_compute_function *)*nbl_ggml_slot_in(backend, NBL_BACKEND_COMPUTE);
    nbl_ggml.backend_free(backend);

    return products_agree(NBL_GGUF_Q8_0) && attention_agrees() &&
           nbl_ggml_start_watching(extra, note_node, watching_works);
}

bool nbl_ggml_prove_type(int type)
{
    enum { UNTRIED, RIGHT, WRONG };
    static uint8_t verdicts[UINT8_MAX + 1];
    uint8_t *const verdict = &verdicts[(uint8_t)type];
    if (*verdict != UNTRIED)
        return *verdict == RIGHT;
    *verdict = products_agree(type) ? RIGHT : WRONG;
    if (*verdict == WRONG) {
        char line[128];
        (void)snprintf(line, sizeof line,
                       "leaving %s weights to ggml, whose products of them differ",
                       nbl_ggml.type_name(type));
        nbl_host_print("ggml", line);
    }
    return *verdict == RIGHT;
}
