#ifndef TEST_INT8_H
#define TEST_INT8_H

#include "matrix.h"
#include "micro/int8/int8_kernels.h"

/* Reordered into read-only guarded memory, or else a view of the plain matrix. */
nbl_weights int8_weights(matrix b, bool reordered);

/* Calls the GEMM for A's type. */
nbl_status int8_gemm(int32_t alpha, matrix a, const nbl_weights *b, int32_t beta, matrix c,
                     const nbl_quantisation *quantisation, const nbl_epilogue *epilogue);

/* The naive sum over rows [top, bottom) of B. */
__extension__ typedef __int128 exact_sum;
exact_sum int8_dot(matrix a, matrix b, size_t i, size_t j, size_t top, size_t bottom,
                   int64_t a_zero, int64_t b_zero);

/* Fills A as quantised layers do: small values about a centre, and some outliers. The centre and
 * the spread change from some rows to others and along k, up to the full range. */
void imitate_activations(matrix a);

void run_weights_tests(void);
void run_runs_tests(void);
void run_quantised_tests(void);

#endif
