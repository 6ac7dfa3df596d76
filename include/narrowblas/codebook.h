/* The codebook family: f32, f16 or bf16 activations by weights that are 1- to 8-bit indices into
 * a table of levels.
 */
#ifndef NARROWBLAS_CODEBOOK_H
#define NARROWBLAS_CODEBOOK_H

#include <narrowblas/epilogue.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the indices stand for. k is cut into groups, and for p in group g
 *
 *     B(p,j) = (levels[index(p,j)] - zero(g,j)) * scale(g,j).
 *
 * Either operand may be left out. f16 and bf16 scales are stored as they are, all else as f32. */
typedef struct nbl_codebook {
    unsigned bits;           /* in an index: 1 to 8 */
    const float *levels;     /* in any order */
    size_t count;            /* of levels: 1 to 2^bits */
    size_t group;            /* a multiple of 4; 0, or k or more, means one group */
    nbl_operand scale, zero; /* groups x n */
} nbl_codebook;

/* Built-in levels, ascending. Add the group and scales yourself. */
NBL_API nbl_codebook nbl_codebook_sign(void);             /* 1 bit: -1, 1 */
NBL_API nbl_codebook nbl_codebook_ternary(void);          /* 2 bits: -1, 0, 1 */
NBL_API nbl_codebook nbl_codebook_nf4(void);              /* 4 bits: QLoRA's NormalFloat */
NBL_API nbl_codebook nbl_codebook_uniform(unsigned bits); /* -2^(bits-1) to 2^(bits-1) - 1 */

/* The size depends on the width, the group, the scales' type and whether there are zero points. */
NBL_API nbl_status nbl_reorder_size_codebook(size_t k, size_t n, const nbl_codebook *codebook,
                                             size_t *size);

/* Reorders op(B), k x n indices of a byte each, together with its codebook, into a buffer that can
 * be stored and used on any CPU. `weights` receives the view of it, and may be NULL. */
NBL_API nbl_status nbl_reorder_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                        const uint8_t *b, size_t ldb, const nbl_codebook *codebook,
                                        void *buffer, size_t size, nbl_weights *weights);

/* The same from `stream_size` bytes of indices packed end to end, lowest bit first, with no padding
 * between rows or columns. OrbitQuant's n x k streams are NBL_ROW_MAJOR and NBL_TRANS. */
NBL_API nbl_status nbl_reorder_codebook_stream(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                               const void *stream, size_t stream_size,
                                               const nbl_codebook *codebook, void *buffer,
                                               size_t size, nbl_weights *weights);

/* Checks a stored buffer. After this no multiply can read outside it. */
NBL_API nbl_status nbl_open_codebook(const void *buffer, size_t size, nbl_weights *weights);

/* This call, the next and nbl_dequantise_codebook also take the weights of narrowblas/blocks.h.
 *
 * C = epilogue(alpha * op(A) B + beta * C), in f32 arithmetic. `type` is that of A: NBL_F32,
 * NBL_F16 or NBL_BF16. `order` applies to A and C; `epilogue` may be NULL, and C is then f32. With
 * beta = 0, C is not read. Barring underflow, each sum is within (k + 8) 2^-24 of the
 * sum over p of |A(i,p)| ((|level| + |zero|) |scale| + |minimum|). */
NBL_API nbl_status nbl_gemm_codebook(nbl_order order, nbl_trans transa, size_t m, size_t n,
                                     size_t k, float alpha, const void *a, nbl_type type,
                                     size_t lda, const nbl_weights *b, float beta, void *c,
                                     size_t ldc, const nbl_epilogue *epilogue);

/* The same, faster and approximate, for groups that are multiples of 16: nbl_linear_q8 with the
 * arguments of a GEMM. Each activation moves by up to 1/254 of the largest in its block of 32,
 * or 1/240 for evenly spaced levels of 4 bits or fewer.
 * Levels that are whole numbers at most 255 apart, or evenly spaced, are kept; others move by up to
 * 1/254 of the largest level. A row of A with an infinity or NaN gives NaN. */
NBL_API nbl_status nbl_gemm_codebook_q8(nbl_order order, nbl_trans transa, size_t m, size_t n,
                                        size_t k, float alpha, const void *a, nbl_type type,
                                        size_t lda, const nbl_weights *b, float beta, void *c,
                                        size_t ldc, const nbl_epilogue *epilogue);

/* The name of the kernel that a product with m rows runs on. */
NBL_API const char *nbl_kernel_codebook(size_t m);
NBL_API const char *nbl_kernel_codebook_q8(size_t m);

/* Quantises f32, f16 or bf16 weights op(B), k x n, to a codebook's levels and group; its operands
 * are ignored. `q` is stored as `b` is, with its own leading dimension. `scales` and the optional
 * `zeros` are groups x n, row-major, and are fitted to make the squared error small. A scale may be
 * negative. A group that is already (level - zero) * scale comes back exactly, and none is worse
 * than min-max would make it. */
NBL_API nbl_status nbl_quantise_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                         const void *b, nbl_type type, size_t ldb,
                                         const nbl_codebook *codebook, uint8_t *q, size_t ldq,
                                         float *scales, float *zeros);

/* Writes out op(B), k x n, as f32, f16 or bf16. */
NBL_API nbl_status nbl_dequantise_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                           const nbl_weights *weights, void *b, nbl_type type,
                                           size_t ldb);

#ifdef __cplusplus
}
#endif

#endif
