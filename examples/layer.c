#include <narrowblas.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    enum { M = 1, N = 2, K = 4 };
    const float w[N * K] = {1, 2, 3, 4, -1, 0, 1, 2}; /* a row for each output, as in PyTorch */
    const float x[M * K] = {1, 1, 1, -1};
    float y[M * N];

    /* Quantise and reorder the weights once. NULL asks for 8 bits... */
    size_t size = 0;
    nbl_weights weights;
    nbl_status status = nbl_reorder_size_floats(K, N, NULL, &size);
    void *buffer = malloc(size);
    if (status == NBL_OK)
        status = nbl_reorder_floats(K, N, w, NBL_F32, K, NULL, buffer, size, &weights);

    /* ...and run the layer as often as you like: y = x W^T. */
    if (status == NBL_OK)
        status = nbl_linear_q8(M, x, NBL_F32, K, &weights, y, N, NULL);
    if (status == NBL_OK)
        printf("%.1f %.1f\n", (double)y[0], (double)y[1]); /* 2.0 -2.0 */
    else
        fprintf(stderr, "%s\n", nbl_status_message(status));
    free(buffer);
    return status != NBL_OK;
}
