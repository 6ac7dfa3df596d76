/* A sparse product, planned. */
#ifndef NBL_SPARSE_GEMM_H
#define NBL_SPARSE_GEMM_H

#include "gemm/check.h"
#include "sparse/traverse.h"

typedef struct nbl_sparse_job {
    nbl_job job;
    nbl_sparse_problem problem;
} nbl_sparse_job;

nbl_status nbl_sparse_plan(const nbl_call *call, nbl_sparse_job *planned);

#endif
