/* A codebook product, planned. */
#ifndef NBL_GEMM_CODEBOOK_H
#define NBL_GEMM_CODEBOOK_H

#include "gemm/codebook/codebook_decoder.h"

nbl_status nbl_codebook_plan(const nbl_call *call, nbl_codebook_problem *problem);

#endif
