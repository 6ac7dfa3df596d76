/* What the XNOR tests share. */
#ifndef TEST_XNOR_H
#define TEST_XNOR_H

#include "matrix.h"
#include "micro/xnor/xnor_kernels.h"

/* In sealed, guarded memory. */
nbl_weights xnor_weights(matrix b);

nbl_bit_rule random_rule(void);

/* What an element of bits, f32 or s8 counts as: +1 or -1. */
int sign_at(nbl_bit_rule rule, matrix x, size_t i, size_t j);

/* Clears the bits that pad each line of a bit matrix, as every call that writes one does. */
void clear_padding(matrix x);

/* An epilogue for sums of up to k terms: plain, darknet's, or a threshold. `ops` has room for 3. */
nbl_epilogue random_layer(size_t n, size_t k, nbl_op *ops);

/* Stores what the epilogue makes of the sum for row i and column j. */
void put_sum(matrix c, size_t i, size_t j, const nbl_epilogue *epilogue, int64_t sum);

void run_bits_tests(void);
void run_conv_tests(void);

#endif
