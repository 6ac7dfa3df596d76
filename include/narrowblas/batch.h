/* The front door: a product of any family, alone or in a batch. */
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

/* Integer sums take only whole numbers that fit 32 bits, and wrap as the sums do. */
typedef struct nbl_scalars {
    double alpha, beta;
} nbl_scalars;

/* C = epilogue(alpha op(A) B + beta C). The weights give n and k, and their family's header says
 * which types of A it takes and how it sums. Leave the fields that you do not need at zero. */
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
     * epilogue's operands by the rows of C. A matrix with indices must be stored by rows. */
    nbl_rows a_rows, c_rows;

    const nbl_quantisation *quantisation; /* int8 weights */
    const nbl_fixed_point *fixed;         /* sparse integer weights */
    nbl_lut_mode mode;                    /* LUT-dot weights, as are the next two */
    unsigned bits;
    size_t plane_stride;
    /* Blocks and codebook weights: rounds A to int8, as nbl_linear_q8 does and within its bound.
     * That is several times as fast as the default, which multiplies in f32. */
    bool q8;

    const nbl_scalars *scalars; /* NULL is an alpha of 1 and a beta of 0 */
    nbl_order order;            /* of A and C; 0 is NBL_ROW_MAJOR */
    nbl_trans transa;           /* 0 is NBL_NO_TRANS */

    uint64_t reserved[2]; /* must be zero */
} nbl_product;

NBL_API nbl_status nbl_gemm(const nbl_product *product);

/* The name of the kernel that would run a product, from its m, b and q8. NULL if there is none. */
NBL_API const char *nbl_kernel_of(const nbl_product *product);

/* Runs `count` products, which may differ in everything. The threads share out the whole batch,
 * which keeps them busier than a call for each would. No product may read what another writes,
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
