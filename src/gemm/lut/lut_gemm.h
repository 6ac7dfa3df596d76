/* A checked LUT-dot product, as its blocks see it. */
#ifndef NBL_GEMM_LUT_H
#define NBL_GEMM_LUT_H

#include "gemm/check.h"
#include "micro/lut/lut_kernels.h"

typedef struct nbl_lut_problem {
    nbl_job job;
    const nbl_lut_kernel *kernel;
    const nbl_weights *b;
    nbl_matrix a;
    size_t planes, plane_stride;
    nbl_lut_mode mode;

    /* The method. It depends on the whole product alone, so no blocking changes a float's bits. */
    const nbl_int8_kernel *dense; /* if it multiplies; only `width` then counts */
    size_t lines;                 /* in a table; 0 to select from the weights instead */
    nbl_type type;                /* of the partial sums */
    size_t width;                 /* columns in a panel */
    size_t step;                  /* words that go into the partial sums at once */
    size_t run;                   /* words between drains */
} nbl_lut_problem;

nbl_status nbl_lut_plan(const nbl_call *call, nbl_lut_problem *problem);

NBL_INLINE nbl_status nbl_lut_check_mode(nbl_lut_mode mode)
{
    return mode == NBL_LUT_ZERO_ONE || mode == NBL_LUT_MINUS_PLUS ? NBL_OK : NBL_ERR_FLAG;
}

NBL_INLINE nbl_matrix nbl_lut_plane(const nbl_lut_problem *p, size_t q)
{
    return (nbl_matrix){p->a.data + q * p->plane_stride, p->a.stride, p->a.transposed};
}

/* What up to a strip of sums start from. It may be put in `scaled`. */
const char *nbl_lut_starting_sums(const nbl_lut_problem *p, size_t column, size_t columns,
                                  uint32_t *scaled);

/* The scratch with which a block of `rows` takes in `words` of A at a time. */
size_t nbl_lut_scratch(const nbl_lut_problem *problem, size_t rows, size_t words);

void nbl_lut_sum_block(const void *problem, const nbl_block *block);
void nbl_lut_multiply_block(const void *problem, const nbl_block *block);

#endif
