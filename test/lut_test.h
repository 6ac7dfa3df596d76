#ifndef TEST_LUT_H
#define TEST_LUT_H

#include "matrix.h"
#include "micro/lut/lut_kernels.h"

nbl_type random_lut_type(void);
nbl_lut_mode random_lut_mode(void);

/* Stored any way. s16 weights take a random number of bits, so that some sum in 16 bits. */
matrix random_lut_matrix(nbl_type type, size_t k, size_t n);

/* Reordered into sealed, guarded memory. */
nbl_weights lut_weights(matrix b);

void run_weights_tests(void);
void run_chain_tests(void);

#endif
