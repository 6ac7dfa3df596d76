/* The calls that take one family's product as BLAS-like arguments. */
#include "gemm/families.h"

#include <narrowblas.h>

static nbl_call call_of(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                        double alpha, const void *a, nbl_type a_type, size_t lda,
                        const nbl_weights *b, double beta, void *c, size_t ldc,
                        const nbl_epilogue *epilogue)
{
    return (nbl_call){.order = order,
                      .transa = transa,
                      .m = m,
                      .n = n,
                      .k = k,
                      .alpha = alpha,
                      .beta = beta,
                      .a = a,
                      .a_type = a_type,
                      .lda = lda,
                      .b = b,
                      .c = c,
                      .ldc = ldc,
                      .epilogue = epilogue};
}

static nbl_status run(nbl_family family, const nbl_call *call)
{
    return nbl_run_call(nbl_method_of(family, false), call);
}

nbl_status nbl_gemm_s8s8s32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                            int32_t alpha, const int8_t *a, size_t lda, const nbl_weights *b,
                            int32_t beta, void *c, size_t ldc, const nbl_quantisation *quantisation,
                            const nbl_epilogue *epilogue)
{
    nbl_call call =
        call_of(order, transa, m, n, k, alpha, a, NBL_S8, lda, b, beta, c, ldc, epilogue);
    call.quantisation = quantisation;
    return run(NBL_FAMILY_INT8, &call);
}

nbl_status nbl_gemm_u8s8s32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                            int32_t alpha, const uint8_t *a, size_t lda, const nbl_weights *b,
                            int32_t beta, void *c, size_t ldc, const nbl_quantisation *quantisation,
                            const nbl_epilogue *epilogue)
{
    nbl_call call =
        call_of(order, transa, m, n, k, alpha, a, NBL_U8, lda, b, beta, c, ldc, epilogue);
    call.quantisation = quantisation;
    return run(NBL_FAMILY_INT8, &call);
}

nbl_status nbl_gemm_xnor(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                         const void *a, size_t lda, const nbl_weights *b, void *c, size_t ldc,
                         const nbl_epilogue *epilogue)
{
    const nbl_call call =
        call_of(order, transa, m, n, k, 1, a, NBL_BITS, lda, b, 0, c, ldc, epilogue);
    return run(NBL_FAMILY_XNOR, &call);
}

nbl_status nbl_gemm_lut(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                        nbl_lut_mode mode, unsigned bits, const void *a, size_t lda,
                        size_t plane_stride, const nbl_weights *b, void *c, size_t ldc,
                        const nbl_epilogue *epilogue)
{
    nbl_call call = call_of(order, transa, m, n, k, 1, a, NBL_BITS, lda, b, 0, c, ldc, epilogue);
    call.mode = mode;
    call.bits = bits;
    call.plane_stride = plane_stride;
    return run(NBL_FAMILY_LUT, &call);
}

nbl_status nbl_gemm_codebook(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                             float alpha, const void *a, nbl_type type, size_t lda,
                             const nbl_weights *b, float beta, void *c, size_t ldc,
                             const nbl_epilogue *epilogue)
{
    const nbl_call call = call_of(order, transa, m, n, k, (double)alpha, a, type, lda, b,
                                  (double)beta, c, ldc, epilogue);
    return run(NBL_FAMILY_BLOCKS, &call);
}

nbl_status nbl_gemm_codebook_q8(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                float alpha, const void *a, nbl_type type, size_t lda,
                                const nbl_weights *b, float beta, void *c, size_t ldc,
                                const nbl_epilogue *epilogue)
{
    const nbl_call call = call_of(order, transa, m, n, k, (double)alpha, a, type, lda, b,
                                  (double)beta, c, ldc, epilogue);
    return nbl_run_call(nbl_method_of(NBL_FAMILY_BLOCKS, true), &call);
}

nbl_status nbl_linear_q8(size_t m, const void *x, nbl_type type, size_t ldx, const nbl_weights *w,
                         void *y, size_t ldy, const nbl_epilogue *epilogue)
{
    return w ? nbl_gemm_codebook_q8(NBL_ROW_MAJOR, NBL_NO_TRANS, m, w->n, w->k, 1, x, type, ldx, w,
                                    0, y, ldy, epilogue)
             : NBL_ERR_NULL;
}

nbl_status nbl_gemm_sparse_f32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                               float alpha, const float *a, size_t lda, const nbl_weights *b,
                               float beta, void *c, size_t ldc, const nbl_epilogue *epilogue)
{
    const nbl_call call = call_of(order, transa, m, n, k, (double)alpha, a, NBL_F32, lda, b,
                                  (double)beta, c, ldc, epilogue);
    return run(NBL_FAMILY_SPARSE, &call);
}

nbl_status nbl_gemm_sparse_s16(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                               const int16_t *a, size_t lda, const nbl_weights *b, void *c,
                               size_t ldc, const nbl_fixed_point *fixed,
                               const nbl_epilogue *epilogue)
{
    nbl_call call = call_of(order, transa, m, n, k, 1, a, NBL_S16, lda, b, 0, c, ldc, epilogue);
    call.fixed = fixed;
    return run(NBL_FAMILY_SPARSE, &call);
}

nbl_status nbl_gemm_sparse_s8(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                              const int8_t *a, size_t lda, const nbl_weights *b, void *c,
                              size_t ldc, const nbl_fixed_point *fixed,
                              const nbl_epilogue *epilogue)
{
    nbl_call call = call_of(order, transa, m, n, k, 1, a, NBL_S8, lda, b, 0, c, ldc, epilogue);
    call.fixed = fixed;
    return run(NBL_FAMILY_SPARSE, &call);
}
