#include <narrowblas.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    enum { M = 2, N = 2, K = 3 };
    const int8_t a[M * K] = {1, 2, 3, -128, -128, -128};
    const int8_t b[K * N] = {1, -128, 10, -128, 100, -128};
    int32_t c[M * N];

    /* Reorder the weights once... */
    size_t size = 0;
    nbl_weights weights;
    nbl_status status = nbl_reorder_size_s8(K, N, &size);
    void *buffer = malloc(size);
    if (status == NBL_OK)
        status = nbl_reorder_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, K, N, b, N, buffer, size, &weights);

    /* ...and multiply as often as you like: C = 1 * A B + 0 * C. */
    if (status == NBL_OK)
        status = nbl_gemm_s8s8s32(NBL_ROW_MAJOR, NBL_NO_TRANS, M, N, K, 1, a, K, &weights, 0, c, N,
                                  NULL, NULL);
    if (status == NBL_OK)
        printf("%d %d\n%d %d\n", c[0], c[1], c[2], c[3]); /* 321 -768, -14208 49152 */
    else
        fprintf(stderr, "%s\n", nbl_status_message(status));
    free(buffer);
    return status != NBL_OK;
}
