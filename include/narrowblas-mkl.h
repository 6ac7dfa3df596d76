/* The int8 GEMMs of Intel MKL and oneDNN, which libnarrowblas-mkl stands in for.
 *
 * A program that includes mkl.h or dnnl.h already has these functions, and must not include this
 * header too. Sums are exact in wrapping 32-bit integers. When alpha is 1 and beta is 0 or 1, C
 * and co are added in the same way. Otherwise the whole formula is evaluated in double precision,
 * rounded once with halves away from zero, and saturated.
 */
#ifndef NARROWBLAS_MKL_H
#define NARROWBLAS_MKL_H

#include <narrowblas/core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A layout is an nbl_order and a transpose is an nbl_trans. These are MKL's other flags. */
enum {
    NBL_MKL_PACKED = 151, /* in place of a transpose, for the _compute calls */
    NBL_MKL_A_MATRIX = 161,
    NBL_MKL_B_MATRIX = 162,
    NBL_MKL_ROW_OFFSET = 171,    /* co[j]: n values */
    NBL_MKL_COLUMN_OFFSET = 172, /* co[i]: m values */
    NBL_MKL_FIXED_OFFSET = 173   /* co[0] */
};

/* C = alpha (op(A) + ao)(op(B) + bo) + beta C + co.
 *
 * Row-major, A is unsigned and B is signed; column-major, A is signed and B is unsigned. With
 * k = 0, co is left out. A refused call prints one line on stderr and writes nothing. */
NBL_API void cblas_gemm_s8u8s32(int layout, int transa, int transb, int offsetc, int m, int n,
                                int k, float alpha, const void *a, int lda, int8_t ao,
                                const void *b, int ldb, int8_t bo, float beta, int32_t *c, int ldc,
                                const int32_t *co);

/* The bytes that _pack needs, or 0 if the call is refused. */
NBL_API size_t cblas_gemm_s8u8s32_pack_get_size(int identifier, int m, int n, int k);

/* Packs A, which then serves any n, or B, which then serves any m. */
NBL_API void cblas_gemm_s8u8s32_pack(int layout, int identifier, int trans, int m, int n, int k,
                                     const void *src, int ld, void *dest);

/* The same product, where either operand or both may be NBL_MKL_PACKED. */
NBL_API void cblas_gemm_s8u8s32_compute(int layout, int transa, int transb, int offsetc, int m,
                                        int n, int k, float alpha, const void *a, int lda,
                                        int8_t ao, const void *b, int ldb, int8_t bo, float beta,
                                        int32_t *c, int ldc, const int32_t *co);

/* The same four with 64-bit sizes. */
NBL_API void cblas_gemm_s8u8s32_64(int layout, int transa, int transb, int offsetc, int64_t m,
                                   int64_t n, int64_t k, float alpha, const void *a, int64_t lda,
                                   int8_t ao, const void *b, int64_t ldb, int8_t bo, float beta,
                                   int32_t *c, int64_t ldc, const int32_t *co);
NBL_API size_t cblas_gemm_s8u8s32_pack_get_size_64(int identifier, int64_t m, int64_t n, int64_t k);
NBL_API void cblas_gemm_s8u8s32_pack_64(int layout, int identifier, int trans, int64_t m, int64_t n,
                                        int64_t k, const void *src, int64_t ld, void *dest);
NBL_API void cblas_gemm_s8u8s32_compute_64(int layout, int64_t transa, int64_t transb, int offsetc,
                                           int64_t m, int64_t n, int64_t k, float alpha,
                                           const void *a, int64_t lda, int8_t ao, const void *b,
                                           int64_t ldb, int8_t bo, float beta, int32_t *c,
                                           int64_t ldc, const int32_t *co);

enum { NBL_DNNL_SUCCESS = 0, NBL_DNNL_INVALID_ARGUMENTS = 2 };

/* C = alpha (op(A) - ao)(op(B) - bo) + beta C + co, all row-major.
 *
 * A transpose is 'N' or 'T', and offsetc is 'R' (co[j]), 'C' (co[i]) or 'F' (co[0]), in either
 * case. With k = 0, C is left as it is. A refused call prints nothing and writes nothing. */
NBL_API int dnnl_gemm_u8s8s32(char transa, char transb, char offsetc, int64_t m, int64_t n,
                              int64_t k, float alpha, const uint8_t *a, int64_t lda, uint8_t ao,
                              const int8_t *b, int64_t ldb, int8_t bo, float beta, int32_t *c,
                              int64_t ldc, const int32_t *co);
NBL_API int dnnl_gemm_s8s8s32(char transa, char transb, char offsetc, int64_t m, int64_t n,
                              int64_t k, float alpha, const int8_t *a, int64_t lda, int8_t ao,
                              const int8_t *b, int64_t ldb, int8_t bo, float beta, int32_t *c,
                              int64_t ldc, const int32_t *co);

#ifdef __cplusplus
}
#endif

#endif
