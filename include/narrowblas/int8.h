/* The int8 family: s8 or u8 activations by s8 weights, summed exactly in 32-bit integers. On some
 * CPUs it is faster when most activations are small, with the same result. */
#ifndef NARROWBLAS_INT8_H
#define NARROWBLAS_INT8_H

#include <narrowblas/epilogue.h>

#ifdef __cplusplus
extern "C" {
#endif

NBL_API nbl_status nbl_reorder_size_s8(size_t k, size_t n, size_t *size);

/* Reorders op(B), k x n, into a buffer that can be stored and used on any CPU.
 * `weights` receives the view of it, and may be NULL. */
NBL_API nbl_status nbl_reorder_s8(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                  const int8_t *b, size_t ldb, void *buffer, size_t size,
                                  nbl_weights *weights);

/* Checks a stored buffer. After this no multiply can read outside it. */
NBL_API nbl_status nbl_open_s8(const void *buffer, size_t size, nbl_weights *weights);

/* Views a plain op(B), for weights that are used once. Each multiply reorders as it goes. */
NBL_API nbl_status nbl_wrap_s8(nbl_order order, nbl_trans trans, size_t k, size_t n,
                               const int8_t *b, size_t ldb, nbl_weights *weights);

/* How the integers map to real values. k is cut into groups, each with its own values; any
 * operand may be left out. Group g adds, in order,
 *
 *     sum over its p of (A(i,p) - a_zero(i,g)) * (B(p,j) - b_zero(g,j)),
 *
 * exact in wrapping 32-bit integers. If there is a scale, nothing wraps: each group's sum is
 * converted to f32, multiplied by b_scale(g,j) and then by a_scale(i,g), and added in f32. */
typedef struct nbl_quantisation {
    size_t group;                 /* a multiple of 4; 0, or k or more, means one group */
    nbl_operand a_zero, b_zero;   /* m x groups and groups x n, of an integer type */
    nbl_operand a_scale, b_scale; /* m x groups and groups x n */
} nbl_quantisation;

/* C = epilogue(alpha * op(A) B + beta * C). `order` applies to A and C; `quantisation` may be
 * NULL. So may `epilogue` if there are no scales, and C is then s32. With beta = 0, C is not read.
 * Without scales, alpha and beta apply in wrapping 32-bit integers, and a float C is rounded to an
 * integer first; with them, in f32. */
NBL_API nbl_status nbl_gemm_s8s8s32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                    int32_t alpha, const int8_t *a, size_t lda,
                                    const nbl_weights *b, int32_t beta, void *c, size_t ldc,
                                    const nbl_quantisation *quantisation,
                                    const nbl_epilogue *epilogue);
NBL_API nbl_status nbl_gemm_u8s8s32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                    int32_t alpha, const uint8_t *a, size_t lda,
                                    const nbl_weights *b, int32_t beta, void *c, size_t ldc,
                                    const nbl_quantisation *quantisation,
                                    const nbl_epilogue *epilogue);

/* The name of the kernel that a product with m rows runs on. */
NBL_API const char *nbl_kernel_s8(size_t m);

/* Quantises f32, f16 or bf16 activations op(A), m x k, for each row and group of k (0: all of k).
 * `q` is stored as `a` is, with its own leading dimension; `scales` and `zeros` are m x groups,
 * row-major. Without `zeros`, q is s8 in -127..127; with them it is u8 and spans the group's
 * range. Either way (q - zero) * scale is within 0.501 scale of the input. */
NBL_API nbl_status nbl_quantise_activations(nbl_order order, nbl_trans trans, size_t m, size_t k,
                                            const void *a, nbl_type type, size_t lda, size_t group,
                                            void *q, size_t ldq, float *scales, int32_t *zeros);

/* The same for weights op(B), k x n, for each column and group of k. q is always s8; `scales` and
 * `zeros` are groups x n, row-major. */
NBL_API nbl_status nbl_quantise_weights(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                        const void *b, nbl_type type, size_t ldb, size_t group,
                                        int8_t *q, size_t ldq, float *scales, int32_t *zeros);

#ifdef __cplusplus
}
#endif

#endif
