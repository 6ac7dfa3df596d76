/* A linear layer, float in and float out, on the int8 GEMM: y = relu(x W' + bias). */
#include "must.h"

#include <math.h>

enum { M = 8, N = 96, K = 256 };

static float x[M * K], w[N * K], bias[N], y[M * N]; /* w is outputs by inputs, as in PyTorch */

/* Once: quantise each output's weights, and reorder them. */
static void *prepare(float *w_scales, nbl_weights *weights)
{
    static int8_t q[N * K];
    size_t size;
    must(nbl_quantise_weights(NBL_ROW_MAJOR, NBL_TRANS, K, N, w, NBL_F32, K, 0, q, K, w_scales,
                              NULL));
    must(nbl_reorder_size_s8(K, N, &size));
    void *const buffer = must_allocate(size, 1);
    must(nbl_reorder_s8(NBL_ROW_MAJOR, NBL_TRANS, K, N, q, K, buffer, size, weights));
    return buffer;
}

/* For each batch: quantise each row, then do the rest in one call. */
static void run(const float *w_scales, const nbl_weights *weights)
{
    int8_t q[M * K];
    float x_scales[M];
    must(nbl_quantise_activations(NBL_ROW_MAJOR, NBL_NO_TRANS, M, K, x, NBL_F32, K, 0, q, K,
                                  x_scales, NULL));
    const nbl_quantisation scales = {.a_scale = nbl_per_row(x_scales, NBL_F32),
                                     .b_scale = nbl_per_column(w_scales, NBL_F32)};
    const nbl_op ops[] = {{.kind = NBL_OP_ADD, .x = nbl_per_column(bias, NBL_F32)},
                          {.kind = NBL_OP_RELU}};
    const nbl_epilogue epilogue = {.type = NBL_F32, .ops = ops, .count = 2};
    must(nbl_gemm_s8s8s32(NBL_ROW_MAJOR, NBL_NO_TRANS, M, N, K, 1, q, K, weights, 0, y, N, &scales,
                          &epilogue));
}

static void fill(float *values, int count, float rate)
{
    for (int i = 0; i < count; i++)
        values[i] = sinf(rate * (float)(i * i % 9973));
}

int main(void)
{
    fill(x, M * K, 1);
    fill(w, N * K, 2);
    fill(bias, N, 3);

    float w_scales[N];
    nbl_weights weights;
    void *const buffer = prepare(w_scales, &weights);
    run(w_scales, &weights);
    free(buffer);

    float error = 0, norm = 0;
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            float sum = bias[j];
            for (int p = 0; p < K; p++)
                sum += x[i * K + p] * w[j * K + p];
            error = hypotf(error, y[i * N + j] - fmaxf(sum, 0));
            norm = hypotf(norm, fmaxf(sum, 0));
        }
    printf("%.2f%% from the same layer in floats\n", (double)(100 * error / norm));
    return !(error < 0.01F * norm);
}
