/* One block of a LUT-dot product, by each method. */
#ifndef NBL_LUT_BLOCK_H
#define NBL_LUT_BLOCK_H

#include "gemm/lut/lut_problem.h"

/* lut_block.c: tables, lists and masks. The scratch is for a block of `rows` that takes in `words`
 * of A at a time. */
size_t nbl_lut_scratch(const nbl_lut_problem *problem, size_t rows, size_t words);
void nbl_lut_sum_block(const void *problem, const nbl_block *block);

/* lut_dense.c */
void nbl_lut_multiply_block(const void *problem, const nbl_block *block);

#endif
