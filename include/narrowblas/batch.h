/* Many products in one call, such as the experts of a mixture-of-experts layer. The threads share
 * out the whole batch, which keeps them busier than a call for each small product would. */
#ifndef NARROWBLAS_BATCH_H
#define NARROWBLAS_BATCH_H

#include <narrowblas/int8.h>
#include <narrowblas/lut.h>
#include <narrowblas/sparse.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A choice of rows from a matrix. With NULL indices, the matrix has just the product's m rows. */
typedef struct nbl_rows {
    const int32_t *indices; /* m of them, in any order; they may repeat */
    size_t height;          /* how many rows the matrix has; every index is below this */
} nbl_rows;

/* C = epilogue(A B), by the same arithmetic as the gemm call of the weights' family, which also
 * gives n and k. A and C are row-major. Leave the fields that you do not need at zero. */
typedef struct nbl_product {
    size_t m;
    const void *a;
    nbl_type a_type;
    size_t lda;
    const nbl_weights *b;
    void *c;
    size_t ldc;
    const nbl_epilogue *epilogue;

    /* Row i of the product is read from row a_rows.indices[i] of A, and goes to row
     * c_rows.indices[i] of C. The scales and zero points of A are indexed by the rows of A, and the
     * epilogue's operands by the rows of C. */
    nbl_rows a_rows, c_rows;

    const nbl_quantisation *quantisation; /* int8 weights */
    const nbl_fixed_point *fixed;         /* sparse integer weights */
    nbl_lut_mode mode;                    /* LUT-dot weights, as are the next two */
    unsigned bits;
    size_t plane_stride;
    bool q8; /* codebook weights: approximate, as nbl_linear_q8 is; blocks weights always are */

    uint64_t reserved[4]; /* must be zero */
} nbl_product;

/* Runs `count` products, which may differ in everything. No product may read what another writes,
 * with one exception: several may write the same row of one C, and then do so in the order given.
 * An epilogue that adds C itself therefore accumulates them.
 *
 * Every product is checked first. If one is refused, nothing at all is written, and `refused`,
 * which may be NULL, receives its index. */
NBL_API nbl_status nbl_gemm_batch(const nbl_product *products, size_t count, size_t *refused);

#ifdef __cplusplus
}
#endif

#endif
