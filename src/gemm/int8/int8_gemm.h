/* The int8 family as the native and AOCL entry points both see it. */
#ifndef NBL_GEMM_INT8_H
#define NBL_GEMM_INT8_H

#include "gemm/check.h"
#include "micro/int8/int8_kernels.h"

#include <narrowblas/int8.h>

/* A view of weights has one of these variants. A stored buffer has the first. */
enum {
    NBL_INT8_PACKED,  /* detail[0] is the layout's block and detail[1] its group */
    NBL_INT8_BY_ROWS, /* plain; detail[0] is the stride */
    NBL_INT8_BY_COLUMNS
};

/* The view of a payload. Unless `clean`, its padding may hold anything. */
nbl_weights nbl_int8_view(const nbl_int8_layout *layout, const void *payload, bool clean);

void nbl_int8_reorder(nbl_int8_packer *pack, const nbl_int8_layout *layout, nbl_matrix b,
                      int8_t *payload, size_t threads);

NBL_INLINE nbl_matrix nbl_int8_plain_matrix(const nbl_weights *b)
{
    return (nbl_matrix){b->data, b->detail[0], b->variant == NBL_INT8_BY_COLUMNS};
}

/* A checked call. */
typedef struct nbl_int8_problem {
    nbl_job job;
    const nbl_int8_kernel *kernel;
    const nbl_epilogue_kernel *elementwise; /* if there are zero points or scales */
    nbl_matrix a;
    nbl_type a_type;
    nbl_matrix plain_b; /* used when there is no payload */
    const int8_t *payload;
    size_t first_column; /* of the payload, where the weights are a view of some of its columns */
    nbl_int8_layout layout;        /* its group is 0 unless the stored sums suit this call */
    nbl_quantisation quantisation; /* its group is from 1 to k */
    bool zero_points, scales;
} nbl_int8_problem;

nbl_status nbl_int8_plan(const nbl_call *call, nbl_int8_problem *problem);

/* The routine that multiplies this A where it lies, if there is one. */
NBL_INLINE nbl_int8_routine *nbl_int8_in_place(const nbl_int8_problem *pr)
{
    return pr->a.transposed ? NULL : pr->kernel->in_place[pr->a_type != pr->kernel->a_type];
}

/* The macro-kernel, and the scratch it wants for a block of this size and slices of k this deep.
 * Given less, it takes shallower slices. */
void nbl_int8_sum_block(const void *problem, const nbl_block *block);
size_t nbl_int8_scratch(const nbl_int8_problem *problem, size_t rows, size_t columns, size_t depth);

/* A macro-kernel for few rows or columns and a plain B, on a kernel chosen for one row. */
bool nbl_int8_suits_lines(const nbl_int8_problem *problem, size_t m);
void nbl_int8_sum_lines(const void *problem, const nbl_block *block);

#endif
