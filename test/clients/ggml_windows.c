/* A client of ggml for Windows, with GGML_BACKEND_PATH naming the plug-in. It runs a product and
 * attention with the plug-in and without, and exits with 0 if they differ, but only by rounding. */
#include <ggml-backend.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { K = 512, N = 256, ROWS = 64, WIDTH = 64, HEADS = N / WIDTH, DEPTH = 256 };

static void fill(struct ggml_tensor *t)
{
    static float values[K * N], bytes[K * N];
    for (int64_t i = 0; i < ggml_nelements(t); i++)
        values[i] = (float)rand() / RAND_MAX - 0.5F;
    ggml_quantize_chunk(t->type, values, bytes, 0, ggml_nrows(t), t->ne[0], NULL);
    ggml_backend_tensor_set(t, bytes, 0, ggml_nbytes(t));
}

static void compute(ggml_backend_t backend, ggml_backend_buffer_type_t home, float *result)
{
    struct ggml_context *c = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *w = ggml_new_tensor_2d(c, GGML_TYPE_Q4_K, K, N);
    ggml_backend_buffer_t weights = ggml_backend_alloc_ctx_tensors_from_buft(c, home);
    struct ggml_tensor *x = ggml_new_tensor_2d(c, GGML_TYPE_F32, K, ROWS);
    struct ggml_tensor *cache = ggml_new_tensor_2d(c, GGML_TYPE_F16, WIDTH, DEPTH);
    struct ggml_tensor *q = ggml_reshape_3d(c, ggml_mul_mat(c, w, x), WIDTH, HEADS, ROWS);
    struct ggml_tensor *out =
        ggml_flash_attn_ext(c, ggml_permute(c, q, 0, 2, 1, 3), cache, cache, NULL, 0.25F, 0, 0);
    ggml_backend_buffer_t others = ggml_backend_alloc_ctx_tensors(c, backend);
    srand(1);
    fill(w), fill(x), fill(cache);

    struct ggml_cgraph *graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, out);
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS)
        exit(1);
    ggml_backend_tensor_get(out, result, 0, ggml_nbytes(out));
    ggml_backend_buffer_free(weights), ggml_backend_buffer_free(others), ggml_free(c);
}

static double distance(const float *a, const float *b)
{
    double off = 0, all = 0;
    for (size_t i = 0; i < ROWS * N; i++)
        off += (a[i] - b[i]) * (a[i] - b[i]), all += b[i] * b[i];
    printf("squared relative distance: %g\n", off / all);
    return off / all;
}

int main(void)
{
    ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(ggml_backend_load("ggml-cpu.dll"), 0);
    ggml_backend_t stock = ggml_backend_dev_init(cpu, NULL);
    ggml_backend_load_all();
    const ggml_backend_dev_get_extra_bufts_t list = ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(cpu), "ggml_backend_dev_get_extra_bufts");
    ggml_backend_buffer_type_t ours = list(cpu)[0];
    if (strcmp(ggml_backend_buft_name(ours), "narrowblas") != 0)
        return 1;

    ggml_backend_unload(ggml_backend_reg_by_name("narrowblas")); /* which must do no harm */

    static float expected[ROWS * N], taken[ROWS * N], restored[ROWS * N];
    compute(stock, ggml_backend_cpu_buffer_type(), expected);
    compute(ggml_backend_dev_init(cpu, NULL), ours, taken);
    compute(stock, ours, restored);
    const double apart = distance(taken, expected);
    return !(apart > 0 && apart < 1e-3 && distance(restored, expected) == 0);
}
