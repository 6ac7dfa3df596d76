/* A product by AOCL's bf16s4 weights, planned. */
#ifndef NBL_S4_GEMM_H
#define NBL_S4_GEMM_H

#include "gemm/decoded/decoded_gemm.h"
#include "micro/s4/s4_kernels.h"

typedef struct nbl_s4_problem {
    nbl_decoded_problem decoded;
    const nbl_s4_kernel *kernel;
    nbl_s4_slice b;
} nbl_s4_problem;

/* `b` gives the buffer, the group, and the scales and zero points of the whole matrix. */
nbl_status nbl_s4_plan(const nbl_call *call, const nbl_s4_slice *b, nbl_s4_problem *problem);

#endif
