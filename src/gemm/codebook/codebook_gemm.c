/* The codebook family's products. */
#include "gemm/codebook/codebook_gemm.h"

#include "gemm/scheduler.h"

#include <narrowblas/codebook.h>

nbl_status nbl_codebook_plan(const nbl_call *call, nbl_codebook_problem *problem)
{
    NBL_TRY(nbl_decoded_start(call, &problem->decoded));
    NBL_TRY(nbl_check_decodable(call->b, call->k, call->n));
    nbl_codebook_use_weights(call->b, problem);
    nbl_decoded_plan(&problem->decoded);
    return NBL_OK;
}

nbl_status nbl_gemm_codebook(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                             float alpha, const void *a, nbl_type type, size_t lda,
                             const nbl_weights *b, float beta, void *c, size_t ldc,
                             const nbl_epilogue *epilogue)
{
    const nbl_call call = {.order = order,
                           .transa = transa,
                           .m = m,
                           .n = n,
                           .k = k,
                           .alpha = (double)alpha,
                           .beta = (double)beta,
                           .a = a,
                           .a_type = type,
                           .lda = lda,
                           .b = b,
                           .c = c,
                           .ldc = ldc,
                           .epilogue = epilogue};
    nbl_codebook_problem problem;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_codebook_plan(&call, &problem));
    nbl_run_job(&problem.decoded.job, nbl_get_num_threads());
    return NBL_OK;
}

const char *nbl_kernel_codebook(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_codebook_kernels, m))->name;
}
