/* A linear layer with NF4 weights: quantised once, then run in f32 and in the int8 mode. */
#include "must.h"

#include <math.h>
#include <stdbool.h>

enum { M = 4, N = 128, K = 512, GROUP = 64 };

static float x[M * K], w[N * K], y[M * N]; /* w is outputs by inputs, as in PyTorch */

static void *prepare(nbl_weights *weights, size_t *size)
{
    static uint8_t indices[N * K];
    static float scales[K / GROUP * N];
    nbl_codebook codebook = nbl_codebook_nf4();
    codebook.group = GROUP;
    codebook.scale = nbl_strided(scales, NBL_F32, N, 1);
    must(nbl_quantise_codebook(NBL_ROW_MAJOR, NBL_TRANS, K, N, w, NBL_F32, K, &codebook, indices, K,
                               scales, NULL));
    must(nbl_reorder_size_codebook(K, N, &codebook, size));
    void *const buffer = must_allocate(*size, 1);
    must(nbl_reorder_codebook(NBL_ROW_MAJOR, NBL_TRANS, K, N, indices, K, &codebook, buffer, *size,
                              weights));
    return buffer;
}

/* Roughly normal, as trained weights are. */
static void draw(float *values, int count)
{
    static uint32_t state = 1;
    for (int i = 0; i < 4 * count; i++) {
        state = state * 1664525 + 1013904223;
        values[i / 4] += (float)state * 0x1p-32F - 0.5F;
    }
}

static bool report(const char *mode)
{
    double miss = 0, size = 0;
    for (int at = 0; at < M * N; at++) {
        double wanted = 0;
        for (int p = 0; p < K; p++)
            wanted += (double)(x[at / N * K + p] * w[at % N * K + p]);
        miss = hypot(miss, (double)y[at] - wanted);
        size = hypot(size, wanted);
    }
    printf("%s: %.1f%% from the layer in floats\n", mode, 100 * miss / size);
    return miss < 0.1 * size;
}

int main(void)
{
    draw(x, M * K);
    draw(w, N * K);

    nbl_weights weights;
    size_t size;
    void *const buffer = prepare(&weights, &size);
    printf("%zu bytes of weights became %zu\n", sizeof w, size);

    must(nbl_gemm_codebook(NBL_ROW_MAJOR, NBL_NO_TRANS, M, N, K, 1, x, NBL_F32, K, &weights, 0, y,
                           N, NULL));
    bool close = report("f32");
    must(nbl_gemm_codebook_q8(NBL_ROW_MAJOR, NBL_NO_TRANS, M, N, K, 1, x, NBL_F32, K, &weights, 0,
                              y, N, NULL));
    close &= report("q8");
    free(buffer);
    return !close;
}
