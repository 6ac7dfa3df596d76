/* A checked LUT-dot product, as its blocks see it. */
#ifndef NBL_LUT_PROBLEM_H
#define NBL_LUT_PROBLEM_H

#include "gemm/job.h"
#include "micro/lut/lut_kernels.h"

typedef enum nbl_lut_method {
    NBL_LUT_DENSE,  /* the planes become bytes, which an int8 kernel multiplies */
    NBL_LUT_TABLES, /* a few bits at a time index a table of sums of weights */
    NBL_LUT_LISTS,  /* each row of A lists the rows of B that it selects */
    NBL_LUT_MASKS   /* the bits mask a B of very few columns */
} nbl_lut_method;

typedef struct nbl_lut_problem {
    nbl_job job;
    const nbl_lut_kernel *kernel;
    const nbl_weights *b;
    nbl_matrix a;
    size_t planes, plane_stride;
    nbl_lut_mode mode;

    /* These depend on the whole product alone, so no blocking changes a float's bits. */
    nbl_lut_method method;
    const nbl_int8_kernel *dense;
    size_t table_lines;
    nbl_type type; /* of the partial sums */
    size_t width;  /* columns in a panel */
    size_t step;   /* words that go into the partial sums at once */
    size_t run;    /* words between drains */
} nbl_lut_problem;

NBL_INLINE nbl_matrix nbl_lut_plane(const nbl_lut_problem *p, size_t q)
{
    return (nbl_matrix){p->a.data + q * p->plane_stride, p->a.stride, p->a.transposed};
}

/* What up to a strip of sums start from, which may be put in `scaled`. With bits of -1 and +1, each
 * plane's sum is twice that of its set bits, less the column's total. */
NBL_INLINE const char *nbl_lut_starting_sums(const nbl_lut_problem *p, size_t column,
                                             size_t columns, uint32_t *scaled)
{
    static const uint32_t zeros[NBL_LUT_STRIP];
    if (p->mode == NBL_LUT_ZERO_ONE)
        return (const char *)zeros;
    nbl_lut_scale_totals(p->b, column, columns, 1 - (1 << p->planes), scaled);
    return (const char *)scaled;
}

#endif
