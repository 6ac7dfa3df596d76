/* Attention's two products by themselves, for a host that does its own softmax. */
#ifndef NBL_FLOAT_BATCH_H
#define NBL_FLOAT_BATCH_H

#include "base/base.h"

/* `count` row-major products C = alpha A op(B), with no empty dimension. Strides count floats, and
 * a step leads from one matrix to the next. */
typedef struct nbl_float_batch {
    size_t count, m, n, k;
    float alpha;
    const float *a, *b;
    float *c;
    size_t lda, ldb, ldc, a_step, b_step, c_step;
    bool b_transposed;
} nbl_float_batch;

/* False if there was no memory for it. Only part of C has then been written. */
bool nbl_multiply_float_batch(const nbl_float_batch *batch);

#endif
