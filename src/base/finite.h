/* Looks for infinities and NaN among f32, f16 or bf16 values, at any address. */
#ifndef NBL_FINITE_H
#define NBL_FINITE_H

#include "base/base.h"

bool nbl_all_finite(const void *values, nbl_type type, size_t count);
bool nbl_matrix_is_finite(nbl_matrix x, nbl_type type, size_t rows, size_t columns);

#endif
