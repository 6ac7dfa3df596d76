/* The LUT-dot family: activations of 1 to 4 bits by s8, s16 or f32 weights. The bits select
 * weights, or index tables of their partial sums; s8 weights are multiplied where that is faster.
 */
#ifndef NARROWBLAS_LUT_H
#define NARROWBLAS_LUT_H

#include <narrowblas/epilogue.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `type` is that of the weights: NBL_S8, NBL_S16 or NBL_F32. */
NBL_API nbl_status nbl_reorder_size_lut(size_t k, size_t n, nbl_type type, size_t *size);

/* Reorders op(B), k x n, into a buffer that can be stored and used on any CPU. Floats must be
 * finite. `weights` receives the view of it, and may be NULL. */
NBL_API nbl_status nbl_reorder_lut(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                   const void *b, nbl_type type, size_t ldb, void *buffer,
                                   size_t size, nbl_weights *weights);

/* Checks a stored buffer. After this no multiply can read outside it. */
NBL_API nbl_status nbl_open_lut(const void *buffer, size_t size, nbl_weights *weights);

/* What a clear and a set bit stand for. */
typedef enum nbl_lut_mode { NBL_LUT_ZERO_ONE = 1, NBL_LUT_MINUS_PLUS } nbl_lut_mode;

#define NBL_LUT_MAX_BITS 4

/* C = epilogue(op(A) B). A is `bits` planes, each a matrix of NBL_BITS with `lda` bytes between
 * its rows or columns. Plane q starts q * plane_stride bytes after `a` and counts 2^q times. Bits
 * that pad a row or column are ignored. `order` applies to A and C.
 *
 * Integer weights give exact s32 sums, or NBL_ERR_OVERFLOW if any activations of this mode and
 * width could give a sum whose absolute value exceeds INT32_MAX. Float weights give f32 sums. An
 * epilogue of type NBL_BITS or NBL_PLANES_1 to NBL_PLANES_4 writes the next layer's input. */
NBL_API nbl_status nbl_gemm_lut(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                nbl_lut_mode mode, unsigned bits, const void *a, size_t lda,
                                size_t plane_stride, const nbl_weights *b, void *c, size_t ldc,
                                const nbl_epilogue *epilogue);

/* The name of the kernel that a product with m rows runs on. */
NBL_API const char *nbl_kernel_lut(size_t m);

/* Splits op(A), m x k, into `bits` planes, each stored as `a` is with `ldp` bytes between its rows
 * or columns. Values above 2^bits - 1 saturate, and padding bits are cleared. The planes may follow
 * one another, or lie side by side within `ldp`. */
NBL_API nbl_status nbl_pack_planes(nbl_order order, nbl_trans trans, size_t m, size_t k,
                                   const uint8_t *a, size_t lda, unsigned bits, void *planes,
                                   size_t ldp, size_t plane_stride);

/* Tiny networks. A chain is checked and tabulated once; each input then passes through all its
 * layers in one register. */

#define NBL_LUT_MAX_LAYERS 16
#define NBL_LUT_MAX_WIDTH 64

/* Output bit j is set when the sum for column j exceeds its threshold, by default 0. */
typedef struct nbl_lut_layer {
    const nbl_weights *weights; /* k and n from 1 to NBL_LUT_MAX_WIDTH */
    nbl_lut_mode mode;
    nbl_operand threshold; /* 1 x n */
} nbl_lut_layer;

/* Like nbl_weights, a view that owns nothing. Read the first two fields only. */
typedef struct nbl_lut_chain {
    size_t k, n; /* bits in and bits out */
    const void *tables, *kernel;
    uint8_t count, group, bits;
    bool narrow;
    uint8_t layers[NBL_LUT_MAX_LAYERS][3];
} nbl_lut_chain;

/* The bytes that these layers' tables take: at most 1 MiB. */
NBL_API nbl_status nbl_chain_size_lut(const nbl_lut_layer *layers, size_t count, size_t *size);

/* Fills `buffer` with the tables and picks the kernel. The layers, their weights and thresholds are
 * not needed afterwards. A chain is for this process only: store the weights instead. */
NBL_API nbl_status nbl_chain_lut(const nbl_lut_layer *layers, size_t count, void *buffer,
                                 size_t size, nbl_lut_chain *chain);

/* Takes m rows of chain->k bits to m rows of chain->n bits. Both are row-major NBL_BITS. */
NBL_API nbl_status nbl_run_chain_lut(const nbl_lut_chain *chain, size_t m, const void *a,
                                     size_t lda, void *c, size_t ldc);

/* The same three calls for inputs of 1 to 4 bits, in planes as nbl_gemm_lut takes them. Only the
 * first layer's inputs are that wide. The tables may take 256 bytes more than 1 MiB. */
NBL_API nbl_status nbl_chain_size_lut_planes(const nbl_lut_layer *layers, size_t count,
                                             unsigned bits, size_t *size);
NBL_API nbl_status nbl_chain_lut_planes(const nbl_lut_layer *layers, size_t count, unsigned bits,
                                        void *buffer, size_t size, nbl_lut_chain *chain);
NBL_API nbl_status nbl_run_chain_lut_planes(const nbl_lut_chain *chain, size_t m, const void *a,
                                            size_t lda, size_t plane_stride, void *c, size_t ldc);

#ifdef __cplusplus
}
#endif

#endif
