/* What the sparse family's tests share. */
#ifndef TEST_SPARSE_H
#define TEST_SPARSE_H

#include "matrix.h"

nbl_type random_sparse_type(void);

/* A dense k x n matrix, stored any way, in which about `percent` of the blocks are not zero. */
matrix block_matrix(nbl_type type, size_t k, size_t n, unsigned percent);

/* Reordered into sealed memory of exactly the size asked for. */
nbl_weights sparse_weights(matrix b, const nbl_operand *mask);
nbl_weights bsr_weights(nbl_trans trans, size_t k, size_t n, const nbl_bsr *b);

/* The product for the type of A. `fixed` is for integers only. */
nbl_status sparse_gemm(matrix a, const nbl_weights *b, matrix c, const nbl_fixed_point *fixed,
                       const nbl_epilogue *epilogue);

void run_weights_tests(void);
void run_gru_tests(void);

#endif
