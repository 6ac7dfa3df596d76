/* The int8 macro-kernels, which a planned job calls. */
#ifndef NBL_INT8_BLOCK_H
#define NBL_INT8_BLOCK_H

#include "gemm/int8/int8_problem.h"

void nbl_int8_sum_block(const void *problem, const nbl_block *block);

/* Prepares all of A once, for a product in runs that has one group, one span and a stored B. */
size_t nbl_int8_shared_size(const nbl_int8_problem *problem);
void nbl_int8_prepare_shared(const void *problem, size_t first_row, size_t last_row, char *shared);

/* For few rows and a plain B, or few columns, on a kernel that was chosen for one row. */
bool nbl_int8_suits_lines(const nbl_int8_problem *problem, size_t m);
void nbl_int8_sum_lines(const void *problem, const nbl_block *block);

/* For few columns with scales in short groups, on a kernel that was chosen for one row. */
bool nbl_int8_suits_columns(const nbl_int8_problem *problem);
void nbl_int8_sum_columns(const void *problem, const nbl_block *block);

/* Changes a finished plan, if the product is of a few lines by a matrix that is stored across k. */
void nbl_int8_plan_across(nbl_int8_problem *problem);

#endif
