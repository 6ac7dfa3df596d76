/* The codebook family's products. */
#include "gemm/codebook/codebook_gemm.h"

#include <narrowblas/codebook.h>

nbl_status nbl_codebook_plan(const nbl_call *call, nbl_codebook_problem *problem)
{
    NBL_TRY(nbl_decoded_start(call, &problem->decoded));
    NBL_TRY(nbl_check_decodable(call->b, call->k, call->n));
    nbl_codebook_use_weights(call->b, problem);
    nbl_decoded_plan(&problem->decoded);
    return NBL_OK;
}

const char *nbl_kernel_codebook(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_codebook_kernels, m))->name;
}
