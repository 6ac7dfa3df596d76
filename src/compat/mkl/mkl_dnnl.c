/* oneDNN's two int8 GEMMs. */
#include "compat/mkl/mkl_product.h"
#include "compat/mkl/mkl_threads.h"

#include <narrowblas-mkl.h>

typedef struct dnnl_call {
    char transa, transb, offsetc;
    int64_t m, n, k;
    float alpha;
    const void *a;
    int64_t lda;
    int32_t ao;
    const int8_t *b;
    int64_t ldb;
    int32_t bo;
    float beta;
    int32_t *c;
    int64_t ldc;
    const int32_t *co;
} dnnl_call;

static bool is(char flag, char lower_case) { return (flag | 0x20) == lower_case; }

static nbl_trans trans_of(char flag) { return is(flag, 'n') ? NBL_NO_TRANS : NBL_TRANS; }

static bool is_operand(char trans, const void *x, int64_t ld, int64_t rows, int64_t columns)
{
    return (is(trans, 'n') || is(trans, 't')) && x && rows >= 0 && columns >= 0 &&
           !nbl_mkl_too_short(ld, is(trans, 'n'), rows, columns);
}

static int gemm(const char *function, const void *caller, nbl_type a_type, const dnnl_call *call)
{
    const bool per_row = is(call->offsetc, 'c'), per_column = is(call->offsetc, 'r');
    if (!is_operand(call->transa, call->a, call->lda, call->m, call->k) ||
        !is_operand(call->transb, call->b, call->ldb, call->k, call->n) ||
        !is_operand('n', call->c, call->ldc, call->m, call->n) ||
        !(per_row || per_column || is(call->offsetc, 'f')))
        return NBL_DNNL_INVALID_ARGUMENTS;
    if (call->m == 0 || call->n == 0 || call->k == 0)
        return NBL_DNNL_SUCCESS;

    nbl_mkl_product product = {.m = (size_t)call->m,
                               .a = call->a,
                               .a_type = a_type,
                               .transa = trans_of(call->transa),
                               .lda = (size_t)call->lda,
                               .a_zero = call->ao,
                               .b_zero = call->bo,
                               .alpha = call->alpha,
                               .beta = call->beta,
                               .c = call->c,
                               .ldc = (size_t)call->ldc,
                               .co = nbl_strided(call->co, NBL_S32, per_row, per_column)};
    if (!call->co || nbl_wrap_s8(NBL_ROW_MAJOR, trans_of(call->transb), (size_t)call->k,
                                 (size_t)call->n, call->b, (size_t)call->ldb, &product.b) != NBL_OK)
        return NBL_DNNL_INVALID_ARGUMENTS;
    const nbl_threads previous = nbl_mkl_enter(function, caller, 0);
    const nbl_status status = nbl_mkl_multiply(&product);
    nbl_mkl_leave(previous);
    return status == NBL_OK ? NBL_DNNL_SUCCESS : NBL_DNNL_INVALID_ARGUMENTS;
}

#define THIS_CALL                                                                                  \
    (&(dnnl_call){transa, transb, offsetc, m, n, k, alpha, a, lda, ao, b, ldb, bo, beta, c, ldc,   \
                  co})

int dnnl_gemm_u8s8s32(char transa, char transb, char offsetc, int64_t m, int64_t n, int64_t k,
                      float alpha, const uint8_t *a, int64_t lda, uint8_t ao, const int8_t *b,
                      int64_t ldb, int8_t bo, float beta, int32_t *c, int64_t ldc,
                      const int32_t *co)
{
    return gemm(__func__, NBL_CALLER, NBL_U8, THIS_CALL);
}

int dnnl_gemm_s8s8s32(char transa, char transb, char offsetc, int64_t m, int64_t n, int64_t k,
                      float alpha, const int8_t *a, int64_t lda, int8_t ao, const int8_t *b,
                      int64_t ldb, int8_t bo, float beta, int32_t *c, int64_t ldc,
                      const int32_t *co)
{
    return gemm(__func__, NBL_CALLER, NBL_S8, THIS_CALL);
}
