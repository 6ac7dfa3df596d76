/* One block of a product by decoded weights. */
#ifndef NBL_DECODED_BLOCK_H
#define NBL_DECODED_BLOCK_H

#include "gemm/codebook/decoded_gemm.h"

size_t nbl_decoded_scratch(const nbl_decoded_problem *problem, size_t rows);
void nbl_decoded_sum_block(const void *problem, const nbl_block *block);

#endif
